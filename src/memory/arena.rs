//! Places buffers' homes in blocks. Placing and freeing take constant time until a block fills.

use std::sync::Arc;

use offset_allocator::ext::min_allocator_size;
use offset_allocator::{Allocation, Allocator};

use super::{Block, Memory, Place, Pool, SPARE_BATCHES, Slot};
use crate::error::Result;

/// Homes start and end on cache lines.
pub(crate) const UNIT: u64 = 64;
const SMALLEST_BLOCK: u64 = 1 << 20;
/// Larger blocks would merge few more draws, and take whole milliseconds to create and free.
pub(crate) const LARGEST_BLOCK: u64 = 16 << 20;
/// A buffer above this gets a block of its own.
const LARGEST_SHARED: u64 = LARGEST_BLOCK / 4;
/// Blocks are sized for about this many homes, as their range tables cannot grow.
const HOMES_PER_BLOCK: u64 = 16_384;
const BUFFER_POOLS: [Pool; 4] = [Pool::DeviceLocal, Pool::Managed, Pool::HostVisible, Pool::Readback];

pub(crate) struct Request<'a> {
    pub pool: Pool,
    pub size: u64,
    /// A power of two.
    pub align: u64,
    /// The memory comes back within a few batches, so it may use the budget's headroom.
    pub fleeting: bool,
    /// Compaction asks, so an empty block will not do: it would be the next to be emptied.
    pub moving: bool,
    pub name: Option<&'a str>,
}

/// The storage of one buffer.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub place: Place,
    /// Null unless the block is mapped.
    pub mapped: *mut u8,
    /// Bytes charged to the block, padding included.
    pub len: u32,
    range: Option<Allocation>,
    pub coherent: bool,
    /// Mapped, and fast for the host to read.
    pub readable: bool,
}

impl Slot {
    /// Two homes must not share an atom: flushing one could undo the device's writes to the other.
    #[inline]
    fn unit(&self, atom: u64) -> u64 {
        if self.block.coherent || self.block.mapped.is_null() { UNIT } else { atom.max(UNIT) }
    }

    fn is_spare(&self) -> bool {
        // A loader may still be filling a block that it shares.
        self.used == 0 && !matches!(self.pool, Pool::Staging | Pool::Windows) && Arc::strong_count(&self.block) == 1
    }

    #[inline(always)]
    fn occupy(&mut self, place: Place, len: u64, range: Option<Allocation>, pool: Pool) -> Home {
        (self.used, self.homes, self.idle) = (self.used + len, self.homes + 1, 0);
        let Block { mapped, coherent, cached, .. } = *self.block;
        Home {
            place,
            mapped: if mapped.is_null() { mapped } else { mapped.wrapping_add(place.offset as usize) },
            len: len as u32,
            range,
            coherent,
            readable: !mapped.is_null() && (cached || pool == Pool::Readback),
        }
    }

    #[inline(always)]
    fn share(&mut self, block: u32, request: &Request, atom: u64) -> Option<Home> {
        let (unit, align) = (self.unit(atom), request.align.max(self.unit(atom)));
        // The search only finds holes of a whole size class, so a home takes one: its hole then suits its like.
        let units = min_allocator_size(((request.size.max(1) + align - 1) >> unit.trailing_zeros()) as u32);
        let range = self.ranges.as_mut().filter(|_| !self.draining)?.allocate(units)?;
        let offset = (u64::from(range.offset) * unit + align - 1) & !(align - 1);
        Some(self.occupy(Place { block, offset }, u64::from(units) * unit, Some(range), request.pool))
    }
}

impl Memory {
    /// A home beside the pool's last one, so that draws of buffers made together can share a bind.
    #[inline(always)]
    pub fn place_nearby(&mut self, request: &Request) -> Option<Home> {
        let block = self.current[request.pool as usize].filter(|_| request.size <= LARGEST_SHARED)?;
        let atom = self.heaps.device.caps.atom;
        self.slot_mut(block).share(block, request, atom)
    }

    /// A home in a shared block that exists, and that `suits`.
    pub fn place_in_blocks(&mut self, request: &Request, suits: impl Fn(&Slot) -> bool) -> Option<Home> {
        let atom = self.heaps.device.caps.atom;
        let mut slots = (0..).zip(&mut self.slots).filter_map(|(index, slot)| Some((index, slot.as_mut()?)));
        slots.find_map(|(index, slot)| if suits(slot) { slot.share(index, request, atom) } else { None })
    }

    /// A home in memory type `kind`; `None` if there is no room there.
    pub fn place(&mut self, request: &Request, kind: u32) -> Result<Option<Home>> {
        let home = if request.size > LARGEST_SHARED {
            self.place_alone(request, kind)?
        } else {
            self.place_shared(request, kind)?
        };
        if home.is_none() && !request.moving {
            self.stop_draining();
        }
        // Under pressure, pools of one memory type share their blocks.
        Ok(home.or_else(|| self.place_in_blocks(request, |slot| slot.block.kind == kind)))
    }

    fn place_alone(&mut self, request: &Request, kind: u32) -> Result<Option<Home>> {
        let size = request.size.next_multiple_of(64 << 10);
        let fits = |slot: &Slot| {
            let similar = (size..=size + size / 4).contains(&slot.block.size);
            similar && slot.block.kind == kind && slot.ranges.is_none() && slot.is_spare()
        };
        let spare = self.slots().find(|(_, slot)| fits(slot)).map(|(index, _)| index);
        let block = if spare.is_some() { spare } else { self.grow(request, kind, [size].into_iter())? };
        Ok(block.map(|block| {
            let slot = self.slot_mut(block);
            slot.pool = request.pool;
            slot.occupy(Place { block, offset: 0 }, slot.block.size, None, request.pool)
        }))
    }

