//! The exposition. `docs/metrics.md` describes each family.

mod counters;
mod gauges;
mod machine;
mod writer;

use crate::ledger::Ledger;
use crate::node::Observation;
use writer::Writer;

/// `saved` says whether the ledger reached its file.
pub fn render(observation: &Observation, ledger: &Ledger, saved: bool) -> String {
    let mut out = Writer::default();
    gauges::write(&mut out, observation, ledger);
    counters::write(&mut out, ledger.jobs());
    machine::write_cards(&mut out, observation, ledger);
    machine::write_health(&mut out, observation, saved);
    out.finish()
}

#[cfg(test)]
mod tests;
