//! A program observes the same with and without the preload.

use vramkeeper_tests::{Machine, binary, repository, tools_folder};

use super::{linked, strict_machine};

fn assert_same_transcript(machine: Machine, options: &[&str]) {
    let transcript = linked("transcript");
    let bare = machine.bare(&transcript).arg("misuse").succeeds().stdout;
    let preloaded = machine.preloaded(options, &transcript).arg("misuse").succeeds().stdout;
    assert!(bare.contains("2 sub-devices") && bare.ends_with("end\n"), "{bare}");
    for (line, (bare, preloaded)) in (1..).zip(bare.lines().zip(preloaded.lines())) {
        assert_eq!(bare, preloaded, "line {line}");
    }
    assert_eq!(bare.len(), preloaded.len());
}

#[test]
fn the_transcript_is_the_same_with_the_validation_layer_on() {
    assert_same_transcript(strict_machine(), &[]);
}

#[test]
fn the_transcript_is_the_same_under_a_quota_with_no_validation_layer() {
    let machine = strict_machine().env("ZE_ENABLE_VALIDATION_LAYER", "0");
    assert_same_transcript(machine, &["--quota", "128MiB", "--fill", "poison"]);
}

#[test]
fn the_transcript_is_the_same_when_the_loader_wraps_every_handle() {
    assert_same_transcript(strict_machine().env("ZE_ENABLE_LOADER_INTERCEPT", "1"), &[]);
}

#[test]
fn the_transcript_is_the_same_with_the_pool_off() {
    assert_same_transcript(strict_machine(), &["--pool", "off"]);
}

#[test]
fn the_check_for_owners_of_a_card_passes_and_can_fail() {
    let machine = Machine::new().env("LIBRARY_PATH", tools_folder().join("lib"));
    let check = || machine.bare(repository().join("tests/oneapi-check"));
    let passed = check().env("VRAMKEEPER_BIN", binary()).succeeds();
    assert_eq!(passed.stdout.matches("ok: ").count(), 2, "{passed:?}");
    let failed = check().env("VRAMKEEPER_BIN", "true").finish();
    assert!(failed.code() == 1 && failed.stderr.contains("can tell the difference"), "{failed:?}");
}