    fn place_shared(&mut self, request: &Request, kind: u32) -> Result<Option<Home>> {
        let ours = |slot: &Slot| {
            let open = slot.ranges.is_some() && !slot.draining && !(request.moving && slot.used == 0);
            open && slot.pool == request.pool && slot.block.kind == kind
        };
        let mut home = self.place_in_blocks(request, ours);
        if home.is_none() {
            let (mut reserved, mut used, mut homes) = (0, request.size.max(UNIT), 1);
            for (_, slot) in self.slots().filter(|(_, slot)| ours(slot)) {
                (reserved, used, homes) = (reserved + slot.block.size, used + slot.used, homes + slot.homes);
            }
            let least = (request.size + request.align - UNIT).next_power_of_two().max(SMALLEST_BLOCK / 16);
            let wanted = reserved.min(used / homes * HOMES_PER_BLOCK).next_power_of_two();
            let wanted = wanted.clamp(SMALLEST_BLOCK, LARGEST_BLOCK).max(least);
            let sizes = std::iter::successors(Some(wanted), |size| Some(size / 2)).take_while(|size| *size >= least);
            if let Some(block) = self.grow(request, kind, sizes)? {
                let atom = self.heaps.device.caps.atom;
                let slot = self.slot_mut(block);
                let units = slot.block.size / slot.unit(atom);
                slot.ranges = Some(Allocator::with_max_allocs(units as u32, units.min(2 * HOMES_PER_BLOCK) as u32 + 4));
                home = slot.share(block, request, atom);
            }
        }
        // A fallback block is not made current: the first choice may have room again by the next call.
        if let Some(home) = home.filter(|_| self.heaps.types(request.pool)[0] == kind) {
            self.current[request.pool as usize] = Some(home.place.block);
        }
        Ok(home)
    }

    /// Takes over a range that a loader has filled.
    pub fn adopt(&mut self, block: Arc<Block>, pool: Pool, offset: u64, len: u64) -> Home {
        let known = self.slots().find(|(_, slot)| slot.block.id == block.id).map(|(index, _)| index);
        let block = known.unwrap_or_else(|| self.insert(block, pool));
        self.slot_mut(block).occupy(Place { block, offset }, len, None, pool)
    }

    /// The device must be done with the home.
    #[inline]
    pub fn free(&mut self, home: Home) {
        let slot = self.slot_mut(home.place.block);
        if let (Some(ranges), Some(range)) = (&mut slot.ranges, home.range) {
            ranges.free(range);
        }
        slot.used -= u64::from(home.len);
        slot.homes -= 1;
        if slot.used == 0 {
            (slot.draining, slot.pinned) = (false, false);
        }
    }

    /// Gives back up to `most` blocks that have been empty for `batches`, and says whether there were any.
    pub fn release_spares(&mut self, batches: u64, most: usize) -> bool {
        let mut released = 0;
        for index in 0..self.slots.len() {
            if released < most && self.slots[index].as_ref().is_some_and(|slot| slot.is_spare() && slot.idle >= batches)
            {
                self.release(index as u32);
                released += 1;
            }
        }
        released > 0
    }

    /// Once a batch: gives back a few of the blocks that have long been empty.
    pub fn age_spares(&mut self) {
        let mut spares = 0;
        for slot in self.slots.iter_mut().flatten().filter(|slot| slot.is_spare()) {
            slot.idle += 1;
            spares += 1;
        }
        self.release_spares(SPARE_BATCHES, 1 + spares / 16);
    }

    /// The sparsest block of `pool`, if the pool would be better off without it.
    fn wasteful_block(&self, pool: Pool) -> Option<u32> {
        let occupied = || self.slots().filter(|(_, slot)| slot.pool == pool && slot.used > 0);
        let kept = || occupied().filter(|(_, slot)| !slot.draining);
        let used: u64 = occupied().map(|(_, slot)| slot.used).sum();
        let reserved: u64 = kept().map(|(_, slot)| slot.block.size).sum();
        let movable = kept().filter(|(_, slot)| !slot.pinned && Arc::strong_count(&slot.block) == 1);
        let (index, slot) = movable.min_by_key(|(_, slot)| (slot.used << 16) / slot.block.size)?;
        // Either the other blocks can take everything, or one much smaller block can.
        let fits = reserved - slot.block.size >= used + used / 8 || reserved > 8 * used;
        (fits && slot.used < slot.block.size / 8 * 7 && reserved > 2 * SMALLEST_BLOCK).then_some(index)
    }

    pub fn is_wasteful(&self) -> bool {
        BUFFER_POOLS.into_iter().any(|pool| self.wasteful_block(pool).is_some())
    }

    /// Closes the sparsest blocks to new homes, until the rest are well used.
    pub fn start_draining(&mut self) {
        for pool in BUFFER_POOLS {
            while let Some(index) = self.wasteful_block(pool) {
                self.slot_mut(index).draining = true;
            }
        }
    }

    pub fn stop_draining(&mut self) {
        self.slots.iter_mut().flatten().for_each(|slot| slot.draining = false);
    }
}
