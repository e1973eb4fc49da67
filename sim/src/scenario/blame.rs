//! How an error says where in the input its cause is.

use std::{fmt, sync::Arc};

type Words = dyn Fn(&str, &str) -> String + Send + Sync;

/// Makes a message from a document's origin and a cause, which starts with `<field>: ` if it has one.
#[derive(Clone)]
pub struct Blame(Arc<Words>);

impl Blame {
    pub fn new(words: impl Fn(&str, &str) -> String + Send + Sync + 'static) -> Self {
        Self(Arc::new(words))
    }

    pub fn on(&self, origin: &str, cause: &str) -> String {
        self.0(origin, cause)
    }
}

impl Default for Blame {
    fn default() -> Self {
        Self::new(|origin, cause| format!("{origin}: {cause}"))
    }
}

impl fmt::Debug for Blame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Blame")
    }
}
