//! A card that the process sees, and its account there.

use std::sync::atomic::AtomicBool;

use vramkeeper_core::gpu::Gpu;
use vramkeeper_core::lazy::Lazy;
use vramkeeper_core::quota::{self, Account, Reclaimable};
use vramkeeper_core::units::Bytes;

use crate::gauge::Gauge;
use crate::parking::Swapping;
use crate::physical::Totals;
use crate::{Context, Driver, process};

pub struct Card<D: Driver> {
    pub gpu: Gpu,
    pub own: D::CardState,
    /// Whether a limit was in force before the program did anything on this card.
    pub began_limited: bool,
    pub gauge: Gauge,
    pub(crate) totals: Totals,
    /// Whether there was room for spilled memory at the keeper's last tick.
    pub(crate) had_room: AtomicBool,
    pub(crate) swapping: Swapping,
    /// Its number among all of the machine's cards of this vendor, which rules and variables go by.
    number: Option<u32>,
    account: Lazy<&'static Account>,
}

impl<D: Driver> Card<D> {
    pub(crate) fn new(gpu: Gpu, number: Option<u32>) -> Card<D> {
        let began_limited = quota::limit_on(&gpu, number).is_some();
        let (own, gauge, totals, had_room, swapping) = Default::default();
        let account = Lazy::new();
        Card { gpu, own, began_limited, gauge, totals, had_room, swapping, number, account }
    }

    /// The first call makes the record, so a card that is only listed leaves no trace. Hold no lock
    /// then.
    #[inline]
    pub fn account(&'static self) -> &'static Account {
        self.opened_account().unwrap_or_else(|| self.open())
    }

    #[inline]
    pub fn opened_account(&self) -> Option<&'static Account> {
        self.account.get().copied()
    }

    #[cold]
    fn open(&'static self) -> &'static Account {
        D::vendor().note_use();
        let mine = quota::account_on(&self.gpu, self.number);
        if self.account.set(mine) {
            mine.register(self);
            mine.idle_for(Default::default());
            process().parking().add(self);
            mine.attach(self);
        }
        mine
    }

    /// The smallest limit in force.
    pub fn limit(&self) -> Option<Bytes> {
        self.opened_account()
            .map_or_else(|| quota::limit_on(&self.gpu, self.number), Account::limit)
    }

    /// The driver's free and total memory as the program should see them.
    pub fn view(&self, free: Bytes, total: Bytes) -> (Bytes, Bytes) {
        match self.opened_account() {
            Some(account) => {
                D::vendor().deferred.collect_finished();
                account.view(free, total)
            }
            None => quota::view_before_use(&self.gpu, self.number, free, total),
        }
    }

    /// The contexts that are alive on it.
    pub fn contexts(&self) -> impl Iterator<Item = &'static Context<D>> {
        D::vendor().contexts().filter(move |context| std::ptr::eq(context.card, self))
    }
}

/// The pools answer for themselves. This is the rest of what the card can give back.
impl<D: Driver> Reclaimable for Card<D> {
    fn give_back(&self, pinned: bool, wanted: Bytes) -> Bytes {
        let trimmed = D::trim(self.lasting(), pinned, wanted);
        if trimmed < wanted { trimmed + D::vendor().deferred.await_some() } else { trimmed }
    }

    fn tick(&self) {
        let _own = process().gate.exempt();
        D::vendor().deferred.tick();
        D::tick(self.lasting());
        self.lasting().review_obstacles();
        self.lasting().review_spilled();
        self.lasting().review_locked();
    }
}

impl<D: Driver> Card<D> {
    pub(crate) fn lasting(&self) -> &'static Card<D> {
        let same = D::vendor().cards().find(|card| std::ptr::eq(*card, self));
        same.expect("only the vendor makes cards, and it keeps them")
    }
}
