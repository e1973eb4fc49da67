//! The dashboard's pages.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use plimsoll_proto::v1::{GetHistoryRequest, HistoryEntry, Reason, SubjectKind};
use plimsoll_proto::words::{duration, short_name};

use super::feed::{Known, MONTH_MS};
use super::verdict::verdict;
use crate::show::text::{Tone, count, label, sentence};
use crate::show::web::fleet::group_row;
use crate::show::web::look::Look;
use crate::show::web::parts::{Links, banner, bill_tile, brand, card, document, notes, tile};
use crate::show::web::reasons::{Cut, heading, in_words, list};
use crate::show::web::{past, savings_card};

const SPANS: [(&str, i64); 3] = [
    ("day", MONTH_MS / 30),
    ("week", MONTH_MS / 30 * 7),
    ("month", MONTH_MS),
];
const KINDS: [SubjectKind; 3] = [SubjectKind::Group, SubjectKind::Node, SubjectKind::Pod];
const MOST_FOUND: usize = 100;
const MOST_PROBLEMS: usize = 20;

pub(super) type Query = BTreeMap<String, String>;

/// What one request sees.
pub(super) struct View<'a> {
    known: &'a Known,
    look: &'a Look,
    query: &'a Query,
}

/// A title, and the content.
pub(super) type Content = (String, Markup);

/// The frame around any content, which says how far that can be trusted.
pub(super) fn page(known: &Known, query: &Query, content: fn(&View) -> Content) -> String {
    let look = known
        .look
        .as_ref()
        .map(|(look, at)| (&**look, duration(at.elapsed().as_millis() as i64)));
    let shown = look
        .as_ref()
        .map(|(look, _)| content(&View { known, look, query }));
    let (title, content) = shown.unwrap_or(("Dashboard".into(), html! {}));
    let why = sentence(
        known
            .failure
            .as_deref()
            .unwrap_or("The last request has had no answer yet"),
    );
    let (state, warning) = match &look {
        Some(_) if !known.is_stale() => ("live", html! {}),
        Some((_, age)) => {
            let since =
                format!("What follows is stale: it is from {age} ago. The page keeps trying.");
            (
                "stale",
                banner(Tone::Bad, "The leader is lost", &[why, since]),
            )
        }
        None if known.failure.is_some() => {
            let next = "The page keeps trying. Meanwhile, plimsoll history works without a leader.";
            (
                "failed",
                banner(Tone::Bad, "No leader answers", &[why, next.into()]),
            )
        }
        None => (
            "loading",
            banner(Tone::Plain, "Looking for the leader…", &[]),
        ),
    };
    let head = html! { link rel="stylesheet" href="style.css"; script src="live.js" defer {} };
    let bar = html! {
        a.brand href="./" { (brand()) }
        form action="find" role="search" {
            input type="search" name="name" placeholder="Find a pod, node or group" aria-label="Find a pod, node or group" value=[query.get("name").filter(|_| !query.contains_key("kind"))];
        }
        span #state .(state) { (state) @if let Some((look, _)) = &look { small { (look.status.identity) } } }
    };
    let lost =
        ["What follows is stale. Start plimsoll dashboard again, and open the address that it prints.".into()];
    let body = html! {
        div #offline { (banner(Tone::Bad, "The dashboard has stopped", &lost)) }
        div #warning { (warning) }
        div #content .(state) { (content) }
    };
    document(&title, head, bar, body)
}

impl View<'_> {
    fn asked(&self, key: &str) -> &str {
        self.query.get(key).map_or("", |text| text.trim())
    }

    fn kind(&self) -> SubjectKind {
        let named = KINDS
            .into_iter()
            .find(|kind| label(kind) == self.asked("kind"));
        named.unwrap_or(SubjectKind::Pod)
    }

    fn history(&self) -> &[HistoryEntry] {
        self.known.history.as_deref().map_or(&[], Vec::as_slice)
    }

    fn history_card(&self, is_empty: bool, content: Markup) -> Markup {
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
        .find(|x| x.0 == view.asked("span"))
        .unwrap_or(SPANS[0]);
    let removals = status.operations.iter().filter(|x| x.is_removal()).count();
    let content = html! {
        div #verdict { @if !view.known.is_stale() { (verdict(look)) } }
        div.tiles {
            (bill_tile("Bill an hour", status.bill.unwrap_or_default(), None))
            (look.count_tiles())
            (tile("In flight", &status.operations.len().to_string(), &count(removals, "removal")))
        }
        div.columns {
            div {
                div #problems { @if !status.problems.is_empty() {
                    (card("Problems", html! { ul.plain {
                        @for problem in status.problems.iter().take(MOST_PROBLEMS) { li { code { (problem.id) } p { (problem.message) } } }
                        @if status.problems.len() > MOST_PROBLEMS { li.aside { code { "plimsoll status" } " lists the rest." } }
                    } }))
                } }
                (look.pending_card("What waits, and why", Links::Live))
                (view.history_card(history.is_empty(), html! {
                    nav.tabs aria-label="Time span" {
                        @for (name, _) in SPANS { a href={ "./?span=" (name) } aria-current=[(name == span).then_some("true")] { (name) } }
                        span.aside { "Times are in UTC." }
                    }
                    (past::charts(history, status, span_ms))
                    (past::log(history, 8, 3))
                }))
            }
            div { (look.limits_card()) (look.groups_card(Links::Live)) (look.work_card())
                @if let Some(savings) = &view.known.savings { (savings_card(savings)) } (look.nodes_card(Links::Live)) }
        }
    };
    ("Dashboard".into(), content)
}

