//! The limits in force now: the terms, what `vramkeeper set` asked, and what the group agrees on.

use std::sync::atomic::Ordering::Relaxed;

use super::Account;
use super::neighbours;
use super::terms::lower;
use crate::record::name::Tag;
use crate::record::{Share, writer};
use crate::settings::Quota;
use crate::state;
use crate::units::Bytes;

impl Account {
    /// Applies a request from `vramkeeper set`, if one is waiting.
    pub(super) fn take_up_requests(&self) {
        let head = &self.page().head;
        if [&head.process_request, &head.group_request]
            .iter()
            .any(|request| request.stamp.get() != request.applied.get())
        {
            self.apply_limits();
        }
    }

    pub(super) fn apply_limits(&self) {
        let total = self.gpu().total;
        let agreed = self.terms.group_quota.map(|own| self.consult_group(own));
        let mut books = self.books.lock();
        let page = self.page();
        let requests = [&page.head.process_request, &page.head.group_request];
        let [process, group] = requests.map(|request| request.get());

        let quota = process.map_or(self.terms.quota, |(_, quota)| quota);
        books.process_limit = lower(quota.on(total), self.terms.ceiling);
        books.shares = self.terms.shared.iter().map(|shared| shared.share).collect();
        if let (Some(agreed), Some(Share { limit, .. })) = (agreed, books.shares.first_mut()) {
            *limit = lower(*limit, group.map_or(agreed, |(_, quota)| quota.on(total)));
        }
        let smallest =
            books.shares.iter().fold(books.process_limit, |limit, share| lower(limit, share.limit));
        self.limit.store(smallest.unwrap_or(Bytes::MAX).0, Relaxed);
        page.head.process_limit.set_limit(books.process_limit);
        writer::write_shares(page, &books.shares);
        for (request, taken) in requests.into_iter().zip([process, group]) {
            request.applied.set(taken.map_or(0, |(stamp, _)| stamp));
        }
    }

    /// Takes over the latest request that any member has, on any card, and returns the smallest
    /// quota that a member was started with.
    fn consult_group(&self, own: Quota) -> Option<Bytes> {
        let (total, key) = (self.gpu().total, self.terms.shared[0].share.key);
        let tag = Tag::share(key);
        let members = self.home.root.as_ref().and_then(|root| {
            neighbours::find(root, Some(state::user()), |_, name| {
                tag.is_in(name) && name != self.home.name
            })
            .ok()
        });
        let members =
            members.iter().flatten().filter(|member| member.head.shares[0].key.get() == key);
        members.fold(own.on(total), |smallest, member| {
            self.page().head.group_request.follow(member.head.group_request.get());
            lower(smallest, member.head.group_quota.quota().on(total))
        })
    }
}
