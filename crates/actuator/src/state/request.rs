//! A request to the engine, whose full snapshot is already encoded. A copy of the snapshot as
//! messages would be three times the size, and the allocator would keep much of that memory.

use plimsoll_proto::v1::Situation;
use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, encode_key, encode_varint, key_len, skip_field};
use prost::{DecodeError, Message, length_delimiter_len};

const SITUATION_FIELD: u32 = 1;
const SNAPSHOT_FIELD: u32 = 3;

/// On the wire, a `ScaleUpRequest` or a `ScaleDownRequest`. It is only ever sent.
#[derive(Debug, Default)]
pub(crate) struct Request {
    /// Without its snapshot.
    pub situation: Situation,
    /// From `Cluster::encoded_snapshot`.
    pub snapshot: Option<Vec<u8>>,
}

impl Request {
    fn situation_len(&self) -> usize {
        let snapshot = self.snapshot.as_ref().map(Vec::len);
        self.situation.encoded_len() + snapshot.map_or(0, |x| field_len(SNAPSHOT_FIELD, x))
    }
}

fn field_len(field: u32, length: usize) -> usize {
    key_len(field) + length_delimiter_len(length) + length
}

fn begin_field(field: u32, length: usize, out: &mut impl BufMut) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

impl Message for Request {
    fn encode_raw(&self, out: &mut impl BufMut) {
        begin_field(SITUATION_FIELD, self.situation_len(), out);
        self.situation.encode_raw(out);
        if let Some(snapshot) = &self.snapshot {
            begin_field(SNAPSHOT_FIELD, snapshot.len(), out);
            out.put_slice(snapshot);
        }
    }

    fn encoded_len(&self) -> usize {
        field_len(SITUATION_FIELD, self.situation_len())
    }

    fn merge_field(
        &mut self,
        field: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, field, input, context)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::Cluster;
    use plimsoll_proto::v1::*;

    use super::*;

    #[test]
    fn it_reads_as_either_request_with_the_whole_snapshot() {
        let pod = |index| Pod {
            id: format!("ns/{index}"),
            ..Pod::default()
        };
        let full = Cluster::from(Snapshot {
            policy: Some(plimsoll_proto::default_policy()),
            groups: vec![Group::default()],
            machines: vec![Machine::default()],
            nodes: vec![Node::default()],
            shapes: vec![Shape::default()],
            pods: (0..1234).map(pod).collect(),
            budgets: vec![Budget::default()],
            daemon_sets: vec![DaemonSet::default()],
            namespaces: vec![Namespace::default()],
            problems: vec![Problem::default()],
            scaling_policies: vec![ScalingPolicy::default()],
            quotas: vec![Quota::default()],
            buffers: vec![Buffer::default()],
            single_replicas: vec![SingleReplica::default()],
            shared_devices: vec![SharedDevice::default()],
            requests: vec![CapacityRequest::default()],
            workloads: vec![Default::default()],
        });
        for cluster in [None, Some(Cluster::default()), Some(full)] {
            let request = Request {
                situation: Situation {
                    seed: 7,
                    ..Situation::default()
                },
                snapshot: cluster.as_ref().map(Cluster::encoded_snapshot),
            };
            let expected = Some(Situation {
                snapshot: cluster.as_ref().map(Cluster::snapshot),
                ..request.situation.clone()
            });
            let bytes = request.encode_to_vec();
            assert_eq!(bytes.len(), request.encoded_len());
            let down = ScaleDownRequest::decode(bytes.as_slice()).unwrap();
            assert_eq!(down.situation, expected);
            let up = ScaleUpRequest::decode(bytes.as_slice()).unwrap();
            assert_eq!(up.situation, expected);
        }
    }
}
