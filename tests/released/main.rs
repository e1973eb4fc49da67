//! What the release offers, pinned: later builds may add to it, and take nothing away.

mod paths;
