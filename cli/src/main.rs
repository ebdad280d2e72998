//! The `vramkeeper` command. Each subcommand is a module with its own `Args` and `run`.

mod library;
mod payload;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs unmodified CUDA and oneAPI programs on a memory pool, under a quota.
#[derive(Parser)]
#[command(name = "vramkeeper", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program with the library preloaded
    Run(run::Args),
    /// Print the path of libvramkeeper.so, for use in LD_PRELOAD
    Library(library::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Library(args) => library::run(args),
    };
    outcome.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        // A value that the user must correct: exit status 2, as for a bad option.
        Ok(usage) => usage.exit(),
        Err(error) => {
            eprintln!("vramkeeper: {error:#}");
            ExitCode::FAILURE
        }
    })
}
