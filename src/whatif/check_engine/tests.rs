//! Our engine passes, and each way of spoiling it is reported under the right rule.

use std::cell::Cell;

use plimsoll_engine::Engine;
use plimsoll_proto::v1::{
    Decision, DeleteMark, Phase, Reason, ReasonCode, Removal, Resize, Situation, Snapshot,
    SubjectKind,
};
use tonic::Status;

use super::fake_cluster::{START, group_id};
use super::*;

/// Our engine, with a fault in what it sees or in what it says.
struct Spoiled<A, B> {
    engine: Engine,
    sees: A,
    says: B,
}

impl<A, B> Decides for Spoiled<A, B>
where
    A: Fn(&mut Situation),
    B: Fn(Call, &Situation, &mut Decision) -> Result<(), Status>,
{
    async fn decide(&self, call: Call, mut situation: Situation) -> Result<Decision, Status> {
        (self.sees)(&mut situation);
        let mut decision = self.engine.decide(call, situation.clone()).await?;
        (self.says)(call, &situation, &mut decision)?;
        Ok(decision)
    }
}

async fn rules(engine: &impl Decides, case: &str) -> Vec<Rule> {
    let reports = check(engine, &[case.into()], START).await;
    reports[0]
        .findings
        .iter()
        .map(|finding| finding.rule)
        .collect()
}

/// The rules broken by an engine that misreads its input, and takes no deltas.
async fn misreading(case: &str, fault: impl Fn(&mut Snapshot, &mut Situation)) -> Vec<Rule> {
    let sees = |situation: &mut Situation| {
        let mut snapshot = situation.snapshot.take().unwrap();
        fault(&mut snapshot, situation);
        situation.snapshot = Some(snapshot);
    };
    let says = |_, _: &Situation, decision: &mut Decision| {
        decision.held_revision.clear();
        Ok(())
    };
    rules(
        &Spoiled {
            engine: Engine::default(),
            sees,
            says,
        },
        case,
    )
    .await
}

async fn misspeaking(
    case: &str,
    says: impl Fn(Call, &Situation, &mut Decision) -> Result<(), Status>,
) -> Vec<Rule> {
    let sees = |_: &mut Situation| {};
    rules(
        &Spoiled {
            engine: Engine::default(),
            sees,
            says,
        },
        case,
    )
    .await
}

#[tokio::test]
async fn our_engine_passes() {
    let mut page = Page::default();
    write(&mut page, &check(&Engine::default(), &[], START).await);
    let (text, all) = (page.into_text(), CASES.len());
    assert!(
        text.ends_with(&format!("\n{all} of {all} situations passed.\n")),
        "{text}"
    );
}

#[tokio::test]
async fn removing_a_node_in_order_to_replace_it_breaks_buy_first() {
    let found = misspeaking("replacement-buys-first", |_, _, decision| {
        let plan = decision.plan.get_or_insert_default();
        let machines = plan.replacements.drain(..).flat_map(|step| step.machines);
        plan.removals.extend(machines.map(|machine| Removal {
            machine,
            ..Removal::default()
        }));
        Ok(())
    });
    assert!(found.await.contains(&Rule::BuyFirst));
}

#[tokio::test]
async fn counting_only_nodes_that_have_joined_breaks_the_ceiling() {
    let found = misreading("ceiling-across-groups", |snapshot, _| {
        let booting = snapshot
            .machines
            .iter()
            .filter(|x| x.node.is_empty())
            .count() as i64;
        snapshot
            .policy
            .as_mut()
            .unwrap()
            .limits
            .as_mut()
            .unwrap()
            .max_nodes = Some(10 + booting);
    });
    assert_eq!(found.await, [Rule::Ceiling]);
}

#[tokio::test]
async fn overlooking_a_stale_mark_risks_the_wrong_machine() {
    let found = misreading("stale-delete-mark", |snapshot, _| {
        snapshot
            .machines
            .iter_mut()
            .for_each(|x| x.set_mark(DeleteMark::Unspecified));
    });
    assert_eq!(found.await, [Rule::RightMachine]);
}

