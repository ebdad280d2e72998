//! The libraries that this executable carries, as files that the loader can open.

mod cache;
mod profile;

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

pub const PRELOAD: &str = "libvramkeeper.so";
pub const CUDA: &str = "libcuda.so.1";
pub const NVML: &str = "libnvidia-ml.so.1";
pub const LEVEL_ZERO: &str = "libze_vramkeeper_sim.so";

#[derive(Clone, Copy)]
struct Library<'a> {
    name: &'static str,
    /// Keeps the folders of different builds apart. Trust rests on the folder's owner, not on this.
    hash: u64,
    bytes: &'a [u8],
}

/// The preload, then the simulated drivers.
static LIBRARIES: &[Library] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

/// The path of the preload: the copy that a package installed with us, or else an unpacked one.
pub fn preload() -> Result<PathBuf> {
    let library = &LIBRARIES[0];
    match packaged_folder().filter(|folder| library.is_in(folder)) {
        Some(folder) => Ok(folder.join(PRELOAD)),
        None => cache::fill(library.hash, |folder| library.put_in(folder)),
    }
}

/// The folder that holds the simulated drivers under the names that programs open.
pub fn simulator() -> Result<PathBuf> {
    let (cuda, others) = (LIBRARIES[1], &LIBRARIES[2..]);
    let (bytes, mut hasher) = (&*profile::without_later_calls(cuda.bytes)?, DefaultHasher::new());
    hasher.write(bytes);
    let drivers = &[&[Library { hash: hasher.finish(), bytes, ..cuda }], others].concat();
    let hash = drivers.iter().fold(0, |hash: u64, driver| hash.rotate_left(1) ^ driver.hash);
    cache::fill(hash, |folder| {
        for driver in drivers {
            driver.put_in(folder)?;
            // Some clients try `libcuda.so` first, and would find the real driver's.
            if let Some(unversioned) = driver.name.strip_suffix(".1") {
                match symlink(driver.name, folder.join(unversioned)) {
                    Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error)?,
                    _ => {}
                }
            }
        }
        Ok(folder.to_owned())
    })
}

/// Puts the preload in a folder of the user's choice.
pub fn install_preload(folder: &Path) -> io::Result<PathBuf> {
    cache::create_readable(folder)?;
    LIBRARIES[0].put_in(&folder.canonicalize()?)
}

/// `PREFIX/lib/vramkeeper`, if we are `PREFIX/bin/vramkeeper` and it is safe to load from.
fn packaged_folder() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.join("lib/vramkeeper");
    cache::vet(&folder).ok()
}

impl Library<'_> {
    /// Compares every byte, because the loader skips a damaged preload and runs with no quota.
    fn is_in(&self, folder: &Path) -> bool {
        let path = folder.join(self.name);
        let sound = |file: fs::Metadata| {
            file.is_file() && file.len() == self.bytes.len() as u64 && cache::is_guarded(&file)
        };
        path.symlink_metadata().is_ok_and(sound)
            && File::open(path).is_ok_and(|file| self.is_content_of(file))
    }

    /// A buffer for the whole file would cost a page fault for every page, at each start.
    fn is_content_of(&self, mut file: File) -> bool {
        let mut buffer = vec![0; 64 << 10];
        self.bytes.chunks(buffer.len()).all(|expected| {
            let found = &mut buffer[..expected.len()];
            file.read_exact(found).is_ok() && found == expected
        })
    }

    /// Replaces the file in one step, so that a process which has the old one mapped keeps it.
    fn put_in(&self, folder: &Path) -> io::Result<PathBuf> {
        let path = folder.join(self.name);
        if !self.is_in(folder) {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(self.bytes)?;
            File::set_permissions(draft.as_file(), Permissions::from_mode(0o644))?;
            draft.persist(&path)?;
        }
        Ok(path)
    }
}
