//! What we know about one buffer: where each of its bytes is, and which of them the device is using.

use std::ffi::CStr;
use std::sync::Arc;

use super::derived::Copies;
use super::host_copy::HostCopy;
use super::{BufferDesc, BufferId, Usage};
use crate::memory::{Home, Place, Pool};
use crate::span::Span;
use crate::span_map::SpanMap;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    /// The serial of the batch being recorded. The first is 1.
    pub open: u64,
    /// The device has finished this batch and all before it.
    pub completed: u64,
}

/// Where some bytes are, while their home does not have them.
///
/// An `origin` is where byte 0 of the buffer would lie, so a piece can be split without changing its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// All one value, and not stored until something reads them.
    Fill(u8),
    /// In the host copy, and not sent until something reads them.
    HostCopy,
    /// In the staging ring. Until `shown` to the device they can be overwritten in place.
    Staged { origin: Place, shown: bool },
    /// A fill that the device will make. `word` is four staged bytes of the value.
    Pattern { value: u8, word: Place },
    /// In window memory, once the prologue's first `ready` levels have run.
    Computed { origin: Place, ready: u32 },
}

impl Source {
    /// Lazy bytes hold no memory of the open batch, so they can stay as they are when it ends.
    #[inline]
    pub fn is_lazy(self) -> bool {
        matches!(self, Self::Fill(_) | Self::HostCopy)
    }
}

/// The hull of what one batch did to a home.
#[derive(Clone, Copy)]
pub(super) struct Touched {
    pub span: Span,
    pub batch: u64,
}

impl Touched {
    pub const NOTHING: Self = Self { span: Span::NONE, batch: 0 };

    #[inline]
    pub fn in_flight(self, span: Span, clock: Clock) -> bool {
        self.batch > clock.completed && self.span.overlaps(span)
    }

    #[inline]
    pub fn in_open_batch(self, span: Span, clock: Clock) -> bool {
        self.batch == clock.open && self.span.overlaps(span)
    }

    /// Adds a later batch's span, and forgets the old one if that has completed.
    #[inline]
    pub fn extend(&mut self, later: Self, clock: Clock) {
        *self = if self.batch > clock.completed { Self { span: self.span.hull(later.span), ..later } } else { later };
    }
}

/// The fields that a plain write or draw needs come first, to share cache lines.
#[repr(C, align(64))]
pub(crate) struct Record {
    /// Odd while the slot holds a buffer.
    pub(super) generation: u32,
    pub usage: Usage,
    /// It has pieces, or is lent.
    pub(super) complicated: bool,
    /// The home is mapped and coherent, and the buffer is not pinned.
    pub(super) writable_in_place: bool,
    /// `copies` is `Some`.
    pub(super) has_copies: bool,
    pub size: u64,
    /// Bytes from here on are zero, stored nowhere, and in no piece.
    pub defined: u64,
    /// Bytes written over its life.
    pub written: u64,
    /// What the latest batch to use the home reads or writes of it. While that batch is open these bytes are
    /// *frozen*: changing them would change what an earlier draw sees.
    pub(super) latest: Touched,
    pub(super) host: Option<Box<HostCopy>>,
    /// The same for the batches before it.
    pub(super) earlier: Touched,
    /// `None` for a system buffer or an evicted one. All its bytes are then in pieces.
    pub(super) home: Option<Home>,

    /// Bytes that are newer than the home's.
    pub(super) pieces: SpanMap<Source>,
    pub(super) copies: Option<Box<Copies>>,
    /// What the device writes of the home; the host cannot read that until the batch completes.
    pub(super) device_wrote: Touched,
    /// The prologue levels that must run before those bytes can be read in the open batch.
    pub(super) ready: u32,
    /// What the engine's own commands write. The prologue runs too early to read it.
    pub(super) engine_wrote: Touched,
    /// The batch whose epilogue reads the home.
    pub(super) read_late_in: u64,
    /// `written` when it took this home.
    pub(super) written_at_rehome: u64,
    pub(super) habit: Habit,
    /// The pool that it was created in, and the one whose memory suits it now.
    pub pool: Pool,
    pub(super) suited_pool: Pool,
    pub(super) priority: u32,
    pub(super) lent: bool,
    pub(super) readable: bool,
    pub(super) pinned: bool,
    /// It is on the list of buffers to visit when the batch ends.
    pub(super) listed: bool,
    pub(super) from_loader: bool,
    pub name: Option<Arc<CStr>>,
}

/// The evidence that a buffer's pool is the wrong one.
#[derive(Clone, Copy, Default)]
pub(super) struct Habit {
    /// `written` at the last look, and the batch of that look.
    pub written: u64,
    pub batch: u64,
    /// Batches in a row that staged much of it.
    pub rewrites: u8,
    /// Reads that had to fetch from memory that the host cannot see.
    pub fetches: u8,
    /// A copy, a kernel or the engine has written it.
    pub device_writes: bool,
}

// SAFETY: the pointer in a home is valid on every thread, and only the record's owner uses it.
unsafe impl Send for Record {}

