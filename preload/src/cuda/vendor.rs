//! CUDA as the runtime sees it.

use std::time::Instant;

use vramkeeper_core::lazy::Lazy;
use vramkeeper_core::lock::Mutex;
use vramkeeper_core::table::{Table, table};
use vramkeeper_runtime::{Driver, Pooling, Sort, Vendor, physical};

use super::prelude::*;
use super::{allocate, capture, card, context, ipc, memory, ordered, overhead, vmm, work};

pub struct Cuda;

pub type Card = vramkeeper_runtime::Card<Cuda>;
pub type Context = vramkeeper_runtime::Context<Cuda>;
pub type Pointer = vramkeeper_runtime::pointer::Pointer<Cuda>;

pub struct State {
    /// `CUDA_VISIBLE_DEVICES` as it was when the driver read it.
    pub visible_cards: Mutex<Option<String>>,
    /// The visible cards, once `cuInit` has succeeded.
    pub cards: Lazy<Vec<&'static Card>>,
    /// The card of each green context.
    pub green: Mutex<Table<GreenCtx, Ordinal>>,
    pub captures: capture::Captures,
    pub code: overhead::Code,
    pub ordered: ordered::State,
    pub handles: vmm::Handles,
    pub server: ipc::Server,
    pub lingering: ipc::Lingering,
}

pub static VENDOR: Vendor<Cuda> = Vendor::new(State {
    visible_cards: Mutex::new(None),
    cards: Lazy::new(),
    green: Mutex::new(table()),
    captures: capture::Captures::new(),
    code: overhead::Code::new(),
    ordered: ordered::State::new(),
    handles: vmm::Handles::new(),
    server: ipc::Server::new(&VENDOR.pools, memory::export_handle),
    lingering: ipc::Lingering::new(),
});

impl Driver for Cuda {
    type Device = Ordinal;
    type State = State;
    type CardState = card::State;
    type ContextState = context::State;
    type Properties = HandleProperties;
    type Work = work::Work;
    type Queue = memory::Queue;
    type Import = ipc::Import;

    const JOINS_HANDLES: bool = true;
    const UNPINNING_WAITS: bool = true;
    const UNGATED_LIBRARIES: &[&str] =
        &["libnvoptix.", "libnvcuvid.", "libnvidia-encode.", "libnvidia-opticalflow."];
    const INVALID: Fault = Fault::Other(error::INVALID_VALUE);
    const UNSUPPORTED: Fault = Fault::Other(error::NOT_SUPPORTED);

