//! The host's writes. None waits, and each costs its own bytes.

use super::record::{Record, Source};
use super::{Clock, Store};
use crate::error::{Attempt, CutReason};
use crate::memory::{Pool, UNIT, copy_bytes, copy_to_device};
use crate::span::Span;

/// A buffer that the open batch has used takes a new home only from this size up. Below it the ring is cheaper.
const RENAME_FROM: u64 = 16 << 10;

impl Record {
    /// The home's own bytes, if the host may write `span` there now. A lazy piece there is the caller's to clear.
    #[inline(always)]
    fn in_place(&self, span: Span, clock: Clock) -> Option<*mut u8> {
        let home = self.home.as_ref().filter(|_| self.writable_in_place && self.is_idle(span, clock))?;
        Some(home.mapped.wrapping_add(span.start as usize))
    }

    /// Its bytes reach the device only when a draw takes them.
    #[inline]
    pub(super) fn sends_lazily(&self) -> bool {
        self.lent || self.home.is_none()
    }
}

impl Store {
    /// `offset + bytes.len()` is within the buffer.
    #[inline(always)]
    pub fn write(&mut self, index: usize, offset: u64, bytes: &[u8]) -> Attempt<()> {
        let span = Span::at(offset, bytes.len() as u64);
        match self.plain_destination(index, span) {
            // SAFETY: the destination is that many bytes of mapped memory that nothing else uses now.
            Some(to) => unsafe { copy_to_device(bytes, to) },
            None => self.write_anywhere(index, span, bytes)?,
        }
        self.counters.bytes_written += span.len();
        Ok(())
    }

    /// The common case: straight into a home that is idle there, with nothing else to keep up to date.
    #[inline(always)]
    pub(super) fn plain_destination(&mut self, index: usize, span: Span) -> Option<*mut u8> {
        let record = &mut self.records[index];
        if record.complicated || record.host.is_some() || record.has_copies || span.start > record.defined {
            return None;
        }
        let to = record.in_place(span, self.clock)?;
        record.defined = record.defined.max(span.end);
        record.written += span.len();
        Some(to)
    }

