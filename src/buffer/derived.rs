//! Copies made from a buffer's bytes, which last until a write overlaps them: windows, and derived buffers.

use rustc_hash::FxHashMap;

use super::record::Record;
use super::settle::Spot;
use super::{BufferDesc, Store};
use crate::error::Attempt;
use crate::memory::Pool;
use crate::span::Span;
use crate::span_map::SpanMap;

/// Whenever a buffer's derived buffers have doubled, and are at least this many, those not in recent use are dropped.
const FEWEST_PRUNED: usize = 16;
/// In batches. It covers a read's copy, which must outlast the cut that the read asks for.
pub(super) const RECENT: u64 = 2;

/// Says how a derived buffer is made. Only its maker knows what the numbers mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    index: usize,
    /// The spans of the source that it is up to date with.
    fresh: SpanMap<()>,
    last_batch: u64,
}

#[derive(Default)]
pub(super) struct Copies {
    /// Each spot is that of the buffer's byte 0. They last for the open batch.
    pub windows: SpanMap<Spot>,
    derived: FxHashMap<Recipe, Derived>,
    /// How many derived buffers were left by the last pruning.
    kept: usize,
}

impl Copies {
    pub fn outdate(&mut self, span: Span) {
        self.windows.remove(span);
        self.derived.values_mut().for_each(|derived| derived.fresh.remove(span));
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

    fn derived(&mut self, recipe: Recipe) -> Option<&mut Derived> {
        self.copies.as_mut()?.derived.get_mut(&recipe)
    }
}

impl Store {
    /// The buffer that `recipe` makes from `source`, created with `size` bytes if there is none.
    pub fn derive(&mut self, source: usize, recipe: Recipe, desc: &BufferDesc, size: u64) -> Attempt<usize> {
        let last_batch = self.clock.open;
        if let Some(derived) = self.records[source].derived(recipe) {
            derived.last_batch = last_batch;
            return Ok(derived.index);
        }
        let copies = self.records[source].copies_mut();
        if copies.derived.len() >= FEWEST_PRUNED.max(2 * copies.kept) {
            self.drop_idle_derived(source, RECENT);
        }
        let index = self.create(desc, size, desc.pool == Pool::Readback)?;
        self.records[source]
            .copies_mut()
            .derived
            .insert(recipe, Derived { index, fresh: SpanMap::default(), last_batch });
        Ok(index)
    }

    /// The first part of `span` of the source that the derived buffer is not up to date with.
    pub fn first_outdated(&mut self, source: usize, recipe: Recipe, span: Span) -> Option<Span> {
        let derived = self.records[source].derived(recipe)?;
        derived.fresh.parts(span).find(|(_, fresh)| fresh.is_none()).map(|(part, _)| part)
    }

    pub fn mark_derived(&mut self, source: usize, recipe: Recipe, span: Span) {
        if let Some(derived) = self.records[source].derived(recipe) {
            derived.fresh.insert(span, ());
        }
    }

    pub(super) fn drop_recipe(&mut self, source: usize, recipe: Recipe) {
        if let Some(derived) = self.records[source].copies_mut().derived.remove(&recipe) {
            self.destroy(derived.index);
            // The batch's end sees whether any copy is left.
            self.list(source);
        }
    }

    #[inline]
    pub(super) fn drop_all_derived(&mut self, source: usize) {
        if self.records[source].has_copies {
            self.drop_derived(source, |_| true);
        }
    }

    /// Drops the buffers derived from `source` that the last `batches` batches have not used.
    pub(super) fn drop_idle_derived(&mut self, source: usize, batches: u64) {
        let open = self.clock.open;
        if self.records[source].has_copies {
            self.drop_derived(source, |derived| derived.last_batch + batches < open);
            self.list(source);
        }
    }

    #[inline(never)]
    fn drop_derived(&mut self, source: usize, unwanted: impl Fn(&Derived) -> bool) {
        if let Some(mut copies) = self.records[source].copies.take() {
            copies
                .derived
                .extract_if(|_, derived| unwanted(derived))
                .for_each(|(_, derived)| self.destroy(derived.index));
            copies.kept = copies.derived.len();
            self.records[source].copies = Some(copies);
        }
    }
}
