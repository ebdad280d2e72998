//! How full a card is, and who fills it.

use crate::devices::Device;
use crate::{Error, Outcome, entries, put, ready};

#[repr(C)]
struct Memory {
    total: u64,
    free: u64,
    used: u64,
}

#[repr(C)]
struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

#[repr(C)]
struct ProcessV1 {
    pid: u32,
    used: u64,
}

#[repr(C)]
struct Process {
    first: ProcessV1,
    gpu_instance: u32,
    compute_instance: u32,
}

fn memory(device: Device) -> Outcome<Memory> {
    let (card, (machine, ledger)) = (device.card()?, ready()?);
    let (total, used) = (machine.card_size, ledger.used(card, machine.card_size));
    Ok(Memory { total, free: total - used, used })
}

fn processes(device: Device) -> Outcome<impl Iterator<Item = ProcessV1>> {
    let (card, (machine, ledger)) = (device.card()?, ready()?);
    let process = |(pid, used)| ProcessV1 { pid: pid + machine.pid_offset, used };
    Ok(ledger.processes(card).into_iter().map(process))
}

fn list<T>(items: Vec<T>, count: Option<&mut u32>, out: *mut T) -> Outcome {
    let room = std::mem::replace(count.ok_or(Error::InvalidArgument)?, items.len() as u32);
    if items.len() > room as usize {
        return Err(Error::InsufficientSize);
    }
    items.into_iter().enumerate().try_for_each(|(index, item)| put(out.wrapping_add(index), item))
}

fn list_processes(device: Device, count: Option<&mut u32>, out: *mut Process) -> Outcome {
    let outside_mig = |first| Process { first, gpu_instance: !0, compute_instance: !0 };
    list(processes(device)?.map(outside_mig).collect(), count, out)
}

entries!(
    fn nvmlDeviceGetMemoryInfo(device: Device, out: *mut Memory) {
        put(out, memory(device)?)
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: Device, out: Option<&mut MemoryV2>) {
        let Memory { total, free, used } = memory(device)?;
        let (out, version) = (out.ok_or(Error::InvalidArgument)?, 2 << 24 | size_of::<MemoryV2>());
        if out.version as usize != version {
            return Err(Error::VersionMismatch);
        }
        *out = MemoryV2 { version: out.version, total, reserved: 0, free, used };
        Ok(())
    }
    fn nvmlDeviceGetComputeRunningProcesses(
        device: Device,
        count: Option<&mut u32>,
        out: *mut ProcessV1,
    ) {
        list(processes(device)?.collect(), count, out)
    }
    fn nvmlDeviceGetComputeRunningProcesses_v2(
        device: Device,
        count: Option<&mut u32>,
        out: *mut Process,
    ) {
        list_processes(device, count, out)
    }
    fn nvmlDeviceGetComputeRunningProcesses_v3(
        device: Device,
        count: Option<&mut u32>,
        out: *mut Process,
    ) {
        list_processes(device, count, out)
    }
    fn nvmlDeviceGetGraphicsRunningProcesses_v3(
        device: Device,
        count: Option<&mut u32>,
        out: *mut Process,
    ) {
        device.card().and_then(|_| list(Vec::new(), count, out))
    }
    fn nvmlDeviceGetMPSComputeRunningProcesses_v3(
        device: Device,
        count: Option<&mut u32>,
        out: *mut Process,
    ) {
        device.card().and_then(|_| list(Vec::new(), count, out))
    }
);
