//! What a shared library offers to the dynamic loader.

use std::collections::BTreeSet;
use std::path::Path;

use crate::Launch;

/// The names that `library` exports.
pub fn exports(library: &Path) -> BTreeSet<String> {
    let listing = Launch::new("nm").args(["--dynamic", "--defined-only"]).arg(library).succeeds();
    listing.stdout.lines().filter_map(|line| line.split(' ').nth(2)).map(String::from).collect()
}
