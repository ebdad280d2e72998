//! Work for the device, and the order in which it runs.

pub mod capture;
pub mod graph;
pub mod stream;
pub mod ticket;
pub mod transfer;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::abi::Handle;
use crate::card::cards;
use crate::error::Outcome;

#[derive(Clone, Copy)]
pub enum Sort {
    Kernel { function: Handle, shape: [u32; 6] },
    Copy,
    Memset,
    Host,
    Empty,
}

/// One step in a stream. A graph may run it many times.
#[derive(Clone)]
pub struct Work {
    pub sort: Sort,
    action: Arc<dyn Fn() -> Outcome + Send + Sync>,
}

impl Work {
    pub fn new(sort: Sort, action: impl Fn() -> Outcome + Send + Sync + 'static) -> Self {
        Self { sort, action: Arc::new(action) }
    }

    /// An error poisons the context.
    pub fn run(&self) -> Outcome {
        if !matches!(self.sort, Sort::Host | Sort::Empty) {
            thread::sleep(Duration::from_micros(cards().machine.delay_micros));
        }
        (self.action)()
    }
}

/// A step that only marks a place in a stream.
pub fn nothing() -> Work {
    Work::new(Sort::Empty, || Ok(()))
}
