//! Recent samples of each card's and each process's memory.

use std::collections::{HashMap, VecDeque};

use vramkeeper_core::units::Bytes;

use crate::node::Observation;

const SAMPLES: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Card(String),
    /// By owner and id.
    Record(u32, u64),
    /// By card and pid.
    Unmanaged(String, Option<u32>),
}

#[derive(Default)]
pub struct History(HashMap<Subject, VecDeque<Bytes>>);

impl History {
    /// Adds a sample of everything in `observation`, and forgets whatever is not in it.
    pub fn sample(&mut self, observation: &Observation) {
        let mut now = HashMap::<Subject, Bytes>::new();
        let mut add = |subject, size| *now.entry(subject).or_default() += size;
        for process in &observation.live {
            let record = &process.record;
            add(Subject::Record(record.user, record.id), record.charged());
            add(Subject::Card(process.labels.gpu.clone()), record.charged());
        }
        for other in &observation.unmanaged {
            add(Subject::Unmanaged(other.labels.gpu.clone(), other.labels.pid), other.size);
        }
        let cards = observation.cards.all().iter();
        now.extend(cards.map(|card| (Subject::Card(card.uuid.clone()), card.used)));

        self.0.retain(|subject, _| now.contains_key(subject));
        for (subject, size) in now {
            let samples = self.0.entry(subject).or_default();
            if samples.len() == SAMPLES {
                samples.pop_front();
            }
            samples.push_back(size);
        }
    }

    /// Oldest first.
    pub(crate) fn of(&self, subject: &Subject) -> Vec<Bytes> {
        self.0.get(subject).into_iter().flatten().copied().collect()
    }
}
