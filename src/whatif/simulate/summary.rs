//! A comparison in sentences that someone can act on.

use plimsoll_proto::words::duration;

use super::run::Run;
use crate::show::text::{HOURS_IN_A_MONTH, Headline, Tone, count};

/// In a shorter play the total is mostly the cost of moving, so the rate at the end tells more.
const LONG_PLAY_SECONDS: f64 = 6.0 * 3600.0;
const NOTABLE_WAIT_SECONDS: f64 = 60.0;

/// A broken promise comes first, then what each setting does, then the other verdicts.
pub fn headline<'a>(
    runs: &[Run],
    verdicts: impl Iterator<Item = &'a Headline>,
    seconds: f64,
) -> Headline {
    let in_its_run = |(run, verdict): (&Run, &Headline)| Headline {
        text: format!("{}, in the run {}", verdict.text, run.name()),
        ..verdict.clone()
    };
    let faults = runs
        .iter()
        .zip(verdicts)
        .filter(|(_, x)| x.tone != Tone::Good);
    let (broken, unjudged): (Vec<_>, Vec<_>) =
        faults.map(in_its_run).partition(|x| x.tone == Tone::Bad);
    let kept = Headline::new(Tone::Good, "Every promise was kept in every run");
    let all_kept = (broken.is_empty() && unjudged.is_empty()).then(|| kept.clone());
    let summaries = runs
        .split_first()
        .into_iter()
        .flat_map(|(base, others)| others.iter().map(move |run| summary(base, run, seconds)));
    let all = Vec::from_iter(
        broken
            .into_iter()
            .chain(summaries)
            .chain(unjudged)
            .chain(all_kept),
    );
    let has_warning = all.iter().any(|x| x.tone == Tone::Warning);
    let mut headline = Headline::of_first(all).unwrap_or(kept);
    if has_warning && headline.tone != Tone::Bad {
        headline.tone = Tone::Warning;
    }
    headline
}

fn summary(base: &Run, run: &Run, seconds: f64) -> Headline {
    let evictions = match (base.usage.evictions, run.usage.evictions) {
        (0, now) => count(now, "eviction"),
        (before, now) => format!("{} instead of {before}", count(now, "eviction")),
    };
    let harms = harms(base, run);
    let but = match harms.is_empty() {
        true => String::new(),
        false => format!(", but {}", harms.join(", and ")),
    };
    let tone = if harms.is_empty() {
        Tone::Strong
    } else {
        Tone::Warning
    };
    let money = money(base, run, seconds);
    Headline::new(
        tone,
        format!("With {}: {money}, for {evictions}{but}", run.name()),
    )
}

fn money(base: &Run, run: &Run, seconds: f64) -> String {
    let bill = &base.usage.bill;
    let (change, hourly, when) = match seconds >= LONG_PLAY_SECONDS {
        true => (
            run.bill_change,
            bill.total() / seconds * 3600.0,
            "on average",
        ),
        false => (run.hourly_change, bill.hourly(), "an hour at the end"),
    };
    let Some(change) = change else {
        return "an unknown change of the bill, since the groups do not all have prices, or all estimates".into();
    };
    let (percent, month) = (
        change.abs() * 100.0,
        change.abs() * hourly * HOURS_IN_A_MONTH,
    );
    let way = if change < 0.0 { "less" } else { "more" };
    let about = if bill.estimated > 0.0 {
        "an estimated"
    } else {
        "about"
    };
    match percent < 0.5 {
        true => format!("the same bill {when}"),
        false => format!("{percent:.0}% {way} {when}, {about} {month:.0} a month"),
    }
}

/// What a lower bill must not hide.
fn harms(base: &Run, run: &Run) -> Vec<String> {
    let failed = |run: &Run| run.usage.risk.failed_jobs.len();
    let [before, now] = [base, run].map(|x| x.waiting.longest_seconds);
    let harms = [
        (run.pending_pods > base.pending_pods).then(|| {
            format!(
                "it leaves {} without a node",
                count(run.pending_pods, "pod")
            )
        }),
        (now > before + NOTABLE_WAIT_SECONDS)
            .then(|| format!("pods wait for up to {}", duration(now as i64 * 1000))),
        (failed(run) > failed(base)).then(|| format!("it fails {}", count(failed(run), "Job"))),
    ];
    harms.into_iter().flatten().collect()
}
