//! The checks of the vendors' drivers.

use std::env;

use anyhow::Result;
use serde::de::DeserializeOwned;
use vramkeeper_core::units::Bytes;

use super::{Chart, Finding};
use crate::client::{CudaSurvey, Found, Session, Task};
use crate::run;

const SIMULATE: &str = "With no GPU, add --simulate to `run`, `demo` and `doctor`.";

/// Returns whether there is a CUDA device to use.
pub fn examine(chart: &mut Chart, simulate: bool) -> bool {
    let (cuda, level_zero) = (survey(Task::Cuda, simulate), survey(Task::LevelZero, simulate));
    chart.note("CUDA driver", cuda_finding(&cuda, matches!(level_zero, Ok(Found::Working(_)))));
    if let Ok(Found::Working(survey)) = &cuda {
        chart.note("VMM", vmm_finding(survey));
        chart.note("NVML", nvml_finding(self::survey(Task::Nvml, simulate)));
    }
    chart.note("Level Zero", level_zero_finding(level_zero));
    matches!(cuda, Ok(Found::Working(_)))
}

fn survey<T: DeserializeOwned>(task: Task, simulate: bool) -> Result<Found<T>> {
    Session::ask(run::bare_command(simulate, env::current_exe()?.as_ref())?, task)
}

fn cuda_finding(cuda: &Result<Found<CudaSurvey>>, has_other_gpu: bool) -> Finding {
    let (text, fix) = match cuda {
        Ok(Found::Working(survey)) => {
            let cards = survey.cards.iter().enumerate();
            let cards =
                cards.map(|(n, card)| format!("\n{n}: {}, {}", card.name, Bytes(card.total)));
            return Finding::Good(format!("CUDA {}{}", survey.version, String::from_iter(cards)));
        }
        Ok(Found::NoLibrary) => (
            "libcuda.so.1 is not on the library path".to_owned(),
            "install the NVIDIA driver, or start the container with `--gpus all`.",
        ),
        Ok(Found::NoDevice) => (
            "the driver sees no GPU".to_owned(),
            "check CUDA_VISIBLE_DEVICES, `nvidia-smi`, and your access to /dev/nvidia*.",
        ),
        Err(error) => {
            let fix = "the driver fails without vramkeeper too. Run `nvidia-smi`; after a driver \
                       upgrade, reboot.";
            return Finding::Failure(format!("{error:#}"), fix.into());
        }
    };
    if has_other_gpu {
        Finding::Absent(text)
    } else {
        Finding::Failure(text, format!("{fix}\n{SIMULATE}"))
    }
}

fn vmm_finding(survey: &CudaSurvey) -> Finding {
    match survey.cards.iter().position(|card| !card.vmm) {
        None => Finding::Good("supported, so allocations come from the pool".into()),
        Some(n) => Finding::Warning(
            format!("GPU {n} lacks it: quotas and figures work, but nothing is pooled"),
            "use a driver for CUDA 10.2 or later. On a vGPU, turn on unified memory.".into(),
        ),
    }
}

fn nvml_finding(nvml: Result<Found<String>>) -> Finding {
    let cause = match nvml {
        Ok(Found::Working(version)) => return Finding::Good(format!("driver {version}")),
        Ok(_) => "libnvidia-ml.so.1 is not on the library path".to_owned(),
        Err(error) => format!("{error:#}"),
    };
    Finding::Warning(
        format!("{cause}\nWithout it, the charge for contexts and modules is less exact."),
        "install the driver's utilities. In a container, add `utility` to \
         NVIDIA_DRIVER_CAPABILITIES."
            .into(),
    )
}

fn level_zero_finding(level_zero: Result<Found<u32>>) -> Finding {
    match level_zero {
        Ok(Found::Working(devices)) => Finding::Good(format!(
            "devices: {devices}\nThis backend is untried on Intel hardware; see docs/oneapi.md."
        )),
        Ok(Found::NoLibrary) => Finding::Absent("no loader; only oneAPI programs need one".into()),
        Ok(Found::NoDevice) => Finding::Absent("the loader sees no device".into()),
        Err(error) => Finding::Warning(
            format!("{error:#}"),
            "for oneAPI programs, update the loader and the driver, and check your access to \
             /dev/dri."
                .into(),
        ),
    }
}
