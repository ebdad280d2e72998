//! Every test that runs real programs, with a module for each topic.

mod run;
mod service;
mod unpacking;
mod first_use;
mod deployment;