impl Record {
    #[inline(always)]
    pub(super) fn new(desc: &BufferDesc, size: u64) -> Self {
        Self {
            generation: 0,
            usage: desc.usage,
            complicated: false,
            writable_in_place: false,
            has_copies: false,
            lent: false,
            size,
            defined: 0,
            written: 0,
            latest: Touched::NOTHING,
            host: None,
            earlier: Touched::NOTHING,
            home: None,
            pieces: SpanMap::default(),
            copies: None,
            device_wrote: Touched::NOTHING,
            ready: 0,
            engine_wrote: Touched::NOTHING,
            read_late_in: 0,
            written_at_rehome: 0,
            habit: Habit::default(),
            pool: desc.pool,
            suited_pool: desc.pool,
            priority: 0,
            readable: desc.readable,
            pinned: desc.pinned,
            listed: false,
            from_loader: false,
            name: desc.name.and_then(|name| std::ffi::CString::new(name.replace('\0', " ")).ok()).map(Arc::from),
        }
    }

    pub(super) fn desc(&self) -> BufferDesc<'static> {
        BufferDesc { usage: self.usage, pool: self.pool, name: None, readable: self.readable, pinned: self.pinned }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.generation % 2 == 1
    }

    #[inline]
    pub(super) fn whole(&self) -> Span {
        Span::new(0, self.size)
    }

    /// Spares the hot paths a look at a far cache line.
    #[inline]
    pub(super) fn is_lent(&self) -> bool {
        self.complicated && self.lent
    }

    /// How errors and reports refer to it.
    pub fn label(&self, id: BufferId) -> String {
        self.name.as_ref().map_or_else(|| id.to_string(), |name| format!("{:?}", name.to_string_lossy()))
    }

    /// Starts afresh in a home that no batch has used, and returns the old one with the last batch to use that.
    #[inline(always)]
    pub(super) fn swap_home(&mut self, home: Option<Home>) -> Option<(Home, u64)> {
        let last_use = self.latest.batch;
        self.writable_in_place = !self.pinned && home.is_some_and(|home| home.coherent && !home.mapped.is_null());
        (self.latest, self.earlier) = (Touched::NOTHING, Touched::NOTHING);
        (self.device_wrote, self.engine_wrote) = (Touched::NOTHING, Touched::NOTHING);
        (self.read_late_in, self.written_at_rehome) = (0, self.written);
        std::mem::replace(&mut self.home, home).map(|old| (old, last_use))
    }

    /// No batch, open or in flight, uses these bytes of the home.
    #[inline]
    pub(super) fn is_idle(&self, span: Span, clock: Clock) -> bool {
        !self.latest.in_flight(span, clock) && !self.earlier.in_flight(span, clock)
    }

    #[inline]
    pub(super) fn is_frozen(&self, span: Span, clock: Clock) -> bool {
        self.latest.in_open_batch(span, clock)
    }

    /// Notes that the open batch uses these bytes of the home.
    #[inline(always)]
    pub(super) fn freeze(&mut self, span: Span, clock: Clock) {
        if self.latest.batch == clock.open {
            self.latest.span = self.latest.span.hull(span);
        } else {
            self.earlier.extend(self.latest, clock);
            self.latest = Touched { span, batch: clock.open };
        }
    }

    /// Rules out eviction for the rest of the batch, without freezing any byte.
    pub(super) fn keep_home(&mut self, clock: Clock) {
        self.freeze(Span::NONE, clock);
    }

    /// Notes that the device writes these bytes of the home, in one of the prologue's first `ready` levels.
    #[inline]
    pub(super) fn note_device_write(&mut self, span: Span, ready: u32, clock: Clock) {
        self.freeze(span, clock);
        self.ready = if self.device_wrote.batch == clock.open { self.ready.max(ready) } else { ready };
        self.device_wrote.extend(Touched { span, batch: clock.open }, clock);
    }

    /// The device has made new contents for `span`, which the host does not know.
    pub(super) fn outdate_host(&mut self, span: Span) {
        self.habit.device_writes = true;
        if let Some(host) = &mut self.host {
            host.stale.insert(span, ());
        }
    }

    /// Makes `defined` reach the end of `span`. Unless they are about to be replaced, its zeros become a piece.
    #[inline]
    pub(super) fn define(&mut self, span: Span, replacing: bool) {
        let zeros = Span::new(self.defined, if replacing { span.start } else { span.end });
        if !zeros.is_empty() {
            self.set_piece(zeros, Source::Fill(0));
        }
        self.defined = self.defined.max(span.end);
    }

    #[inline]
    pub(super) fn set_piece(&mut self, span: Span, source: Source) {
        self.complicated = true;
        self.pieces.insert(span, source);
    }

    /// Everything made from these bytes is out of date.
    #[inline]
    pub(super) fn outdate(&mut self, span: Span) {
        if let Some(copies) = &mut self.copies {
            copies.outdate(span);
        }
        if let Some(host) = &mut self.host {
            host.outdate(span);
        }
    }

    /// Drops the pieces in `span`, because the home has those bytes now, or is about to.
    #[inline]
    pub(super) fn clear_pieces(&mut self, span: Span) {
        self.pieces.remove(span);
        self.simplify();
    }

    #[inline]
    pub(super) fn simplify(&mut self) {
        self.complicated = self.lent || !self.pieces.is_empty();
    }
}
