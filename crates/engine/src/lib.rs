//! Decides which groups grow and which machines go.
