//! Reading buffers back: now, or through a ticket.

use bytemuck::Pod;

use super::Manager;
use crate::buffer::{Buffer, BufferDesc, BufferId, Slice};
use crate::config::Cuts;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::memory::Pool;
use crate::span::Span;

/// A read that finds no room for its copy is halved, down to this.
const SMALLEST_PART: usize = 16 << 10;

/// Holds bytes as they were at a call of [`Manager::read_later`]. Dropping it frees them.
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    copy: Buffer,
    len: u64,
}

impl Ticket {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.len
    }
}

impl<E: Engine> Manager<E> {
    /// Fills `out` from byte `offset`.
    ///
    /// It waits only if the host has no current copy of the bytes, and cuts only if the open batch must run first.
    pub fn read<T: Pod>(&mut self, buffer: impl Into<BufferId>, offset: u64, out: &mut [T]) -> Result<()> {
        self.read_bytes(buffer.into(), offset, bytemuck::cast_slice_mut(out))
    }

    fn read_bytes(&mut self, buffer: BufferId, offset: u64, out: &mut [u8]) -> Result<()> {
        let slice = Slice { buffer, offset, len: out.len() as u64 };
        match self.run(|store| store.locate(slice).and_then(|(index, span)| store.read(index, span, out))) {
            Err(Error::OutOfMemory { .. }) if out.len() > SMALLEST_PART && self.cuts == Cuts::Automatic => {
                let (first, second) = out.split_at_mut(out.len() / 2);
                self.read_bytes(buffer, offset, first)?;
                self.read_bytes(buffer, offset + first.len() as u64, second)
            }
            result => result,
        }
    }

    /// The current bytes where they lie, with no copy. Unless that is cached memory, the buffer gains a host copy, and
    /// the call may wait as [`Self::edit`] does.
    pub fn view(&mut self, range: impl Into<Slice>) -> Result<&[u8]> {
        let range = range.into();
        let (bytes, len) = self.run(|store| {
            let (index, span) = store.locate(range)?;
            Ok((store.view(index, span)?, span.len()))
        })?;
        // SAFETY: the bytes are initialised, and nothing changes them while the manager is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(bytes, len as usize) })
    }

    /// Starts a read of the bytes as they are now, with no wait. They arrive when the open batch completes.
    pub fn read_later(&mut self, range: impl Into<Slice>) -> Result<Ticket> {
        let range = range.into();
        self.run(|store| {
            let (index, span) = store.locate(range)?;
            let copy = store.create(&BufferDesc::default().pool(Pool::Readback), span.len(), true)?;
            store.copy_for_host(index, span, copy).inspect_err(|_| store.destroy(copy))?;
            Ok(Ticket { copy: store.own(copy), len: span.len() })
        })
    }

    /// Whether [`Self::redeem`] would return at once.
    pub fn has_arrived(&mut self, ticket: &Ticket) -> Result<bool> {
        self.poll()?;
        self.run(|store| Ok(store.host_can_read(store.find(ticket.copy.id())?, Span::new(0, ticket.len))))
    }

    /// Fills `out` from the start of the ticket's bytes, and waits for them if they have not arrived.
    pub fn redeem<T: Pod>(&mut self, ticket: &Ticket, out: &mut [T]) -> Result<()> {
        self.read(&ticket.copy, 0, out)
    }
}
