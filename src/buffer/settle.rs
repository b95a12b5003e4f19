//! Finds or makes one place where the device can read a span as it is now.

use super::record::Source;
use super::{SlowPath, Store};
use crate::error::{Attempt, CutReason, Error};
use crate::memory::{Place, Pool, Request, UNIT, copy_bytes};
use crate::span::Span;
use crate::upload::{Level, Transfer};

/// Up to this size the host assembles a window sooner than the device could be asked to.
const HOST_WINDOW: u64 = 64 << 10;
/// A window replaces its parts once they would cost more to copy again than its bytes do, taking a part as this many
/// bytes. Never replacing them would take quadratic time; always doing so would add a barrier for each write.
const PART_BYTES: u64 = 8 << 10;
const FEWEST_REPLACED: u64 = 32;

/// What the reader needs of the place.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// A power of two.
    pub align: u64,
    /// The least offset in its `VkBuffer`; never above the span's own start.
    pub lowest: u64,
}

impl Demand {
    pub const ANY: Self = Self::aligned(1);

    #[inline]
    pub const fn aligned(align: u64) -> Self {
        Self { align, lowest: 0 }
    }

    #[inline]
    fn accepts(self, place: Place) -> bool {
        place.offset & (self.align - 1) == 0 && place.offset >= self.lowest
    }
}

/// Where a span's first byte is, and how many of the prologue's levels must have run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spot {
    pub place: Place,
    pub ready: u32,
}

impl Source {
    /// Queues the device's copy of the piece `span` to `to`, in the level that `level` picks. Lazy pieces have none.
    #[inline]
    pub(super) fn send<'a>(self, span: Span, to: Place, slack: u32, level: impl FnOnce(u32) -> &'a mut Level) -> u32 {
        let (origin, ready, slack) = match self {
            Self::Staged { origin, .. } => (origin, 0, slack),
            Self::Computed { origin, ready } => (origin, ready, 0),
            Self::Pattern { value, word } => {
                level(0).fill(to, span.len(), value, word);
                return 1;
            }
            Self::Fill(_) | Self::HostCopy => unreachable!("a lazy piece was not stored first"),
        };
        level(ready).transfer(Transfer { from: origin.plus(span.start), to, len: span.len(), slack });
        ready + 1
    }
}

/// The padding after `span` in the home of a buffer of `size` bytes.
#[inline]
pub(super) fn slack(span: Span, size: u64) -> u32 {
    if span.end == size { (size.wrapping_neg() % UNIT) as u32 } else { 0 }
}

impl Store {
    /// For the engine's commands. `span` is not empty.
    #[inline(always)]
    pub fn settle(&mut self, index: usize, span: Span, demand: Demand) -> Attempt<Place> {
        let record = &mut self.records[index];
        if let Some(home) = &record.home
            && !record.complicated
            && span.end <= record.defined
            && span.start & (demand.align - 1) == 0
            && demand.accepts(home.place.plus(span.start))
        {
            let place = home.place.plus(span.start);
            record.freeze(span, self.clock);
            return Ok(place);
        }
        Ok(self.settle_anywhere(index, span, demand)?.place)
    }

    /// For the prologue, which cannot see what the engine's commands write.
    pub(super) fn settle_early(&mut self, index: usize, span: Span, demand: Demand) -> Attempt<Spot> {
        self.refuse_if_engine_wrote(index, span)?;
        self.settle_anywhere(index, span, demand)
    }

    fn refuse_if_engine_wrote(&mut self, index: usize, span: Span) -> Attempt<()> {
        let record = &self.records[index];
        let written = record.engine_wrote.in_open_batch(span, self.clock);
        let mut parts = record.pieces.parts(span.clip(record.engine_wrote.span));
        if written && parts.any(|(_, piece)| piece.is_none()) {
            drop(parts);
            return Err(self.cut(index, CutReason::DeviceWrite));
        }
        Ok(())
    }

