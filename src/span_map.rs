//! Disjoint spans with a value each.
//!
//! A two-level sorted list: edits stay cheap with 100,000 entries, and unlike a `BTreeMap` it keeps its storage, so a
//! steady frame allocates nothing.

use crate::span::Span;

/// The most entries that an insertion may have to shift.
const LEAF: usize = 64;

#[derive(Debug)]
pub(crate) struct SpanMap<V> {
    /// The first `live` are sorted and never empty. The rest are empty, and kept for their capacity.
    leaves: Vec<Vec<(Span, V)>>,
    live: usize,
}

impl<V> Default for SpanMap<V> {
    fn default() -> Self {
        Self { leaves: Vec::new(), live: 0 }
    }
}

impl<V: Copy + PartialEq> SpanMap<V> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline]
    pub fn clear(&mut self) {
        self.leaves[..self.live].iter_mut().for_each(Vec::clear);
        self.live = 0;
    }

    /// The leaf and slot of the first entry that ends after `at`. The slot may be one past the last leaf's end.
    #[inline]
    fn locate(&self, at: u64) -> (usize, usize) {
        let leaf = self.leaves[..self.live - 1].partition_point(|leaf| leaf[leaf.len() - 1].0.end <= at);
        (leaf, self.leaves[leaf].partition_point(|entry| entry.0.end <= at))
    }

    /// The first entry that overlaps `span`, unclipped.
    #[inline]
    pub fn first_in(&self, span: Span) -> Option<(Span, V)> {
        if self.is_empty() || span.is_empty() {
            return None;
        }
        let (leaf, slot) = self.locate(span.start);
        self.leaves[leaf].get(slot).copied().filter(|entry| entry.0.start < span.end)
    }

    /// The value of the one entry that holds all of `span`.
    #[inline]
    pub fn covering(&mut self, span: Span) -> Option<&mut V> {
        if self.is_empty() {
            return None;
        }
        let (leaf, slot) = self.locate(span.start);
        self.leaves[leaf].get_mut(slot).filter(|entry| entry.0.contains(span)).map(|entry| &mut entry.1)
    }

    /// Takes the first entry or gap off the front of `rest`. It borrows nothing, so a loop may edit the map.
    pub fn next_part(&self, rest: &mut Span) -> Option<(Span, Option<V>)> {
        let part = match self.first_in(*rest) {
            _ if rest.is_empty() => return None,
            Some((span, value)) if span.start <= rest.start => (span.clip(*rest), Some(value)),
            Some((span, _)) => (Span::new(rest.start, span.start), None),
            None => (*rest, None),
        };
        rest.start = part.0.end;
        Some(part)
    }

    /// The entries and gaps that make up `span`, in order.
    pub fn parts(&self, mut span: Span) -> impl Iterator<Item = (Span, Option<V>)> {
        std::iter::from_fn(move || self.next_part(&mut span))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Span, V)> {
        self.leaves[..self.live].iter().flatten().copied()
    }

    pub fn retain(&mut self, keep: impl Fn(V) -> bool) {
        let mut kept = 0;
        for leaf in 0..self.live {
            self.leaves[leaf].retain(|entry| keep(entry.1));
            if !self.leaves[leaf].is_empty() {
                self.leaves.swap(kept, leaf);
                kept += 1;
            }
        }
        self.live = kept;
    }

    pub fn remove(&mut self, span: Span) {
        while !self.is_empty() && !span.is_empty() {
            let (leaf, mut slot) = self.locate(span.start);
            let entries = &mut self.leaves[leaf];
            let Some(&(first, value)) = entries.get(slot).filter(|entry| entry.0.start < span.end) else { return };
            if first.start < span.start {
                entries[slot].0.end = span.start;
                slot += 1;
                if first.end > span.end {
                    return self.insert_at(leaf, slot, (Span::new(span.end, first.end), value));
                }
            }
            let covered = entries[slot..].iter().take_while(|entry| entry.0.end <= span.end).count();
            entries.drain(slot..slot + covered);
            if let Some(next) = entries.get_mut(slot) {
                next.0.start = next.0.start.max(span.end);
                return;
            }
            self.drop_if_empty(leaf);
        }
    }

    /// Replaces whatever `span` held. It joins neighbours in its leaf that touch it and have the same value.
    pub fn insert(&mut self, span: Span, value: V) {
        if span.is_empty() {
            return;
        }
        let (leaf, slot) = loop {
            if self.is_empty() {
                break (self.open_leaf(0), 0);
            }
            let (leaf, slot) = self.locate(span.start);
            match self.leaves[leaf].get_mut(slot).filter(|entry| entry.0.start < span.end) {
                Some(old) if old.0 == span || (old.1 == value && old.0.contains(span)) => return old.1 = value,
                Some(_) => self.remove(span),
                None => break (leaf, slot),
            }
        };
        let entries = &mut self.leaves[leaf];
        let before = slot > 0 && entries[slot - 1].0.end == span.start && entries[slot - 1].1 == value;
        let after = entries.get(slot).is_some_and(|next| next.0.start == span.end && next.1 == value);
        match (before, after) {
            (true, true) => entries[slot - 1].0.end = entries.remove(slot).0.end,
            (true, false) => entries[slot - 1].0.end = span.end,
            (false, true) => entries[slot].0.start = span.start,
            (false, false) => self.insert_at(leaf, slot, (span, value)),
        }
    }

    fn insert_at(&mut self, leaf: usize, slot: usize, entry: (Span, V)) {
        self.leaves[leaf].insert(slot, entry);
        if self.leaves[leaf].len() > LEAF {
            self.open_leaf(leaf + 1);
            let (before, after) = self.leaves.split_at_mut(leaf + 1);
            after[0].extend(before[leaf].drain(LEAF / 2..));
        }
    }

    fn open_leaf(&mut self, leaf: usize) -> usize {
        if self.live == self.leaves.len() {
            self.leaves.push(Vec::new());
        }
        self.live += 1;
        self.leaves[leaf..self.live].rotate_right(1);
        leaf
    }

    fn drop_if_empty(&mut self, leaf: usize) {
        if self.leaves[leaf].is_empty() {
            self.leaves[leaf..self.live].rotate_left(1);
            self.live -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_value_for_each_byte() {
        const SIZE: u64 = 3000;
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model, mut most_leaves) = (SpanMap::default(), vec![None; SIZE as usize], 0);
        for step in 0..20_000 {
            let start = random.u64(..SIZE);
            let span = Span::new(start, SIZE.min(start + random.u64(..if step % 500 == 0 { SIZE } else { 5 })));
            let value = (random.u8(..4) > 0).then(|| random.u8(..9));
            match value {
                Some(value) => map.insert(span, value),
                None => map.remove(span),
            }
            model[span.within(0)].fill(value);
            most_leaves = most_leaves.max(map.live);
            if step % 777 == 0 {
                map.retain(|value| value == 3);
                model.iter_mut().for_each(|value| *value = value.filter(|value| *value == 3));
            }
            if step % 50 == 0 {
                let bytes = map.parts(Span::new(0, SIZE)).flat_map(|(span, value)| span.within(0).map(move |_| value));
                assert!(bytes.eq(model.iter().copied()), "step {step}");
            }
        }
        assert!(most_leaves > 2, "the run never split a leaf");
    }

    #[test]
    fn joins_equal_neighbours() {
        let mut map = SpanMap::default();
        for start in [0, 8, 4] {
            map.insert(Span::at(start, 4), 'a');
        }
        assert_eq!(map.iter().collect::<Vec<_>>(), [(Span::new(0, 12), 'a')]);
    }
}
