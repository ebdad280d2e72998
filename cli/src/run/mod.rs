//! `vramkeeper run`: starts a program with the library preloaded.

mod loader;
mod options;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;

pub use options::Options;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        value_name = "PROGRAM",
        value_hint = clap::ValueHint::CommandWithArguments
    )]
    program: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut command = command(&args.options, &args.program[0])?;
    command.args(&args.program[1..]);
    // The program takes our place, so its pid, stdio, signals and exit status are its own.
    let error = command.exec();
    Ok(not_started(&args.program[0], &error))
}

/// The command that runs `program` preloaded, with these options.
pub fn command(options: &Options, program: &OsStr) -> Result<Command> {
    let mut command = Command::new(program);
    command.envs(options.variables()?).envs(loader::variables(options.simulate)?);
    Ok(command)
}

/// Says why the program did not start, and returns the exit status that a shell would.
pub fn not_started(program: &OsStr, error: &io::Error) -> ExitCode {
    eprintln!("vramkeeper: cannot run {program:?}: {error}");
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}
