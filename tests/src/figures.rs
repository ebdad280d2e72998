//! Reads the numbers in a program's report.

/// The number after `name=` in a line such as `refused code=2 taken=1024`.
#[track_caller]
pub fn figure(line: &str, name: &str) -> i64 {
    line.split_whitespace()
        .find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        .unwrap_or_else(|| panic!("no {name}= in {line:?}"))
}
