//! The guard against wrong plans, and through it the rules that it shares with the engine.

mod growth;
mod removals;
mod replacements;
mod scene;
mod wishes;
