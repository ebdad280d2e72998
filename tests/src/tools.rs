//! Finds what `tests/setup` installed. A missing tool fails the test.

use std::env;
use std::path::PathBuf;

/// The folder that `tests/setup` fills: `python/` from PyPI, and `conda/` from conda-forge.
pub fn tools_folder() -> PathBuf {
    let named = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = named("VRAMKEEPER_TEST_TOOLS").unwrap_or_else(|| {
        let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
        cache.expect("set HOME or VRAMKEEPER_TEST_TOOLS").join("vramkeeper-test-tools")
    });
    assert!(folder.is_dir(), "{folder:?} is missing: run tests/setup");
    folder
}

/// The Python that has the packages in `tests/tools/requirements.txt`.
pub fn python() -> PathBuf {
    tools_folder().join("python/bin/python")
}

/// NVIDIA's files: `include/` has `cuda.h`, `cuda_runtime.h` and `nvml.h`, `lib/` the runtime.
pub fn cuda_folder() -> PathBuf {
    tools_folder().join("cuda")
}

/// A program such as `prometheus` or `chromium`, from the tools folder or else from `PATH`.
pub fn tool(name: &str) -> PathBuf {
    let ours =
        ["debian/usr/bin", "conda/bin", "python/bin"].map(|folder| tools_folder().join(folder));
    let path = env::var_os("PATH").unwrap_or_default();
    ours.into_iter()
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is missing: run tests/setup"))
}
