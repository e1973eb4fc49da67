//! What the actuator knows: for as long as the process lives, and for one term.

pub(crate) mod completeness;
pub(crate) mod holds;
mod in_flight;
pub(crate) mod journal;
pub(crate) mod journal_format;
mod kept_why;
mod obeyed;
mod open_replacement;
mod process;
mod recent_drains;
mod request;
mod stop;
pub(crate) mod sync;
mod term;
mod unwritten;
mod view;

pub(crate) use in_flight::InFlight;
pub(crate) use open_replacement::OpenReplacement;
pub(crate) use process::{Answer, Latest, Process, with_details};
pub(crate) use recent_drains::RecentDrains;
pub(crate) use request::Request;
pub(crate) use stop::Stop;
pub(crate) use term::{Hold, Task, Term};
pub(crate) use view::News;
