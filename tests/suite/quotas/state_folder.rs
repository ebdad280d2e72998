use std::fs;

use vramkeeper_core::record;
use vramkeeper_tests::{eventually, library};

use super::{machine, play, start, tenant};

#[test]
fn a_full_or_read_only_state_folder_leaves_the_quota_in_force() {
    let troubles = [
        "mount -t tmpfs -o size=4k none state && head -c 4096 /dev/zero >state/filler",
        "mount -t tmpfs -o ro none state",
    ];
    for trouble in troubles {
        let machine = machine().env("VRAMKEEPER_QUOTA", "1GiB");
        let script = format!(r#"mkdir state && {trouble} && LD_PRELOAD="$0" exec "$1""#);
        let launch = machine.bare("unshare").args(["-rm", "sh", "-c", &script]).arg(library());
        let mut tenant = launch.arg(tenant()).start();
        play(&mut tenant, "take 960: ok; take 2: refused; free: ok; take 512: ok");
        let inside = format!("/proc/{}/root{}", tenant.pid(), machine.state().display());
        assert_eq!(record::scan(inside.as_ref()).unwrap().records, []);
        assert_eq!(tenant.succeeds().stderr.lines().count(), 1);
    }
}

#[test]
fn a_deleted_state_folder_leaves_the_quota_in_force_and_is_made_again() {
    let machine = machine();
    let mut tenant = start(&machine, "--quota 1GiB");
    play(&mut tenant, "take 768: ok");
    eventually("the folder is gone", || fs::remove_dir_all(machine.state()).ok());
    play(&mut tenant, "take 512: refused; take 192: ok");
    let record =
        eventually("the record is back", || record::scan(&machine.state()).ok()?.records.pop());
    assert_eq!((record.allocated().0 >> 20, record.counters.denials()), (960, 1));
}

#[test]
fn without_a_service_dead_records_do_not_pile_up_and_their_work_is_kept() {
    let machine = machine();
    for _ in 0..10 {
        play(&mut start(&machine, "--quota 1GiB"), "take 2048: refused");
    }
    let scan = record::scan(&machine.state()).unwrap();
    assert_eq!((scan.records.len(), scan.totals.len()), (1, 1));
    assert_eq!(scan.records[0].counters.denials() + scan.totals[0].counters.denials(), 10);
}