    /// Cheapest first: a piece that holds it all, an earlier window, the home, a new window.
    #[inline(never)]
    pub(super) fn settle_anywhere(&mut self, index: usize, span: Span, demand: Demand) -> Attempt<Spot> {
        self.take_lent(index, span);
        if let Some(spot) = self.single_place(index, span, demand) {
            return Ok(spot);
        }
        self.restore(index)?;
        if self.records[index].home.is_none() {
            return self.host_window(index, span, demand);
        }
        self.store_lazy(index, span)?;
        if let Some(spot) = self.bring_home(index, span).filter(|spot| demand.accepts(spot.place)) {
            return Ok(spot);
        }
        match self.single_place(index, span, demand) {
            Some(spot) => Ok(spot),
            None if span.len() <= HOST_WINDOW && self.host_can_read(index, span) => {
                self.host_window(index, span, demand)
            }
            None => self.device_window(index, span, demand),
        }
    }

    /// A window that holds all of `span`, or a piece that does and cannot go home yet.
    fn single_place(&mut self, index: usize, span: Span, demand: Demand) -> Option<Spot> {
        let record = &mut self.records[index];
        if let Some(window) = record.copies.as_mut().and_then(|copies| copies.windows.covering(span))
            && demand.accepts(window.place.plus(span.start))
        {
            return Some(Spot { place: window.place.plus(span.start), ready: window.ready });
        }
        if record.home.is_some() && !record.is_frozen(span, self.clock) || record.pinned {
            return None;
        }
        let (origin, ready) = match record.pieces.covering(span)? {
            Source::Staged { origin, shown } => {
                *shown = true;
                (*origin, 0)
            }
            Source::Computed { origin, ready } => (*origin, *ready),
            _ => return None,
        };
        Some(Spot { place: origin.plus(span.start), ready }).filter(|spot| demand.accepts(spot.place))
    }

