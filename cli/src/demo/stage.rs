//! Where the demo plays: a GPU or the simulator, with a state folder of its own.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use vramkeeper_core::settings;

use crate::client::{CudaSurvey, Found, Session, Task, Timings};
use crate::run;

pub struct Stage {
    pub simulate: bool,
    state: TempDir,
}

impl Stage {
    /// Takes the GPU if the bare program runs on it, says which it took, and returns that run.
    pub fn choose(simulate: bool) -> Result<(Stage, Timings)> {
        let state = tempfile::tempdir().context("cannot make a folder for the demo's records")?;
        let mut stage = Stage { simulate, state };
        let why = match stage.simulate {
            true => "as asked".to_owned(),
            false => match stage.rehearse() {
                Ok((card, timings)) => {
                    println!("Running on the GPU: {card}.");
                    return Ok((stage, timings));
                }
                Err(cause) => format!("because {cause:#}"),
            },
        };
        stage.simulate = true;
        println!("Running on the simulated driver, {why}.");
        let (_, timings) = stage.rehearse()?;
        Ok((stage, timings))
    }

    fn rehearse(&self) -> Result<(String, Timings)> {
        let survey: CudaSurvey = match Session::ask(self.bare()?, Task::Cuda)? {
            Found::Working(survey) => survey,
            Found::NoLibrary => bail!("this machine has no NVIDIA driver"),
            Found::NoDevice => bail!("no NVIDIA GPU is visible"),
        };
        let card = format!("{}, CUDA {}", survey.cards[0].name, survey.version);
        Ok((card, Session::ask(self.bare()?, Task::Time)?))
    }

    pub fn state(&self) -> &Path {
        self.state.path()
    }

    fn bare(&self) -> Result<Command> {
        let mut command = run::bare_command(self.simulate, env::current_exe()?.as_ref())?;
        command.env("VRAMKEEPER_STATE_DIR", self.state());
        Ok(command)
    }

    /// The very command that the demo prints.
    pub fn preloaded(&self, options: &[&str]) -> Result<Command> {
        let ourselves = env::current_exe()?;
        let mut command = Command::new(&ourselves);
        command.arg("run").args(self.simulate.then_some("--simulate")).args(options);
        command.arg("--").arg(ourselves).env("VRAMKEEPER_STATE_DIR", self.state());
        for option in settings::Options::NAMES {
            command.env_remove(format!("VRAMKEEPER_{}", option.to_ascii_uppercase()));
        }
        Ok(command)
    }
}
