//! Who gives way to whom, as real processes do it.

mod crowd;
mod frameworks;
mod giving_way;
mod operator;
mod refusals;
mod spilling;
mod swapping;
mod users;
mod waiting;

use vramkeeper_tests::Machine;

use crate::conformance::job::{Job, MIB, Vendor};

/// What the jobs of a test have together: 256 MiB.
#[derive(Clone, Copy, Debug)]
enum Room {
    Card,
    Group,
}

const ROOMS: [Room; 2] = [Room::Card, Room::Group];

/// The simulated Level Zero driver gives each process a card of its own.
fn rooms(vendor: Vendor) -> &'static [Room] {
    if vendor == Vendor::Cuda { &ROOMS } else { &[Room::Group] }
}

impl Room {
    fn machine(self) -> Machine {
        match self {
            Room::Card => Machine::new().env("VRAMKEEPER_SIM_MEMORY", "256MiB"),
            Room::Group => Machine::new()
                .env("VRAMKEEPER_GROUP", "lab")
                .env("VRAMKEEPER_GROUP_QUOTA", "256MiB"),
        }
    }
}

fn start<'a>(machine: &'a Machine, vendor: Vendor, options: &str) -> Job<'a> {
    Job::start(machine, vendor, &options.split_whitespace().collect::<Vec<_>>())
}

/// A job that holds this many written blocks of 10 MiB.
fn holding<'a>(machine: &'a Machine, vendor: Vendor, options: &str, blocks: usize) -> Job<'a> {
    let mut job = start(machine, vendor, options);
    (0..blocks).for_each(|_| _ = job.take_written("plain", 10 * MIB));
    job
}

impl Job<'_> {
    fn parked_mib(&self) -> u64 {
        self.figure("parked_bytes") / MIB
    }

    fn gets(&mut self, mib: u64) -> bool {
        self.try_take("plain", mib * MIB).is_some()
    }

    /// Starts an allocation, and returns once it shows as waiting.
    fn waits_for(&mut self, mib: u64) {
        self.send(&format!("take plain {}", mib * MIB));
        vramkeeper_tests::eventually("it waits", || {
            self.try_row().filter(|row| row["state"] == "waiting")
        });
    }
}
