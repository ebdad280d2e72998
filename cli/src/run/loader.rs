//! The variables that make the dynamic loader bring in the preload and the simulated drivers.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::payload::{self, CUDA, LEVEL_ZERO, NVML, PRELOAD};

pub fn variables(simulate: bool) -> Result<Vec<(&'static str, OsString)>> {
    let mut variables = Vec::new();
    let mut ours = vec![payload::preload()?];
    if simulate {
        let folder = payload::simulator()?;
        // A library that is already loaded answers for its soname, before any RPATH is searched.
        ours.extend([CUDA, NVML].map(|name| folder.join(name)).into_iter().filter(|p| p.exists()));
        variables.push(("ZE_ENABLE_ALT_DRIVERS", folder.join(LEVEL_ZERO).into()));
        let mut search = folder.into_os_string();
        if let Some(existing) = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty()) {
            search.extend([OsStr::new(":"), &existing]);
        }
        variables.push(("LD_LIBRARY_PATH", search));
    }
    let existing = env::var_os("LD_PRELOAD").unwrap_or_default();
    variables.push(("LD_PRELOAD", preload_list(&existing, &ours)));
    Ok(variables)
}

/// The user's libraries, then ours. Two copies of the preload would charge everything twice, and a
/// driver ahead of it would take the calls of directly linked programs.
fn preload_list(existing: &OsStr, ours: &[PathBuf]) -> OsString {
    let is_named = |path: &Path, name: &str| path.file_name() == Some(name.as_ref());
    let (drivers, theirs): (Vec<&Path>, Vec<&Path>) = existing
        .as_bytes()
        .split(|byte| b" :".contains(byte))
        .filter(|entry| !entry.is_empty())
        .map(|entry| Path::new(OsStr::from_bytes(entry)))
        .filter(|path| !is_named(path, PRELOAD))
        .filter(|path| ours.iter().all(|our| our.file_name() != path.file_name()))
        .partition(|path| is_named(path, CUDA) || is_named(path, NVML));
    let all = theirs.into_iter().chain(ours.iter().map(PathBuf::as_path)).chain(drivers);
    let all: Vec<_> = all.map(|path| path.as_os_str().as_bytes()).collect();
    OsString::from_vec(all.join(&b':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(existing: &str) -> OsString {
        preload_list(existing.as_ref(), &["/new/libvramkeeper.so".into()])
    }

    #[test]
    fn existing_libraries_stay_first_however_they_are_separated() {
        assert_eq!(list(""), "/new/libvramkeeper.so");
        assert_eq!(list(" a.so::/b.so c.so"), "a.so:/b.so:c.so:/new/libvramkeeper.so");
    }

    #[test]
    fn a_nested_run_loads_one_preload_ahead_of_the_simulator() {
        assert_eq!(
            list("/old/libvramkeeper.so:/sim/libcuda.so.1:a.so"),
            "a.so:/new/libvramkeeper.so:/sim/libcuda.so.1"
        );
    }
}
