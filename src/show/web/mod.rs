//! Pages: the dashboard, and the files of `--html`. They are made here in full, and the only script
//! fetches the dashboard anew. Every text passes through maud, which escapes it.

mod chart;
mod concerns;
mod file;
pub(crate) mod fleet;
pub(crate) mod look;
pub(crate) mod parts;
pub(crate) mod past;
pub(crate) mod reasons;
mod savings;

pub use chart::{Axis, Chart};
pub use file::HtmlFlag;
pub use look::Look;
pub use parts::{Links, banner, bill_tile, card, hourly_tile, notes, prose, table, tile};
pub use savings::savings_card;
