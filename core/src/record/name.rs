//! A record's file name. It repeats the card and the shares, so that a process opens only the
//! records that concern it: `<pid>-<id>.<card>[.<share>...].record`.

use super::layout::checksum;
use crate::gpu::Uuid;

pub const SUFFIX: &str = ".record";
/// Ends the name of a file that is still being written.
pub const DRAFT: &str = ".draft";

/// A part of a name that stands for a card or a share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(String);

impl Tag {
    pub fn share(key: u64) -> Tag {
        Tag(format!(".{key:016x}"))
    }

    pub fn card(uuid: Uuid) -> Tag {
        Tag::share(checksum(uuid.0.map(u64::from)))
    }

    pub fn is_in(&self, name: &str) -> bool {
        name.ends_with(SUFFIX) && name.contains(&self.0)
    }
}

pub fn of(pid: u32, id: u64, card: Uuid, shares: impl Iterator<Item = u64>) -> String {
    let shares: String = shares.map(|key| Tag::share(key).0).collect();
    format!("{pid}-{id:016x}{}{shares}{SUFFIX}", Tag::card(card).0)
}
