//! A Bloom filter of labels. It turns most nodes away from a selector without a look-up.

use plimsoll_proto::Labels;
use plimsoll_proto::v1::{Operator, Shape};

use crate::digest::digest;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sketch([u64; 4]);

impl Sketch {
    pub(crate) fn of_labels(labels: &Labels) -> Self {
        let mut sketch = Self::default();
        for (key, value) in labels {
            sketch.add(key, value);
        }
        sketch
    }

    /// Labels that every node which a shape selects must have.
    pub(crate) fn of_needs(shape: &Shape) -> Self {
        let mut sketch = Self::of_labels(&shape.node_selector);
        if let Some([term]) = shape.node_affinity.as_ref().map(|x| x.terms.as_slice()) {
            for requirement in &term.labels {
                if let (Operator::In, [value]) =
                    (requirement.operator(), requirement.values.as_slice())
                {
                    sketch.add(&requirement.key, value);
                }
            }
        }
        sketch
    }

    /// False only if one of the other's labels is not among these.
    pub(crate) fn may_cover(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(other.0)
            .all(|(mine, theirs)| mine & theirs == theirs)
    }

    fn add(&mut self, key: &str, value: &str) {
        let bytes = (digest(key).rotate_left(8) ^ digest(value)).to_le_bytes();
        for bit in &bytes[..2] {
            self.0[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
    }
}
