//! What is public for the `plimsoll` command, or because a release had it.

pub use crate::decode::duration::{DurationError, parse_duration};
pub use crate::live::read_snapshot;
pub use crate::offline::{coerce_scalars, ignored_objects, snapshot_of};

pub mod quantity {
    pub use crate::decode::quantity::{MAX_LENGTH, Quantity, QuantityError};
}
