//! The pages that ask the leader a question of their own: one pod, node or group, and the search.

use std::collections::BTreeSet;

use maud::{Markup, html};
use plimsoll_proto::v1::{
    ExplainRequest, GetHistoryRequest, NodeFacts, Price, Reason, SubjectKind,
};
use plimsoll_proto::words::short_name;
use tonic::Code;

use super::feed::MONTH_MS;
use super::views::{Content, KINDS, Query, View, rest_of_history};
use crate::ask::subject::Subject;
use crate::show::text::{HOURS_IN_A_MONTH, Headline, count, label};
use crate::show::web::fleet::group_row;
use crate::show::web::parts::{Links, banner, card};
use crate::show::web::past;
use crate::show::web::reasons::in_words;

const MOST_FOUND: usize = 100;

pub(super) fn ask_why(query: &Query) -> Option<ExplainRequest> {
    let subject = Some(query.asked("name")).filter(|name| !name.is_empty())?;
    Some(ExplainRequest {
        kind: query.kind().into(),
        subject: subject.into(),
        ..ExplainRequest::default()
    })
}

/// Its reasons, and its history.
pub(super) fn why(view: &View) -> Content {
    let (kind, id, status) = (
        view.query.kind(),
        view.query.asked("name"),
        &view.look.status,
    );
    let answer = view.answer.as_ref().and_then(|answer| answer.as_ref().ok());
    let last_heard = view
        .look
        .about(kind)
        .filter(|x| x.subjects.iter().any(|x| x == id));
    let reasons: Vec<&Reason> = match view.answer {
        Some(Ok(answer)) => answer.reasons.iter().collect(),
        Some(Err(status)) if status.code() == Code::NotFound => Vec::new(),
        _ => last_heard.collect(),
    };
    let silence = match view.answer {
        Some(Err(status)) if status.code() == Code::NotFound => "It is not in the cluster.",
        _ => "The leader has not answered about it.",
    };
    let group = (status.groups.iter()).find(|x| kind == SubjectKind::Group && x.id == id);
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
    let name = if group.is_some() { short_name(id) } else { id };
    let stops = Headline::of_first(view.look.stops()).filter(|_| !view.known.is_stale());
    let content = html! {
        p.crumb { a href="./" { "Overview" } " / " (label(kind)) }
        h1 { (name) }
        @if let Some(stops) = &stops { (banner(stops)) }
        (card("Now", html! {
            @if let Some(group) = group { (group_row(group, Links::None)) }
            @for reason in &reasons {
                div.reason {
                    (in_words(reason, status.now_unix_ms))
                    @if let Some(node) = reason.names.get("node") { p.names { (Links::Live.to(SubjectKind::Node, node)) } }
                }
            }
            @if reasons.is_empty() { p.empty { (silence) } }
        }))
        @if let Some(node) = answer.and_then(|x| x.node.as_ref()) { (card("This node", facts(node))) }
        (view.history_card(history.is_empty(), html! {
            @if kind == SubjectKind::Group { (past::group_chart(&history, (status.now_unix_ms, MONTH_MS))) }
            (past::log(&history, 50, 250, rest_of_history()))
        }))
    };
    (name.into(), content)
}

fn facts(node: &NodeFacts) -> Markup {
    let month = |price: Price| price.hourly_micros as f64 / 1e6 * HOURS_IN_A_MONTH;
    let unlisted = (node.pod_count.max(0) as usize).saturating_sub(node.pods.len());
    html! {
        p { @if node.group.is_empty() { "It is in no group." } @else { "It is in the group " (Links::Live.to(SubjectKind::Group, &node.group)) "." } }
        @match node.price {
            Some(price) => p { "It costs " (price.to_string()) " an hour, so its going would save about " (format!("{:.0}", month(price))) " a month." },
            None => p { "Its price is unknown." },
        }
        p { "It runs " (count(node.pod_count, "pod")) "." }
        p.names {
            @for pod in &node.pods { (Links::Live.to(SubjectKind::Pod, pod)) " " }
            @if unlisted > 0 { span.more { "and " (unlisted) " more" } }
        }
    }
}

/// The kind that the text names, as in `node/NAME`, and the part of a name to look for.
fn sought(query: &Query) -> (Option<SubjectKind>, String) {
    let text = query.asked("name").to_lowercase();
    match Subject::parse(&text, None) {
        Ok(x) if KINDS.contains(&x.kind) && !x.name.is_empty() => (Some(x.kind), x.name),
        _ => (None, text),
    }
}

pub(super) fn ask_for_pods(query: &Query) -> Option<ExplainRequest> {
    let (kind, containing) = sought(query);
    (kind.is_none_or(|kind| kind == SubjectKind::Pod) && !containing.is_empty()).then(|| {
        ExplainRequest {
            kind: SubjectKind::Pod.into(),
            subject: String::new(),
            containing,
        }
    })
}

pub(super) fn find(view: &View) -> Content {
    let ((kind, text), look) = (sought(view.query), view.look);
    let groups = (look.status.groups.iter()).map(|x| (SubjectKind::Group, &x.id));
    let running = view.answer.iter().flatten().flat_map(|x| &x.reasons);
    let said = KINDS
        .iter()
        .flat_map(|kind| look.about(*kind))
        .chain(running);
    let said = said.flat_map(|x| x.subjects.iter().map(|id| (x.kind(), id)));
    let gone = (view.history().iter()).map(|x| (SubjectKind::Node, &x.operation().node));
    let moved = view
        .history()
        .iter()
        .flat_map(|x| &x.pods)
        .map(|id| (SubjectKind::Pod, id));
    let is_sought = |(its_kind, id): &(SubjectKind, &String)| {
        kind.is_none_or(|kind| kind == *its_kind)
            && !id.is_empty()
            && id.to_lowercase().contains(&text)
    };
    let found = BTreeSet::from_iter(
        groups
            .chain(said)
            .chain(gone)
            .chain(moved)
            .filter(is_sought),
    );
    let content = html! {
        p.crumb { a href="./" { "Overview" } }
        (card("Search", html! {
            p.answer { (count(found.len(), "name")) " with “" (view.query.asked("name")) "”" }
            @if found.is_empty() { p.empty { "The search covers groups, nodes, pods and the history." } }
            ul.plain { @for (kind, id) in found.iter().rev().take(MOST_FOUND) { li data-key=(id) { span.badge { (label(kind)) } " " (Links::Live.to(*kind, id)) } } }
            @if found.len() >= MOST_FOUND { p.aside { "There may be more. Type more of the name." } }
        }))
    };
    ("Search".into(), content)
}
