//! Builds the preload and the simulated drivers, and lists them for `src/payload/` to embed.
//!
//! Cargo installs only executables, and on stable Rust an executable cannot depend on a `cdylib`.
//! So a second Cargo builds the libraries, with this build's profile and target.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each library's folder in the workspace, and the name it has once unpacked.
const LIBRARIES: [(&str, &str); 4] = [
    ("preload", "libvramkeeper.so"),
    ("sim/cuda", "libcuda.so.1"),
    ("sim/nvml", "libnvidia-ml.so.1"),
    ("sim/level-zero", "libze_vramkeeper_sim.so"),
];

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    let cli = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    let workspace = cli.parent().expect("cli/ lies in the workspace");
    let libraries: Vec<_> = LIBRARIES
        .into_iter()
        .filter(|(folder, _)| workspace.join(folder).join("Cargo.toml").exists())
        .collect();

    // Clippy produces no executable, so it needs no libraries.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let built = env::var_os("CLIPPY_ARGS").is_none().then(|| build(workspace, &out, &libraries));

    let mut list = String::from("&[\n");
    for (folder, name) in libraries {
        let bytes = built.as_ref().map_or_else(Vec::new, |built| {
            let lib = manifest_name(workspace, folder, "[lib]").replace('-', "_");
            fs::read(built.join(format!("lib{lib}.so"))).expect("Cargo built the library")
        });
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

fn manifest_name(workspace: &Path, folder: &str, section: &str) -> String {
    let text = fs::read_to_string(workspace.join(folder).join("Cargo.toml")).unwrap();
    let name = |section| {
        let body = text.split_once(section)?.1.split("\n[").next()?;
        Some(body.lines().find_map(|line| line.strip_prefix("name = "))?.trim_matches('"'))
    };
    name(section).or(name("[package]")).unwrap().to_owned()
}

/// Runs the second Cargo and returns the folder that holds its libraries.
fn build(workspace: &Path, out: &Path, libraries: &[(&str, &str)]) -> PathBuf {
    for source in
        ["Cargo.toml", "bindings", "core", "preload", "sim"].map(|name| workspace.join(name))
    {
        if source.exists() {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    // The first Cargo holds the lock on its own target folder. Ours lies above OUT_DIR, whose name
    // changes with the features of every dependency.
    let target_dir = out.ancestors().nth(3).unwrap_or(out).join("embedded");
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));

    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(workspace).args(["build", "--target", &target, "--target-dir"]);
    cargo.arg(&target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
    if profile == "release" {
        cargo.arg("--release");
    }
    for (folder, _) in libraries {
        cargo.args(["--package", &manifest_name(workspace, folder, "[package]")]);
    }
    let status = cargo.stdout(std::io::stderr()).status().expect("Cargo starts");
    assert!(status.success(), "the libraries that vramkeeper carries did not build; see above");
    target_dir.join(target).join(profile)
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
