//! What `ps` and `/metrics` say about running programs.

use serde_json::{Value, json};
use vramkeeper_tests::{Machine, binary, program};

use super::server::Server;
use super::{CONTEXT, MIB, holding, metered};

fn ps(machine: &Machine) -> Value {
    machine.vramkeeper(&["ps", "--json"]).succeeds().json()
}

#[test]
fn ps_lists_each_running_process_with_its_exact_bytes() {
    let machine = Machine::new();
    assert_eq!(ps(&machine), json!([]));
    assert!(!machine.state().exists());

    let limited =
        holding(metered(&machine, &["--quota", "1GiB", "--group", "a"]), &[1000, 64 * MIB]);
    let free = holding(metered(&machine, &[]), &[2 * MIB]);
    let rows = ps(&machine);
    let row = |pid: u32| rows.as_array().unwrap().iter().find(|row| row["pid"] == pid).unwrap();
    let fields =
        |pid| ["gpu", "group", "allocated_bytes", "quota_bytes"].map(|name| row(pid)[name].clone());
    let gpu = "GPU-51d0ca4d-0000-4000-8000-000000000000";
    assert_eq!(json!(fields(limited.pid())), json!([gpu, "a", 64 * MIB + 1000, 1024 * MIB]));
    assert_eq!(json!(fields(free.pid())), json!([gpu, null, 2 * MIB, null]));
    assert!(row(limited.pid())["charged_bytes"].as_u64().unwrap() > CONTEXT + 64 * MIB);

    let table =
        machine.vramkeeper(&["ps", "--filter", &limited.pid().to_string()]).succeeds().stdout;
    assert!(table.contains("64.00 MiB") && table.contains("metered"), "{table}");
    assert!(!table.contains(&format!("{}  ", free.pid())), "{table}");

    drop((limited, free));
    assert_eq!(ps(&machine), json!([]));
}

#[test]
fn ps_names_a_state_folder_that_it_cannot_read() {
    let machine = Machine::new();
    machine.write("state", "a file");
    let failed = machine.vramkeeper(&["ps"]).finish();
    assert!(failed.code() == 1 && failed.stderr.contains("Not a directory"), "{failed:?}");
}

#[test]
fn only_a_process_without_the_preload_is_unmanaged_whichever_pids_nvml_reports() {
    for offset in ["0", "5000000"] {
        let machine = Machine::new().env("VRAMKEEPER_SIM_PID_OFFSET", offset);
        let server = Server::start(&machine, &[]);
        let _managed = holding(metered(&machine, &[]), &[256 * MIB]);
        assert_eq!(server.scrape().sum("unmanaged_bytes", ""), Some(0));

        let escaped = holding(machine.bare(program("metered.c")), &[64 * MIB]);
        let scrape = server.scrape();
        assert_eq!(scrape.sum("unmanaged_bytes", ""), Some(CONTEXT + 64 * MIB), "{scrape:?}");
        assert_eq!(scrape.sum("gpu_capacity_bytes", ""), Some(16 << 30));

        let table = machine.vramkeeper(&["ps"]).succeeds().stdout;
        let line = table.lines().find(|line| line.contains(" unmanaged  ")).unwrap().trim_start();
        let who = if offset == "0" { escaped.pid().to_string() } else { "-".into() };
        assert!(line.starts_with(&format!("{who} ")) && line.contains("72 MiB"), "{table}");
    }
}

#[test]
fn a_process_in_a_pid_namespace_of_its_own_is_shown_under_our_pid_for_it() {
    let machine = Machine::new();
    let contained = (machine.bare("unshare"))
        .args(["--map-current-user", "--pid", "--fork", "--mount-proc"])
        .arg(binary())
        .args(["run", "--"])
        .arg(program("metered.c"));
    let wrapper = holding(contained, &[MIB]);
    let pid = ps(&machine)[0]["pid"].clone();
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert!(status.contains(&format!("PPid:\t{}\n", wrapper.pid())), "{status}");
    assert_eq!(Server::start(&machine, &[]).scrape().sum("unmanaged_bytes", ""), Some(0));
}

#[test]
fn a_pid_label_is_opt_in_and_jobs_past_the_cap_are_summed() {
    let machine = Machine::new();
    let _jobs = [1, 2, 4].map(|mib| holding(metered(&machine, &[]), &[mib * MIB]));
    let plain = Server::start(&machine, &[]).scrape();
    assert_eq!((plain.sum("processes", ""), plain.sum("processes", "pid=")), (Some(3), None));

    let capped =
        Server::start(&machine, &["--pid-label", "--max-jobs", "2", "--counters-file", "c"])
            .scrape();
    assert_eq!(capped.sum("processes", "pid="), Some(2));
    assert_eq!(capped.sum("processes", "overflow=\"true\""), Some(1));
    assert_eq!(capped.sum("allocated_bytes", ""), Some(7 * MIB));
}

/// As it is on a node that has the library in `/etc/ld.so.preload`.
#[test]
fn ps_shows_the_whole_card_even_when_it_is_itself_under_a_quota() {
    let table = Machine::new().preloaded(&["--quota", "1GiB"], binary()).arg("ps").succeeds();
    assert!(table.stdout.contains(" of 16 GiB used"), "{table:?}");
}
