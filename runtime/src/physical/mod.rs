//! The table of physical memory: every handle that a pool or the program has created, where it is
//! mapped, and where its contents lie now.
//!
//! Its holders know a handle by a name that stays the same, while the driver's own handle under it
//! changes with each move. A handle of the program is named as the driver first named it, so that a
//! program that is never parked can also use it in calls that we do not know.

mod direct;
mod entry;
mod host_copy;
mod locked;
mod mappings;
mod moves;
mod selection;
mod transfer;
mod window;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use vramkeeper_core::backend::{Fault, Handle};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::lock::{Mutex, rank};
use vramkeeper_core::table::{Table, table};
use vramkeeper_core::units::{Address, Bytes};

use self::entry::Entry;
pub use self::entry::{Access, Description};
use self::host_copy::HostCopy;
pub use self::mappings::Whereabouts;
pub(crate) use self::selection::Selection;
use crate::parking::AnyCard;
use crate::{Card, Driver};

/// Names of our own begin here, above any address or number that a driver uses for a handle.
const FIRST_NAME: u64 = 0x564b << 48;

pub struct Physical<D: Driver> {
    state: Mutex<State<D>, rank::Physical>,
    /// How many entries are parked or spilled. It keeps the lock off the paths of other programs.
    moved: AtomicUsize,
}

struct State<D: Driver> {
    entries: Table<Handle, Entry<D>>,
    /// The entry that is mapped at each start.
    mapped: BTreeMap<Address, Handle>,
    /// Handles that the driver made for others, such as imports, and whose own name was taken. Each
    /// has the driver's handle and a count of references.
    aliases: Table<Handle, (Handle, u32)>,
    names: u64,
    /// Page-locked copies that no entry needs now.
    spare_copies: Vec<HostCopy>,
    /// The record is written once, at the end of a move.
    is_moving: bool,
}

/// A card's share of the table.
#[derive(Default)]
pub(crate) struct Totals {
    movable: AtomicU64,
    parked: AtomicU64,
    spilled: AtomicU64,
    exported: AtomicU64,
    /// How many entries have to be brought back before the program works.
    away: AtomicU64,
    /// Host copies that are page-locked, spare ones among them.
    locked: AtomicU64,
}

/// Keeps a handle's memory where it is, while another process has it open.
pub struct Export<D: Driver> {
    name: Handle,
    /// The driver's own.
    pub handle: Handle,
    driver: std::marker::PhantomData<D>,
}

impl<D: Driver> Drop for Export<D> {
    fn drop(&mut self) {
        let physical = &D::vendor().physical;
        physical.state.lock().change(self.name, |entry| entry.exports -= 1);
    }
}

impl<D: Driver> Physical<D> {
    pub(crate) const fn new() -> Self {
        let state = State {
            entries: table(),
            mapped: BTreeMap::new(),
            aliases: table(),
            names: FIRST_NAME,
            spare_copies: Vec::new(),
            is_moving: false,
        };
        Physical { state: Mutex::new(state), moved: AtomicUsize::new(0) }
    }

    /// Creates memory for a pool, with its last `on_host` bytes in host RAM. The caller charges all of it.
    pub(crate) fn create(
        &self,
        description: Description<D>,
        on_host: Bytes,
    ) -> Result<Handle, Fault> {
        let entry =
            Entry::create(description, on_host, |size| D::create(&description.properties, size))?;
        let mut state = self.state.lock();
        let name = state.fresh_name();
        Ok(state.insert(name, entry))
    }

    /// The same for the program, whose own call `by_driver` makes.
    pub fn create_own(
        &self,
        description: Description<D>,
        on_host: Bytes,
        by_driver: impl FnOnce() -> Result<Handle, Fault>,
    ) -> Result<Handle, Fault> {
        let entry = Entry::create(description, on_host, |size| match size == description.size {
            true => by_driver(),
            false => D::create(&description.properties, size),
        })?;
        let mut state = self.state.lock();
        let name = entry.only_handle().filter(|handle| !state.entries.contains_key(handle));
        let name = name.unwrap_or_else(|| state.fresh_name());
        Ok(state.insert(name, entry))
    }

