//! A request as the engine reads it. A full snapshot's pods go into rows while they are decoded: as
//! messages they would take twice the room, and set the peak of the engine's memory.

use std::mem::take;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Delta, Situation, Snapshot};
use prost::bytes::{Buf, BufMut};
use prost::encoding::{
    DecodeContext, WireType, check_wire_type, decode_key, merge_loop, skip_field,
};
use prost::{DecodeError, Message};

const SITUATION_FIELD: u32 = 1;
const SNAPSHOT_FIELD: u32 = 3;
const PODS_AT_A_TIME: usize = 1000;

/// On the wire, a `ScaleUpRequest` or a `ScaleDownRequest`. It is only ever received.
#[derive(Debug, Default)]
pub(super) struct Question {
    pub situation: Option<Situation>,
    /// The pods that have been taken out of the situation's snapshot.
    pub rows: Cluster,
}

impl From<Option<Situation>> for Question {
    fn from(situation: Option<Situation>) -> Self {
        let rows = Cluster::default();
        Self { situation, rows }
    }
}

pub(super) fn add(cluster: &mut Cluster, snapshot: Snapshot) {
    cluster.apply(Delta {
        changed: Some(snapshot),
        removed: None,
    });
}

/// Reads each field of the nested message that comes next.
fn each_field<B: Buf>(
    wire_type: WireType,
    input: &mut B,
    context: DecodeContext,
    mut read: impl FnMut(u32, WireType, &mut B, DecodeContext) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    check_wire_type(WireType::LengthDelimited, wire_type)?;
    merge_loop(&mut (), input, context, |(), input, context| {
        let (field, wire_type) = decode_key(input)?;
        read(field, wire_type, input, context)
    })
}

impl Message for Question {
    fn merge_field(
        &mut self,
        field: u32,
        wire: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if field != SITUATION_FIELD {
            return skip_field(wire, field, input, context);
        }
        let situation = self.situation.get_or_insert_default();
        each_field(wire, input, context, |field, wire, input, context| {
            if field != SNAPSHOT_FIELD {
                return situation.merge_field(field, wire, input, context);
            }
            let snapshot = situation.snapshot.get_or_insert_default();
            each_field(wire, input, context, |field, wire, input, context| {
                snapshot.merge_field(field, wire, input, context)?;
                if snapshot.pods.len() == PODS_AT_A_TIME {
                    let batch = Snapshot {
                        pods: take(&mut snapshot.pods),
                        ..Snapshot::default()
                    };
                    add(&mut self.rows, batch);
                }
                Ok(())
            })
        })
    }

    fn encode_raw(&self, _: &mut impl BufMut) {}

    fn encoded_len(&self) -> usize {
        0
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::ScaleDownRequest;

    use super::*;

    #[test]
    fn it_holds_what_the_request_did_and_refuses_one_that_is_cut_short() {
        let mut snapshot = Snapshot::with_default_policy();
        // Ids come twice, and the later pod counts.
        for index in 0..2500 {
            let (id, node) = (format!("ns/{}", index % 1700), format!("n{}", index % 7));
            snapshot.add_pod(&id, 1, &node, index);
        }
        let rest = Situation {
            seed: 7,
            ..Situation::default()
        };
        let situation = Some(Situation {
            snapshot: Some(snapshot.clone()),
            ..rest.clone()
        });
        let bytes = ScaleDownRequest { situation }.encode_to_vec();
        assert!(Question::decode(&bytes[..bytes.len() - 1]).is_err());

        let mut read = Question::decode(&bytes[..]).unwrap();
        let left = read.situation.as_mut().unwrap().snapshot.take().unwrap();
        assert_eq!((left.pods.len(), read.situation), (500, Some(rest)));
        add(&mut read.rows, left);
        assert_eq!(read.rows.snapshot(), Cluster::from(snapshot).snapshot());
    }
}
