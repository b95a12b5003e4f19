//! Moving buffers: out of memory under pressure, out of sparse blocks, and into the memory that their use calls for.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::{BufferId, SlowPath, Store};
use crate::error::Attempt;
use crate::memory::{Home, Pool, Request, SPARE_BATCHES};
use crate::span::Span;
use crate::upload::Transfer;

/// A frame's tidying looks at this many buffers, at most, and moves this many bytes, plus the buffer that passes that.
const LOOKS: usize = 1024;
const COMPACTED_BYTES: u64 = 512 << 10;
/// Buffers that are known to be in the wrong memory are more urgent.
const MIGRATED_BYTES: u64 = 16 << 20;
/// What one move costs beyond its bytes, in bytes.
const MOVE_COST: u64 = 4 << 10;
/// With nothing to compact, the sweep only looks for buffers whose habits have changed.
const IDLE_LOOKS: usize = 32;
/// Waste must last this many frames before compaction starts; a level that is streaming in often fills it.
const PATIENCE: u64 = 16;
/// A device-local buffer that is largely restaged in this many batches in a row is dynamic.
const REWRITES: u8 = 8;
/// A larger buffer would crowd the others out of the mappable window on video memory.
const LARGEST_PROMOTED: u64 = 4 << 20;
/// After this many waits for a fetch, a buffer is one that is read back.
const FETCHES: u8 = 4;
/// Such a buffer gains a host copy only up to this size, as that fetches all of it.
const LARGEST_MIRRORED: u64 = 16 << 20;
/// A host-visible buffer that has not been written for this many batches is static, and a converted copy that has not
/// been drawn is unwanted.
const QUIET_BATCHES: u64 = 600;

#[derive(Default)]
pub(super) struct Tidying {
    /// The next record for the sweep.
    cursor: usize,
    wasteful_frames: u64,
    /// Records that compaction has yet to look at.
    compacting: usize,
    /// No move is tried before this batch, as the last found no room.
    resting_until: u64,
    misplaced: VecDeque<BufferId>,
    /// Managed buffers, the first to be evicted last, and the clock that they were chosen at.
    victims: Vec<BufferId>,
    victims_chosen: (u64, u64),
}

impl Store {
    /// A frame's bounded share of giving back and moving. Call at the start of a batch.
    pub fn tidy(&mut self) -> Attempt<()> {
        if self.clock.open.is_multiple_of(SPARE_BATCHES) {
            self.memory.heaps.refresh_budgets();
        }
        self.memory.age_spares();
        if self.clock.open < self.tidying.resting_until {
            return Ok(());
        }
        let mut allowance = MIGRATED_BYTES;
        for _ in 0..LOOKS / 4 {
            let Some(id) = self.tidying.misplaced.pop_front_if(|_| allowance > 0) else { break };
            if let Ok(index) = self.find(id) {
                allowance = allowance.saturating_sub(self.move_if_misplaced(index)?);
            }
        }
        self.sweep()
    }

    /// Counts the frames in a row that ended with blocks worth emptying. Call before the frame's frees.
    pub fn note_waste(&mut self) {
        let wasteful = self.tidying.compacting == 0 && self.memory.is_wasteful();
        self.tidying.wasteful_frames = if wasteful { self.tidying.wasteful_frames + 1 } else { 0 };
        if self.tidying.wasteful_frames >= PATIENCE && self.clock.open >= self.tidying.resting_until {
            self.memory.start_draining();
            self.tidying.compacting = self.records.len();
        }
    }

