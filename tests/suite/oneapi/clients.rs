//! The examples, unmodified, on both of the SYCL runtime's Level Zero adapters.

use std::ffi::OsString;

use vramkeeper_tests::{Launch, Machine, program_with, python, repository, tools_folder};

use super::metrics;

const MIB: u64 = 1 << 20;

struct Client {
    source: &'static str,
    command: Vec<OsString>,
}

impl Client {
    fn sycl() -> Client {
        let runtime = tools_folder().join("python").display().to_string();
        let flags = [
            format!("-isystem{runtime}/include"),
            format!("-L{runtime}/lib"),
            format!("-Wl,-rpath,{runtime}/lib"),
        ];
        let flags = [&flags[0], &flags[1], &flags[2], "-w", "-g1", "-lsycl"];
        let source = "examples/oneapi/fill_the_card.cpp";
        Client { source, command: vec![program_with(&format!("../../{source}"), &flags).into()] }
    }

    fn dpctl() -> Client {
        let source = "examples/oneapi/fill_the_card.py";
        Client { source, command: vec![python().into(), repository().join(source).into()] }
    }

    fn launch(&self, machine: &Machine, options: &[&str]) -> Launch {
        machine.preloaded(options, &self.command[0]).args(&self.command[1..])
    }
}

fn on_both_adapters(test: impl Fn(Machine)) {
    for second in ["0", "1"] {
        println!("SYCL_UR_USE_LEVEL_ZERO_V2={second}");
        test(Machine::new().env("SYCL_UR_USE_LEVEL_ZERO_V2", second));
    }
}

fn lives_within_its_quota(client: Client) {
    on_both_adapters(|machine| {
        let launch = client.launch(&machine, &["--quota", "256MiB"]);
        let mut run = launch.env("VRAMKEEPER_STAGING_THREADS", "2").arg("--pause").start();
        assert_eq!(run.read_line(), "Simulated Level Zero GPU has 256 MiB");
        assert_eq!(run.read_line(), "8 MiB came back unchanged");
        assert_eq!(run.read_line(), "out of memory after 256 MiB");

        let table = machine.vramkeeper(&["ps", "--json"]).succeeds().json();
        let mut rows = table.as_array().unwrap().iter();
        let row = rows.find(|row| row["allocated_bytes"] == 256 * MIB);
        let row = row.unwrap_or_else(|| panic!("{table:#}"));
        assert_eq!(row["pid"], run.pid());
        assert_eq!([&row["charged_bytes"], &row["quota_bytes"]], [256 * MIB; 2]);

        let names = ["allocated_bytes", "quota_denials_total", "staged_bytes_total"];
        let [allocated, denials, staged] = metrics(&machine, names);
        assert_eq!(allocated, 256 * MIB);
        assert!(denials > 0);
        assert_eq!(staged, 2 * (8 * MIB - 4096));
        run.succeeds();
    });
}

fn has_only_its_planted_leak_reported(client: Client) {
    let source = std::fs::read_to_string(repository().join(client.source)).unwrap();
    let line = source.lines().position(|line| line.ends_with("what --leak forgets")).unwrap() + 1;
    let place = format!("{}:{line}", client.source.rsplit('/').next().unwrap());
    on_both_adapters(|machine| {
        let options = ["--quota", "128MiB", "--report", "leaks.json", "--error-exitcode", "7"];
        let sites = || {
            let report = std::fs::read(machine.folder().join("leaks.json")).unwrap();
            let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
            let sites = report["processes"][0]["sites"].as_array().unwrap().iter();
            // The report also lists what was held at the refusal, and freed since.
            sites.filter(|site| site["count"] != 0).cloned().collect::<Vec<_>>()
        };
        client.launch(&machine, &options).succeeds();
        assert!(sites().is_empty(), "{:#?}", sites());

        let leaky = client.launch(&machine, &options).arg("--leak").finish();
        assert_eq!(leaky.code(), 7, "{leaky:?}");
        let [site] = &sites()[..] else { panic!("{leaky:?}") };
        assert_eq!((&site["verdict"], &site["bytes"]), (&"leak".into(), &1000.into()));
        assert!(site["location"].as_str().unwrap().ends_with(&place), "{site:#}");
    });
}

#[test]
fn a_sycl_program_lives_within_its_quota() {
    lives_within_its_quota(Client::sycl());
}

#[test]
fn a_dpctl_script_lives_within_its_quota() {
    lives_within_its_quota(Client::dpctl());
}

#[test]
fn a_sycl_programs_leak_is_reported_at_its_line_and_a_clean_run_has_none() {
    has_only_its_planted_leak_reported(Client::sycl());
}

#[test]
fn a_dpctl_scripts_leak_is_reported_at_its_line_and_a_clean_run_has_none() {
    has_only_its_planted_leak_reported(Client::dpctl());
}

#[test]
fn simulate_selects_the_simulated_driver() {
    let machine = Machine::new();
    let launch = Client::dpctl().launch(&machine, &["--simulate"]);
    let output = launch.env_remove("ZE_ENABLE_ALT_DRIVERS").succeeds().stdout;
    assert!(output.ends_with("out of memory after 4096 MiB\n"), "{output}");
}