/// One pod, node or group: its reasons, and its history.
pub(super) fn why(view: &View) -> Content {
    let (kind, id, status) = (view.kind(), view.asked("name"), &view.look.status);
    let reasons = Vec::from_iter(
        view.look
            .about(kind)
            .filter(|x| x.subjects.iter().any(|x| x == id)),
    );
    let group = status
        .groups
        .iter()
        .find(|x| kind == SubjectKind::Group && x.id == id);
    let request = GetHistoryRequest {
        kind: kind.into(),
        subject: id.into(),
        since_unix_ms: 0,
    };
    let wanted = view
        .history()
        .iter()
        .filter(|x| !id.is_empty() && request.wants(x));
    let history = Vec::from_iter(wanted.cloned());
    let silence = match kind {
        SubjectKind::Pod => "It is not pending: it has a node, or is gone.",
        SubjectKind::Group if group.is_some() => "Nothing holds it.",
        _ => "It is not in the cluster now, or has only just come.",
    };
    let name = if group.is_some() { short_name(id) } else { id };
    let content = html! {
        p.crumb { a href="./" { "Overview" } " / " (label(kind)) }
        h1 { (name) }
        (card("Now", html! {
            @if let Some(group) = group { (group_row(group, Links::None)) }
            @for reason in &reasons { div.reason { (in_words(reason, status.now_unix_ms)) } }
            @if reasons.is_empty() { p.empty { (silence) } }
        }))
        (view.history_card(history.is_empty(), html! {
            @if kind == SubjectKind::Group { (past::group_chart(&history, (status.now_unix_ms, MONTH_MS))) }
            (past::log(&history, 50, 250))
        }))
    };
    (name.into(), content)
}

/// More of a list that the overview cuts short.
pub(super) fn all(view: &View) -> Content {
    let has_code = |x: &&Reason| x.code().as_str_name() == view.asked("code");
    let (title, reasons) = match view.kind() {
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

pub(super) fn find(view: &View) -> Content {
    let (text, look) = (view.asked("name").to_lowercase(), view.look);
    let groups = look
        .status
        .groups
        .iter()
        .map(|x| (SubjectKind::Group, &x.id));
    let said = KINDS.iter().flat_map(|kind| look.about(*kind));
    let said = said.flat_map(|x| x.subjects.iter().map(|id| (x.kind(), id)));
    let gone = view
        .history()
        .iter()
        .map(|x| (SubjectKind::Node, &x.operation().node));
    let moved = view
        .history()
        .iter()
        .flat_map(|x| &x.pods)
        .map(|id| (SubjectKind::Pod, id));
    let names = groups.chain(said).chain(gone).chain(moved);
    let found = BTreeSet::from_iter(names.filter(|(_, id)| !id.is_empty() && id.contains(&text)));
    let content = html! {
        p.crumb { a href="./" { "Overview" } }
        (card("Search", html! {
            p.answer { (count(found.len(), "name")) " with “" (view.asked("name")) "”" }
            @if found.is_empty() { p.empty { "The search covers groups, nodes, pending pods and the history." } }
            ul.plain { @for (kind, id) in found.iter().rev().take(MOST_FOUND) { li { span.badge { (label(kind)) } " " (Links::Live.to(*kind, id)) } } }
            @if found.len() > MOST_FOUND { p.aside { "These are " (MOST_FOUND) " of them. Type more of the name." } }
        }))
    };
    ("Search".into(), content)
}
