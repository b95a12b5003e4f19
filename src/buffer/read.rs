//! The host's reads. They wait only for bytes that the host has no other way to know.

use super::host_copy::HostCopy;
use super::record::Source;
use super::{BufferDesc, Recipe, SlowPath, Store, Usage};
use crate::error::{Attempt, CutReason, Stop};
use crate::memory::{Pool, copy_bytes};
use crate::span::Span;

impl Store {
    /// Fills `out`, which is as long as `span`.
    pub fn read(&mut self, index: usize, span: Span, out: &mut [u8]) -> Attempt<()> {
        if self.is_read_often(index) && !self.host_can_read(index, span) {
            let whole = self.records[index].whole();
            match self.current_host_copy(index, whole) {
                Err(stop) if !matches!(*stop, Stop::Full(_)) => return Err(stop),
                _ => {}
            }
        }
        self.read_once(index, span, out)
    }

    fn read_once(&mut self, index: usize, span: Span, out: &mut [u8]) -> Attempt<()> {
        assert_eq!(span.len(), out.len() as u64);
        let from = self.fetch(index, span)?;
        let part = if from == index { span } else { Span::new(0, span.len()) };
        // SAFETY: `out` has room for the span.
        unsafe { self.read_on_host(from, part, out.as_mut_ptr()) }?;
        if from != index {
            self.drop_recipe(index, Recipe::read_back(span));
        }
        Ok(())
    }

    /// The buffer itself if the host can read `span` from it; else a finished copy of that span alone.
    fn fetch(&mut self, index: usize, span: Span) -> Attempt<usize> {
        if self.host_can_read(index, span) {
            return Ok(index);
        }
        let record = &self.records[index];
        let will_be_readable = record.home.is_some_and(|home| home.readable);
        if will_be_readable && record.pieces.parts(span).all(|(_, piece)| piece.is_none_or(Source::is_lazy)) {
            return Err(self.await_writes(index, index));
        }
        // The copy is remembered, so that the call finds it when repeated after its cut.
        let desc = BufferDesc::new(Usage::empty()).pool(Pool::Readback);
        let copy = self.derive(index, Recipe::read_back(span), &desc, span.len())?;
        if self.first_outdated(index, Recipe::read_back(span), span).is_some() {
            self.copy_for_host(index, span, copy)?;
            self.mark_derived(index, Recipe::read_back(span), span);
            self.note_fetch(index);
        }
        if self.host_can_read(copy, Span::new(0, span.len())) { Ok(copy) } else { Err(self.await_writes(copy, index)) }
    }

    /// Stops until the device's writes to buffer `index` are done, on behalf of buffer `blamed`.
    #[cold]
    fn await_writes(&mut self, index: usize, blamed: usize) -> Box<Stop> {
        let record = &self.records[index];
        let batch = record.device_wrote.batch;
        if batch == self.clock.open || batch <= self.clock.completed {
            return self.cut(blamed, CutReason::Read);
        }
        self.advise(blamed, SlowPath::Wait);
        Box::new(Stop::Wait(batch))
    }

    /// Whether [`Self::read_on_host`] would give the right bytes now.
    pub fn host_can_read(&self, index: usize, span: Span) -> bool {
        let record = &self.records[index];
        if record.host.as_ref().is_some_and(|host| host.is_current(span)) {
            return true;
        }
        record.pieces.parts(span.clip(Span::new(0, record.defined))).all(|(part, piece)| match piece {
            None => record.home.is_some_and(|home| home.readable) && !record.device_wrote.in_flight(part, self.clock),
            Some(Source::Staged { origin, .. }) => self.memory.slot(origin.block).block.cached,
            Some(Source::Computed { .. }) => false,
            Some(Source::Fill(_) | Source::Pattern { .. } | Source::HostCopy) => true,
        })
    }

