//! A range of bytes that is `Copy`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// Overlaps nothing, and leaves any span as it is in [`Self::hull`].
    pub const NONE: Self = Self { start: u64::MAX, end: 0 };

    #[inline]
    pub fn new(start: u64, end: u64) -> Self {
        Self { start, end }
    }

    #[inline]
    pub fn at(start: u64, len: u64) -> Self {
        Self { start, end: start + len }
    }

    #[inline]
    pub fn len(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The smallest span that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    #[inline]
    pub fn clip(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// Widened at both ends to multiples of `unit`.
    #[inline]
    pub fn outer(self, unit: u64) -> Self {
        Self { start: self.start / unit * unit, end: self.end.next_multiple_of(unit) }
    }

    /// Narrowed at both ends to multiples of `unit`; may come out empty.
    #[inline]
    pub fn inner(self, unit: u64) -> Self {
        Self { start: self.start.next_multiple_of(unit), end: self.end / unit * unit }
    }

    /// As an index into the bytes that begin at `origin`.
    #[inline]
    pub fn within(self, origin: u64) -> std::ops::Range<usize> {
        (self.start - origin) as usize..(self.end - origin) as usize
    }
}
