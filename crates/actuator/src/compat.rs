//! Paths that were released or that the command line uses. They are no part of the supported API.

pub use crate::observe::{Call, Notice};

pub mod explain {
    pub use crate::report::explain::{LatestAnswers, LatestAnswers as Word, NO_REASON, explain};
}

pub mod recording {
    pub use crate::history::recording::{
        FORMAT, ReadError, Reader, Record, Recorder, file_name, files,
    };
}

pub mod ring {
    pub use crate::history::page::{LABEL, Page, answer};
}

pub mod reply {
    pub use crate::planner::reply::Reply;
    pub use crate::planner::struck::Struck;
}

pub mod status {
    pub use crate::report::status::describe;
}
