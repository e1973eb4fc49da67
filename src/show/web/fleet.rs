//! Groups against their bounds, limits as load lines, and the work in flight.

use maud::{Markup, html};
use plimsoll_proto::v1::{GroupStatus, LimitStatus, Operation, SubjectKind};
use plimsoll_proto::words::{amount, duration};

use super::look::Look;
use super::parts::{Links, card, table, tile};
use super::reasons::subjects;
use crate::show::text::{count, label, room, step, wish_grids};

const MOST_GROUPS: usize = 200;
const MOST_OPERATIONS: usize = 20;
/// Where a hull's load line is, and its keel, from the top of a picture 100 high.
const LOAD_LINE: f64 = 26.0;
const KEEL: f64 = 100.0;

/// Each state of a machine, with its number.
fn states(group: &GroupStatus) -> [(&'static str, i64); 4] {
    [
        ("ready", group.ready.into()),
        ("arriving", group.arriving.into()),
        ("leaving", group.leaving.into()),
        ("unhealthy", group.unhealthy.into()),
    ]
}

fn in_words(states: impl IntoIterator<Item = (&'static str, i64)>) -> String {
    let some = states.into_iter().filter(|(_, machines)| *machines > 0);
    Vec::from_iter(some.map(|(state, machines)| format!("{machines} {state}"))).join(", ")
}

/// A bar from zero to the maximum, with a tick at each bound.
pub(crate) fn group_row(group: &GroupStatus, links: Links) -> Markup {
    let machines: i64 = states(group).iter().map(|(_, machines)| machines).sum();
    let whole = group
        .bounds
        .map_or(0, |x| i64::from(x.max))
        .max(machines)
        .max(1);
    let percent = |machines: i64| format!("{:.2}%", 100.0 * machines as f64 / whole as f64);
    let starts = states(group).into_iter().scan(0, |sum, (state, machines)| {
        Some((state, std::mem::replace(sum, *sum + machines), machines))
    });
    html! {
        div.group data-key=(group.id) {
            div.row {
                (links.to(SubjectKind::Group, &group.id))
                span.size {
                    b { (group.replicas) }
                    @match group.bounds {
                        Some(bounds) => { " in " (bounds.min) "–" (bounds.max) }
                        None => ", not autoscaled",
                    }
                }
            }
            svg aria-hidden="true" {
                rect.track y="3" width="100%" height="10" {}
                @for (state, start, machines) in starts.filter(|x| x.2 > 0) {
                    rect.(state) x=(percent(start)) y="3" width=(percent(machines)) height="10" {}
                }
                @for bound in group.bounds.iter().flat_map(|x| [x.min, x.max]) {
                    line x1=(percent(bound.into())) x2=(percent(bound.into())) y1="0" y2="16" {}
                }
            }
            div.row.aside {
                span { @if machines == 0 { "empty" } (in_words(states(group))) }
                @if let Some(price) = group.price { span { (price.to_string()) " an hour each" } }
            }
            @if !group.note.is_empty() { p.warning { (group.note) } }
        }
    }
}

/// A hull in the water, which reaches the load line at the maximum.
fn load_line(name: &str, limit: &LimitStatus, max: i64) -> Markup {
    let load = if max > 0 {
        limit.promised as f64 / max as f64
    } else {
        1.0 + limit.promised as f64
    };
    let water = (KEEL - (KEEL - LOAD_LINE) * load).clamp(4.0, KEEL);
    let shown = |value| amount(&limit.resource, value);
    html! {
        div.hull.full[limit.promised == max].over[limit.promised > max] {
            svg viewBox="0 0 72 100" aria-hidden="true" {
                rect.track width="72" height="100" {}
                rect.water y=(format!("{water:.1}")) width="72" height="100" {}
                path.draught d="M0 44.5h7M0 63h11M0 81.5h7" {}
                circle cx="36" cy=(LOAD_LINE) r="11" {}
                path d={ "M14 " (LOAD_LINE) "h44" } {}
            }
            b { (name) }
            span { (shown(limit.promised)) " of " (shown(max)) }
            small { "room: " (room(limit).unwrap_or_default()) }
        }
    }
}

impl Look {
    pub fn count_tiles(&self) -> Markup {
        let mut sums = states(&GroupStatus::default());
        for group in &self.status.groups {
            sums.iter_mut()
                .zip(states(group))
                .for_each(|(sum, x)| sum.1 += x.1);
        }
        let machines: i64 = sums.iter().map(|(_, machines)| machines).sum();
        let pending = self.about(SubjectKind::Pod);
        let note = match self.stuck_pods() {
            0 if pending.clone().next().is_none() => "every pod has a node".into(),
            0 => "none is stuck".into(),
            stuck => format!("{stuck} with no node coming"),
        };
        html! {
            (tile("Machines", &machines.to_string(), &in_words(sums)))
            (tile("Pending pods", &subjects(pending).to_string(), &note))
        }
    }

    pub fn groups_card(&self, links: Links) -> Markup {
        let groups = &self.status.groups;
        card(
            "Groups",
            html! {
                @if groups.is_empty() { p.empty { "No MachineSet, MachineDeployment or MachinePool was found." } }
                @for group in groups.iter().take(MOST_GROUPS) { (group_row(group, links)) }
                @if groups.len() > MOST_GROUPS { span.more { "and " (count(groups.len() - MOST_GROUPS, "more group")) } }
            },
        )
    }

    pub fn limits_card(&self) -> Markup {
        let limits = Vec::from_iter(self.limits());
        card(
            "Limits",
            html! {
                @if limits.is_empty() { p.empty { "No limit is set on nodes, cores, memory or GPUs." } }
                div.hulls { @for (name, limit, max) in limits.iter().take(MOST_GROUPS) { (load_line(name, limit, *max)) } }
                @if !limits.is_empty() { p.aside { "The water is all that exists, is on its way or is shutting down. It reaches the ship's load line at the limit." } }
            },
        )
    }

    /// Buffers, requests and policies, if there are any.
    pub fn wishes_card(&self) -> Markup {
        let grids = wish_grids(&self.status);
        let forbidden = self
            .status
            .policies
            .iter()
            .filter(|x| !x.forbidden.is_empty());
        let content = html! {
            @for grid in &grids { (table(grid)) }
            @for policy in forbidden { p.aside { (policy.forbidden) } }
        };
        html! { @if grids.iter().any(|x| !x.rows.is_empty()) { (card("Policies, buffers and requests", content)) } }
    }

    /// A replacement's resizes and removals are its parts, and are listed under it.
    pub(crate) fn work_card(&self) -> Markup {
        let status = &self.status;
        let age = |since: i64| duration(status.now_unix_ms.saturating_sub(since));
        let replacements = Vec::from_iter(status.replacements.iter().filter(|x| x.is_in_flight()));
        let is_part =
            |operation: &&Operation| replacements.iter().any(|x| x.id == operation.replacement);
        let (parts, others): (Vec<_>, Vec<_>) = status.operations.iter().partition(is_part);
        let node = |x: &Operation| html! { @if !x.node.is_empty() { (Links::Live.to(SubjectKind::Node, &x.node)) " " } };
        card(
            "In flight",
            html! {
                @if others.is_empty() && replacements.is_empty() { p.empty { "Nothing is being resized or removed." } }
                ol.log {
                    @for replacement in replacements.iter().take(MOST_OPERATIONS) {
                        li data-key=(replacement.id) {
                            time { (age(replacement.started_unix_ms)) }
                            div {
                                b { "replace " (count(replacement.machines.len(), "machine")) } " " span.badge { (label(replacement.stage())) }
                                p { (replacement.why) }
                                p.names { @for part in parts.iter().filter(|x| x.replacement == replacement.id) { (node(part)) } }
                            }
                        }
                    }
                    @for operation in others.iter().take(MOST_OPERATIONS) {
                        li data-key=(operation.id) {
                            time { (age(operation.started_unix_ms)) }
                            div {
                                b { (step(operation)) } " " span.badge { (label(operation.phase())) }
                                p { (operation.why) }
                                p.names { (node(operation)) }
                            }
                        }
                    }
                }
                @if others.len() > MOST_OPERATIONS { span.more { "and " (others.len() - MOST_OPERATIONS) " more" } }
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{HistoryEntry, Price, ReplacementStage, ReplacementStatus};

    use super::super::past::log;
    use super::*;

    #[test]
    fn a_replacement_is_told_once_and_its_part_claims_no_saving_of_its_own() {
        let operation = Operation {
            machine: "ns/m".into(),
            node: "n".into(),
            replacement: "r".into(),
            why: "it saves 0.384".into(),
            ..Operation::default()
        };
        let mut look = Look::default();
        look.status.operations.push(operation.clone());
        look.status.replacements.push(ReplacementStatus {
            id: "r".into(),
            stage: ReplacementStage::Removing.into(),
            why: operation.why.clone(),
            ..ReplacementStatus::default()
        });
        assert_eq!(look.work_card().0.matches("saves").count(), 1);
        let entry = HistoryEntry {
            operation: Some(operation),
            hourly_change: Some(Price {
                hourly_micros: -768_000,
                estimated: false,
            }),
            ..HistoryEntry::default()
        };
        let past = log(&[entry.clone(), entry], 1, 1, html! { "elsewhere" }).0;
        assert_eq!(past.matches("saves").count(), 1);
        for words in [
            "this node cost 0.768 an hour",
            "00:00 UTC",
            "1 earlier: elsewhere",
        ] {
            assert!(past.contains(words), "{past}");
        }
    }
}
