//! Changing a buffer's bytes where they lie: for one borrow (`edit`), or across calls (`lend`).

use std::ptr::NonNull;

use super::Store;
use super::Usage;
use super::record::Source;
use crate::error::Attempt;
use crate::span::Span;

/// An edit up to this size is sent whole. Of a larger one, draws take what they read.
const SENT_WHOLE: u64 = 16 << 10;

/// Bytes of a host copy that the caller is changing, and the place that is waiting for them.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    from: *const u8,
    to: *mut u8,
    len: usize,
}

impl Store {
    /// The current bytes of `span`, which count as rewritten. They may be used until [`Self::finish_edit`].
    /// Only one edit at a time may be `sent`; without that, the bytes wait until they are drawn.
    #[inline]
    pub fn edit(&mut self, index: usize, span: Span, sent: bool) -> Attempt<*mut u8> {
        let record = &self.records[index];
        let zeros = span.clip(Span::new(record.defined, u64::MAX));
        // Storing many zeros is worth it once. After each discard it is not, and a host copy needs none.
        let plain = record.home.is_some_and(|home| home.readable) && (zeros.len() <= SENT_WHOLE || record.written == 0);
        let bytes = match plain.then(|| self.plain_destination(index, span)).flatten() {
            Some(bytes) if zeros.is_empty() => bytes,
            Some(bytes) => {
                // SAFETY: the zeros lie within the span, which is idle mapped memory.
                unsafe { bytes.add((zeros.start - span.start) as usize).write_bytes(0, zeros.len() as usize) };
                bytes
            }
            None if span.is_empty() => return Ok(std::ptr::dangling_mut()),
            None => self.edit_host_copy(index, span, sent)?,
        };
        self.counters.bytes_written += span.len();
        Ok(bytes)
    }

    #[inline(never)]
    fn edit_host_copy(&mut self, index: usize, span: Span, sent: bool) -> Attempt<*mut u8> {
        self.current_host_copy(index, span)?;
        let record = &self.records[index];
        // A pinned buffer's bytes must all arrive with this batch, so their room is found now, while a call can fail.
        if record.pinned || (sent && span.len() <= SENT_WHOLE && !record.sends_lazily()) {
            return self.edit_and_send(index, span);
        }
        Ok(self.change_host_copy(index, span))
    }

    /// For a buffer with a host copy: the caller is about to change `span` there, and the next call sends it on.
    pub(super) fn edit_and_send(&mut self, index: usize, span: Span) -> Attempt<*mut u8> {
        let (to, bytes) = (self.destination(index, span)?, self.host_pointer(index, span));
        self.edit = Some(Edit { from: bytes, to, len: span.len() as usize });
        Ok(bytes)
    }

    /// Every call starts with this, so no guard has to be dropped for an edit to take effect.
    #[inline]
    pub fn finish_edit(&mut self) {
        if let Some(Edit { from, to, len }) = self.edit {
            // SAFETY: nothing has touched either place since the edit began, and the caller's borrow has ended.
            unsafe { to.copy_from_nonoverlapping(from, len) };
            self.edit = None;
        }
    }

    pub fn lend(&mut self, index: usize) -> Attempt<NonNull<[u8]>> {
        let record = &self.records[index];
        if record.pinned {
            return Err(self.unsuitable(index, "is pinned, so it cannot be lent").into());
        }
        let whole = record.whole();
        let host = self.current_host_copy(index, whole)?;
        host.touch(whole);
        let bytes = NonNull::slice_from_raw_parts(host.pointer(), whole.len() as usize);
        let record = &mut self.records[index];
        (record.lent, record.complicated) = (true, true);
        Ok(bytes)
    }

    /// Ends the loan, during which `changed` was written.
    pub fn take_back(&mut self, index: usize, changed: Span) -> Attempt<()> {
        let record = &mut self.records[index];
        if !record.lent {
            return Err(self.unsuitable(index, "is not lent").into());
        }
        // The range check reads the host copy, so the device must never keep indices that differ from it.
        let (whole, is_index) = (record.whole(), record.usage.contains(Usage::INDEX));
        record.host.iter_mut().for_each(|host| host.touch(whole));
        record.written += changed.len();
        self.counters.bytes_written += changed.len();
        self.take_lent(index, if is_index { whole } else { changed });
        let record = &mut self.records[index];
        record.lent = false;
        record.simplify();
        Ok(())
    }

    /// A lent copy changes with no call, so whatever reads `span` must assume that it has.
    #[inline]
    pub fn take_lent(&mut self, index: usize, span: Span) {
        let record = &mut self.records[index];
        if record.is_lent() && !span.is_empty() {
            record.outdate(span);
            record.define(span, true);
            record.set_piece(span, Source::HostCopy);
        }
    }
}
