//! The least and greatest index in a span, without scanning unchanged indices twice.

use super::Store;
use crate::error::Attempt;
use crate::span::Span;

/// Each run of this many bytes remembers its bounds.
const RUN: u64 = 1024;

/// The width of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexType {
    /// Widened for a device that lacks it.
    U8 = 1,
    /// Two bytes.
    U16 = 2,
    /// Four bytes.
    U32 = 4,
}

impl IndexType {
    /// Bytes in one index.
    #[inline]
    pub fn size(self) -> u64 {
        self as u64
    }

    /// The largest value, which restarts a primitive where that is asked for.
    #[inline]
    pub(crate) fn restart(self) -> u32 {
        u32::MAX >> (32 - 8 * self as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexBounds {
    pub min: u32,
    pub max: u32,
    /// One past the greatest index that is not the restart value; 0 if there is none.
    pub end_without_restarts: u32,
}

impl IndexBounds {
    fn join(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            end_without_restarts: self.end_without_restarts.max(other.end_without_restarts),
        }
    }

    fn scan(bytes: &[u8], kind: IndexType) -> Self {
        pulp::Arch::new().dispatch(Scan(bytes, kind))
    }
}

struct Scan<'a>(&'a [u8], IndexType);

impl pulp::WithSimd for Scan<'_> {
    type Output = IndexBounds;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) -> IndexBounds {
        // A plain loop, which the compiler turns into vector code. Adding one wraps the restart value to zero.
        macro_rules! scan {
            ($index:ty) => {{
                let (mut min, mut max, mut end): ($index, $index, $index) = (<$index>::MAX, 0, 0);
                for index in self.0.as_chunks().0 {
                    let index = <$index>::from_ne_bytes(*index);
                    (min, max, end) = (min.min(index), max.max(index), end.max(index.wrapping_add(1)));
                }
                IndexBounds { min: min.into(), max: max.into(), end_without_restarts: end.into() }
            }};
        }
        match self.1 {
            IndexType::U8 => scan!(u8),
            IndexType::U16 => scan!(u16),
            IndexType::U32 => scan!(u32),
        }
    }
}

/// 0 if there is none.
pub(crate) fn greatest_index(bytes: &[u8], kind: IndexType) -> u32 {
    IndexBounds::scan(bytes, kind).max
}

#[derive(Default)]
#[repr(C)]
pub(super) struct IndexRanges {
    /// Most index buffers are drawn the same way every time.
    last: Option<(Span, IndexType, IndexBounds)>,
    runs: Vec<Option<(IndexType, IndexBounds)>>,
    /// The hull of the runs that are known, so that outdating a large span twice costs nothing the second time.
    known: std::ops::Range<usize>,
}

impl IndexRanges {
    #[inline]
    pub fn outdate(&mut self, span: Span) {
        self.last = self.last.filter(|last| !last.0.overlaps(span));
        if !self.known.is_empty() {
            let first = self.known.start.max((span.start / RUN) as usize);
            let end = self.known.end.min(span.end.div_ceil(RUN) as usize);
            self.runs[first.min(end)..end].fill(None);
            if (first..end) == self.known {
                self.known = 0..0;
            }
        }
    }

    /// `bytes` are those of `span`, which starts on an index.
    fn measure(&mut self, bytes: &[u8], span: Span, kind: IndexType) -> IndexBounds {
        let scan = |part: Span| IndexBounds::scan(&bytes[part.within(span.start)], kind);
        let inner = span.inner(RUN);
        let bounds = if inner.is_empty() {
            scan(span)
        } else {
            let runs = (inner.start / RUN) as usize..(inner.end / RUN) as usize;
            self.runs.resize(self.runs.len().max(runs.end), None);
            let known = if self.known.is_empty() { &runs } else { &self.known };
            self.known = known.start.min(runs.start)..known.end.max(runs.end);
            let ends = scan(Span::new(span.start, inner.start)).join(scan(Span::new(inner.end, span.end)));
            runs.fold(ends, |bounds, run| {
                let known = self.runs[run].filter(|known| known.0 == kind);
                let known = known.unwrap_or_else(|| (kind, scan(Span::at(run as u64 * RUN, RUN))));
                bounds.join(self.runs[run].insert(known).1)
            })
        };
        self.last = Some((span, kind, bounds));
        bounds
    }
}

impl Store {
    /// The bounds of the indices in `span`, which is not empty.
    #[inline(always)]
    pub fn index_bounds(&mut self, index: usize, span: Span, kind: IndexType) -> Attempt<IndexBounds> {
        let record = &self.records[index];
        match record.host.as_ref().and_then(|host| host.ranges.last) {
            Some((last, last_kind, bounds)) if (last, last_kind) == (span, kind) && !record.is_lent() => Ok(bounds),
            _ => self.measure_indices(index, span, kind),
        }
    }

    fn measure_indices(&mut self, index: usize, span: Span, kind: IndexType) -> Attempt<IndexBounds> {
        self.take_lent(index, span);
        let host = self.current_host_copy(index, span)?;
        let mut ranges = std::mem::take(&mut host.ranges);
        let bounds = ranges.measure(host.get(span), span, kind);
        host.ranges = ranges;
        Ok(bounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembered_runs_agree_with_a_fresh_look() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut bytes, mut ranges) = (vec![7; 9000], IndexRanges::default());
        for _ in 0..3000 {
            let at = random.usize(..8996);
            bytes[at..at + 4].fill(*random.choice(&[0, 7, 7, 7, 99, 255]).unwrap());
            ranges.outdate(Span::at(at as u64, 4));
            let kind = *random.choice(&[IndexType::U8, IndexType::U16, IndexType::U16, IndexType::U32]).unwrap();
            let span = Span::at(random.u64(..1000) * 4, random.u64(1..1250) * 4);
            let indices = bytes[span.within(0)].chunks(kind as usize);
            let indices = indices.map(|index| index.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte)));
            let expected = IndexBounds {
                min: indices.clone().min().unwrap(),
                max: indices.clone().max().unwrap(),
                end_without_restarts: indices.filter(|index| *index != kind.restart()).max().map_or(0, |max| max + 1),
            };
            assert_eq!(ranges.measure(&bytes[span.within(0)], span, kind), expected);
        }
    }
}
