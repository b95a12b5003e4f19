//! Turns the attribute pointers of the older APIs into streams and a cached layout.

use rustc_hash::FxHashMap;

use super::{Attribute, Draw, Format, Layout, Program, Stream};
use crate::buffer::{BufferId, Slice};
use crate::error::Result;

/// A program that passes this many distinct layouts starts the cache afresh.
const MOST_LAYOUTS: usize = 4096;

/// Where one attribute is.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub buffer: BufferId,
    pub offset: u64,
    pub stride: u32,
    /// 0 for an element a vertex.
    pub divisor: u32,
    pub format: Format,
}

impl Pointer {
    /// The same value for every vertex.
    #[inline]
    pub fn constant(buffer: BufferId, offset: u64, format: Format) -> Self {
        Self { buffer, offset, stride: 0, divisor: 0, format }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry {
    attribute: Attribute,
    stream: u32,
    stride: u32,
    divisor: u32,
}

/// The pointers of the next draw.
#[derive(Default)]
pub(crate) struct Pointers {
    entries: Vec<Entry>,
    /// How many of `entries` are this draw's. While they repeat the last draw's, `layout` stays.
    count: usize,
    streams: Vec<Slice>,
    layout: Option<Layout>,
    layouts: FxHashMap<Vec<Entry>, Layout>,
}

impl Pointers {
    #[inline]
    pub fn clear(&mut self) {
        self.count = 0;
        self.streams.clear();
    }

    /// Attributes that are interleaved in one buffer share a stream.
    #[inline(always)]
    pub fn add(&mut self, location: u32, Pointer { buffer, offset, stride, divisor, format }: Pointer) {
        let shares = |entry: &&Entry| {
            let start = self.streams[entry.stream as usize];
            (start.buffer, entry.stride, entry.divisor) == (buffer, stride, divisor)
                && offset.wrapping_sub(start.offset) < stride.into()
                && start.offset & u64::from(format.align() - 1) == 0
        };
        let stream = self.entries[..self.count].iter().find(shares).map(|entry| entry.stream).unwrap_or_else(|| {
            self.streams.push(buffer.slice(offset..));
            self.streams.len() as u32 - 1
        });
        let attribute = Attribute::new(location, format, (offset - self.streams[stream as usize].offset) as u32);
        let entry = Entry { attribute, stream, stride, divisor };
        if self.entries.get(self.count) != Some(&entry) {
            self.entries.truncate(self.count);
            self.entries.push(entry);
            self.layout = None;
        }
        self.count += 1;
    }

    /// As [`Self::add`], for bytes that end at `end` of their buffer.
    pub fn add_within(&mut self, location: u32, pointer: Pointer, end: u64) {
        self.add(location, pointer);
        let stream = &mut self.streams[self.entries[self.count - 1].stream as usize];
        stream.len = end.saturating_sub(stream.offset);
    }

    /// A draw from the pointers added since [`Self::clear`]. `plan` makes a layout that is not yet known.
    #[inline(always)]
    pub fn draw(&mut self, program: Program, plan: impl FnOnce(&[Stream]) -> Result<Layout>) -> Result<Draw<'_>> {
        if self.layout.is_none() || self.entries.len() != self.count {
            self.find_layout(plan)?;
        }
        Ok(Draw::new(program, self.layout.as_ref().expect("it was found above"), &self.streams))
    }

    #[inline(never)]
    fn find_layout(&mut self, plan: impl FnOnce(&[Stream]) -> Result<Layout>) -> Result<()> {
        self.entries.truncate(self.count);
        self.layout = self.layouts.get(&self.entries).cloned();
        if self.layout.is_none() {
            let mut streams = vec![(0, 0, Vec::new()); self.streams.len()];
            for entry in &self.entries {
                let (stride, divisor, attributes) = &mut streams[entry.stream as usize];
                (*stride, *divisor) = (entry.stride, entry.divisor);
                attributes.push(entry.attribute);
            }
            let streams = streams.iter().map(|(stride, divisor, attributes)| Stream {
                stride: *stride,
                divisor: *divisor,
                attributes,
            });
            let layout = self.layout.insert(plan(&Vec::from_iter(streams))?);
            if self.layouts.len() == MOST_LAYOUTS {
                self.layouts.clear();
            }
            self.layouts.insert(self.entries.clone(), layout.clone());
        }
        Ok(())
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline]
pub(crate) fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