    /// Destroys memory that is mapped nowhere. The caller releases the charge for all of it.
    pub fn release(&self, name: Handle) -> Result<(), Fault> {
        let mut state = self.state.lock();
        state.change(name, Entry::destroy).unwrap_or(Err(D::INVALID))?;
        state.remove(name);
        Ok(())
    }

    /// Forgets the memory of a context that is gone, and that has taken its memory with it.
    pub fn forget(&self, is_gone: impl Fn(&D::Properties) -> bool) {
        let mut state = self.state.lock();
        let gone = state.entries.iter().filter(|(_, entry)| is_gone(&entry.description.properties));
        for name in gone.map(|(name, _)| *name).collect::<Vec<_>>() {
            state.remove(name);
        }
    }

    /// What a name was created with; nothing if it is not in the table.
    pub fn describe(&self, name: Handle) -> Option<Description<D>> {
        self.state.lock().entries.get(&name).map(|entry| entry.description)
    }

    /// Whether the driver's own answers about a name are right.
    pub fn is_on_card(&self, name: Handle) -> bool {
        self.state
            .lock()
            .entries
            .get(&name)
            .is_none_or(|entry| entry.copy.is_none() && entry.spilled() == Bytes::ZERO)
    }

    /// Gives the name for a handle that the driver has just made, and that is not ours to move.
    pub fn adopt(&self, handle: Handle) -> Handle {
        let mut state = self.state.lock();
        if !state.entries.contains_key(&handle) {
            return handle;
        }
        let known =
            state.aliases.iter().find(|(_, (real, _))| *real == handle).map(|(name, _)| *name);
        let name = known.unwrap_or_else(|| state.fresh_name());
        state.aliases.entry(name).or_insert((handle, 0)).1 += 1;
        name
    }

    /// Gives the driver's handle for a name from [`Self::adopt`], which the program is releasing.
    pub fn disown(&self, name: Handle) -> Handle {
        let aliases = &mut self.state.lock().aliases;
        let Some((handle, references)) = aliases.get_mut(&name) else { return name };
        let handle = *handle;
        *references -= 1;
        aliases.retain(|_, (_, references)| *references > 0);
        handle
    }

    /// The driver's handle for a name, for a call after which the memory may still move.
    pub fn handle_of(&self, name: Handle) -> Result<Handle, Fault> {
        self.state.lock().handle_of(name)
    }

    /// The same for a call that gives someone else a way to the memory, which then never moves again.
    pub fn share(&self, name: Handle) -> Result<Handle, Fault> {
        let mut state = self.state.lock();
        let handle = state.handle_of(name).inspect_err(|_| explain_split())?;
        state.change(name, |entry| entry.exports |= entry::FOR_GOOD);
        Ok(handle)
    }

    /// The same for as long as the result lives. It fails for memory that is parked.
    pub fn export(&self, name: Handle) -> Result<Export<D>, Fault> {
        let mut state = self.state.lock();
        let handle = state.handle_of(name)?;
        state.change(name, |entry| entry.exports += 1).ok_or(D::INVALID)?;
        Ok(Export { name, handle, driver: std::marker::PhantomData })
    }
}

/// For the one thing that spilled memory cannot do.
pub fn explain_split() {
    vramkeeper_core::say!(
        "a block that lies partly in host RAM cannot be shared with another process; raise the quota, or \
         do without --spill"
    );
}

impl<D: Driver> State<D> {
    fn fresh_name(&mut self) -> Handle {
        self.names += 16;
        Handle(self.names)
    }

