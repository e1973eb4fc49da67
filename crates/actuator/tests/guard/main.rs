//! The guard against wrong plans, and through it the rules that it shares with the engine.

mod growth;
mod harm;
mod journal;
mod progress;
mod removals;
mod replacements;
mod scene;
mod steering;
mod wishes;
