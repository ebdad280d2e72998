//! Instantiating and launching graphs, and the memory that they keep.

use crate::abi::{Handle, In, Out};
use crate::driver::{self, Driver, device, lock};
use crate::entry::entries;
use crate::error::{INVALID_VALUE, Outcome, valid};
use crate::work::graph::{Executable, Graph};

const USED: u32 = 0;
const USED_HIGH: u32 = 1;
const RESERVED: u32 = 2;
const RESERVED_HIGH: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy)]
struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    failed_node: Handle,
    result: u32,
}

pub fn graph(driver: &mut Driver, handle: Handle) -> Outcome<&mut Graph> {
    driver.graphs.get_mut(&handle).ok_or(INVALID_VALUE)
}

fn instantiate(out: Out<Handle>, handle: Handle, flags: u64) -> Outcome {
    let mut driver = lock()?;
    let context = driver.current()?;
    let graph = graph(&mut driver, handle)?.clone();
    out.check()?;
    driver.context(context)?.provide(graph.needs)?;
    out.set(driver::register(&mut driver.executables, Executable { graph, flags }))
}

fn upload(executable: Handle, stream: Handle) -> Outcome {
    let mut driver = lock()?;
    driver.stream(stream).and_then(|_| driver.upload(executable)).map(drop)
}

entries!(
    #[since(10000)]
    fn cuGraphCreate(out: Out<Handle>, flags: u32) {
        let mut driver = lock()?;
        out.check().and(valid(flags == 0))?;
        out.set(driver::register(&mut driver.graphs, Graph::default()))
    }
    #[since(10000)]
    fn cuGraphDestroy(handle: Handle) {
        let mut driver = lock()?;
        driver.graphs.remove(&handle).ok_or(INVALID_VALUE).map(|_| driver.forget_graph_addresses())
    }
    #[since(11040)]
    fn cuGraphInstantiateWithFlags(out: Out<Handle>, handle: Handle, flags: u64) {
        instantiate(out, handle, flags)
    }
    #[since(11000)]
    fn cuGraphInstantiate_v2(
        out: Out<Handle>,
        handle: Handle,
        _: Out<Handle>,
        _: Out<u8>,
        _: usize,
    ) {
        instantiate(out, handle, 0)
    }
    #[since(12000, cuGraphInstantiateWithParams_ptsz)]
    fn cuGraphInstantiateWithParams(out: Out<Handle>, handle: Handle, how: Out<Instantiation>) {
        const UPLOAD: u64 = 2;
        let wanted = how.get()?;
        let outcome =
            instantiate(out, handle, wanted.flags).and_then(|()| match wanted.flags & UPLOAD {
                0 => Ok(()),
                _ => upload(out.get()?, wanted.upload_stream),
            });
        how.set(Instantiation { failed_node: 0, result: outcome.is_err().into(), ..wanted })
            .and(outcome)
    }
    #[since(10000)]
    fn cuGraphExecDestroy(handle: Handle) {
        let mut driver = lock()?;
        driver
            .executables
            .remove(&handle)
            .ok_or(INVALID_VALUE)
            .map(|_| driver.forget_graph_addresses())
    }
    #[since(11010, cuGraphUpload_ptsz)]
    fn cuGraphUpload(executable: Handle, stream: Handle) {
        upload(executable, stream)
    }
    #[since(10000, cuGraphLaunch_ptsz)]
    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        let mut driver = lock()?;
        driver.stream(stream).and_then(|stream| driver.launch_graph(executable, stream))
    }
    #[since(11040)]
    fn cuDeviceGraphMemTrim(ordinal: i32) {
        lock()?.devices[device(ordinal)?.index()].graph_memory.trim();
        Ok(())
    }
    #[since(11040)]
    fn cuDeviceGetGraphMemAttribute(ordinal: i32, attribute: u32, out: Out<u64>) {
        let driver = lock()?;
        let memory = &driver.devices[device(ordinal)?.index()].graph_memory;
        match attribute {
            USED => out.set(memory.used),
            USED_HIGH => out.set(memory.used_high),
            RESERVED => out.set(memory.reserved()),
            RESERVED_HIGH => out.set(memory.reserved_high),
            _ => Err(INVALID_VALUE),
        }
    }
    #[since(11040)]
    fn cuDeviceSetGraphMemAttribute(ordinal: i32, attribute: u32, value: In<u64>) {
        let mut driver = lock()?;
        let memory = &mut driver.devices[device(ordinal)?.index()].graph_memory;
        match (attribute, value.get()?) {
            (USED_HIGH, 0) => memory.used_high = memory.used,
            (RESERVED_HIGH, 0) => memory.reserved_high = memory.reserved(),
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }
);