    #[inline]
    fn vendor() -> &'static Vendor<Cuda> {
        &VENDOR
    }

    fn enter<T>(context: &Context, calls: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        context::with_current(context.ctx(), || capture::relaxed(calls))
    }

    fn mark_work(context: &Context) -> Result<work::Work, Fault> {
        work::of_context(context)
    }

    fn finishes_by(context: &Context, work: &mut work::Work, deadline: Instant) -> bool {
        work.finishes_by(context, deadline)
    }

    fn discard(work: work::Work) {
        work.discard();
    }

    fn is_capturing() -> bool {
        capture::any_open()
    }

    fn pooling(context: &'static Context, sort: Sort) -> Option<Pooling> {
        memory::pooling(context.card, sort)
    }

    fn properties(context: &'static Context) -> HandleProperties {
        context.card.pooling().copied().unwrap_or_default()
    }

    fn reserve(_: &Context, size: Bytes) -> Result<Address, Fault> {
        memory::reserve(size)
    }

    fn unreserve(_: &Context, start: Address, size: Bytes) -> Result<(), Fault> {
        cuMemAddressFree(start, size).result()
    }

    fn create(properties: &HandleProperties, size: Bytes) -> Result<Handle, Fault> {
        ask(|handle| cuMemCreate(handle, size, properties, 0))
    }

    fn release(_: &HandleProperties, handle: Handle) -> Result<(), Fault> {
        cuMemRelease(handle).result()
    }

    fn map(
        _: &HandleProperties,
        (start, size): (Address, Bytes),
        handle: Handle,
        offset: Bytes,
    ) -> Result<(), Fault> {
        cuMemMap(start, size, offset, handle, 0).result()
    }

    fn unmap(_: &HandleProperties, start: Address, size: Bytes) -> Result<(), Fault> {
        cuMemUnmap(start, size).result()
    }

    fn grant(context: &Context, start: Address, size: Bytes) -> Result<(), Fault> {
        memory::set_access(start, size, &super::peer::access(context))
    }

    fn set_access(
        _: &HandleProperties,
        start: Address,
        size: Bytes,
        access: &[physical::Access],
    ) -> Result<(), Fault> {
        memory::set_access(
            start,
            size,
            &access.iter().map(vmm::in_drivers_terms).collect::<Vec<_>>(),
        )
    }

    fn full_access(context: &Context) -> physical::Access {
        vmm::in_our_terms(&Access::of(context.device, true))
    }

    fn can_spill(card: &Card) -> bool {
        memory::can_spill(card)
    }

    fn in_host_ram(card: &Card, properties: &HandleProperties) -> HandleProperties {
        memory::in_host_ram(card, properties)
    }

    fn context_for(card: &Card, _: &HandleProperties) -> Option<&'static Context> {
        card.contexts().next()
    }

    fn queue(context: &Context, lasting: bool) -> Result<memory::Queue, Fault> {
        let create = || ask(|stream| cuStreamCreate(stream, flag::NON_BLOCKING));
        let stream = if lasting { work::own_stream(context) } else { create() }?;
        Ok(memory::Queue { stream, lasting })
    }

    unsafe fn copy(
        queue: &memory::Queue,
        (device, host): (Address, Address),
        size: Bytes,
        to_host: bool,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        let status = unsafe {
            match to_host {
                true => cuMemcpyDtoHAsync_v2(host, device, size, queue.stream),
                false => cuMemcpyHtoDAsync_v2(device, host, size, queue.stream),
            }
        };
        status.result()
    }

    fn wait(queue: &memory::Queue) -> Result<(), Fault> {
        cuStreamSynchronize(queue.stream).result()
    }

    fn pin(context: &Context, sort: Sort, size: Bytes) -> Result<Address, Fault> {
        memory::pin(context, sort, size)
    }

    unsafe fn unpin(
        context: &Context,
        sort: Sort,
        start: Address,
        size: Bytes,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { memory::unpin(context, sort, start, size) }
    }

    unsafe fn lock_pages(start: Address, size: Bytes) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { cuMemHostRegister_v2(start, size, host::PORTABLE) }.result()
    }

    fn unlock_pages(start: Address) -> Result<(), Fault> {
        cuMemHostUnregister(start).result()
    }

    unsafe fn fill(context: &Context, start: Address, size: Bytes, byte: u8) -> Result<(), Fault> {
        let stream = work::own_stream(context)?;
        // SAFETY: the caller's promise.
        unsafe { cuMemsetD8Async(start, byte, size.0, stream) }.result()?;
        cuStreamSynchronize(stream).result()
    }

    fn check_free() -> Result<(), Fault> {
        allocate::permitted()
    }

    fn is_shut_down(fault: Fault) -> bool {
        fault == Fault::Other(error::DEINITIALIZED)
    }

    fn free_memory() -> Option<Bytes> {
        ask(|free| cuMemGetInfo_v2(free, &mut Bytes(0))).ok()
    }

    fn usage(card: &Card) -> Option<Bytes> {
        card.own.monitor.read()
    }

    fn reconcile(card: &'static Card, free: Bytes) -> bool {
        overhead::reconcile(card, free)
    }

    fn settle(card: &'static Card) -> bool {
        ordered::settle(card)
    }

    fn trim(card: &'static Card, pinned: bool, wanted: Bytes) -> Bytes {
        let given = ordered::give_back(card, pinned, wanted);
        if pinned {
            return given;
        }
        let given = given + ipc::give_back(card, wanted - given);
        given + overhead::give_back(card, wanted - given)
    }

    fn tick(card: &'static Card) {
        ordered::tick(card);
        overhead::tick(card);
    }
}
