//! What the manager holds and has done, as plain values.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use super::Manager;
use crate::buffer::Advice;
use crate::counters::Counters;
use crate::engine::Engine;
use crate::memory::{BlockId, Pool};

/// How many buffers each of a report's lists names.
const LISTED: usize = 10;

macro_rules! reports {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        $item
    )*};
}

reports! {
    /// A snapshot of a manager. Sizes are in bytes.
    pub struct Report {
        /// Totals so far.
        pub counters: Counters,
        /// The device's heaps, by index.
        pub heaps: Vec<HeapReport>,
        /// Every pool.
        pub pools: Vec<PoolReport>,
        /// Every block of Vulkan memory that the manager holds.
        pub blocks: Vec<BlockReport>,
        /// The most Vulkan memory that has been reserved at once.
        pub peak_reserved: u64,
        /// RAM in host copies and system buffers.
        pub host_bytes: u64,
        /// How many buffers exist, converted copies and tickets included.
        pub buffers: usize,
        /// The largest buffers.
        pub largest: Vec<BufferReport>,
        /// Those that have had the most bytes written.
        pub busiest: Vec<BufferReport>,
        /// The slow paths that were taken, the commonest first.
        pub advice: Vec<Advice>,
    }

    /// One memory heap.
    pub struct HeapReport {
        /// As the device reports it.
        pub size: u64,
        /// Whether it is video memory.
        pub device_local: bool,
        /// The most that we will reserve there.
        pub budget: u64,
        /// In our blocks.
        pub reserved: u64,
        /// Handed out of those.
        pub used: u64,
    }

    /// One pool.
    pub struct PoolReport {
        /// Which.
        pub pool: Pool,
        /// The memory types that it may use, best first. The system pool has none.
        pub memory_types: Vec<u32>,
        /// In its blocks.
        pub reserved: u64,
        /// Handed out of those.
        pub used: u64,
    }

    /// One block: a `VkBuffer` with its memory.
    pub struct BlockReport {
        /// As in a resolved range.
        pub id: BlockId,
        /// The pool that it serves.
        pub pool: Pool,
        /// The index of its heap.
        pub heap: usize,
        /// Its size.
        pub reserved: u64,
        /// Handed out of that.
        pub used: u64,
    }

    /// One buffer.
    pub struct BufferReport {
        /// Its name in quotes, or its number.
        pub name: String,
        /// The pool that it was created in.
        pub pool: Pool,
        /// Its size.
        pub size: u64,
        /// Bytes written over its life.
        pub written: u64,
    }
}

impl Report {
    /// The figures of one pool.
    pub fn pool(&self, pool: Pool) -> &PoolReport {
        &self.pools[pool as usize]
    }
}

impl<E: Engine> Manager<E> {
    /// The totals so far, in constant time.
    pub fn counters(&self) -> Counters {
        let memory = &self.store.memory;
        Counters {
            blocks_created: memory.created,
            blocks_freed: memory.freed,
            ..self.store.counters + self.encoder.counters
        }
    }

    /// The Vulkan memory that the manager and its loaders hold, in constant time.
    pub fn reserved_bytes(&self) -> u64 {
        self.store.memory.heaps.total.reserved.load(Relaxed)
    }

    /// Looks at every buffer, so call it for tools rather than in every frame.
    pub fn report(&mut self) -> Report {
        self.store.catch_up();
        let (store, heaps) = (&self.store, &self.store.memory.heaps);
        let blocks = Vec::from_iter(store.memory.slots().map(|(_, slot)| BlockReport {
            id: slot.block.id,
            pool: slot.pool,
            heap: heaps.heap_of(slot.block.kind),
            reserved: slot.block.size,
            used: slot.used,
        }));
        let mut live = Vec::from_iter(
            (0..store.records.len()).filter(|index| store.records[*index].is_live() && !store.is_sheet(*index)),
        );
        let system: u64 = live
            .iter()
            .map(|index| &store.records[*index])
            .filter(|it| it.pool == Pool::System)
            .map(|it| it.size)
            .sum();
        let pools = Pool::ALL.map(|pool| {
            let (ours, ram) =
                (blocks.iter().filter(|block| block.pool == pool), if pool == Pool::System { system } else { 0 });
            let (reserved, used) = ours.fold((ram, ram), |sums, block| (sums.0 + block.reserved, sums.1 + block.used));
            PoolReport { pool, memory_types: heaps.types(pool).to_vec(), reserved, used }
        });
        let heap_reports = heaps.properties.memory_heaps_as_slice().iter().zip(&heaps.budgets).enumerate();
        let heap_reports = heap_reports.map(|(index, (heap, budget))| HeapReport {
            size: heap.size,
            device_local: heap.flags.contains(ash::vk::MemoryHeapFlags::DEVICE_LOCAL),
            budget: budget.limit.load(Relaxed).min(heaps.total.limit.load(Relaxed)),
            reserved: budget.reserved.load(Relaxed),
            used: blocks.iter().filter(|block| block.heap == index).map(|block| block.used).sum(),
        });
        let mut top = |measure: fn(&crate::buffer::Record) -> u64| {
            let (key, count) =
                (|index: &usize| (Reverse(measure(&store.records[*index])), *index), live.len().min(LISTED));
            if count < live.len() {
                live.select_nth_unstable_by_key(count, key);
            }
            live[..count].sort_unstable_by_key(key);
            Vec::from_iter(live[..count].iter().map(|&index| {
                let record = &store.records[index];
                BufferReport { name: store.label(index), pool: record.pool, size: record.size, written: record.written }
            }))
        };
        let mut advice = Vec::from_iter(store.advisor.entries.iter().map(|(_, advice)| advice.clone()));
        advice.sort_by_key(|advice| Reverse(advice.count));
        Report {
            counters: self.counters(),
            heaps: heap_reports.collect(),
            pools: pools.into(),
            peak_reserved: heaps.peak.load(Relaxed),
            host_bytes: store.host_budget.reserved.load(Relaxed),
            largest: top(|record| record.size),
            busiest: top(|record| record.written),
            buffers: live.len(),
            blocks,
            advice,
        }
    }
}
