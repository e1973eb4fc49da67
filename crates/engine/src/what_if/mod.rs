//! Questions about changes that have not been made. Each is answered by asking scale-down itself, on a
//! copy of the cluster.

mod cure;
mod drain;
mod future;
mod obstacles;
mod outlook;
mod savings;

pub use drain::try_drain;
pub use outlook::{Outlook, outlook};
pub use savings::savings;
