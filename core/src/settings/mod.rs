//! What the user and the operator asked for, from variables and policy files.

mod options;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use options::Options;
pub use values::*;

use crate::lazy::Lazy;

/// An environment.
pub type Variables = BTreeMap<OsString, OsString>;

#[derive(Clone, Debug)]
pub struct Settings {
    pub pool: bool,
    pub staging: bool,
    pub fill: Option<Fill>,
    pub leaks: bool,
    pub report: Option<PathBuf>,
    pub error_exitcode: Option<u8>,
    pub suppressions: Option<PathBuf>,
    pub wait: Duration,
    pub group: Option<String>,
    /// The state folder.
    pub state_dir: PathBuf,
    /// What the variables say. Unlike the policy's limits, `vramkeeper set` can replace these.
    pub own: Options,
    /// Why the limits are unknown. While there is any, the library refuses GPU memory.
    pub errors: Vec<String>,
    /// Other options that could not be read, and are left at their defaults.
    pub warnings: Vec<String>,
}

/// This process's settings. They are read on first use, which is never before a GPU call.
#[inline]
pub fn get() -> &'static Settings {
    static SETTINGS: Lazy<Settings> = Lazy::new();
    SETTINGS.get_or_make(|| Settings::read(&variables()))
}

/// This process's environment; empty in a set-user-ID program, whose caller must not steer it.
pub fn variables() -> Variables {
    // SAFETY: `getauxval` has no preconditions.
    let privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if privileged { Variables::new() } else { std::env::vars_os().collect() }
}

/// The first thing that the library would object to in a program started with `variables`.
pub fn check(variables: &Variables) -> Result<(), String> {
    let settings = Settings::read(variables);
    settings.errors.into_iter().chain(settings.warnings).next().map_or(Ok(()), Err)
}

impl Settings {
    pub fn read(variables: &Variables) -> Settings {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        let mut own = Options::default();
        for name in Options::NAMES {
            let variable = format!("VRAMKEEPER_{}", name.to_ascii_uppercase());
            let Some(value) = variables.get(&OsString::from(&variable)) else { continue };
            if value.is_empty() && !name.ends_with("quota") {
                continue;
            }
            if let Err(bad) = own.set(name, &value.to_string_lossy()) {
                let list = if name.ends_with("quota") { &mut errors } else { &mut warnings };
                list.push(format!("{variable}: {bad}"));
            }
        }
        let options = own.clone();
        let state_dir = variables.get(&OsString::from("VRAMKEEPER_STATE_DIR"));
        Settings {
            pool: options.pool.unwrap_or(true),
            staging: options.staging.unwrap_or(true),
            fill: options.fill.flatten(),
            leaks: options
                .leaks
                .unwrap_or(options.report.is_some() || options.error_exitcode.is_some()),
            report: options.report,
            suppressions: options.suppressions,
            error_exitcode: options.error_exitcode,
            wait: options.wait.unwrap_or_default(),
            group: options.group,
            state_dir: state_dir.map_or(crate::state::DEFAULT_ROOT.into(), PathBuf::from),
            own,
            errors,
            warnings,
        }
    }
}
