//! Where the executable puts the libraries that it carries.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use vramkeeper_tests::{Finished, Machine, binary, library};

fn unpack(machine: &Machine, cache: &Path) -> Finished {
    machine.vramkeeper(&["library"]).env("VRAMKEEPER_CACHE_DIR", cache).finish()
}

#[test]
fn a_cache_that_another_user_can_change_is_refused() {
    let machine = Machine::new();
    let open = machine.folder().join("open");
    fs::create_dir(&open).unwrap();
    fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
    for cache in [open.clone(), open.join("below")] {
        let refused = unpack(&machine, &cache);
        assert_eq!(refused.code(), 1);
        assert!(refused.stderr.contains(&format!("can write to {open:?}")), "{refused:?}");
    }
}

#[test]
fn a_cache_that_the_loader_would_split_is_refused() {
    let machine = Machine::new();
    for name in ["my cache", "a:b", "$ORIGIN"] {
        let refused = unpack(&machine, &machine.folder().join(name));
        assert!(refused.stderr.contains("LD_PRELOAD cannot hold"), "{refused:?}");
    }
}

#[test]
fn a_damaged_library_is_replaced() {
    let machine = Machine::new();
    let cache = machine.folder().join("cache");
    let path = PathBuf::from(unpack(&machine, &cache).stdout.trim());
    let sound = fs::read(library()).unwrap();
    fs::write(&path, vec![0; sound.len()]).unwrap();
    unpack(&machine, &cache);
    assert!(fs::read(path).unwrap() == sound);
}

#[test]
fn first_runs_that_race_under_a_strict_umask_leave_one_library_that_all_can_read() {
    let machine = Machine::new();
    let cache = machine.folder().join("new/cache");
    let runs = [(); 4].map(|()| {
        let shell = machine.bare("sh").args(["-c", "umask 077; exec \"$0\" library"]).arg(binary());
        shell.env("VRAMKEEPER_CACHE_DIR", &cache).start()
    });
    let path = PathBuf::from(runs.map(|run| run.succeeds().stdout)[0].trim());
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    let modes = path.ancestors().take(4).map(|step| step.metadata().unwrap().mode() & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o644, 0o755, 0o755, 0o755]);
}

#[test]
fn an_executable_in_a_folder_with_spaces_and_colons_preloads() {
    let machine = Machine::new();
    let copy = machine.folder().join("my tools:2/vramkeeper");
    fs::create_dir(copy.parent().unwrap()).unwrap();
    machine.bare("cp").arg(binary()).arg(&copy).succeeds();
    let maps = machine.bare(copy).args(["run", "--", "cat", "/proc/self/maps"]).succeeds();
    assert!(maps.stdout.contains("libvramkeeper.so") && maps.stderr.is_empty(), "{maps:?}");
}
