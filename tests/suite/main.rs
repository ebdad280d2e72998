//! Every test that runs real programs, with a module for each topic.

mod deployment;
mod first_use;
mod leaks;
mod quotas;
mod run;
mod service;
mod unpacking;
mod bystanders;
mod interposition;
mod refusal;
mod routes;
mod soak;
