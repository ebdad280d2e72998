//! Jobs that give way to one another again and again, and so page-lock their host copies.

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::record;
use vramkeeper_tests::{Machine, eventually};

use super::{ROOMS, Room, start};
use crate::conformance::job::{Job, MIB, Vendor};

const OPTIONS: &str = "--yield-after 0s --wait 1m";

impl Job<'_> {
    fn locked_mib(&self) -> u64 {
        let records = record::scan(&self.machine.state()).unwrap().records;
        let own = records.iter().find(|record| record.pid == self.pid()).unwrap();
        own.kinds[Kind::Pinned as usize].charged.0 / MIB
    }

    fn has_locked_all_that_is_parked(&self) {
        eventually("its copies are locked", || {
            (self.locked_mib() >= self.parked_mib().max(1)).then_some(())
        });
    }
}

/// A job of 220 MiB. Copies with many zeros are not locked, so it has none.
fn holding<'a>(machine: &'a Machine, options: &str) -> Job<'a> {
    let mut job = start(machine, Vendor::Cuda, options);
    job.does("dense");
    (0..22).for_each(|_| _ = job.take_written("plain", 10 * MIB));
    job
}

/// Two such jobs, of which the first is parked.
fn swapping(machine: &Machine) -> [Job<'_>; 2] {
    let mut jobs = [(); 2].map(|()| holding(machine, OPTIONS));
    (0..2).for_each(|turn| jobs[turn].does("check-all"));
    jobs[0].has_locked_all_that_is_parked();
    jobs[0].does("check-all");
    jobs[1].has_locked_all_that_is_parked();
    jobs[1].does("check-all");
    jobs
}

#[test]
fn copies_are_locked_from_the_second_time_and_take_each_new_content() {
    for room in ROOMS {
        let machine = room.machine();
        let once = [(); 2].map(|()| holding(&machine, OPTIONS));
        assert!(once[0].parked_mib() >= 200 && once[0].locked_mib() == 0, "{room:?}");
        drop(once);
        let mut jobs = swapping(&machine);
        for turn in 0..6 {
            let job = &mut jobs[turn % 2];
            job.does("check-all");
            (0..22).for_each(|block| job.does(&format!("write {block}")));
            assert!((200..=220).contains(&job.locked_mib()), "{room:?}");
        }
    }
}

#[test]
fn a_failure_on_either_side_of_a_swap_costs_no_byte() {
    let machine = Room::Group.machine();
    let mut jobs = swapping(&machine);
    let waking = ["cuMemCreate@2", "cuMemMap@15", "cuMemcpyHtoDAsync@3", "cuStreamSynchronize@1"];
    for (turn, call) in waking.into_iter().enumerate() {
        jobs[turn % 2].does(&format!("fail {call}=999"));
        jobs[turn % 2].does("check-all");
    }
    // In the second batch, when the first has left the card.
    for (turn, call) in ["cuMemcpyDtoHAsync@16", "cuMemUnmap@16"].into_iter().enumerate() {
        jobs[1 - turn].does(&format!("fail {call}=999"));
        jobs[turn].does("check-all");
    }
    jobs.iter_mut().for_each(|job| job.does("check-all"));
}

#[test]
fn the_locks_end_once_the_jobs_have_stopped_swapping() {
    let machine = Room::Group.machine();
    let [mut parked, mut awake] = swapping(&machine);
    (0..5).for_each(|block| parked.does(&format!("free {block}")));
    for job in [&parked, &awake] {
        eventually("nothing is locked", || (job.locked_mib() == 0).then_some(()));
    }
    awake.does("check-all");
    parked.does("check-all");
}

#[test]
fn nothing_is_locked_under_a_pinned_quota_nor_where_the_driver_refuses() {
    let machine = Room::Group.machine();
    let mut jobs = [format!("{OPTIONS} --pinned-quota 1GiB"), OPTIONS.into()]
        .map(|options| holding(&machine, &options));
    jobs[1].does("fail cuMemHostRegister=2");
    (0..6).for_each(|turn| jobs[turn % 2].does("check-all"));
    assert_eq!(jobs.each_ref().map(Job::locked_mib), [0, 0]);
}