#[tokio::test]
async fn overlooking_workloads_or_volumes_breaks_their_promises() {
    let workloads = misreading("fragile-workloads", |snapshot, _| {
        snapshot.workloads.clear()
    });
    assert_eq!(workloads.await, [Rule::WorkloadsStayUp]);
    let volumes = misreading("local-data", |snapshot, _| {
        (snapshot.machines.iter_mut()).for_each(|x| x.local_volume.clear())
    });
    assert_eq!(volumes.await, [Rule::DataStays]);
}

#[tokio::test]
async fn overlooking_the_drains_of_the_last_hour_breaks_the_pace() {
    let found = misreading("drains-per-hour", |_, situation| {
        situation.disruptions.clear()
    });
    assert_eq!(found.await.first(), Some(&Rule::Pace));
}

#[tokio::test]
async fn refusing_steps_that_end_above_the_maximum_is_stuck() {
    let found = misreading("above-max-shrinks", |snapshot, _| {
        let group = &mut snapshot.groups[0];
        if group.replicas - 1 > group.bounds.unwrap().max {
            group.cannot_shrink = "the new size would be above the maximum".into();
        }
    });
    assert_eq!(found.await, [Rule::Outcome]);
}

#[tokio::test]
async fn other_misreadings_are_reported() {
    let found = misreading("ceiling-counts-writes", |_, situation| {
        situation.operations.clear()
    });
    assert!(!found.await.is_empty());
    let found = misreading("down-to-the-minimum", |x, _| {
        x.groups[0].bounds.as_mut().unwrap().min = 0
    });
    assert_eq!(found.await, [Rule::Bounds]);
    let found = misreading("protections", |snapshot, _| snapshot.budgets.clear());
    assert!(found.await.contains(&Rule::RightMachine));
    let found = misreading("frozen-group", |snapshot, _| {
        snapshot.groups[0].frozen.clear()
    });
    assert_eq!(found.await, [Rule::ValidPlan]);
}

#[tokio::test]
async fn each_contract_rule_can_be_broken() {
    let calls = Cell::new(0);
    type Fault<'a> = &'a dyn Fn(&Situation, &mut Decision);
    let faults: [(&str, Rule, Fault); 9] = [
        ("pod-too-large", Rule::Reasons, &|_, x| x.reasons.clear()),
        ("cores-minimum", Rule::Reasons, &|_, x| {
            x.reasons.iter_mut().for_each(|x| x.message.clear())
        }),
        ("down-to-the-minimum", Rule::Outcome, &|_, x| {
            x.wake_unix_ms = None
        }),
        ("empty-cluster", Rule::WakeTime, &|_, x| {
            x.wake_unix_ms = Some(0)
        }),
        ("empty-cluster", Rule::Memory, &|_, x| {
            x.memory = vec![0; 1 << 20]
        }),
        ("empty-cluster", Rule::Deltas, &|_, x| {
            x.held_revision = "another".into()
        }),
        ("grows-once", Rule::Deltas, &|sent, x| {
            x.memory = vec![sent.delta.is_some().into()]
        }),
        ("empty-cluster", Rule::Determinism, &|_, x| {
            x.wake_unix_ms = Some(i64::MAX - calls.replace(calls.get() + 1));
        }),
        ("grows-once", Rule::Once, &|_, x| {
            for resize in x.plan.iter_mut().flat_map(|plan| &mut plan.resizes) {
                resize.from -= 1;
            }
        }),
    ];
    for (case, rule, fault) in faults {
        let found = misspeaking(case, |_, situation, decision| {
            fault(situation, decision);
            Ok(())
        });
        assert_eq!(found.await.first(), Some(&rule), "{case}");
    }
}

#[tokio::test]
async fn failing_on_foreign_memory_or_a_large_request_is_reported() {
    let choosy = |_, sent: &Situation, _: &mut Decision| {
        if sent.memory.starts_with(b"\xff") || prost::Message::encoded_len(sent) > 4 << 20 {
            return Err(Status::internal("cannot read it"));
        }
        Ok(())
    };
    assert_eq!(misspeaking("grows-once", choosy).await, []);
    assert_eq!(misspeaking("foreign-memory", choosy).await, [Rule::Answers]);
    assert_eq!(misspeaking("large-snapshot", choosy).await, [Rule::Answers]);
}

