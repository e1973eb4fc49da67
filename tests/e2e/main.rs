//! End-to-end tests. Those that need other programs are ignored by `cargo test`; `tests/run` runs them all.

pub mod harness;
pub mod world;

mod bad_input;
mod clean_up;
mod collector;
mod contract;
mod controllers;
mod delegation;
mod findings;
mod flags;
mod helm;
mod history;
mod layers;
mod listed_pods;
mod local_users;
mod operator;
mod pages;
mod pasted;
mod plan;
mod proxy;
mod reports;
mod rotation;
mod scenarios;
mod scheduler;
mod serving;
mod tls;
mod upgrade;
mod what_if;