    fn sweep(&mut self) -> Attempt<()> {
        let mut allowance = COMPACTED_BYTES;
        for _ in 0..self.records.len().min(if self.tidying.compacting > 0 { LOOKS } else { IDLE_LOOKS }) {
            let index = self.tidying.cursor % self.records.len();
            self.tidying.cursor = index + 1;
            self.tidying.compacting = self.tidying.compacting.saturating_sub(1);
            self.note_quiet(index);
            self.drop_idle_derived(index, QUIET_BATCHES);
            allowance = allowance.saturating_sub(self.move_if_misplaced(index)?);
            if allowance == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Whether the buffer is in its pool's first choice of memory, or needs none.
    pub fn is_well_placed(&self, index: usize) -> bool {
        let record = &self.records[index];
        let kind = |home: Home| self.memory.slot(home.place.block).block.kind;
        record.pinned || record.home.is_none_or(|home| kind(home) == self.memory.heaps.types(record.suited_pool)[0])
    }

    pub(super) fn tidy_soon(&mut self, index: usize) {
        if !self.is_well_placed(index) {
            self.tidying.misplaced.push_back(self.id(index));
        }
    }

    /// Returns what the move cost.
    fn move_if_misplaced(&mut self, index: usize) -> Attempt<u64> {
        let record = &self.records[index];
        let Some(old) = record.home.filter(|_| !record.pinned && record.latest.batch < self.clock.open) else {
            return Ok(0);
        };
        let slot = self.memory.slot(old.place.block);
        if (self.is_well_placed(index) && !slot.draining) || self.clock.open < self.tidying.resting_until {
            return Ok(0);
        }
        let request = Request { moving: slot.draining, ..record.request(&self.device.caps) };
        let kind = if slot.draining { slot.block.kind } else { self.memory.heaps.types(request.pool)[0] };
        let Some(new) = self.memory.place(&request, kind)? else {
            self.memory.stop_draining();
            (self.tidying.compacting, self.tidying.resting_until) = (0, self.clock.open + SPARE_BATCHES);
            return Ok(0);
        };
        self.relocate(index, old, new).inspect_err(|_| self.memory.free(new))?;
        self.counters.moves += 1;
        Ok(self.records[index].size + MOVE_COST)
    }

    /// The open batch has not used the buffer, so its pieces are all lazy, and stay as they are.
    fn relocate(&mut self, index: usize, old: Home, new: Home) -> Attempt<()> {
        let (stored, clock) = (Span::new(0, self.records[index].defined), self.clock);
        let record = &self.records[index];
        let known = old.readable && old.coherent && !record.device_wrote.in_flight(stored, clock);
        if known && new.readable && stored.len() <= COMPACTED_BYTES {
            // SAFETY: both homes are mapped and hold the span; the device writes neither.
            unsafe { new.mapped.copy_from_nonoverlapping(old.mapped, stored.len() as usize) };
            self.memory.will_write(new.place, stored.len());
            self.rehome(index, Some(new));
            return Ok(());
        }
        self.keep_readable(index)?;
        self.queue.level(0).transfer(Transfer { from: old.place, to: new.place, len: stored.len(), slack: 0 });
        self.records[index].freeze(stored, clock);
        self.rehome(index, Some(new));
        self.records[index].note_device_write(stored, 1, clock);
        Ok(())
    }

    fn suit(&mut self, index: usize, pool: Pool) {
        let (record, heaps) = (&mut self.records[index], &self.memory.heaps);
        if !record.pinned && heaps.types(pool)[0] != heaps.types(record.suited_pool)[0] {
            record.suited_pool = pool;
            self.tidy_soon(index);
            self.advise(index, SlowPath::WrongPool(pool));
        }
    }

    /// Called at the end of each batch that staged some of the buffer.
    pub(super) fn note_rewrites(&mut self, index: usize) {
        let record = &mut self.records[index];
        if record.is_live() && record.suited_pool == Pool::DeviceLocal && record.size <= LARGEST_PROMOTED {
            let habit = &mut record.habit;
            let again = habit.batch + 1 == self.clock.open && record.written - habit.written >= record.size / 4;
            habit.rewrites = if again { habit.rewrites.saturating_add(1) } else { 0 };
            (habit.batch, habit.written) = (self.clock.open, record.written);
            // What the device writes is best left beside it.
            if habit.rewrites >= REWRITES && !habit.device_writes && habit.fetches == 0 {
                self.suit(index, Pool::HostVisible);
            }
        }
    }

    pub(super) fn note_fetch(&mut self, index: usize) {
        let record = &mut self.records[index];
        record.habit.fetches = record.habit.fetches.saturating_add(1);
        // A buffer that draws also read must stay fast for them.
        if record.habit.fetches >= FETCHES && record.pool != Pool::Managed && record.usage.is_empty() {
            self.suit(index, Pool::Readback);
        }
    }

    /// Whether it keeps being fetched though only the host writes it, so that a host copy would end the waiting.
    pub(super) fn is_read_often(&self, index: usize) -> bool {
        let record = &self.records[index];
        record.habit.fetches >= FETCHES && !record.habit.device_writes && record.size <= LARGEST_MIRRORED
    }

    fn note_quiet(&mut self, index: usize) {
        let record = &mut self.records[index];
        if record.is_live() && record.suited_pool == Pool::HostVisible {
            if record.habit.written != record.written {
                (record.habit.batch, record.habit.written) = (self.clock.open, record.written);
            } else if record.habit.batch + QUIET_BATCHES <= self.clock.open {
                self.suit(index, Pool::DeviceLocal);
            }
        }
    }

    pub fn set_priority(&mut self, index: usize, priority: u32) {
        self.records[index].priority = priority;
        self.tidying.victims_chosen = (0, 0);
    }

    /// Drops a managed buffer's home, if its host copy has all its bytes.
    pub fn evict(&mut self, index: usize) -> bool {
        let record = &mut self.records[index];
        let evictable = record.pool == Pool::Managed && record.home.is_some();
        let evicting = evictable && record.host.as_ref().is_some_and(|host| host.stale.is_empty());
        if evicting {
            record.rely_on_host_copy();
            self.rehome(index, None);
            self.counters.evictions += 1;
        }
        evicting
    }

    /// Evicts the idle managed buffer of lowest priority, and then of oldest use, from the heap of memory type `kind`.
    pub(super) fn evict_one(&mut self, kind: u32) -> bool {
        let (clock, heap) = (self.clock, self.memory.heaps.heap_of(kind));
        let in_heap = |home: Home| self.memory.heaps.heap_of(self.memory.slot(home.place.block).block.kind) == heap;
        let candidate = |index: usize| {
            let record = &self.records[index];
            record.pool == Pool::Managed && record.latest.batch <= clock.completed && record.home.is_some_and(in_heap)
        };
        let mut victims = std::mem::take(&mut self.tidying.victims);
        let mut next =
            std::iter::from_fn(|| victims.pop()).filter_map(|id| self.find(id).ok()).find(|index| candidate(*index));
        let outdated = self.tidying.victims_chosen != (clock.open, clock.completed);
        if (outdated || next.is_none()) && self.managed > 0 {
            let evictable =
                |index: &usize| self.records[*index].host.as_ref().is_some_and(|host| host.stale.is_empty());
            victims.clear();
            victims.extend(
                (0..self.records.len()).filter(|index| candidate(*index)).filter(evictable).map(|index| self.id(index)),
            );
            victims.sort_unstable_by_key(|id| {
                let record = &self.records[id.index as usize];
                Reverse((record.priority, record.latest.batch, id.index))
            });
            next = victims.pop().map(|id| id.index as usize);
        }
        (self.tidying.victims, self.tidying.victims_chosen) = (victims, (clock.open, clock.completed));
        next.is_some_and(|index| self.evict(index))
    }

    /// Sends the device whatever of the buffer is still only on the host.
    pub fn preload(&mut self, index: usize) -> Attempt<()> {
        self.restore(index)?;
        let record = &self.records[index];
        if record.home.is_some() && !record.lent { self.store_lazy(index, record.whole()) } else { Ok(()) }
    }
}