    /// Gives an evicted buffer a home again, if there is room. If not, it is drawn like a system buffer.
    pub(super) fn restore(&mut self, index: usize) -> Attempt<()> {
        let record = &self.records[index];
        if record.home.is_none() && record.pool == Pool::Managed {
            let request: Request = record.request(&self.device.caps);
            match self.find_home(&request) {
                Ok(home) => self.rehome(index, Some(home)),
                Err(Error::OutOfMemory { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Gives the lazy bytes in `span` real storage: the home if the host can write there, else the ring.
    pub(super) fn store_lazy(&mut self, index: usize, span: Span) -> Attempt<()> {
        let span = if self.records[index].pinned { self.records[index].whole() } else { span };
        self.records[index].define(span, false);
        let mut rest = span;
        while let Some((part, piece)) = self.records[index].pieces.next_part(&mut rest) {
            let Some(lazy) = piece.filter(|piece| piece.is_lazy()) else { continue };
            let (to, source) = match (self.open_home(index, part)?, lazy) {
                (Some(to), _) => (to, None),
                (None, Source::Fill(value)) => {
                    self.keep_readable(index)?;
                    let word = self.stage(&[value; 4])?;
                    self.records[index].set_piece(part, Source::Pattern { value, word });
                    self.list(index);
                    continue;
                }
                (None, _) => self.open_staging(index, part).map(|(to, source)| (to, Some(source)))?,
            };
            let record = &mut self.records[index];
            // SAFETY: `to` is `part.len()` bytes of mapped memory that nothing else uses now.
            unsafe {
                match (lazy, &record.host) {
                    (Source::Fill(value), _) => to.write_bytes(value, part.len() as usize),
                    (_, Some(host)) => copy_bytes(host.get(part).as_ptr(), to, part.len() as usize),
                    (_, None) => unreachable!("a piece lies in a host copy that does not exist"),
                }
            }
            match source {
                Some(source) => {
                    record.set_piece(part, source);
                    self.list(index);
                }
                None => record.clear_pieces(part),
            }
        }
        Ok(())
    }

    /// Has the prologue copy the pieces in `span` home, unless one of them is over frozen bytes. None there is lazy.
    pub(super) fn bring_home(&mut self, index: usize, span: Span) -> Option<Spot> {
        let (record, clock) = (&mut self.records[index], self.clock);
        let home = record.home?.place;
        let frozen = if record.latest.batch == clock.open { record.latest.span } else { Span::NONE };
        if record.pieces.first_in(span.clip(frozen)).is_some() {
            return None;
        }
        // At a buffer's first use all its pieces can go, and so cannot be caught later between two frozen spans.
        let everything = record.pinned || (frozen.is_empty() && record.pieces.first_in(span).is_some());
        let reach = match (span.end <= frozen.start, span.start >= frozen.end) {
            _ if everything => record.whole(),
            // A piece that starts in the span goes whole, as far as it stays clear of what is frozen.
            (true, _) => Span::new(0, frozen.start.min(record.size)),
            (_, true) => Span::new(frozen.end, record.size),
            _ => span,
        };
        let mut rest = if everything { reach } else { span };
        while let Some((piece, source)) = record.pieces.first_in(rest) {
            rest.start = piece.end;
            if !source.is_lazy() {
                let piece = piece.clip(reach);
                let (to, queue) = (home.plus(piece.start), &mut self.queue);
                let ready = source.send(piece, to, slack(piece, record.size), |after| queue.level(after));
                record.note_device_write(piece, ready, clock);
                record.clear_pieces(piece);
            }
        }
        record.freeze(span, clock);
        let ready = if record.device_wrote.in_open_batch(span, clock) { record.ready } else { 0 };
        Some(Spot { place: home.plus(span.start), ready })
    }

    fn host_window(&mut self, index: usize, span: Span, demand: Demand) -> Attempt<Spot> {
        let place = self.place_window(Pool::Staging, index, span, demand)?;
        // SAFETY: the ring has just given us this many mapped bytes.
        unsafe { self.read_on_host(index, span, self.memory.pointer(place)) }?;
        self.counters.bytes_staged += span.len();
        let record = &mut self.records[index];
        // As a piece it saves the next window most of its parts.
        if record.home.is_some() && !record.pinned && record.pieces.first_in(span).is_some() {
            record.set_piece(span, Source::Staged { origin: place.minus(span.start), shown: true });
        }
        Ok(self.keep_window(index, span, Spot { place, ready: 0 }))
    }

    fn device_window(&mut self, index: usize, span: Span, demand: Demand) -> Attempt<Spot> {
        self.refuse_if_engine_wrote(index, span)?;
        let place = self.place_window(Pool::Windows, index, span, demand)?;
        let (record, clock) = (&mut self.records[index], self.clock);
        let home = record.home.map(|home| home.place).unwrap_or_default();
        let home_ready = if record.device_wrote.in_open_batch(span, clock) { record.ready } else { 0 };
        let (mut rest, mut ready, mut parts) = (span, 0, 0);
        while let Some((part, piece)) = record.pieces.next_part(&mut rest) {
            if let Some(Source::Staged { shown, .. }) = record.pieces.covering(part) {
                *shown = true;
            }
            let source = piece.unwrap_or(Source::Computed { origin: home, ready: home_ready });
            let (to, queue) = (place.plus(part.start - span.start), &mut self.queue);
            ready = source.send(part, to, 0, |after| queue.level(after)).max(ready);
            parts += 1;
        }
        record.freeze(span, clock);
        if parts > FEWEST_REPLACED + span.len() / PART_BYTES {
            record.set_piece(span, Source::Computed { origin: place.minus(span.start), ready });
        }
        Ok(self.keep_window(index, span, Spot { place, ready }))
    }

    fn place_window(&mut self, pool: Pool, index: usize, span: Span, demand: Demand) -> Attempt<Place> {
        // Where it can, a window keeps the buffer's own alignment, so that it suits later readers too.
        let phase = if span.start.is_multiple_of(demand.align) { span.start } else { 0 };
        let align = demand.align.max(self.records[index].usage.align(&self.device.caps));
        let place = self.take_ring(pool, span.len().next_multiple_of(4), align, phase, demand.lowest);
        Ok(place.inspect_err(|_| self.advise(index, SlowPath::Cut(CutReason::Memory)))?)
    }

    fn keep_window(&mut self, index: usize, span: Span, spot: Spot) -> Spot {
        let record = &mut self.records[index];
        record.copies_mut().windows.insert(span, Spot { place: spot.place.minus(span.start), ..spot });
        if record.home.is_some() {
            self.counters.windows += 1;
            self.counters.window_bytes += span.len();
            self.advise(index, SlowPath::Window);
        }
        self.list(index);
        spot
    }
}
