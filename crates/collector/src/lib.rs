//! Turns API objects into a compact snapshot, and streams it.
