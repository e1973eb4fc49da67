//! Asks the engine, checks its plan, and carries it out.
