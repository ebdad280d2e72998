//! All that the runtime needs from a vendor.

use std::time::Instant;

use vramkeeper_core::backend::{Fault, Handle};
use vramkeeper_core::units::{Address, Bytes};

use crate::physical::Access;
use crate::{Card, Context, Sort, Vendor};

/// The bounds of one pool.
pub struct Pooling {
    /// The size of the memory that it is a part of.
    pub capacity: Bytes,
    /// Larger requests are left to the driver.
    pub largest: Bytes,
}

/// A vendor's driver. Its functions make driver calls and convert their results, and decide nothing.
pub trait Driver: Sized + Send + Sync + 'static {
    /// The driver's name for a card, or for a part of one that has memory of its own.
    type Device: Copy + Eq + Send + Sync;
    /// What the vendor's folder keeps for the process, for each card and for each context.
    type State: Send + Sync;
    type CardState: Default + Send + Sync;
    type ContextState: Default + Send + Sync;
    /// All that a physical handle is created with, but for its size.
    type Properties: Copy + Eq + Send + Sync;
    /// A mark behind some of the work that has been given to a device.
    type Work: Send;
    /// A queue of our own for copies, which waits for none of the program's. Dropping it destroys it.
    type Queue;
    /// What keeps another process's block open.
    type Import: Send;

    /// Whether one block may lie across several physical handles.
    const JOINS_HANDLES: bool;
    /// Whether unpinning host memory holds up the program's launches until the device is idle.
    const UNPINNING_WAITS: bool;

    /// How the names of libraries begin that give the device work by routes of their own, past the gate.
    const UNGATED_LIBRARIES: &[&str] = &[];

    fn vendor() -> &'static Vendor<Self>;

    // Contexts and their work.

    /// Makes calls of our own in a live context, from any thread, without disturbing the program.
    fn enter<T>(
        context: &Context<Self>,
        calls: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault>;

    /// Marks all the work that an entered context has been given. It fails if that cannot be done
    /// now, which must be taken to mean that the context is busy.
    fn mark_work(context: &Context<Self>) -> Result<Self::Work, Fault>;

    /// Whether the work has ended, or does by `deadline`. The context has been entered. After a fatal
    /// error nothing more will run, which counts as an end.
    fn finishes_by(context: &Context<Self>, work: &mut Self::Work, deadline: Instant) -> bool;

    /// Gives back what a mark holds. The context has been entered.
    fn discard(_work: Self::Work) {}

    /// Whether the program is recording work for later, which waiting for the device would spoil.
    fn is_capturing() -> bool {
        false
    }

    // Memory.

    /// Nothing if this sort of memory cannot be pooled here.
    fn pooling(context: &'static Context<Self>, sort: Sort) -> Option<Pooling>;

    /// See [`vramkeeper_core::backend::Backend::unit_of_single_blocks`].
    fn unit_of_single_blocks(_context: &Context<Self>, _sort: Sort) -> Option<Bytes> {
        None
    }

    /// What the handles of the context's pools are created with.
    fn properties(context: &'static Context<Self>) -> Self::Properties;

    /// Takes device addresses.
    fn reserve(context: &Context<Self>, size: Bytes) -> Result<Address, Fault>;
    fn unreserve(context: &Context<Self>, start: Address, size: Bytes) -> Result<(), Fault>;

    fn create(properties: &Self::Properties, size: Bytes) -> Result<Handle, Fault>;
    fn release(properties: &Self::Properties, handle: Handle) -> Result<(), Fault>;

    /// `offset` is where in the handle the range begins.
    fn map(
        of: &Self::Properties,
        range: (Address, Bytes),
        handle: Handle,
        offset: Bytes,
    ) -> Result<(), Fault>;
    fn unmap(of: &Self::Properties, start: Address, size: Bytes) -> Result<(), Fault>;

    /// Makes mapped memory usable by all who could use a plain allocation of the context.
    fn grant(context: &Context<Self>, start: Address, size: Bytes) -> Result<(), Fault>;

    fn set_access(
        of: &Self::Properties,
        start: Address,
        size: Bytes,
        access: &[Access],
    ) -> Result<(), Fault>;

    /// What lets the context's device read and write a mapping. Mode zero is no access.
    fn full_access(context: &Context<Self>) -> Access;

    /// Whether the card's kernels can run on host memory that is mapped at device addresses.
    fn can_spill(card: &Card<Self>) -> bool;

    /// The like of these properties for such memory.
    fn in_host_ram(card: &Card<Self>, properties: &Self::Properties) -> Self::Properties;

    /// A live context in which such memory can be copied.
    fn context_for(
        card: &Card<Self>,
        properties: &Self::Properties,
    ) -> Option<&'static Context<Self>>;

    /// Allocates page-locked host memory.
    fn pin(context: &Context<Self>, sort: Sort, size: Bytes) -> Result<Address, Fault>;

    /// # Safety
    /// The range must have come from [`Driver::pin`], and nothing may use it any more.
    unsafe fn unpin(
        context: &Context<Self>,
        sort: Sort,
        start: Address,
        size: Bytes,
    ) -> Result<(), Fault>;

    /// Page-locks host memory where it lies. The context has been entered, and its end undoes this.
    ///
    /// # Safety
    /// The range must stay mapped for as long as it is locked.
    unsafe fn lock_pages(_start: Address, _size: Bytes) -> Result<(), Fault> {
        Err(Self::UNSUPPORTED)
    }

    /// Undoes one [`Driver::lock_pages`], in the same context.
    fn unlock_pages(_start: Address) -> Result<(), Fault> {
        Err(Self::UNSUPPORTED)
    }

    /// Fills device memory before it returns, without waiting for the program's work. The context
    /// has been entered.
    ///
    /// # Safety
    /// The range must be an allocation that nobody else uses yet.
    unsafe fn fill(
        context: &Context<Self>,
        start: Address,
        size: Bytes,
        byte: u8,
    ) -> Result<(), Fault>;

    // Copies of our own. The context has been entered.

    /// A `lasting` queue may be one that the context keeps, and gives to every such call.
    fn queue(context: &Context<Self>, lasting: bool) -> Result<Self::Queue, Fault>;

    /// # Safety
    /// Both ranges must stay valid until [`Driver::wait`] has succeeded.
    unsafe fn copy(
        queue: &Self::Queue,
        device_and_host: (Address, Address),
        size: Bytes,
        to_host: bool,
    ) -> Result<(), Fault>;

    fn wait(queue: &Self::Queue) -> Result<(), Fault>;

    // Errors.

    /// The driver's error for freeing what is no allocation.
    const INVALID: Fault;
    const UNSUPPORTED: Fault;

    /// An error that any free would meet now, and that therefore comes before [`Driver::INVALID`].
    fn check_free() -> Result<(), Fault> {
        Ok(())
    }

    /// Whether the error says that the process is exiting, and the driver has freed everything.
    fn is_shut_down(_fault: Fault) -> bool {
        false
    }

    // What the driver takes by itself. A vendor that cannot tell keeps the defaults.

    /// The card's free memory. A context on it is current.
    fn free_memory() -> Option<Bytes> {
        None
    }

    /// What the process holds on the card, as the host's monitor shows it.
    fn usage(_card: &Card<Self>) -> Option<Bytes> {
        None
    }

    /// Refreshes the card's gauge, given its free memory. A context on it is current.
    fn reconcile(card: &'static Card<Self>, free: Bytes) -> bool {
        card.gauge.refresh(card, Some(free))
    }

    /// Brings the charges for the driver's own pools up to date. False if one stays too high for now.
    fn settle(_card: &'static Card<Self>) -> bool {
        true
    }

    /// Has those pools give back idle memory, pinned or the card's. Says how much they did.
    fn trim(_card: &'static Card<Self>, _pinned: bool, _wanted: Bytes) -> Bytes {
        Bytes::ZERO
    }

    /// Called about once a second for each card in use.
    fn tick(_card: &'static Card<Self>) {}
}
