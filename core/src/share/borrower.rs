//! The side that opens another process's block.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::wire::{self, Answer, BORROW, RETURN};
use super::{Loan, Ticket};
use crate::lock::Lock;

/// How long a lender may be stopped before an open fails.
const BORROW_PATIENCE: Duration = Duration::from_secs(20);

/// Waiting lets the lender reuse the block as soon as the close returns. It is only a courtesy.
const RETURN_PATIENCE: Duration = Duration::from_millis(500);

struct Connection {
    lender: u64,
    /// With the serial number of the last question.
    socket: Lock<(UnixStream, u64)>,
}

/// The lender does not reuse the block until this is dropped.
pub struct Borrowed {
    pub ticket: Ticket,
    connection: Arc<Connection>,
}

pub fn borrow(ticket: Ticket) -> io::Result<(Borrowed, Loan)> {
    let connection = Connection::to(ticket.lender)?;
    let loan = connection.ask(BORROW, ticket, BORROW_PATIENCE)?;
    let loan = loan.ok_or_else(|| io::Error::new(ErrorKind::NotFound, "its owner has freed it"))?;
    Ok((Borrowed { ticket, connection }, loan))
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = self.connection.ask(RETURN, self.ticket, RETURN_PATIENCE);
    }
}

impl Connection {
    /// All blocks of one lender share a connection, since frameworks open hundreds.
    fn to(lender: u64) -> io::Result<Arc<Connection>> {
        static OPEN: Lock<Vec<Weak<Connection>>> = Lock::new(Vec::new());
        let mut open = OPEN.lock();
        open.retain(|connection| connection.strong_count() > 0);
        if let Some(known) = open.iter().filter_map(Weak::upgrade).find(|c| c.lender == lender) {
            return Ok(known);
        }
        let socket = UnixStream::connect_addr(&wire::address(lender)?)?;
        if !wire::is_same_user(&socket) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "its owner is another user"));
        }
        let connection = Arc::new(Connection { lender, socket: Lock::new((socket, 0)) });
        open.push(Arc::downgrade(&connection));
        Ok(connection)
    }

    fn ask(&self, verb: u64, ticket: Ticket, patience: Duration) -> io::Result<Option<Loan>> {
        let (socket, serial) = &mut *self.socket.lock();
        *serial += 1;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        wire::send(socket, [*serial, verb, ticket.secret[0], ticket.secret[1]], &[])?;
        loop {
            // Answers that came too late for earlier questions are passed over.
            let (answer, files): (Answer, _) = wire::receive(socket)?;
            if answer[0] == *serial {
                return Ok(wire::loan(&answer, files));
            }
        }
    }
}
