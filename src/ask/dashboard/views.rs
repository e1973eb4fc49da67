//! The dashboard's pages.

use std::collections::BTreeMap;

use maud::{Markup, html};
use plimsoll_proto::v1::{ExplainResponse, HistoryEntry, Reason, SubjectKind};
use plimsoll_proto::words::duration;
use tonic::Status;

use super::feed::{Known, MONTH_MS};
use crate::show::text::{Headline, Tone, count, label, sentence};
use crate::show::web::look::Look;
use crate::show::web::parts::{
    Links, banner, bill_tile, brand, card, document, notes, prose, tile,
};
use crate::show::web::reasons::{Cut, heading, list, subjects};
use crate::show::web::{past, savings_card};

const SPANS: [(&str, i64); 3] = [
    ("day", MONTH_MS / 30),
    ("week", MONTH_MS / 30 * 7),
    ("month", MONTH_MS),
];
pub(super) const KINDS: [SubjectKind; 3] =
    [SubjectKind::Group, SubjectKind::Node, SubjectKind::Pod];
const MOST_ENTRIES: usize = 500;
const MOST_PROBLEMS: usize = 20;

/// An address's parameters.
pub(super) struct Query(pub BTreeMap<String, String>);

impl Query {
    pub(super) fn asked(&self, key: &str) -> &str {
        self.0.get(key).map_or("", |text| text.trim())
    }

    pub(super) fn kind(&self) -> SubjectKind {
        let named = KINDS
            .into_iter()
            .find(|kind| label(kind) == self.asked("kind"));
        named.unwrap_or(SubjectKind::Pod)
    }
}

/// The leader's reply to a page's own question, if it had one and got one.
pub(super) type Answer = Option<Result<ExplainResponse, Status>>;

/// What one request sees.
pub(super) struct View<'a> {
    pub known: &'a Known,
    pub look: &'a Look,
    pub query: &'a Query,
    pub answer: &'a Answer,
}

/// A title, and the content.
pub(super) type Content = (String, Markup);

/// The frame around any content, which says how far that can be trusted.
pub(super) fn page(
    known: &Known,
    (query, answer): (&Query, &Answer),
    content: fn(&View) -> Content,
) -> String {
    let look = known
        .look
        .as_ref()
        .map(|(look, at)| (&**look, duration(at.elapsed().as_millis() as i64)));
    let shown = look.as_ref().map(|(look, _)| {
        content(&View {
            known,
            look,
            query,
            answer,
        })
    });
    let (title, content) = shown.unwrap_or(("Dashboard".into(), html! {}));
    let why = sentence(
        known
            .failure
            .as_deref()
            .unwrap_or("The last request has had no answer yet"),
    );
    let (state, warning) = match &look {
        Some(_) if !known.is_stale() && known.is_old() => ("loading", html! {}),
        Some(_) if !known.is_stale() => ("live", html! {}),
        Some((_, age)) => {
            let since =
                format!("What follows is stale: it is from {age} ago. The page keeps trying.");
            (
                "stale",
                banner(&Headline::new(Tone::Bad, "The leader is lost").with([why, since])),
            )
        }
        None if known.failure.is_some() => {
            let next =
                "The page keeps trying. Meanwhile, `plimsoll history` works without a leader.";
            (
                "failed",
                banner(&Headline::new(Tone::Bad, "No leader answers").with([why, next.into()])),
            )
        }
        None => (
            "loading",
            banner(&Headline::new(Tone::Plain, "Looking for the leader…")),
        ),
    };
    let head = html! { link rel="stylesheet" href="style.css"; script src="live.js" defer {} };
    let bar = html! {
        a.brand href="./" { (brand()) }
        form action="find" role="search" {
            input type="search" name="name" placeholder="Find a pod, node or group" aria-label="Find a pod, node or group" value=[query.0.get("name").filter(|_| !query.0.contains_key("kind"))];
        }
        span #state .(state) { (state) @if let Some((look, _)) = &look { small { (look.status.identity) } } }
    };
    let lost =
        ["What follows is stale. Start `plimsoll dashboard` again, and open the address that it prints.".into()];
    let body = html! {
        div #offline { (banner(&Headline::new(Tone::Bad, "The dashboard has stopped").with(lost))) }
        div #warning { (warning) }
        div #content .(state) { (content) }
    };
    document(&title, head, bar, body)
}

