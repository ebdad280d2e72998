//! Lending pooled blocks to other processes, in place of a driver's legacy IPC.
//!
//! The lender listens on an abstract Unix socket and passes the block's physical handles as file
//! descriptors, which needs no ptrace rights. A ticket names the socket and holds a secret for one
//! block. Each side checks that the other is the same user. The block is leased until the borrower
//! returns it or the connection ends, so either side may die.

mod borrower;
mod lender;
mod wire;

use std::os::fd::OwnedFd;

pub use self::borrower::{Borrowed, borrow};
pub use self::lender::Lender;
use crate::units::Bytes;

/// What stands in the 64 bytes of an IPC handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    lender: u64,
    secret: [u64; 2],
}

/// The last byte is the version of the ticket and of the messages.
const MAGIC: u64 = u64::from_le_bytes(*b"vramkpr\x01");

impl Ticket {
    pub fn to_words(self) -> [u64; 8] {
        [MAGIC, self.lender, self.secret[0], self.secret[1], 0, 0, 0, 0]
    }

    /// Nothing if the handle is not one of ours.
    pub fn from_words(words: [u64; 8]) -> Option<Ticket> {
        let [MAGIC, lender, high, low, 0, 0, 0, 0] = words else { return None };
        Some(Ticket { lender, secret: [high, low] })
    }
}

/// The memory under a block: handles to map side by side, and where in them the block lies.
#[derive(Debug)]
pub struct Loan {
    pub offset: Bytes,
    pub size: Bytes,
    pub pieces: Vec<(Bytes, OwnedFd)>,
}
