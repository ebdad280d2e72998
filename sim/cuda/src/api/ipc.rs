//! Legacy IPC. A handle names the exporter's descriptor for the memory, which the importer opens
//! through `/proc`.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::process;

use crate::abi::Out;
use crate::card::Device;
use crate::driver::lock;
use crate::entry::entries;
use crate::error::{
    INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, OPERATING_SYSTEM, Outcome, require, valid,
};
use crate::memory::block::{Kind, Site};
use crate::memory::store::Store;

const MAGIC: u64 = u64::from_le_bytes(*b"simIPC\0\x01");
const LAZY_ENABLE_PEER_ACCESS: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct IpcHandle {
    magic: u64,
    pid: u64,
    fd: u64,
    inode: u64,
    card: u64,
    store_size: u64,
    offset: u64,
    size: u64,
}

impl IpcHandle {
    fn open(&self) -> Option<File> {
        let path = format!("/proc/{}/fd/{}", self.pid, self.fd);
        // The descriptor may have been closed, and its number reused for anything.
        let same =
            |found: std::fs::Metadata| found.ino() == self.inode && found.len() == self.store_size;
        std::fs::metadata(&path).is_ok_and(same).then_some(())?;
        let file = OpenOptions::new().read(true).write(true).open(path).ok()?;
        file.metadata().is_ok_and(same).then_some(file)
    }
}

fn open(out: Out<u64>, handle: IpcHandle, flags: u32) -> Outcome {
    let mut driver = lock()?;
    let context = driver.current()?;
    out.check().and(valid(flags == LAZY_ENABLE_PEER_ACCESS && handle.magic == MAGIC))?;
    valid(handle.offset.saturating_add(handle.size) <= handle.store_size && handle.size > 0)?;
    require(handle.pid != process::id().into(), INVALID_CONTEXT)?;
    for block in driver.blocks.iter_mut().filter(|block| block.context == context) {
        if let Kind::Opened { opens, handle: known } = &mut block.kind
            && *known == handle
        {
            *opens += 1;
            return out.set(block.start);
        }
    }
    let device = Device::all().find(|device| device.card() as u64 == handle.card);
    let (device, file) = device.zip(handle.open()).ok_or(INVALID_HANDLE)?;
    let site = Site::within(Store::imported(file, handle.store_size).into(), handle.offset)?;
    out.set(driver.blocks.add(
        site,
        handle.size,
        Kind::Opened { opens: 1, handle },
        context,
        device,
    ))
}

entries!(
    #[since(4010)]
    fn cuIpcGetMemHandle(out: Out<IpcHandle>, address: u64) {
        let driver = lock()?;
        driver.current().and(out.check())?;
        let block = driver.blocks.find(address)?;
        valid(matches!(block.kind, Kind::Device))?;
        let file = block.view.store.share()?;
        out.set(IpcHandle {
            magic: MAGIC,
            pid: process::id().into(),
            fd: file.as_raw_fd() as u64,
            inode: file.metadata().map_err(|_| OPERATING_SYSTEM)?.ino(),
            card: block.device.card() as u64,
            store_size: block.view.store.size,
            offset: block.view.offset,
            size: block.size,
        })
    }
    #[since(4010)]
    fn cuIpcOpenMemHandle(out: Out<u64>, handle: IpcHandle, flags: u32) {
        open(out, handle, flags)
    }
    #[since(11000)]
    fn cuIpcOpenMemHandle_v2(out: Out<u64>, handle: IpcHandle, flags: u32) {
        open(out, handle, flags)
    }
    #[since(4010)]
    fn cuIpcCloseMemHandle(start: u64) {
        let mut driver = lock()?;
        driver.current().and(driver.blocks.starting_at(start))?;
        let Kind::Opened { opens, .. } = &mut driver.blocks.find_mut(start)?.kind else {
            return Err(INVALID_VALUE);
        };
        *opens -= 1;
        if *opens == 0 {
            let block = driver.blocks.remove(start)?;
            driver.keep_for_pending_work(block);
        }
        Ok(())
    }
);
