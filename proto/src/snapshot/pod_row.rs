//! A pod as a [`Cluster`](super::Cluster) keeps it. Every service holds every pod, so a row takes
//! half the room of the contract's message.

use std::sync::Arc;

use uuid::Uuid;

use crate::contract::v1::{Attachment, DeletionCost, Pod, PodState};

/// What [`Pod`] says, under the same names.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRow {
    pub id: String,
    pub shape: u64,
    pub created_unix_ms: i64,
    pub ready: bool,
    state: i32,
    /// One byte is all that a row has left.
    deletion_cost: u8,
    /// `None` if the UID is no UUID as the API server writes them.
    uuid: Option<Uuid>,
    /// All pods of a node share its name.
    node: Arc<String>,
    rare: Option<Box<Rare>>,
}

/// What most pods do not have.
#[derive(Clone, Debug, Default, PartialEq)]
struct Rare {
    gone_by_unix_ms: Option<i64>,
    attachments: Vec<Attachment>,
    /// The UID, if it is no UUID.
    uid: String,
}

/// The UUID that is written exactly so.
fn uuid_of(uid: &str) -> Option<Uuid> {
    let uuid = Uuid::try_parse(uid).ok()?;
    (uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == uid).then_some(uuid)
}

fn is_bound(state: PodState) -> bool {
    matches!(state, PodState::Starting | PodState::Running)
}

impl Pod {
    /// Whether the pod is on `node`, as opposed to waiting or only nominated for it.
    pub fn is_bound(&self) -> bool {
        is_bound(self.state())
    }
}

impl PodRow {
    /// `node` is the pod's.
    pub(super) fn new(pod: Pod, node: Arc<String>) -> Self {
        // With no `..`, a new field of the message does not compile until a row keeps it.
        let Pod {
            id,
            uid,
            shape,
            state,
            node: _,
            created_unix_ms,
            ready,
            gone_by_unix_ms,
            attachments,
            deletion_cost,
        } = pod;
        let uuid = uuid_of(&uid);
        let rare = Rare {
            gone_by_unix_ms,
            attachments,
            uid: uuid.map_or(uid, |_| String::new()),
        };
        Self {
            id,
            shape,
            created_unix_ms,
            ready,
            state,
            deletion_cost: deletion_cost.try_into().unwrap_or(u8::MAX),
            uuid,
            node,
            rare: (rare != Rare::default()).then(|| rare.into()),
        }
    }

    pub fn uid(&self) -> String {
        match (&self.uuid, &self.rare) {
            (Some(uuid), _) => uuid.to_string(),
            (None, Some(rare)) => rare.uid.clone(),
            (None, None) => String::new(),
        }
    }

    pub fn state(&self) -> PodState {
        self.state.try_into().unwrap_or_default()
    }

    /// A value from a newer collector is not ours to change.
    pub fn deletion_cost(&self) -> DeletionCost {
        (i32::from(self.deletion_cost).try_into()).unwrap_or(DeletionCost::Other)
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn gone_by_unix_ms(&self) -> Option<i64> {
        self.rare.as_ref()?.gone_by_unix_ms
    }

    pub fn attachments(&self) -> &[Attachment] {
        self.rare.as_ref().map_or(&[], |rare| &rare.attachments)
    }

    /// As [`Pod::is_bound`].
    pub fn is_bound(&self) -> bool {
        is_bound(self.state())
    }

    /// Whether it is Ready, and not being deleted.
    pub fn is_serving(&self) -> bool {
        self.ready && self.gone_by_unix_ms().is_none()
    }
}

impl From<Pod> for PodRow {
    fn from(mut pod: Pod) -> Self {
        let node = std::mem::take(&mut pod.node);
        Self::new(pod, node.into())
    }
}

impl From<&PodRow> for Pod {
    fn from(row: &PodRow) -> Self {
        Self {
            id: row.id.clone(),
            uid: row.uid(),
            shape: row.shape,
            state: row.state,
            node: row.node().into(),
            created_unix_ms: row.created_unix_ms,
            ready: row.ready,
            gone_by_unix_ms: row.gone_by_unix_ms(),
            attachments: row.attachments().into(),
            deletion_cost: row.deletion_cost.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "0b5f3c1e-7a42-4d6b-9c1f-2e8a5d7b4c90";

    #[test]
    fn a_row_gives_back_the_pod_that_it_was_made_of() {
        let other_spellings = [UUID.to_uppercase(), UUID.replace('-', "")];
        let uids = [UUID, &Uuid::nil().to_string(), "", "uid-of-web"].map(String::from);
        for uid in uids.into_iter().chain(other_spellings) {
            let plain = Pod {
                id: "ns/web".into(),
                uid,
                shape: 7,
                // A state from a newer collector.
                state: 99,
                node: "a".into(),
                created_unix_ms: 1,
                ready: true,
                ..Pod::default()
            };
            let leaving = Pod {
                gone_by_unix_ms: Some(0),
                deletion_cost: DeletionCost::Plimsoll.into(),
                attachments: vec![Attachment::default()],
                ..plain.clone()
            };
            for pod in [plain, leaving] {
                assert_eq!(Pod::from(&PodRow::from(pod.clone())), pod);
            }
        }
    }

    #[test]
    fn a_usual_pod_takes_80_bytes_and_its_id() {
        let row = PodRow::from(Pod {
            uid: UUID.into(),
            ..Pod::default()
        });
        assert!(size_of_val(&row) <= 80 && row.rare.is_none());
    }
}
