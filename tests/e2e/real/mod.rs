//! Plimsoll against real programs: a control plane, the scheduler, Helm, Prometheus and others.

mod clean_up;
mod collector;
mod contract;
mod controllers;
mod delegation;
mod helm;
mod history;
mod listed_pods;
mod local_users;
mod proxy;
mod reports;
mod rotation;
mod scheduler;
mod upgrade;
