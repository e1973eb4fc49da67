//! Whether all is well, in one sentence.

use maud::Markup;
use plimsoll_proto::v1::SubjectKind;

use crate::show::text::{Tone, count, pause_in_words, sentence};
use crate::show::web::look::Look;
use crate::show::web::parts::banner;
use crate::show::web::reasons::{is_stuck, subjects};

/// The gravest concern is the headline, and the others follow.
pub(super) fn verdict(look: &Look) -> Markup {
    let status = &look.status;
    let pending = look.about(SubjectKind::Pod);
    let stuck = subjects(pending.clone().filter(|x| is_stuck(x)));
    let unhealthy: i64 = status.groups.iter().map(|x| i64::from(x.unhealthy)).sum();
    let problems = status.problems.len();
    let concerns = [
        (
            !status.waiting_for.is_empty(),
            Tone::Bad,
            format!("No new work starts: {}", status.waiting_for),
        ),
        (
            status.paused,
            Tone::Warning,
            pause_in_words(&status.pause.clone().unwrap_or_default()),
        ),
        (
            stuck > 0,
            Tone::Warning,
            format!("No node is coming for {}", count(stuck, "pod")),
        ),
        (
            unhealthy > 0,
            Tone::Warning,
            count(unhealthy, "unhealthy machine"),
        ),
        (
            problems > 0,
            Tone::Warning,
            format!("{} to look at", count(problems, "problem")),
        ),
        (
            status.dry_run,
            Tone::Strong,
            "This is a dry run, which writes nothing".into(),
        ),
    ];
    let mut concerns = concerns.into_iter().filter(|(holds, ..)| *holds);
    let Some((_, tone, headline)) = concerns.next() else {
        let detail = match subjects(pending) {
            0 => "Every pod has a node.".into(),
            pods => format!("{}, and none is stuck.", count(pods, "pending pod")),
        };
        return banner(Tone::Good, "All is well", &[detail]);
    };
    banner(
        tone,
        &headline,
        &Vec::from_iter(concerns.map(|(.., text)| sentence(&text))),
    )
}
