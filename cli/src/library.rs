//! `vramkeeper library`: hands out the libraries that this executable carries.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::payload;

#[derive(clap::Args)]
pub struct Args {
    /// Print the folder of the simulated drivers instead, for use in LD_LIBRARY_PATH
    #[arg(long)]
    simulator: bool,
    /// Put the library in this folder first; programs that use an older copy there keep running
    #[arg(long, value_name = "FOLDER", conflicts_with = "simulator")]
    install: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = match args.install {
        Some(folder) => payload::install_preload(&folder)
            .with_context(|| format!("cannot install the library in {folder:?}"))?,
        None if args.simulator => payload::simulator()?,
        None => payload::preload()?,
    };
    println!("{}", path.display());
    Ok(ExitCode::SUCCESS)
}
