//! What `/proc` tells any user about other processes.
//!
//! Only files that the kernel serves without locking a process's address space are read, so a
//! program stuck in the driver cannot block us, and we never delay one.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The kernel gives the first pid namespace this fixed inode.
const HOST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// What identifies a process in every pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub uid: u32,
    /// Its pid as it sees it itself.
    pub inner_pid: u32,
    pub start_ticks: u64,
}

pub fn own_namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/pid").ok().map(|namespace| namespace.ino())
}

pub fn in_host_namespace() -> bool {
    own_namespace() == Some(HOST_NAMESPACE)
}

pub fn exists(pid: u32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap_or(false)
}

pub fn read(pid: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The effective uid.
pub fn uid(pid: u32) -> Option<u32> {
    numbers(&read(pid, "status")?, "Uid:").nth(1)
}

/// Our pid for each process in a namespace below ours.
pub fn nested_processes() -> HashMap<Identity, u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((nested_identity(pid)?, pid))).collect()
}

fn nested_identity(pid: u32) -> Option<Identity> {
    let status = read(pid, "status")?;
    Some(Identity {
        inner_pid: numbers(&status, "NSpid:").skip(1).last()?,
        uid: numbers(&status, "Uid:").nth(1)?,
        start_ticks: start_ticks(&read(pid, "stat")?)?,
    })
}

fn numbers<'a>(status: &'a str, field: &'a str) -> impl Iterator<Item = u32> + 'a {
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
    line.split_whitespace().filter_map(|number| number.parse().ok())
}

/// Field 22. The command before it may hold spaces and brackets of its own.
fn start_ticks(stat: &str) -> Option<u64> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_with_brackets_does_not_shift_the_start_time() {
        let stat = "7 (a) b (c) S 1 7 7 0 -1 4194560 9 0 0 0 1 2 0 0 20 0 1 0 123456 1000 50";
        assert_eq!(start_ticks(stat), Some(123_456));
    }
}
