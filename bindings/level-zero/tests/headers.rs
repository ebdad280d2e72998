//! Has a C compiler check the bindings against the installed Level Zero headers (`libze-dev`).

use std::io::Write;
use std::process::{Command, Output, Stdio};

use vramkeeper_ze::{CONSTANTS, LAYOUTS, SLOTS};

const INCLUDES: &str = "#include <stdbool.h>
#include <stddef.h>
#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>
#include <level_zero/loader/ze_loader.h>
";

/// Debian 12's headers are of this minor version. What came later is checked where the headers
/// have it; the later slots are also called through Intel's loader by the oneAPI tests.
const OLDEST_HEADERS: u32 = 4;
const LATER_NAMES: [&str; 6] = [
    "ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES",
    "ze_device_usablemem_size_ext_properties_t",
    "ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST",
    "ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP",
    "ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP",
    "ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP",
];

fn cc(mode: &str, source: &str) -> Output {
    let mut compiler = Command::new("cc")
        .args([mode, "-I/usr/include/level_zero", "-xc", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("cc runs");
    let mut input = compiler.stdin.take().unwrap();
    input.write_all(format!("{INCLUDES}{source}").as_bytes()).unwrap();
    drop(input);
    compiler.wait_with_output().unwrap()
}

fn headers() -> String {
    let output = cc("-E", "");
    assert!(output.status.success(), "the Level Zero headers are missing: install libze-dev");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn verify(claims: impl IntoIterator<Item = String>) -> Result<(), String> {
    let source: String = claims
        .into_iter()
        .map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n"))
        .collect();
    assert!(!source.is_empty());
    let output = cc("-fsyntax-only", &source);
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn declares(headers: &str, name: &str) -> bool {
    headers.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
}

fn checkable(headers: &str, name: &str) -> bool {
    !LATER_NAMES.contains(&name) || declares(headers, name)
}

#[test]
fn constants_have_the_headers_values() {
    let headers = headers();
    let known = CONSTANTS.iter().filter(|(name, _)| checkable(&headers, name));
    assert_eq!(verify(known.map(|(name, value)| format!("{name} == {value}"))), Ok(()));
}

#[test]
fn structures_have_the_headers_sizes_and_offsets() {
    let headers = headers();
    let mut claims = Vec::new();
    for layout in LAYOUTS.iter().filter(|layout| checkable(&headers, layout.name)) {
        let name = layout.name;
        claims.push(format!("sizeof({name}) == {}", layout.size));
        for (field, offset, size) in layout.fields {
            let field = field.trim_start_matches("r#");
            claims.push(format!("offsetof({name}, {field}) == {offset}"));
            claims.push(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
    }
    assert_eq!(verify(claims), Ok(()));
}

#[test]
fn functions_lie_where_the_headers_tables_have_them() {
    let headers = headers();
    let known = SLOTS
        .iter()
        .filter(|slot| slot.since <= OLDEST_HEADERS || declares(&headers, slot.function));
    let claims = known.map(|slot| {
        let (api, group) = slot.table.trim_end_matches("ProcAddrTable").split_once("Get").unwrap();
        let member = slot.function[api.len()..].trim_start_matches(group.trim_end_matches("Exp"));
        let group: String = group
            .chars()
            .map(|c| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() })
            .collect();
        format!("offsetof({api}{group}_dditable_t, pfn{member}) == {} * sizeof(void *)", slot.index)
    });
    assert_eq!(verify(claims), Ok(()));
}

#[test]
fn a_wrong_claim_is_caught() {
    let complaint = verify(["ZE_RESULT_NOT_READY == 2".into()]).unwrap_err();
    assert!(complaint.contains("ZE_RESULT_NOT_READY == 2"), "{complaint}");
}
