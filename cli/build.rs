//! Builds the preload and the simulated drivers, and lists them for `src/payload/` to embed.
//!
//! Cargo installs only executables, and on stable Rust an executable cannot depend on a `cdylib`.
//! So a second Cargo builds the libraries, with this build's profile and target.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each library's package, the file that Cargo builds, and the name that it has once unpacked.
const LIBRARIES: [(&str, &str, &str); 4] = [
    ("vramkeeper-preload", "libvramkeeper.so", "libvramkeeper.so"),
    ("vramkeeper-sim-cuda", "libvramkeeper_sim_cuda.so", "libcuda.so.1"),
    ("vramkeeper-sim-nvml", "libvramkeeper_sim_nvml.so", "libnvidia-ml.so.1"),
    ("vramkeeper-sim-level-zero", "libze_sim.so", "libze_vramkeeper_sim.so"),
];

/// What the libraries are made from.
const SOURCES: [&str; 7] =
    ["Cargo.toml", "Cargo.lock", "bindings", "core", "preload", "runtime", "sim"];

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let cli = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let workspace = cli.parent().expect("cli/ lies in the workspace");

    // Clippy produces no executable, so it needs no libraries.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let built = env::var_os("CLIPPY_ARGS").is_none().then(|| build(workspace, &out));

    let mut list = String::from("&[\n");
    for (_, file, name) in LIBRARIES {
        let read = |built: &PathBuf| fs::read(built.join(file)).expect("Cargo built the library");
        let bytes = built.as_ref().map_or_else(Vec::new, read);
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let (hash, copy) = (hasher.finish(), out.join(name));
        fs::write(&copy, bytes).expect("OUT_DIR is writable");
        list += &format!(
            "Library {{ name: {name:?}, hash: {hash:#x}, bytes: include_bytes!({copy:?}) }},\n"
        );
    }
    fs::write(out.join("libraries.rs"), list + "]\n").expect("OUT_DIR is writable");
}

/// Runs the second Cargo and returns the folder that holds its libraries.
fn build(workspace: &Path, out: &Path) -> PathBuf {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    // The first Cargo holds the lock on its own target folder. Ours lies above OUT_DIR, whose name
    // changes with the features of every dependency. It repeats the workspace's path, because
    // Cargo would mistake one checkout's output for another's.
    let embedded = out.ancestors().nth(3).unwrap_or(out).join("embedded");
    let target_dir = embedded.join(workspace.strip_prefix("/").unwrap_or(workspace));
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));

    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(workspace).args(["build", "--target", &target, "--target-dir"]);
    cargo.arg(&target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
    if profile == "release" {
        // Among other things, a hook then finds all of its thread's variables with one call.
        cargo.arg("--release").env("CARGO_PROFILE_RELEASE_LTO", "fat");
    }
    for (package, ..) in LIBRARIES {
        cargo.args(["--package", package]);
    }
    let status = cargo.stdout(std::io::stderr()).status().expect("Cargo starts");
    assert!(status.success(), "the libraries that vramkeeper carries did not build; see above");
    target_dir.join(target).join(profile)
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
