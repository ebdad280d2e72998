//! Memory taken from the driver, and the steps that give it back.

use crate::backend::{Backend, Fault, Handle};
use crate::units::{Address, Bytes};

/// One physical handle and where it is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub start: Address,
    pub size: Bytes,
    pub handle: Handle,
}

impl Piece {
    pub fn end(&self) -> Address {
        self.start + self.size
    }
}

/// A reserved range of addresses, with pieces mapped side by side from its start.
#[derive(Debug)]
pub(super) struct Segment {
    pub start: Address,
    pub reserved: Bytes,
    pub pieces: Vec<Piece>,
}

impl Segment {
    /// Maps pieces of the given sizes. On failure `undo` holds what must be given back.
    pub fn build(
        backend: &impl Backend,
        sizes: &[Bytes],
        undo: &mut Teardown,
    ) -> Result<Segment, Fault> {
        let reserved = sizes.iter().copied().sum();
        let start = backend.reserve(reserved)?;
        undo.steps.push(Step::Unreserve(start, reserved));
        let mut segment = Segment { start, reserved, pieces: Vec::with_capacity(sizes.len()) };
        for &size in sizes {
            let handle = backend.create(size)?;
            let piece = Piece { start: start + segment.mapped(), size, handle };
            undo.steps.push(Step::Release(handle));
            undo.charge += size;
            backend.map(piece.start, size, handle)?;
            undo.steps.push(Step::Unmap(piece.start, size));
            segment.pieces.push(piece);
        }
        backend.grant(start, reserved)?;
        Ok(segment)
    }

    #[inline]
    pub fn mapped(&self) -> Bytes {
        self.pieces.last().map_or(Bytes::ZERO, |last| last.end() - self.start)
    }

    /// The size of the fewest leading pieces that hold `size` bytes.
    #[inline]
    pub fn cover(&self, size: Bytes) -> Bytes {
        let mut ends = self.pieces.iter().map(|piece| piece.end() - self.start);
        ends.find(|&end| end >= size).unwrap_or(Bytes::MAX)
    }

    /// Detaches the pieces that lie wholly past the first `kept` bytes.
    pub fn shorten(&mut self, kept: Bytes) -> Teardown {
        let count = self.pieces.partition_point(|piece| piece.start - self.start < kept);
        let mut teardown = Teardown::default();
        for piece in self.pieces.drain(count..) {
            teardown
                .steps
                .extend([Step::Release(piece.handle), Step::Unmap(piece.start, piece.size)]);
            teardown.charge += piece.size;
        }
        teardown
    }

    pub fn dismantle(mut self) -> Teardown {
        let mut teardown = self.shorten(Bytes::ZERO);
        teardown.steps.insert(0, Step::Unreserve(self.start, self.reserved));
        teardown.addresses = Some((self.start, self.reserved));
        teardown
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Unmap(Address, Bytes),
    Release(Handle),
    Unreserve(Address, Bytes),
}

/// Driver calls still to be made, last first, before `charge` bytes are really free.
#[derive(Debug, Default)]
pub(super) struct Teardown {
    steps: Vec<Step>,
    pub charge: Bytes,
    /// The addresses that stop being the pool's.
    pub addresses: Option<(Address, Bytes)>,
}

impl Teardown {
    /// Stops at a failed step, and resumes there when run again.
    pub fn run(&mut self, backend: &impl Backend) -> Result<(), Fault> {
        while let Some(&step) = self.steps.last() {
            match step {
                Step::Unmap(start, size) => backend.unmap(start, size),
                Step::Release(handle) => backend.release(handle),
                Step::Unreserve(start, size) => backend.unreserve(start, size),
            }?;
            self.steps.pop();
        }
        Ok(())
    }
}
