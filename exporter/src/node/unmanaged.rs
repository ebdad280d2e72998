//! Works out which of the processes that NVML lists have no record.
//!
//! NVML reports the host's pids or ours, depending on the driver, and a record may come from a
//! third namespace. So records are paired with NVML's entries by pid where that is possible, and by
//! size where it is not.

use std::collections::BTreeMap;

use vramkeeper_core::units::Bytes;

/// How far NVML's figure may be from a charge that was reconciled with it a moment ago.
const DRIFT: Bytes = Bytes::mib(64);
/// What contexts and modules may take, in a process that could not measure them.
const UNMEASURED_OVERHEAD: Bytes = Bytes::gib(1);

/// What a record accounts for on one card.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// The pids by which NVML may know the process, the likelier first.
    pub pids: [Option<u32>; 2],
    pub on_card: Bytes,
    /// Whether `on_card` includes the driver's overhead.
    pub whole: bool,
}

/// The memory, by NVML's pid, that no claim accounts for.
pub fn unclaimed(listed: &BTreeMap<u32, Bytes>, claims: &[Claim]) -> BTreeMap<u32, Bytes> {
    let mut left = listed.clone();
    let mut unpaired = Vec::new();
    for claim in claims {
        match claim.pids.iter().flatten().find(|pid| listed.contains_key(pid)) {
            Some(pid) => drop(left.remove(pid)),
            None if claim.on_card > Bytes::ZERO => unpaired.push(claim),
            None => {}
        }
    }
    unpaired.sort_by_key(|claim| std::cmp::Reverse(claim.on_card));
    for claim in unpaired {
        let large_enough = left.iter().filter(|&(_, &size)| size + DRIFT >= claim.on_card);
        let nearest = large_enough.min_by_key(|(_, size)| size.0.abs_diff(claim.on_card.0));
        let Some((&pid, &size)) = nearest else { continue };
        // One entry can stand for several processes, so only what the claim explains is taken.
        let rest = size - claim.on_card;
        if rest > if claim.whole { DRIFT } else { UNMEASURED_OVERHEAD } {
            left.insert(pid, rest);
        } else {
            left.remove(&pid);
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(pid: u32, mib: u64) -> Claim {
        Claim { pids: [None, Some(pid)], on_card: Bytes::mib(mib), whole: true }
    }

    fn left(listed: &[(u32, u64)], claims: &[Claim]) -> Vec<(u32, u64)> {
        let listed = listed.iter().map(|&(pid, mib)| (pid, Bytes::mib(mib))).collect();
        unclaimed(&listed, claims).into_iter().map(|(pid, size)| (pid, size.0 >> 20)).collect()
    }

    #[test]
    fn a_process_with_a_record_is_managed_whatever_its_size() {
        assert_eq!(left(&[(10, 5000), (11, 600)], &[claim(10, 600)]), [(11, 600)]);
    }

    #[test]
    fn the_pid_that_a_process_found_in_nvml_beats_its_own() {
        let inside = Claim { pids: [Some(9001), Some(7)], ..claim(7, 600) };
        assert_eq!(left(&[(7, 600), (9001, 600)], &[inside]), [(7, 600)]);
    }

    #[test]
    fn records_from_another_namespace_are_paired_by_size() {
        let listed = [(9001, 4010), (9002, 2000), (9003, 700)];
        assert_eq!(left(&listed, &[claim(7, 700), claim(8, 4000)]), [(9002, 2000)]);
    }

    #[test]
    fn overhead_that_a_process_could_not_measure_is_not_an_escape() {
        let blind = Claim { whole: false, ..claim(7, 1000) };
        assert_eq!(left(&[(9001, 1526), (9002, 8000)], &[blind]), [(9002, 8000)]);
    }

    #[test]
    fn an_entry_for_several_processes_keeps_what_no_record_explains() {
        assert_eq!(left(&[(0, 3526)], &[claim(7, 1000), claim(8, 2000)]), [(0, 526)]);
    }

    #[test]
    fn a_record_that_holds_nothing_or_too_much_hides_nothing() {
        assert_eq!(left(&[(9001, 30)], &[claim(7, 0), claim(8, 4000)]), [(9001, 30)]);
    }
}