    fn handle_of(&self, name: Handle) -> Result<Handle, Fault> {
        match self.entries.get(&name) {
            Some(entry) => entry.only_handle().ok_or(D::UNSUPPORTED),
            None => Ok(self.aliases.get(&name).map_or(name, |(handle, _)| *handle)),
        }
    }

    fn insert(&mut self, name: Handle, entry: Entry<D>) -> Handle {
        count(entry.description.card, Figures::default(), entry.figures());
        entry.description.card.publish_change(Figures::default(), entry.figures());
        self.entries.insert(name, entry);
        name
    }

    /// Its holder releases the charge for its whole size next.
    fn remove(&mut self, name: Handle) {
        let Some(entry) = self.entries.remove(&name) else { return };
        let Description { card, kind, size, .. } = entry.description;
        entry.mappings.iter().for_each(|mapping| _ = self.mapped.remove(&mapping.start));
        card.account().dropped_while_away(kind, size - entry.charged);
        count(card, entry.figures(), Figures::default());
        card.publish_change(entry.figures(), Figures::default());
        self.keep_if_locked(entry.copy);
    }

    /// Every change of an entry goes through here, so that the card's figures follow.
    fn change<T>(&mut self, name: Handle, change: impl FnOnce(&mut Entry<D>) -> T) -> Option<T> {
        let entry = self.entries.get_mut(&name)?;
        let before = entry.figures();
        let outcome = change(entry);
        let (card, after) = (entry.description.card, entry.figures());
        count(card, before, after);
        (!self.is_moving).then(|| card.publish_change(before, after));
        Some(outcome)
    }

    fn as_one_change<T>(
        &mut self,
        card: &'static Card<D>,
        changes: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.is_moving = true;
        let outcome = changes(self);
        self.is_moving = false;
        card.publish_totals();
        outcome
    }
}

/// What one entry adds to [`Totals`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Figures {
    movable: Bytes,
    parked: Bytes,
    spilled: Bytes,
    exported: Bytes,
    is_away: bool,
}

fn count<D: Driver>(card: &Card<D>, before: Figures, after: Figures) {
    let totals = &card.totals;
    let change = |total: &AtomicU64, before: u64, after: u64| {
        total.fetch_add(after.wrapping_sub(before), Relaxed)
    };
    change(&totals.movable, before.movable.0, after.movable.0);
    change(&totals.parked, before.parked.0, after.parked.0);
    change(&totals.spilled, before.spilled.0, after.spilled.0);
    change(&totals.exported, before.exported.0, after.exported.0);
    change(&totals.away, before.is_away.into(), after.is_away.into());
    let is_moved = |figures: Figures| usize::from(figures.is_away || figures.spilled > Bytes::ZERO);
    D::vendor().physical.moved.fetch_add(is_moved(after).wrapping_sub(is_moved(before)), Relaxed);
}

impl<D: Driver> Card<D> {
    /// A program that never moves spares itself the account's lock.
    fn publish_change(&'static self, before: Figures, after: Figures) {
        if (before.parked, before.spilled) != (after.parked, after.spilled) {
            self.publish_totals();
        } else if before.movable != after.movable {
            self.publish_movable();
        }
    }
}

impl Totals {
    pub fn movable(&self) -> Bytes {
        Bytes(self.movable.load(Relaxed))
    }

    /// What a wake needs of the card.
    pub fn parked(&self) -> Bytes {
        Bytes(self.parked.load(Relaxed))
    }

    pub fn spilled(&self) -> Bytes {
        Bytes(self.spilled.load(Relaxed))
    }

    pub fn exported(&self) -> Bytes {
        Bytes(self.exported.load(Relaxed))
    }

    pub fn locked(&self) -> Bytes {
        Bytes(self.locked.load(Relaxed))
    }

    pub fn is_away(&self) -> bool {
        self.away.load(Relaxed) > 0
    }
}

fn is_on_card(kind: Kind) -> bool {
    kind != Kind::Pinned
}
