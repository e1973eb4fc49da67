//! Who makes a call.

use tonic::Request;

/// The caller in words, for the history. Whatever lets a request in adds this to its extensions.
#[derive(Clone, Debug)]
pub struct Caller(pub String);

impl Caller {
    /// `None` for a call from within the process, as in a simulation.
    pub(super) fn of<T>(request: &Request<T>) -> Option<String> {
        request.extensions().get::<Self>().map(|x| x.0.clone())
    }
}
