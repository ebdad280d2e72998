use vramkeeper_tests::{Machine, Running, library, simulator};

use super::{machine, play, start, tenant};

fn with_variables(machine: &Machine, variables: &[(&str, &str)]) -> Running {
    let launch = machine.bare(tenant()).env("LD_PRELOAD", library());
    variables.iter().fold(launch, |launch, (name, value)| launch.env(name, value)).start()
}

#[test]
fn a_percentage_is_of_the_card_and_pinned_memory_has_a_quota_of_its_own() {
    let machine = machine().env("VRAMKEEPER_SIM_MEMORY", "4GiB");
    let mut tenant = start(&machine, "--quota 25% --pinned-quota 8MiB");
    play(&mut tenant, "pin 8: ok; pin 2: refused; info: 960 of 1024; take 960: ok");
    play(&mut tenant, "nvml 0: 1024 1024 0, 1024 1024 0");
    assert!(tenant.succeeds().stderr.contains("8 MiB pinned quota"));
}

#[test]
fn an_unreadable_limit_refuses_gpu_memory_with_one_line_and_stops_run() {
    let machine = machine();
    let policy = machine.write("policy.toml", "[[rule]]\nqouta = \"1GiB\"\n");
    let cases = [
        ("VRAMKEEPER_QUOTA", "8XB", "'8XB'"),
        ("CUDA_DEVICE_MEMORY_LIMIT", "1,5g", "'1,5g'"),
        ("VRAMKEEPER_POLICY", policy.to_str().unwrap(), "policy.toml:2: 'qouta'"),
    ];
    for (name, value, cause) in cases {
        let mut tenant = with_variables(&machine, &[(name, value)]);
        play(&mut tenant, "take 2: refused; take 2: refused");
        let stderr = tenant.succeeds().stderr;
        assert!(stderr.lines().count() == 1 && stderr.contains(cause), "{stderr}");

        let run = machine.preloaded(&[], "true").env(name, value).finish();
        assert!(run.code() == 2 && run.stderr.contains(cause), "{run:?}");
    }
}

#[test]
fn hamis_variables_limit_a_containers_processes_together() {
    let machine = machine();
    let [mut one, mut other] =
        [(); 2].map(|()| with_variables(&machine, &[("CUDA_DEVICE_MEMORY_LIMIT_0", "1g")]));
    play(&mut one, "take 768: ok");
    play(&mut other, "take 256: refused; take 128: ok; nvml 0: 1024 1024 0, 1024 1024 0");
}

#[test]
fn the_system_policy_applies_with_an_empty_environment() {
    let machine = machine();
    let policy = format!(
        "\u{feff}state_dir = {:?}\r\n[[rule]]\r\ncommand = 'ten*'\r\nquota = '1 GB'\r\n",
        machine.state()
    );
    machine.write("etc/vramkeeper/policy.toml", policy);
    machine.write("etc/ld.so.preload", library().to_str().unwrap());
    // The folder stands in for /etc in a mount namespace of its own.
    let script =
        r#"mount --bind etc /etc && exec env -i VRAMKEEPER_SIM_CARDS=cards LD_LIBRARY_PATH="$@""#;
    let launch = machine.bare("unshare").args(["-rm", "sh", "-c", script, "sh"]).arg(simulator());
    let mut tenant = launch.arg(tenant()).start();
    assert!(tenant.ask("info").ends_with(" of 1024"));
    play(&mut tenant, "take 256: ok; take 768: refused");
}
