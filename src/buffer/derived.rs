//! Copies made from a buffer's bytes, which last until a write overlaps them: windows, and derived buffers.

use super::record::Record;
use super::settle::Spot;
use super::{BufferDesc, Store};
use crate::error::Attempt;
use crate::memory::Pool;
use crate::span::Span;
use crate::span_map::SpanMap;

/// A buffer drawn in more converted forms than this loses the one that it used longest ago.
const MOST_DERIVED: usize = 256;

/// Says how a derived buffer is made. Only its maker knows what the numbers mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Recipe {
    pub kind: &'static str,
    pub numbers: [u64; 4],
}

impl Recipe {
    pub(super) fn read_back(span: Span) -> Self {
        Self { kind: "read", numbers: [span.start, span.end, 0, 0] }
    }
}

struct Derived {
    recipe: Recipe,
    index: usize,
    /// The spans of the source that it is up to date with.
    fresh: SpanMap<()>,
    last_use: u64,
}

#[derive(Default)]
pub(super) struct Copies {
    /// Each spot is that of the buffer's byte 0. They last for the open batch.
    pub windows: SpanMap<Spot>,
    derived: Vec<Derived>,
    uses: u64,
}

impl Copies {
    pub fn outdate(&mut self, span: Span) {
        self.windows.remove(span);
        self.derived.iter_mut().for_each(|derived| derived.fresh.remove(span));
    }
}

impl Record {
    pub(super) fn copies_mut(&mut self) -> &mut Copies {
        self.has_copies = true;
        self.copies.get_or_insert_default()
    }

    pub(super) fn drop_windows(&mut self) {
        if let Some(copies) = &mut self.copies {
            copies.windows.clear();
            // The box stays for the next batch's windows.
            self.has_copies = !copies.derived.is_empty();
        }
    }

    fn derived(&mut self, index: usize) -> Option<&mut Derived> {
        self.copies.as_mut()?.derived.iter_mut().find(|derived| derived.index == index)
    }
}

impl Store {
    /// The buffer that `recipe` makes from `source`, created with `size` bytes if there is none.
    pub fn derive(&mut self, source: usize, recipe: Recipe, desc: &BufferDesc, size: u64) -> Attempt<usize> {
        let copies = self.records[source].copies_mut();
        copies.uses += 1;
        let last_use = copies.uses;
        if let Some(derived) = copies.derived.iter_mut().find(|derived| derived.recipe == recipe) {
            derived.last_use = last_use;
            return Ok(derived.index);
        }
        let oldest = copies.derived.iter().min_by_key(|derived| derived.last_use).map(|derived| derived.recipe);
        if let Some(oldest) = oldest.filter(|_| copies.derived.len() == MOST_DERIVED) {
            self.drop_recipe(source, oldest);
        }
        let index = self.create(desc, size, desc.pool == Pool::Readback)?;
        self.records[source].copies_mut().derived.push(Derived { recipe, index, fresh: SpanMap::default(), last_use });
        Ok(index)
    }

    /// The first part of `span` of the source that `derived` is not up to date with.
    pub fn first_outdated(&mut self, source: usize, derived: usize, span: Span) -> Option<Span> {
        let derived = self.records[source].derived(derived)?;
        derived.fresh.parts(span).find(|(_, fresh)| fresh.is_none()).map(|(part, _)| part)
    }

    pub fn mark_derived(&mut self, source: usize, derived: usize, span: Span) {
        if let Some(derived) = self.records[source].derived(derived) {
            derived.fresh.insert(span, ());
        }
    }

    pub(super) fn drop_recipe(&mut self, source: usize, recipe: Recipe) {
        let derived = &mut self.records[source].copies_mut().derived;
        if let Some(at) = derived.iter().position(|derived| derived.recipe == recipe) {
            let index = derived.swap_remove(at).index;
            self.destroy(index);
            // The batch's end sees whether any copy is left.
            self.list(source);
        }
    }

    #[inline]
    pub(super) fn drop_derived(&mut self, source: usize) {
        while let Some(derived) = self.records[source].copies.as_mut().and_then(|copies| copies.derived.pop()) {
            self.destroy(derived.index);
        }
    }
}
