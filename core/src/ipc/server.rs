//! The side that owns the block.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::wire::{self, CLOSE, LINGER, OPEN, Question, REOPEN};
use super::{Exported, LINGERING, Ticket};
use crate::backend::{Backend, Handle};
use crate::lock::{Mutex, rank};
use crate::os;
use crate::pool::{Block, Directory, Loan, Piece};
use crate::table::{Table, table};
use crate::thread;
use crate::units::Address;

type Secret = [u64; 2];

/// A client has normally closed its descriptors this long after it got them.
const TIME_TO_IMPORT: Duration = Duration::from_millis(1);

/// Gives a file descriptor for a physical handle, and a guard that is kept while the client has it.
pub type Export<B> = fn(&B, Handle) -> Option<(OwnedFd, Box<dyn Send>)>;

/// One open of a block by a client. The guards are dropped before the loan ends.
struct Open<B: Backend> {
    _guards: Vec<Box<dyn Send>>,
    _loan: Loan<B>,
    lingering: Option<Lingering>,
}

/// Counts an open among those that linger, for as long as it lives.
struct Lingering(&'static AtomicUsize);

impl Lingering {
    fn among(count: &'static AtomicUsize) -> Lingering {
        count.fetch_add(1, SeqCst);
        Lingering(count)
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

struct Offers {
    /// Names the socket, once it listens.
    name: Option<u64>,
    secrets: Table<u64, Secret>,
    /// Each block's start and id.
    blocks: Table<Secret, (Address, u64)>,
    /// At this many offers, those of freed blocks are dropped.
    sweep_at: usize,
}

pub struct Server<B: Backend> {
    directory: &'static Directory<B>,
    export: Export<B>,
    offers: Mutex<Offers, rank::Ipc>,
    lingering: AtomicUsize,
}

impl<B: Backend> Server<B> {
    pub const fn new(directory: &'static Directory<B>, export: Export<B>) -> Self {
        let offers = Offers { name: None, secrets: table(), blocks: table(), sweep_at: 0 };
        Server { directory, export, offers: Mutex::new(offers), lingering: AtomicUsize::new(0) }
    }

    /// A block's ticket, the same each time. The first one starts the listening thread.
    pub fn ticket(&'static self, block: Block) -> io::Result<Ticket> {
        let mut offers = self.offers.lock();
        let server = offers.name.map_or_else(|| self.listen(), Ok)?;
        offers.name = Some(server);
        let Offers { secrets, blocks, sweep_at, .. } = &mut *offers;
        if blocks.len() >= *sweep_at {
            blocks.retain(|_, &mut block| self.is_live(block));
            secrets.retain(|_, secret| blocks.contains_key(secret));
            *sweep_at = 2 * blocks.len() + 64;
        }
        let secret = *secrets.entry(block.id).or_insert_with(|| [os::random(), os::random()]);
        blocks.insert(secret, (block.start, block.id));
        Ok(Ticket { server, secret })
    }

    /// Whether this very process made the ticket.
    pub fn made(&self, ticket: Ticket) -> bool {
        self.offers.lock().name == Some(ticket.server)
    }

    pub fn has_lingering(&self) -> bool {
        self.lingering.load(SeqCst) > 0
    }

    /// Waits for the lingering blocks to be closed, but not for a client that is stopped.
    pub fn await_lingering(&self) {
        let began = Instant::now();
        while self.has_lingering() && began.elapsed() < LINGERING * 10 {
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    fn is_live(&self, (start, id): (Address, u64)) -> bool {
        let block = self.directory.find(start).and_then(|place| place.block());
        block.is_some_and(|block| block.id == id)
    }

    fn listen(&'static self) -> io::Result<u64> {
        let name = os::random();
        let listener = UnixListener::bind_addr(&wire::address(name)?)?;
        thread::spawn("vramkeeper-ipc", move || {
            loop {
                match listener.accept() {
                    Ok((peer, _)) if wire::is_same_user(&peer) => {
                        let _ = thread::spawn("vramkeeper-ipc", move || drop(self.serve(&peer)));
                    }
                    Ok(_) => {}
                    // The program closed our descriptor, and the number may be its own by now.
                    Err(error)
                        if matches!(error.raw_os_error(), Some(libc::EBADF | libc::ENOTSOCK)) =>
                    {
                        return std::mem::forget(listener);
                    }
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        })?;
        Ok(name)
    }

    /// Answers one client. Its loans end with the connection.
    fn serve(&'static self, peer: &UnixStream) -> io::Result<()> {
        let mut loans: Table<Secret, Vec<Open<B>>> = table();
        loop {
            let ([serial, verb, secret @ ..], _): (Question, _) = wire::receive(peer)?;
            let secret = wire::secret_for(verb, secret);
            let opens = loans.entry(secret).or_default();
            if verb == OPEN {
                let (open, exported) = self.export_block(secret).unzip();
                opens.extend(open);
                let pieces = exported.iter().flat_map(|exported| &exported.pieces);
                let files: Vec<_> = pieces.map(|(_, file)| file.as_raw_fd()).collect();
                wire::send(peer, wire::answer(serial, exported.as_ref()), &files)?;
                exported.into_iter().for_each(|exported| self.close_last(exported));
            } else {
                let is_yes = self.change(verb, secret, opens);
                wire::send(peer, wire::yes_or_no(serial, is_yes), &[])?;
            }
            if opens.is_empty() {
                loans.remove(&secret);
            }
        }
    }

    /// The last close of an exported descriptor takes longer than all else that the client has to do.
    /// So ours is closed a little later than the client's, and nobody waits for it.
    fn close_last(&'static self, exported: Exported) {
        let lingering = Lingering::among(&self.lingering);
        let _ = thread::spawn("vramkeeper-ipc", move || {
            std::thread::sleep(TIME_TO_IMPORT);
            drop((exported, lingering));
        });
    }

    /// Applies any verb but `OPEN` to one of a client's opens of a block.
    fn change(&'static self, verb: u64, secret: Secret, opens: &mut Vec<Open<B>>) -> bool {
        let offer = self.offers.lock().blocks.get(&secret).copied();
        let is_live = offer.is_some_and(|block| self.is_live(block));
        let find = |lingers| opens.iter().position(|open| open.lingering.is_some() == lingers);
        match (verb, find(true), find(false)) {
            (CLOSE, Some(at), _) | (CLOSE, _, Some(at)) => drop(opens.swap_remove(at)),
            (LINGER, _, Some(at)) if is_live => {
                opens[at].lingering = Some(Lingering::among(&self.lingering));
            }
            (REOPEN, Some(at), _) if is_live => opens[at].lingering = None,
            _ => return false,
        }
        true
    }

    fn export_block(&self, secret: Secret) -> Option<(Open<B>, Exported)> {
        let (start, id) = *self.offers.lock().blocks.get(&secret)?;
        let loan = self.directory.find(start)?.lend().filter(|loan| loan.block.id == id)?;
        let export = |piece: &Piece| {
            let (file, guard) = (self.export)(loan.pool.backend(), piece.handle)?;
            Some(((piece.size, file), guard))
        };
        let (pieces, guards) = loan.pieces.iter().map(export).collect::<Option<_>>()?;
        let exported =
            Exported { offset: start - loan.pieces[0].start, size: loan.block.size, pieces };
        Some((Open { _guards: guards, _loan: loan, lingering: None }, exported))
    }
}
