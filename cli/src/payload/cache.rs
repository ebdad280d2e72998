//! Chooses where to unpack. Whoever can write there can run code in every program that we start.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

/// Calls `unpack` on the folder for `hash` in the first cache where that is safe and succeeds.
pub fn fill(hash: u64, unpack: impl Fn(&Path) -> io::Result<PathBuf>) -> Result<PathBuf> {
    let mut refusals = String::new();
    for cache in candidates() {
        let folder = open(&cache).and_then(|cache| open(&cache.join(format!("{hash:016x}"))));
        match folder.and_then(|folder| unpack(&folder)) {
            Ok(path) => return Ok(path),
            Err(error) => refusals += &format!("\n  {cache:?}: {error}"),
        }
    }
    bail!(
        "found no folder to unpack the library in:{refusals}\n\
         Set VRAMKEEPER_CACHE_DIR to a folder that only you can write."
    )
}

fn candidates() -> Vec<PathBuf> {
    let named = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = named("VRAMKEEPER_CACHE_DIR") {
        return vec![chosen];
    }
    let user = geteuid();
    // Root's programs may change user, and their children must still be able to read the library.
    let own = match user.is_root() {
        true => vec![Some("/var/cache".into())],
        false => vec![named("XDG_CACHE_HOME"), named("HOME").map(|home| home.join(".cache"))],
    };
    let own = own.into_iter().flatten().map(|folder| folder.join("vramkeeper"));
    let shared = ["/var/tmp", "/tmp", "/dev/shm"].map(PathBuf::from).into_iter();
    let shared = shared.chain(named("TMPDIR"));
    let shared = shared.map(|folder| folder.join(format!("vramkeeper-cache-{user}")));
    own.chain(shared).filter(|folder| folder.is_absolute()).collect()
}

fn open(folder: &Path) -> io::Result<PathBuf> {
    create_readable(folder)?;
    vet(folder)
}

/// Makes the folder and its missing parents readable by all, whatever the umask.
pub fn create_readable(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        match DirBuilder::new().mode(0o755).create(folder) {
            Ok(()) => fs::set_permissions(folder, Permissions::from_mode(0o755))?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The folder's real path, if the loader can load from it and no other user can change it.
pub fn vet(folder: &Path) -> io::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    // The loader splits its lists at the first three and expands the last; it knows no escape.
    if folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a space, colon, semicolon or `$`"));
    }
    for step in folder.ancestors() {
        let metadata = step.symlink_metadata()?;
        // In a sticky folder such as /tmp, others can add names but cannot replace ours.
        let sticky = step != folder && metadata.mode() & libc::S_ISVTX != 0;
        if !(is_guarded(&metadata) || sticky && has_trusted_owner(&metadata)) {
            return Err(io::Error::other(format!("another user can write to {step:?}")));
        }
    }
    if statvfs(&folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("its file system is mounted noexec"));
    }
    Ok(folder)
}

/// Whether only we and root can write to this file or folder.
pub fn is_guarded(metadata: &Metadata) -> bool {
    has_trusted_owner(metadata) && metadata.mode() & 0o022 == 0
}

fn has_trusted_owner(metadata: &Metadata) -> bool {
    // Inside a user namespace, root's files show under another number: that of the owner of `/`.
    [0, geteuid().as_raw()].contains(&metadata.uid())
        || fs::metadata("/").is_ok_and(|root| root.uid() == metadata.uid())
}
