//! The limits in force now: the terms, what `vramkeeper set` asked, and what the group agrees on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::search::{Reach, Search};
use super::terms::lower;
use super::{Account, admission};
use crate::record::layout::Page;
use crate::record::name::Tag;
use crate::record::{Share, writer};
use crate::settings::Quota;
use crate::units::Bytes;
use crate::{os, thread};

/// How long the quota that a group agrees on is taken to stay the same.
const GROUP_INTERVAL: Duration = Duration::from_secs(1);

static HAS_SEEN_A_LIMIT: AtomicBool = AtomicBool::new(false);

/// False if no card that this process has looked at has ever had a limit.
#[inline]
pub fn has_seen_a_limit() -> bool {
    HAS_SEEN_A_LIMIT.load(Relaxed)
}

impl Account {
    /// Applies a request from `vramkeeper set`, if one is waiting.
    pub(super) fn take_up_requests(&self) {
        self.pull();
        let Page { head, sharing, .. } = self.page();
        let requests = [&head.process_request, &head.group_request, &sharing.review];
        if requests.iter().any(|request| request.is_waiting())
            || self.group_view_is_older(GROUP_INTERVAL)
        {
            self.apply_limits();
        }
    }

    fn group_view_is_older(&self, age: Duration) -> bool {
        self.terms().group_quota.is_some()
            && os::now() >= Duration::from_nanos(self.consulted.load(Relaxed)) + age
    }

    /// How many others share its most crowded limit.
    pub(super) fn most_sharers(&self) -> u64 {
        self.sharers.iter().map(|count| u64::from(count.load(Relaxed))).max().unwrap_or(0)
    }

    /// The keeper's part. Each member reads all others, so in a large group each does it seldom. An
    /// allocation does not rely on it.
    pub(super) fn review_limits(&self, ticks: u64) {
        let members = self.most_sharers();
        let is_due = (ticks + self.page().identity.id.get() % 1024)
            .is_multiple_of(1 + members * members / 256);
        self.pull();
        self.leaves_idle_memory.store(false, Relaxed);
        let Page { head, sharing, .. } = self.page();
        let is_asked = head.process_request.is_waiting() || sharing.review.is_waiting();
        if self.watch_sources(ticks) || is_due || is_asked {
            self.apply_limits();
            if self.limit().is_some() {
                self.release_excess();
            }
        }
    }

    /// Call it before reusing idle memory, with no lock held. While a lowered limit is exceeded, it
    /// gives that memory back. Otherwise it is one atomic load.
    #[inline]
    pub fn trim(&self) {
        if self.exceeded.load(Relaxed) {
            self.release_excess();
        }
    }

    #[cold]
    pub(super) fn release_excess(&self) {
        if self.leaves_idle_memory.load(Relaxed) {
            // The program may have freed nothing yet. The keeper's next tick ends the matter.
            if self.give_back(false, Bytes::MAX) == Bytes::ZERO {
                return;
            }
            self.leaves_idle_memory.store(false, Relaxed);
        }
        let (held, process_limit, shares) = {
            let state = self.state.lock();
            (state.held, state.process_limit, state.shares.clone())
        };
        let is_shared = shares.iter().any(|share| share.limit.is_some());
        let peers = if is_shared { self.neighbours(Reach::Sharers) } else { Vec::new() };
        let over = shares.iter().enumerate().filter_map(|(index, share)| {
            Some(held + admission::held_under(index, &peers) - share.limit?)
        });
        let excess = over.chain(process_limit.map(|limit| held - limit)).max().unwrap_or_default();
        self.exceeded.store(self.give_back(false, excess) < excess, Relaxed);
    }

    pub(super) fn apply_limits(&self) {
        let total = self.gpu().total;
        let review = self.review_overrides();
        let agreed = self.terms().group_quota.map(|own| self.consult_group(own));
        let mut state = self.state.lock();
        let is_revised = self.revise_terms();
        // A policy may just have put it in a group.
        let agreed = agreed.or(self.terms().group_quota.map(|own| own.on(total)));
        let page = self.page();
        let requests = [&page.head.process_request, &page.head.group_request];
        let [process, group] = requests.map(|request| request.get());

        let is_news = is_revised || requests.iter().any(|request| request.is_waiting());
        let quota = process.map_or(self.terms().quota, |(_, quota)| quota);
        state.process_limit = lower(quota.on(total), self.terms().ceiling);
        state.shares = self.terms().shared.iter().map(|shared| shared.share).collect();
        if let (Some(agreed), Some(Share { limit, .. })) = (agreed, state.shares.first_mut()) {
            *limit = lower(*limit, group.map_or(agreed, |(_, quota)| quota.on(total)));
        }
        let smallest =
            state.shares.iter().fold(state.process_limit, |limit, share| lower(limit, share.limit));
        HAS_SEEN_A_LIMIT.fetch_or(smallest.is_some(), Relaxed);
        let smallest = smallest.unwrap_or(Bytes::MAX).0;
        if self.limit.swap(smallest, Relaxed) > smallest || is_news {
            self.exceeded.store(true, Relaxed);
        }
        self.apply_sharing_terms(&mut state);
        page.head.process_limit.set_limit(state.process_limit);
        writer::write_shares(page, &state.shares);
        if is_revised {
            self.storage.choose_name();
            self.mend_files(&mut state);
        }
        for (request, taken) in requests.into_iter().zip([process, group]) {
            request.applied.set(taken.map_or(0, |(stamp, _)| stamp));
        }
        review.inspect(|stamp| page.sharing.review.applied.set(*stamp));
        is_revised.then(|| self.push(&mut state));
    }

    /// Takes over the latest request that any member has, on any card, and returns the smallest
    /// quota that a member was started with.
    fn consult_group(&self, own: Quota) -> Option<Bytes> {
        let (total, key) = (self.gpu().total, self.terms().shared[0].share.key);
        let tag = Tag::share(key);
        self.consulted.store(os::monotonic_nanos(), Relaxed);
        let is_member = |_, name: &str| tag.is_in(name) && !self.storage.is_own(name);
        let (root, user) = (self.storage.root.as_ref()?, Some(self.storage.user));
        let search =
            || thread::despite_descriptor_limit(|| Search { root, user, wanted: &is_member }.run());
        let Some(Ok(members)) = (!self.storage.is_cut_off()).then(search) else {
            let agreed = self.state.lock().shares.first().and_then(|share| share.limit);
            return agreed.or(own.on(total));
        };
        self.sharers[0].store(
            members.iter().filter(|it| self.storage.card.is_in(&it.name)).count() as u32,
            Relaxed,
        );
        let members = members.iter().filter(|member| member.head.shares[0].key.get() == key);
        members.fold(own.on(total), |smallest, member| {
            let head = &self.page().head;
            head.group_request.follow(member.head.group_request.get());
            if let began @ 1.. = member.head.group_began.get() {
                head.group_began.0.fetch_min(began, Relaxed);
            }
            lower(smallest, member.head.group_quota.quota().on(total))
        })
    }
}
