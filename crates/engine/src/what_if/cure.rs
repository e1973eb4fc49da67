//! What a person can change so that nodes may go: each in words, and as a change of the snapshot.

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::{DO_NOT_DISRUPT, EXPENDABLE_VOLUME, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use plimsoll_proto::v1::{Cure, Expander, Pod, ReasonCode, SafeToEvict, Shape, Snapshot};
use plimsoll_proto::words::brief;

use super::future::Future;
use crate::digest::digest;

/// The utilisation threshold that is tried.
pub(super) const HIGH_THRESHOLD: f64 = 0.9;

/// Each names its object by its id in the snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change<'a> {
    /// Its pods become safe to evict.
    Workload(&'a str),
    /// The same for one that has no workload.
    Pod(&'a str),
    Budget(&'a str),
    NodeAnnotation(&'a str),
    /// Of a ScalingPolicy.
    Keep(&'a str),
    /// Of a Machine.
    LocalVolume(&'a str),
    /// Of a group.
    Minimum(&'a str),
    /// The cluster's, of cores, memory and GPUs.
    ResourceMinimums,
    /// Of a group that has its own, or else the cluster's.
    Threshold(Option<&'a str>),
    ScaleDown,
    Consolidate,
}

impl Change<'_> {
    pub(super) fn apply(self, future: &mut Future) {
        let (cluster, mut changed) = (future.cluster(), Snapshot::default());
        match self {
            Self::Workload(id) => {
                let shapes = cluster
                    .shapes_of(id)
                    .iter()
                    .filter_map(|x| cluster.shape(*x));
                changed.shapes.extend(shapes.map(made_evictable));
            }
            Self::Pod(id) => {
                if let Some(pod) = cluster.pod(id) {
                    // Other pods may have its shape, and stay as they are.
                    let shape = pod.shape ^ digest(id);
                    changed
                        .shapes
                        .extend(cluster.shape(pod.shape).map(|x| Shape {
                            id: shape,
                            ..made_evictable(x)
                        }));
                    changed.pods.push(Pod {
                        shape,
                        ..pod.into()
                    });
                }
            }
            Self::Budget(id) => edit(&mut changed.budgets, cluster.budgets().get(id), |budget| {
                (budget.disruptions_allowed, budget.desired_healthy) =
                    (1, budget.current_healthy.saturating_sub(1));
            }),
            Self::NodeAnnotation(name) => {
                edit(&mut changed.nodes, cluster.nodes().get(name), |node| {
                    (node.scale_down_disabled, node.do_not_disrupt) = (false, false);
                })
            }
            Self::Keep(id) => edit(
                &mut changed.scaling_policies,
                cluster.scaling_policies().get(id),
                |x| x.keep = None,
            ),
            Self::LocalVolume(id) => edit(&mut changed.machines, cluster.machines().get(id), |x| {
                x.local_volume.clear()
            }),
            Self::Minimum(id) => edit(&mut changed.groups, cluster.groups().get(id), |group| {
                group.bounds.iter_mut().for_each(|bounds| bounds.min = 0);
            }),
            Self::Threshold(Some(id)) => {
                edit(&mut changed.groups, cluster.groups().get(id), |group| {
                    group.options.get_or_insert_default().utilization_threshold =
                        Some(HIGH_THRESHOLD);
                })
            }
            Self::Threshold(None) => future.edit_policy(|x| {
                x.scale_down.get_or_insert_default().utilization_threshold = HIGH_THRESHOLD
            }),
            Self::ScaleDown => {
                future.edit_policy(|x| x.scale_down.get_or_insert_default().enabled = true)
            }
            Self::ResourceMinimums => future.edit_policy(|policy| {
                let limits = policy.limits.get_or_insert_default();
                let ranges = limits.cpu_millis.iter_mut().chain(&mut limits.memory_bytes);
                ranges
                    .chain(limits.gpus.values_mut())
                    .for_each(|range| range.min = 0);
            }),
            Self::Consolidate => future.edit_policy(|policy| {
                let up = policy.scale_up.get_or_insert_default();
                if up.expanders().eq([Expander::LeastWaste]) {
                    up.expanders = vec![Expander::Price.into()];
                }
            }),
        }
        future.change(changed);
    }

    /// `code` is the reason that it gives a node, and `after` is the cluster once it has had its effect.
    pub(super) fn in_words(self, code: ReasonCode, cluster: &Cluster, after: &Cluster) -> Cure {
        let first = |id: &str| id.split('/').next().unwrap_or_default().to_owned();
        let (owner, namespace) = match self {
            Self::Workload(id) => (id.into(), first(id.split_once('/').unwrap_or_default().1)),
            Self::Pod(id) => (format!("Pod/{id}"), first(id)),
            Self::Budget(id) => (format!("PodDisruptionBudget/{id}"), first(id)),
            Self::NodeAnnotation(name) => (format!("Node/{name}"), String::new()),
            Self::Keep(id) => (format!("ScalingPolicy/{id}"), String::new()),
            Self::LocalVolume(id) => {
                let claim = cluster.machines().get(id).map_or("", |x| &x.local_claim);
                (format!("PersistentVolumeClaim/{claim}"), first(claim))
            }
            Self::Minimum(id) | Self::Threshold(Some(id)) => (id.into(), String::new()),
            _ => ("cluster".into(), String::new()),
        };
        let (obstacle, remedy) = self.obstacle_and_remedy(code, cluster, after);
        Cure {
            owner,
            namespace,
            code: code.into(),
            obstacle,
            remedy,
        }
    }

    fn obstacle_and_remedy(
        self,
        code: ReasonCode,
        cluster: &Cluster,
        after: &Cluster,
    ) -> (String, String) {
        let (obstacle, remedy): (&str, String) = match self {
            Self::Workload(id) => return of_pods(code, cluster, cluster.shapes_of(id), "its pods"),
            Self::Pod(id) => return of_pods(code, cluster, cluster.pod(id).map(|x| x.shape).as_slice(), "it"),
            Self::Budget(_) => ("allows no disruption", "Relax it, so that it allows one.".into()),
            Self::NodeAnnotation(name) => {
                let is_karpenters = cluster.nodes().get(name).is_some_and(|x| x.do_not_disrupt);
                let key = if is_karpenters { DO_NOT_DISRUPT } else { SCALE_DOWN_DISABLED };
                ("annotation", format!("Remove its annotation {key}."))
            }
            Self::Keep(_) => ("keep", "Remove its keep, or the labels that it selects.".into()),
            Self::LocalVolume(_) => ("local volume", format!("Annotate it {EXPENDABLE_VOLUME}=true. Its data is then lost.")),
            Self::Minimum(id) => {
                let size = after.groups().get(id).map_or(0, |x| x.replicas);
                ("minimum size", format!("Lower its minimum to {size}."))
            }
            Self::ResourceMinimums => ("minimum of resources", "Set the minimums of --cores-total, --memory-total and --gpu-total, or of resourceLimits, to 0.".into()),
            Self::Threshold(Some(_)) => ("utilization threshold", format!("Raise its own threshold to {HIGH_THRESHOLD}.")),
            Self::Threshold(None) => ("utilization threshold", format!("Set utilizationThreshold, or --scale-down-utilization-threshold={HIGH_THRESHOLD}.")),
            Self::ScaleDown => ("scale-down is off", "Set scaleDown.enabled, or --scale-down-enabled.".into()),
            Self::Consolidate => ("no consolidation", "Set --consolidate.".into()),
        };
        (obstacle.into(), remedy)
    }
}

fn edit<T: Clone>(changed: &mut Vec<T>, entry: Option<&T>, edit: impl FnOnce(&mut T)) {
    if let Some(entry) = entry {
        edit(changed.push_mut(entry.clone()));
    }
}

fn made_evictable(shape: &Shape) -> Shape {
    let mut shape = shape.clone();
    if let Some(facts) = &mut shape.drain {
        facts.set_safe_to_evict(SafeToEvict::Yes);
        facts.do_not_disrupt = false;
    }
    shape
}

fn of_pods(code: ReasonCode, cluster: &Cluster, shapes: &[u64], whom: &str) -> (String, String) {
    let facts = || {
        shapes
            .iter()
            .filter_map(|id| cluster.shape(*id)?.drain.as_ref())
    };
    let annotate = format!("Annotate {whom} {SAFE_TO_EVICT}=true");
    if facts().any(|x| x.do_not_disrupt) {
        return (
            DO_NOT_DISRUPT.into(),
            format!("{annotate}, in place of {DO_NOT_DISRUPT}."),
        );
    }
    let (obstacle, cost) = match code {
        ReasonCode::PodLocalStorage => {
            let volume = facts()
                .map(|x| x.local_volume.as_str())
                .max()
                .unwrap_or_default();
            (
                format!("emptyDir or hostPath {}", brief(volume, 63)),
                " A pod that moves loses that data.",
            )
        }
        ReasonCode::PodNotReplicated => (
            "no known controller".into(),
            " An evicted pod may not come back.",
        ),
        ReasonCode::PodMustComplete => (
            "must run to its end".into(),
            " An evicted pod loses its work.",
        ),
        _ => ("safe-to-evict=false".into(), ""),
    };
    (obstacle, format!("{annotate}.{cost}"))
}
