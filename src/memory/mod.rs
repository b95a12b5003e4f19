//! Pools on heaps: blocks, the homes of buffers within them, the rings, and budgets.

mod arena;
mod bytes;
mod heaps;
mod pool;
mod ring;

use std::sync::Arc;

use ash::vk;

pub(crate) use arena::{Home, LARGEST_BLOCK, Request, UNIT};
pub(crate) use bytes::{copy_bytes, copy_to_device, stream, workers};
pub use heaps::BlockId;
pub(crate) use heaps::{Block, Budget, Heaps};
pub use pool::Pool;
pub(crate) use ring::Ring;

use crate::error::Result;
use crate::span::Span;

/// Unused memory is kept for this many batches, about a second, in case the need returns.
pub(crate) const SPARE_BATCHES: u64 = 60;

/// A byte in one of the manager's blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub block: u32,
    pub offset: u64,
}

impl Place {
    /// Wraps, as does [`Self::minus`]: a place may stand for where byte 0 of a buffer would be.
    #[inline]
    pub fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    #[inline]
    pub fn minus(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_sub(bytes), ..self }
    }
}

/// A block and what the manager keeps in it.
pub(crate) struct Slot {
    pub block: Arc<Block>,
    pub pool: Pool,
    /// Bytes handed out.
    pub used: u64,
    /// How many homes those are.
    homes: u64,
    /// `None` for a ring's chunk, a large buffer's own block, and a block that a loader fills.
    ranges: Option<offset_allocator::Allocator>,
    /// Compaction is emptying it, so nothing new goes in.
    pub draining: bool,
    /// It holds a pinned buffer, or did since it was last empty.
    pub pinned: bool,
    /// Batches that have ended with it empty.
    idle: u64,
}

/// The manager's blocks. Only its thread comes here, so nothing is locked until a block is created or freed.
pub(crate) struct Memory {
    pub heaps: Arc<Heaps>,
    slots: Vec<Option<Slot>>,
    /// Each slot's `VkBuffer`, apart from the rest because every draw looks here.
    handles: Vec<vk::Buffer>,
    /// The block that each pool last placed a home in.
    current: [Option<u32>; Pool::ALL.len()],
    unflushed: Vec<vk::MappedMemoryRange<'static>>,
    /// Freed blocks that the engine has yet to hear of.
    pub retired: Vec<BlockId>,
    pub created: u64,
    pub freed: u64,
}

impl Memory {
    pub fn new(heaps: Arc<Heaps>) -> Self {
        Self {
            heaps,
            slots: Vec::new(),
            handles: Vec::new(),
            current: Default::default(),
            unflushed: Vec::new(),
            retired: Vec::new(),
            created: 0,
            freed: 0,
        }
    }

    #[inline]
    pub fn handle(&self, block: u32) -> vk::Buffer {
        self.handles[block as usize]
    }

    #[inline]
    pub fn slot(&self, block: u32) -> &Slot {
        self.slots[block as usize].as_ref().expect("a place outlived its block")
    }

    #[inline]
    pub fn slot_mut(&mut self, block: u32) -> &mut Slot {
        self.slots[block as usize].as_mut().expect("a place outlived its block")
    }

    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        (0..).zip(&self.slots).filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    /// Meaningful only for a mapped block.
    #[inline]
    pub fn pointer(&self, place: Place) -> *mut u8 {
        self.slot(place.block).block.mapped.wrapping_add(place.offset as usize)
    }

    fn insert(&mut self, block: Arc<Block>, pool: Pool) -> u32 {
        let index = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.handles.push(vk::Buffer::null());
            self.slots.len() - 1
        });
        self.handles[index] = block.buffer;
        self.slots[index] =
            Some(Slot { block, pool, used: 0, homes: 0, ranges: None, draining: false, pinned: false, idle: 0 });
        index as u32
    }

    /// A new block of the first of `sizes` that fits, if need be after giving spare blocks back.
    fn grow(&mut self, request: &Request, kind: u32, sizes: impl Iterator<Item = u64>) -> Result<Option<u32>> {
        for size in sizes {
            let name = request.name.map_or_else(|| format!("{:?}", request.pool), str::to_owned);
            let mut block = self.heaps.block(kind, size, request.fleeting, &name)?;
            if block.is_none() && self.release_spares(0, usize::MAX) {
                block = self.heaps.block(kind, size, request.fleeting, &name)?;
            }
            if let Some(block) = block {
                self.created += 1;
                return Ok(Some(self.insert(Arc::new(block), request.pool)));
            }
        }
        Ok(None)
    }

    /// The device must be done with the block.
    fn release(&mut self, index: u32) {
        if let Some(slot) = self.slots[index as usize].take() {
            let memory = slot.block.atoms(Span::new(0, 0)).memory;
            self.unflushed.retain(|range| range.memory != memory);
            self.current.iter_mut().filter(|current| **current == Some(index)).for_each(|current| *current = None);
            self.retired.push(slot.block.id);
            self.freed += 1;
        }
    }

    /// Notes that the host writes `len` bytes at `place` before the next [`Self::flush`].
    pub fn will_write(&mut self, place: Place, len: u64) {
        let block = &self.slot(place.block).block;
        if !block.coherent && len > 0 {
            let range = block.atoms(Span::at(place.offset, len));
            match self.unflushed.last_mut() {
                Some(last)
                    if last.memory == range.memory
                        && (last.offset..=last.offset + last.size).contains(&range.offset) =>
                {
                    last.size = last.size.max(range.offset + range.size - last.offset);
                }
                _ => self.unflushed.push(range),
            }
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.unflushed.is_empty() {
            // SAFETY: the ranges are whole atoms of live, mapped blocks.
            unsafe { self.heaps.device.flush_mapped_memory_ranges(&self.unflushed) }?;
            self.unflushed.clear();
        }
        Ok(())
    }

    /// Lets the host see what the device wrote at `place`.
    pub fn invalidate(&mut self, place: Place, len: u64) -> Result<()> {
        if !self.slot(place.block).block.coherent {
            // An invalidation would throw unflushed writes away.
            self.flush()?;
            let range = self.slot(place.block).block.atoms(Span::at(place.offset, len));
            // SAFETY: the range is whole atoms of a live, mapped block.
            unsafe { self.heaps.device.invalidate_mapped_memory_ranges(&[range]) }?;
        }
        Ok(())
    }
}
