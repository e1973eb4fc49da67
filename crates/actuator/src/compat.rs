//! Paths that were released or that the command line uses. They are no part of the supported API.

pub use crate::observe::{Call, Notice};

pub mod explain {
    pub use crate::report::explain::{LatestAnswers, LatestAnswers as Word, explain};
}

pub mod recording {
    pub use crate::history::recording::{FORMAT, ReadError, Reader, Record, Recorder, files};
}

pub mod reply {
    pub use crate::planner::reply::Reply;
}

pub mod status {
    pub use crate::report::status::describe;
}
