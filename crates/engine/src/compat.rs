//! Released paths that are no part of the supported API.

pub use crate::down::scale_down_within;
pub use crate::place::fits;
pub use crate::up::scale_up_within;
pub use crate::work::WORK_LIMIT;