impl View<'_> {
    pub(super) fn history(&self) -> &[HistoryEntry] {
        self.known.history.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(super) fn history_card(&self, is_empty: bool, content: Markup) -> Markup {
        card(
            "History",
            html! {
                (notes(&self.known.history_notes))
                @match &self.known.history {
                    Some(_) if is_empty => p.empty { "No operation in the last 30 days." },
                    Some(_) => (content),
                    None if self.known.history_notes.is_empty() => p.empty { "Reading the history…" },
                    None => {}
                }
            },
        )
    }
}

pub(super) fn overview(view: &View) -> Content {
    let (look, status, history) = (view.look, &view.look.status, view.history());
    let (span, span_ms) = SPANS
        .into_iter()
        .find(|x| x.0 == view.query.asked("span"))
        .unwrap_or(SPANS[0]);
    let removals = status.operations.iter().filter(|x| x.is_removal()).count();
    let content = html! {
        div #verdict { @if !view.known.is_stale() { (banner(&verdict(look))) } }
        div.tiles {
            (bill_tile(status))
            (look.count_tiles())
            (tile("In flight", &status.operations.len().to_string(), &count(removals, "removal")))
        }
        div.columns {
            div {
                div #problems { @if !status.problems.is_empty() {
                    (card("Problems", html! { ul.plain {
                        @for problem in status.problems.iter().take(MOST_PROBLEMS) { li { code { (problem.id) } p { (prose(&problem.message)) } } }
                        @if status.problems.len() > MOST_PROBLEMS { li.aside { code { "plimsoll status" } " lists the rest." } }
                    } }))
                } }
                (look.pending_card("What waits, and why", Links::Live))
                (view.history_card(history.is_empty(), html! {
                    nav.tabs aria-label="Time span" {
                        @for (name, _) in SPANS { a href={ "./?span=" (name) } aria-current=[(name == span).then_some("true")] { (name) } }
                    }
                    (past::charts(history, status, span_ms))
                    (past::log(history, 8, 3, html! { a href="history" { "the whole history" } }))
                }))
            }
            div { (look.limits_card()) (look.groups_card(Links::Live)) (look.work_card()) (look.wishes_card())
                @if let Some(savings) = &view.known.savings { (savings_card(savings)) } (look.nodes_card(Links::Live)) }
        }
    };
    ("Dashboard".into(), content)
}

/// More of a list that the overview cuts short.
pub(super) fn all(view: &View) -> Content {
    let has_code = |x: &&Reason| x.code().as_str_name() == view.query.asked("code");
    let (title, reasons) = match view.query.kind() {
        SubjectKind::Pod => ("Pending pods".into(), view.look.pending()),
        kind => {
            let reasons = Vec::from_iter(view.look.about(kind).filter(has_code));
            let reason = reasons.first().map_or("none".into(), |x| heading(x.code()));
            (format!("Nodes: {reason}"), reasons)
        }
    };
    let content = html! {
        p.crumb { a href="./" { "Overview" } }
        (card(&title, html! {
            @if reasons.is_empty() { p.empty { "There is none now." } }
            (list(&reasons, Cut::LONG, view.look.status.now_unix_ms, Links::Live, None))
            p.aside { "The search finds any that is not listed." }
        }))
    };
    (title, content)
}

pub(super) fn history(view: &View) -> Content {
    let history = view.history();
    let content = html! {
        p.crumb { a href="./" { "Overview" } }
        (view.history_card(history.is_empty(), past::log(history, MOST_ENTRIES, 3, rest_of_history())))
    };
    ("History".into(), content)
}

pub(super) fn rest_of_history() -> Markup {
    html! { code { "plimsoll history --all" } " lists them." }
}

pub(super) fn missing(_: &View) -> Content {
    let content = html! { p.empty { "Nothing is at this address. Go to the " a href="./" { "overview" } "." } };
    ("Not found".into(), card("Not found", content))
}

fn verdict(look: &Look) -> Headline {
    let detail = match subjects(look.about(SubjectKind::Pod)) {
        0 => "Every pod has a node.".into(),
        pods => format!("{}, and none is stuck.", count(pods, "pending pod")),
    };
    Headline::of_first(look.concerns())
        .unwrap_or(Headline::new(Tone::Good, "All is well").with([detail]))
}
