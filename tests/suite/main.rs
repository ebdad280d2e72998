//! Every test that runs real programs, with a module for each topic.

mod quotas;
mod run;
mod unpacking;
mod first_use;
mod deployment;
mod first_use;
mod leaks;
mod run;
mod service;
mod unpacking;
