//! Memory that lasts for one batch: handed out by bumping a cursor, and recycled when the batch completes.

use super::{Memory, Place, Pool, Request, SPARE_BATCHES};
use crate::error::{Error, Result};

const SMALLEST_CHUNK: u64 = 256 << 10;
/// Chunks double up to this; a larger request gets a chunk of its size.
const LARGEST_CHUNK: u64 = 32 << 20;

struct Chunk {
    block: u32,
    size: u64,
    /// The last batch to use it.
    batch: u64,
    /// The last batch that would not have been as well off with a much smaller one.
    needed: u64,
}

pub(crate) struct Ring {
    pool: Pool,
    chunks: Vec<Chunk>,
    /// The open chunk, with its block, cursor and size.
    open: Option<usize>,
    next: Place,
    end: u64,
    /// Bytes that the open batch took from chunks now closed.
    taken: u64,
    taken_last_batch: u64,
    pub limit: u64,
}

impl Ring {
    pub fn new(pool: Pool, limit: u64) -> Self {
        Self {
            pool,
            chunks: Vec::new(),
            open: None,
            next: Place::default(),
            end: 0,
            taken: 0,
            taken_last_batch: 0,
            limit,
        }
    }

    /// `len` bytes (at least one) at an offset no lower than `lowest`, and equal to `phase` modulo `align`.
    #[inline]
    pub fn bump(&mut self, len: u64, align: u64, phase: u64, lowest: u64) -> Option<Place> {
        let from = self.next.offset.max(lowest);
        let offset = from + (phase.wrapping_sub(from) & (align - 1));
        (offset + len <= self.end).then(|| {
            self.next.offset = offset + len;
            Place { offset, ..self.next }
        })
    }

    pub fn is_unused(&self) -> bool {
        self.open.is_none() && self.taken == 0
    }

    /// Opens a chunk of at least `least` bytes for batch `open`.
    #[cold]
    pub fn refill(&mut self, memory: &mut Memory, least: u64, open: u64, completed: u64) -> Result<()> {
        self.close_chunk(memory);
        // Aiming at what the last batch took lets a steady frame live in one chunk.
        let aim = self.taken_last_batch.saturating_sub(self.taken).max(least);
        // A chunk that has long been too large is left to be released.
        let outgrown = |chunk: &Chunk| chunk.needed + SPARE_BATCHES <= open && chunk.size > SMALLEST_CHUNK.max(4 * aim);
        let free = self
            .chunks
            .iter()
            .enumerate()
            .filter(|(_, chunk)| chunk.batch <= completed && chunk.size >= least && !outgrown(chunk));
        let best = free.min_by_key(|(_, chunk)| (chunk.size < aim, chunk.size.abs_diff(aim))).map(|(index, _)| index);
        let index = match best {
            Some(index) => index,
            None => {
                let wanted = aim.max(self.taken).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
                let mut grown = self.grow(memory, least, wanted, open)?;
                if !grown {
                    self.release(memory, |chunk| chunk.batch <= completed);
                    grown = self.grow(memory, least, wanted, open)?;
                }
                if !grown {
                    let what = if self.pool == Pool::Staging { "staging memory" } else { "window memory" };
                    return Err(Error::OutOfMemory { what, bytes: least });
                }
                self.chunks.len() - 1
            }
        };
        let chunk = &mut self.chunks[index];
        chunk.batch = open;
        (self.open, self.next, self.end) = (Some(index), Place { block: chunk.block, offset: 0 }, chunk.size);
        Ok(())
    }

    fn grow(&mut self, memory: &mut Memory, least: u64, wanted: u64, open: u64) -> Result<bool> {
        // Steps of an eighth let a need that creeps up reuse its chunks for a while.
        let least = least.next_multiple_of((least.next_power_of_two() / 16).max(SMALLEST_CHUNK / 4));
        let room = self.limit.saturating_sub(self.chunks.iter().map(|chunk| chunk.size).sum());
        let room = room.min(memory.heaps.device.caps.max_buffer_size);
        let sizes = [wanted.max(least), least].into_iter().filter(|size| *size <= room);
        let request = Request { pool: self.pool, size: least, align: 1, fleeting: true, moving: false, name: None };
        for rank in 0..memory.heaps.types(self.pool).len() {
            if let Some(block) = memory.grow(&request, memory.heaps.types(self.pool)[rank], sizes.clone())? {
                self.chunks.push(Chunk { block, size: memory.slot(block).block.size, batch: open, needed: open });
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Queues the open chunk's bytes for a flush, and takes no more from it.
    pub fn close_chunk(&mut self, memory: &mut Memory) {
        if let Some(index) = self.open.take() {
            let (chunk, used) = (&mut self.chunks[index], self.next.offset);
            if used >= chunk.size / 4 || chunk.size <= SMALLEST_CHUNK {
                chunk.needed = chunk.batch;
            }
            memory.slot_mut(chunk.block).used = used;
            if self.pool == Pool::Staging {
                memory.will_write(Place { offset: 0, ..self.next }, used);
            }
            (self.taken, self.end) = (self.taken + used, 0);
        }
    }

    /// Called with no chunk open, once batch `ended` has been submitted.
    pub fn end_batch(&mut self, memory: &mut Memory, ended: u64, completed: u64) {
        self.taken_last_batch = std::mem::take(&mut self.taken);
        for chunk in self.chunks.iter().filter(|chunk| chunk.batch <= completed) {
            memory.slot_mut(chunk.block).used = 0;
        }
        self.release(memory, |chunk| chunk.batch <= completed && chunk.needed + SPARE_BATCHES <= ended);
    }

    /// Gives back every chunk that the device is done with.
    pub fn trim(&mut self, memory: &mut Memory, completed: u64) {
        self.release(memory, |chunk| chunk.batch <= completed);
    }

    fn release(&mut self, memory: &mut Memory, unwanted: impl Fn(&Chunk) -> bool) {
        self.chunks.extract_if(.., |chunk| unwanted(chunk)).for_each(|chunk| memory.release(chunk.block));
        self.open = self.open.and_then(|_| self.chunks.iter().position(|chunk| chunk.block == self.next.block));
    }
}
