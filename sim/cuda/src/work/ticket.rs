//! Shows when a step has run.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

#[derive(Clone, Default)]
pub struct Ticket(Arc<OnceLock<Instant>>);

impl Ticket {
    pub fn finish(&self) {
        self.0.get_or_init(Instant::now);
    }

    pub fn finished_at(&self) -> Option<Instant> {
        self.0.get().copied()
    }
}

/// The steps that something has to wait for.
#[derive(Default)]
pub struct Pending(Vec<Ticket>);

impl Pending {
    pub fn is_done(&self) -> bool {
        self.0.iter().all(|ticket| ticket.finished_at().is_some())
    }

    pub fn wait(&self) {
        self.0.iter().for_each(|ticket| _ = ticket.0.wait());
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl FromIterator<Ticket> for Pending {
    fn from_iter<I: IntoIterator<Item = Ticket>>(tickets: I) -> Self {
        Self(tickets.into_iter().filter(|ticket| ticket.finished_at().is_none()).collect())
    }
}
