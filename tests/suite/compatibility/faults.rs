//! Kernel faults, failing driver calls, and drivers that lack some.

use vramkeeper_tests::{Machine, figure};

use super::{CONTEXT, Host, MIB, hazard, passes_everywhere, row};
use crate::service::server::Server;

#[test]
fn a_kernel_fault_poisons_the_pool() {
    passes_everywhere(&Machine::new(), "poisoned.c", &[]);
}

#[test]
fn a_failed_release_stays_charged_and_shows_in_the_metrics() {
    for rule in ["cuMemRelease=999", "cuMemUnmap=999"] {
        let machine = Machine::new();
        let mut process =
            machine.preloaded(&["--quota", "256MiB"], hazard("quarantine.c")).arg(rule).start();
        process.wait_for("refused");
        let row = row(&machine, &process);
        assert_eq!(row["charged_bytes"], Host::of(&machine).held_by(&process), "{rule}: {row:#}");
        let quarantined = Server::start(&machine, &[]).scrape().sum("quarantined_bytes", "");
        assert_eq!(quarantined, Some(100 * MIB), "{rule}");
        process.succeeds();
    }
}

#[test]
fn a_failure_while_the_pool_grows_loses_nothing() {
    Machine::new().preloaded(&["--quota", "256MiB"], hazard("failures.c")).succeeds();
}

#[test]
fn a_driver_without_vmm_still_gets_quotas_and_figures() {
    for lacking in ["vmm", "vmm,pools,cuCtxRecordEvent,cuStreamGetDevice,cuMemHostRegister"] {
        let machine = Machine::new().env("VRAMKEEPER_SIM_WITHOUT", lacking);
        let mut process = machine.preloaded(&["--quota", "256MiB"], hazard("exhausts.c")).start();
        assert_eq!(figure(&process.read_line(), "blocks"), 15);
        let row = row(&machine, &process);
        assert_eq!(row["allocated_bytes"], 240 * MIB);
        assert_eq!(row["charged_bytes"], 240 * MIB + CONTEXT);
        assert_eq!(row["refusals"], 1);
        process.succeeds();
    }
}
