//! Opens the file, and refuses whatever is not a history that this release can read.
//!
//! The file is in SQLite's WAL mode, so readers and the writer never wait for one another. A reader
//! who may not write to the folder needs the `-wal` and `-shm` files to exist, so they always stay.

use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};

use super::schema::{self, APPLICATION, VERSION};
use crate::usage::time::Millis;

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// SQLite's smallest page. It takes some shorter files for empty ones.
const SMALLEST_FILE: u64 = 512;
/// In pages of 4 KiB: 16 GiB.
const MOST_PAGES: i64 = 4 << 20;
/// Checking every page of a larger file would hold up the start.
const LARGEST_CHECKED: u64 = 64 << 20;

/// A connection that sees the file as it is now, for as long as it stays open.
pub fn for_reading(path: &Path) -> Result<Connection> {
    let db = connect_read_only(path)?;
    if is_blank(&db)? {
        let empty = Connection::open_in_memory()?;
        schema::create(&empty)?;
        return Ok(empty);
    }
    Ok(db)
}

/// Makes the file if there is none. It changes nothing in a file that it refuses.
pub fn for_writing(path: &Path) -> Result<Connection> {
    if !path.exists() {
        create(path).context("it cannot be made")?;
    }
    let before = connect_read_only(path)?;
    let was_blank = is_blank(&before)?;
    if path.metadata()?.len() <= LARGEST_CHECKED {
        let verdict: String = before.query_row("PRAGMA quick_check(1)", (), |row| row.get(0))?;
        ensure!(verdict == "ok", "it is damaged");
    }
    drop(before);

    let mut db = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, "")?;
    ensure!(!db.is_readonly("main")?, "this user may not write to it");
    if was_blank {
        // Else a kill during the change of mode would leave a journal that no reader can undo.
        db.pragma_update(None, "journal_mode", "MEMORY")?;
    }
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA journal_size_limit = 16777216; PRAGMA max_page_count = {MOST_PAGES};"
    ))?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_blank(&transaction)? {
        schema::create(&transaction)?;
    }
    schema::add_indexes(&transaction)?;
    transaction.commit()?;
    Ok(db)
}

/// Everyone may read the records that it is made from, and so everyone may read it.
fn create(path: &Path) -> std::io::Result<()> {
    let missing = |folder: &&Path| !folder.exists() && !folder.as_os_str().is_empty();
    for folder in Vec::from_iter(path.ancestors().skip(1).take_while(missing)).into_iter().rev() {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    let file = File::options().append(true).create(true).open(path)?;
    file.set_permissions(Permissions::from_mode(0o644))
}

fn connect_read_only(path: &Path) -> Result<Connection> {
    let found = path.metadata()?;
    ensure!(found.is_file(), "it is not a plain file");
    ensure!(found.len() == 0 || found.len() >= SMALLEST_FILE, "it is not a database");
    // With no log beside it, it is a copy or a backup. Making one would lock its owner out.
    let mut log = path.canonicalize()?.into_os_string();
    log.push("-wal");
    let options = if found.len() > 0 && Path::new(&log).exists() { "" } else { "?immutable=1" };
    let db = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, options)?;
    db.execute_batch("BEGIN")?;
    Ok(db)
}

fn connect(path: &Path, access: OpenFlags, options: &str) -> Result<Connection> {
    let path = path.canonicalize()?;
    let escaped: String =
        path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = access | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite's own message would repeat the address.
    let Ok(db) = Connection::open_with_flags(format!("file:{escaped}{options}"), flags) else {
        bail!("this user may not open it");
    };
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(db)
}

/// Whether it holds nothing yet. Anything but that or a history of our version is an error.
fn is_blank(db: &Connection) -> Result<bool> {
    let heading: (i32, i32, i64) = db.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        (),
        |row| row.try_into(),
    )?;
    match heading {
        (0, 0, 0) => Ok(true),
        (APPLICATION, VERSION, _) => Ok(false),
        (APPLICATION, other, _) => bail!("it has version {other}, and this build reads {VERSION}"),
        _ => bail!("it is another program's database"),
    }
}

/// Names a state folder during one boot of one machine.
pub fn source_of(state_dir: &Path) -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let folder = std::path::absolute(state_dir).unwrap_or_default();
    format!("{} {}", boot.trim(), std::path::PathBuf::from_iter(folder.components()).display())
}

/// When the file was last written, and from which source.
pub fn last_write(db: &Connection) -> rusqlite::Result<Option<(Millis, String)>> {
    db.query_row("SELECT time, source FROM last_write", (), |row| row.try_into()).optional()
}