    #[inline(never)]
    fn write_anywhere(&mut self, index: usize, span: Span, bytes: &[u8]) -> Attempt<()> {
        if span.is_empty() {
            return Ok(());
        } else if self.records[index].sends_lazily() {
            self.change_host_copy(index, span);
        } else {
            let to = self.destination(index, span)?;
            // SAFETY: as in `write`.
            unsafe { copy_to_device(bytes, to) };
        }
        if let Some(host) = &mut self.records[index].host {
            // SAFETY: the lengths are equal, and a lent copy is not passed to our own calls.
            unsafe { copy_bytes(bytes.as_ptr(), host.get_mut(span).as_mut_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// The one place where the caller must put all of `span`, before any other call.
    #[inline]
    pub fn overwrite(&mut self, index: usize, span: Span) -> Attempt<*mut u8> {
        let mut to = self.plain_destination(index, span).unwrap_or(std::ptr::null_mut());
        if span.is_empty() {
            return Ok(std::ptr::dangling_mut());
        } else if to.is_null() && self.records[index].host.is_none() {
            to = self.destination(index, span)?;
        }
        // `destination` may itself have made a host copy.
        if self.records[index].host.is_some() {
            to = if self.records[index].pinned {
                self.edit_and_send(index, span)?
            } else {
                self.change_host_copy(index, span)
            };
        }
        self.counters.bytes_written += span.len();
        Ok(to)
    }

    /// For an unpinned buffer with a host copy: the caller is about to change `span` there.
    pub(super) fn change_host_copy(&mut self, index: usize, span: Span) -> *mut u8 {
        self.replace(index, span, Some(Source::HostCopy));
        self.host_pointer(index, span)
    }

    pub(super) fn host_pointer(&mut self, index: usize, span: Span) -> *mut u8 {
        self.records[index].host.as_mut().map_or(std::ptr::null_mut(), |host| host.get_mut(span).as_mut_ptr())
    }

    /// Where the host must write for the device to see new bytes in `span`.
    pub(super) fn destination(&mut self, index: usize, span: Span) -> Attempt<*mut u8> {
        self.refuse_if_pinned_and_used(index, span)?;
        let record = &self.records[index];
        if span == record.whole() && !record.is_idle(span, self.clock) {
            self.rename(index, true)?;
        }
        let (to, source) = match self.open_home(index, span)? {
            Some(to) => (to, None),
            None => {
                self.counters.overlays += u64::from(self.records[index].is_frozen(span, self.clock));
                let (to, source) = self.open_staging(index, span)?;
                (to, Some(source))
            }
        };
        self.replace(index, span, source);
        Ok(to)
    }

    /// `span` has new contents: in `source`, or else in the home.
    pub(super) fn replace(&mut self, index: usize, span: Span, source: Option<Source>) {
        let record = &mut self.records[index];
        record.written += span.len();
        record.outdate(span);
        record.define(span, true);
        match source {
            Some(source) => record.set_piece(span, source),
            None => record.clear_pieces(span),
        }
        if record.pinned || source.is_some_and(|source| !source.is_lazy()) {
            self.list(index);
        }
    }

    /// Readies `span` of the home for the host to write, if it is mapped and idle.
    pub(super) fn open_home(&mut self, index: usize, span: Span) -> Attempt<Option<*mut u8>> {
        let (record, clock) = (&self.records[index], self.clock);
        let Some(home) = record.home.filter(|home| !home.mapped.is_null()) else { return Ok(None) };
        // A flush covers whole atoms, so the bytes beside the span must be idle and up to date too.
        let around = if home.coherent { span } else { span.outer(self.device.caps.atom) };
        // Any batch in flight may be reading a pinned buffer through its address.
        if !record.is_idle(around, clock) || (record.pinned && clock.completed + 1 < clock.open) {
            return Ok(None);
        }
        if !home.coherent && around != span && record.device_wrote.batch > 0 {
            self.memory.invalidate(home.place.plus(span.start), span.len())?;
        }
        self.memory.will_write(home.place.plus(span.start), span.len());
        Ok(Some(home.mapped.wrapping_add(span.start as usize)))
    }

    /// Room in the staging ring for `span`, and the piece that it will be.
    pub(super) fn open_staging(&mut self, index: usize, span: Span) -> Attempt<(*mut u8, Source)> {
        self.keep_readable(index)?;
        let record = &mut self.records[index];
        let origin = match record.pieces.covering(span) {
            // Nothing has seen the older bytes, and nothing needs them now.
            Some(&mut Source::Staged { origin, shown: false }) => {
                // Their chunk may have been flushed already.
                self.memory.will_write(origin.plus(span.start), span.len());
                origin
            }
            _ => {
                // Spaced like their homes, the bytes of buffers made in a row go home as one region.
                let align = record.usage.align(&self.device.caps).max(if span == record.whole() { UNIT } else { 1 });
                self.counters.bytes_staged += span.len();
                self.take_ring(Pool::Staging, span.len(), align, span.start, 0)?.minus(span.start)
            }
        };
        Ok((self.memory.pointer(origin.plus(span.start)), Source::Staged { origin, shown: false }))
    }

    #[inline]
    pub(super) fn refuse_if_pinned_and_used(&mut self, index: usize, span: Span) -> Attempt<()> {
        let record = &self.records[index];
        if record.pinned && record.is_frozen(span, self.clock) {
            Err(self.cut(index, CutReason::Pinned))
        } else {
            Ok(())
        }
    }

    /// Takes a new mapped home, where that beats staging. All the old bytes are lost: the caller replaces them.
    fn rename(&mut self, index: usize, all_written: bool) -> Attempt<()> {
        let record = &self.records[index];
        let Some(old) = record.home.filter(|home| !home.mapped.is_null() && !record.pinned) else { return Ok(()) };
        // Once a batch is always cheap. More often, the memory must be earned by bytes written.
        let earned = all_written || record.written - record.written_at_rehome >= record.size / 4;
        let worthwhile = record.latest.batch < self.clock.open || (record.size >= RENAME_FROM && earned);
        if worthwhile && self.retiring_bytes < self.staging.limit {
            let (request, slot) = (record.request(&self.device.caps), self.memory.slot(old.place.block));
            let (request, kind) = (crate::memory::Request { pool: slot.pool, ..request }, slot.block.kind);
            let home = if self.memory.heaps.types(request.pool)[0] == kind {
                self.memory.place_nearby(&request)
            } else {
                None
            };
            let home = if home.is_some() { home } else { self.memory.place(&request, kind)? };
            if home.is_some() {
                self.rehome(index, home);
                self.counters.renames += 1;
            }
        }
        Ok(())
    }

    /// Every byte becomes zero or keeps an older value, whichever is cheaper.
    pub fn discard(&mut self, index: usize) -> Attempt<()> {
        if self.records[index].pinned {
            return Ok(());
        }
        self.forget(index)?;
        let record = &mut self.records[index];
        if let Some(host) = &mut record.host {
            host.stale.clear();
            record.rely_on_host_copy();
        }
        Ok(())
    }

    /// Makes the device's side of the buffer all zeros, in constant time. The host copy is the caller's to match.
    fn forget(&mut self, index: usize) -> Attempt<()> {
        let whole = self.records[index].whole();
        if !self.records[index].is_idle(whole, self.clock) {
            self.rename(index, false)?;
        }
        let record = &mut self.records[index];
        record.outdate(whole);
        record.pieces.clear();
        record.defined = 0;
        record.simplify();
        Ok(())
    }

    pub fn fill(&mut self, index: usize, span: Span, value: u8) -> Attempt<()> {
        if span.is_empty() {
            return Ok(());
        }
        self.refuse_if_pinned_and_used(index, span)?;
        let record = &self.records[index];
        let lazily = record.sends_lazily();
        if span == record.whole() && !record.pinned && !lazily {
            self.forget(index)?;
        }
        if lazily || value != 0 || span.start < self.records[index].defined {
            self.replace(index, span, Some(if lazily { Source::HostCopy } else { Source::Fill(value) }));
        }
        let record = &mut self.records[index];
        let (lent, whole) = (record.lent, record.whole());
        if let Some(host) = &mut record.host {
            if lent {
                host.touch(whole);
            }
            host.fill(span, value);
        }
        Ok(())
    }
}