    /// [`Self::host_can_read`] must hold, or the bytes are wrong.
    ///
    /// # Safety
    /// `to` has room for `span`, and is no storage of this buffer.
    pub(super) unsafe fn read_on_host(&mut self, index: usize, span: Span, to: *mut u8) -> Attempt<()> {
        let record = &self.records[index];
        if let Some(host) = record.host.as_ref().filter(|host| host.is_current(span)) {
            // SAFETY: the caller's duty.
            unsafe { copy_bytes(host.get(span).as_ptr(), to, span.len() as usize) };
            return Ok(());
        }
        let stored = span.clip(Span::new(0, record.defined));
        let zeros = (Span::new(span.start.max(stored.end), span.end), Some(Source::Fill(0)));
        for (part, piece) in record.pieces.parts(stored).chain([zeros]) {
            let (to, len) = (to.wrapping_add((part.start - span.start) as usize), part.len() as usize);
            let from = match (piece, &record.home, &record.host) {
                (Some(Source::Fill(value) | Source::Pattern { value, .. }), ..) => {
                    // SAFETY: the part lies within the span.
                    unsafe { to.write_bytes(value, len) };
                    continue;
                }
                (Some(Source::Staged { origin, .. }), ..) => self.memory.pointer(origin.plus(part.start)).cast_const(),
                (Some(Source::HostCopy), _, Some(host)) => host.get(part).as_ptr(),
                (None, Some(home), _) if !home.mapped.is_null() => {
                    if record.device_wrote.batch > 0 {
                        self.memory.invalidate(home.place.plus(part.start), part.len())?;
                    }
                    home.mapped.wrapping_add(part.start as usize)
                }
                _ => unreachable!("the host was asked for bytes that only the device has"),
            };
            // SAFETY: the source is `len` mapped or owned bytes that the device is not writing.
            unsafe { copy_bytes(from, to, len) };
        }
        Ok(())
    }

    /// Gives the buffer a host copy. What the host cannot read now is fetched when it is first needed.
    pub(super) fn add_host_copy(&mut self, index: usize) -> Attempt<()> {
        let stored = Span::new(0, self.records[index].defined);
        let mut host = HostCopy::new(self.records[index].size, &self.host_budget)?;
        let unknown = self.records[index].device_wrote.span.clip(stored);
        let unknown = if unknown.is_empty() { Span::new(0, 0) } else { unknown };
        for part in [Span::new(0, unknown.start), unknown, Span::new(unknown.end, stored.end)] {
            if self.host_can_read(index, part) {
                // SAFETY: the new copy has room, and is not yet the buffer's.
                unsafe { self.read_on_host(index, part, host.get_mut(part).as_mut_ptr()) }?;
            } else {
                host.stale.insert(part, ());
            }
        }
        self.records[index].host = Some(host);
        Ok(())
    }

    /// Call before the device is given the host's bytes to put home: until it has, the home cannot be read.
    #[inline]
    pub(super) fn keep_readable(&mut self, index: usize) -> Attempt<()> {
        let record = &self.records[index];
        if record.readable && record.host.is_none() { self.add_host_copy(index) } else { Ok(()) }
    }

    /// The host copy, made if need be, and current in `span`.
    pub(super) fn current_host_copy(&mut self, index: usize, span: Span) -> Attempt<&mut HostCopy> {
        if self.records[index].host.is_none() {
            self.add_host_copy(index)?;
        }
        let stale_parts = |host: &HostCopy| {
            let stale = host.stale.parts(span).filter(|(_, stale)| stale.is_some());
            stale.fold(Span::NONE, |hull, (part, _)| hull.hull(part))
        };
        // One fetch of the hull, rather than a wait for each part. Only the stale parts are taken from it.
        let hull = self.records[index].host.as_deref().map_or(Span::NONE, stale_parts);
        if !hull.is_empty() {
            self.with_scratch(|store, bytes| {
                bytes.resize(hull.len() as usize, 0);
                store.read_once(index, hull, bytes)?;
                while let Some(host) = &mut store.records[index].host
                    && let Some((part, ())) = host.stale.first_in(hull)
                {
                    host.get_mut(part.clip(hull)).copy_from_slice(&bytes[part.clip(hull).within(hull.start)]);
                }
                Attempt::Ok(())
            })?;
        }
        Ok(self.records[index].host.as_deref_mut().expect("it was made above"))
    }

    pub fn host_bytes(&mut self, index: usize, span: Span) -> Attempt<&[u8]> {
        Ok(self.current_host_copy(index, span)?.get(span))
    }

    /// Where `span` lies in a home that the host can read, if all of it is there.
    pub(super) fn view_home(&self, index: usize, span: Span) -> Option<*const u8> {
        let record = &self.records[index];
        let home = record.home.filter(|home| home.readable && home.coherent)?;
        let current = span.end <= record.defined && !record.lent && record.pieces.first_in(span).is_none();
        (current && !record.device_wrote.in_flight(span, self.clock))
            .then(|| home.mapped.wrapping_add(span.start as usize).cast_const())
    }

    /// The bytes of `span` in one piece of cached memory. They stay there until the buffer is next changed or moved.
    pub fn view(&mut self, index: usize, span: Span) -> Attempt<*const u8> {
        match self.view_home(index, span).filter(|_| self.records[index].host.is_none()) {
            Some(bytes) => Ok(bytes),
            None => Ok(self.host_bytes(index, span)?.as_ptr()),
        }
    }
}