#[tokio::test]
async fn an_engine_that_flaps_does_not_rest() {
    let flaps = |call, sent: &Situation, decision: &mut Decision| {
        let machines = &sent.snapshot.as_ref().unwrap().machines;
        let mut plan = plimsoll_proto::v1::Plan::default();
        let is_idle = !sent
            .operations
            .iter()
            .any(|x| x.phase() != Phase::Unspecified);
        match (call, machines.as_slice()) {
            (Call::ScaleUp, [_]) => plan.resizes.push(Resize {
                group: group_id("a"),
                from: 1,
                to: 2,
                ..Resize::default()
            }),
            (Call::ScaleDown, [_, new]) if is_idle && !new.node.is_empty() => {
                plan.removals.push(Removal {
                    machine: new.id.clone(),
                    ..Removal::default()
                });
            }
            _ => {}
        }
        (decision.plan, decision.held_revision) = (Some(plan), String::new());
        Ok(())
    };
    assert!(
        misspeaking("pod-too-large", flaps)
            .await
            .contains(&Rule::Rest)
    );
}

#[tokio::test]
async fn an_engine_that_removes_nothing_for_a_day_scales_less_then_and_not_later() {
    let day = 86_400_000;
    let engine = Spoiled {
        engine: Engine::default(),
        sees: |_: &mut Situation| {},
        says: |call, sent: &Situation, decision: &mut Decision| {
            if call == Call::ScaleDown && sent.now_unix_ms < START + day {
                decision.plan = None;
                (decision.reasons).push(Reason::new(ReasonCode::Unspecified, "it is a holiday"));
            }
            Ok(())
        },
    };
    let only = ["down-to-the-minimum".to_owned()];
    let frozen = check(&engine, &only, START).await.remove(0);
    assert!(frozen.findings.is_empty(), "{frozen:?}");
    assert!(frozen.scales_less.unwrap().ends_with(": it is a holiday"));
    let later = check(&engine, &only, START + day).await.remove(0);
    assert!(
        later.findings.is_empty() && later.scales_less.is_none(),
        "{later:?}"
    );
}

#[tokio::test]
async fn overlooking_part_of_a_delta_is_reported() {
    let engine = Spoiled {
        engine: Engine::default(),
        sees: |situation: &mut Situation| {
            let changed = situation.delta.iter_mut().flat_map(|x| &mut x.changed);
            changed.for_each(|x| x.budgets.clear());
        },
        says: |_, _: &Situation, _: &mut Decision| Ok(()),
    };
    assert_eq!(rules(&engine, "protections").await, [Rule::Deltas]);
}

#[tokio::test]
async fn reading_the_snapshot_while_taking_deltas_shows_on_the_users_files() {
    let mut world = fake_cluster::FakeCluster::default();
    world.group("a", 2, 0, 4);
    world.snapshot.nodes[0]
        .labels
        .insert("keep".into(), "true".into());
    for takes_deltas in [true, false] {
        let engine = Spoiled {
            engine: Engine::default(),
            sees: |situation: &mut Situation| {
                let nodes = situation.snapshot.iter().flat_map(|x| &x.nodes);
                for node in nodes.filter(|x| x.labels.contains_key("keep")) {
                    let why = Reason::new(ReasonCode::NodeProtected, "it is kept");
                    (situation.vetoes).push(why.about(SubjectKind::Node, [&node.name]));
                }
            },
            says: |_, _: &Situation, decision: &mut Decision| {
                if !takes_deltas {
                    decision.held_revision.clear();
                }
                Ok(())
            },
        };
        let report = deltas::on_files(&engine, world.snapshot.clone(), START).await;
        let found = Vec::from_iter(report.findings.iter().map(|x| x.rule));
        assert_eq!(found, Vec::from_iter(takes_deltas.then_some(Rule::Deltas)));
    }
}
