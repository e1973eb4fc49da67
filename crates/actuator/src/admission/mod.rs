//! The one way from a plan to operations.

mod admit;
mod advance;
pub(crate) mod live_check;
mod readmit;
mod trace;

pub(crate) use admit::{Admission, PlanSource, admit, publish};
pub(crate) use advance::advance;
pub(crate) use readmit::{give_up, take_up};
pub(crate) use trace::DecisionTrace;
