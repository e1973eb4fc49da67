//! What the actuator knows: for as long as the process lives, and for one term.

pub(crate) mod completeness;
pub(crate) mod holds;
mod in_flight;
mod intent;
pub(crate) mod journal;
pub(crate) mod journal_format;
mod obeyed;
mod paced;
mod process;
mod request;
mod stop;
pub(crate) mod sync;
mod term;
mod unwritten;
mod view;

pub(crate) use in_flight::InFlight;
pub(crate) use intent::Intent;
pub(crate) use paced::Paced;
pub(crate) use process::{Answer, Latest, Process, with_details};
pub(crate) use request::Request;
pub(crate) use stop::Stop;
pub(crate) use term::{Hold, Task, Term};
pub(crate) use view::News;
