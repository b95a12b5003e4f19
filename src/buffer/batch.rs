//! The end of a batch: its prologue and epilogue, and what its completion frees.

use ash::vk;

use super::Store;
use super::settle::slack;
use crate::error::Attempt;
use crate::span::Span;
use crate::upload::{Commands, Kernel};

impl Store {
    /// Records the open batch's prologue and epilogue. The batch stays open, and whole, until [`Self::end_batch`].
    pub fn record_batch(&mut self) -> Attempt<[Option<vk::CommandBuffer>; 2]> {
        self.queue.landings.clear();
        for at in 0..self.listed.len() {
            let index = self.listed[at] as usize;
            if self.records[index].pinned {
                self.commit_pinned(index, Span::NONE)?;
            }
            let record = &self.records[index];
            let Some(home) = record.home else { continue };
            for (span, piece) in record.pieces.iter().filter(|(_, piece)| !piece.is_lazy()) {
                let landings = &mut self.queue.landings;
                piece.send(span, home.place.plus(span.start), slack(span, record.size), |_| landings);
            }
        }
        self.scatter();
        self.staging.close_chunk(&mut self.memory);
        self.windows.close_chunk(&mut self.memory);
        self.memory.flush()?;

        let free = self.commands.iter().position(|commands| commands.batch <= self.clock.completed);
        let free = match free {
            Some(free) => free,
            None => {
                self.commands.push(Commands::new(self.device.clone())?);
                self.commands.len() - 1
            }
        };
        self.commands.swap(0, free);
        Ok(self.commands[0].record(&self.queue, &self.memory, &self.kernels, &mut self.counters, self.engine_wrote)?)
    }

    fn scatter(&mut self) {
        let (mut queue, mut regions) = (std::mem::take(&mut self.queue), std::mem::take(&mut self.scatter_regions));
        for level in queue.levels_mut() {
            level.scatter(self, &mut regions);
        }
        (self.queue, self.scatter_regions) = (queue, regions);
    }

    /// The engine has submitted what [`Self::record_batch`] gave it.
    pub fn end_batch(&mut self) {
        let clock = self.clock;
        self.commands[0].batch = clock.open;
        let mut listed = std::mem::take(&mut self.listed);
        for index in listed.drain(..) {
            let record = &mut self.records[index as usize];
            record.listed = false;
            record.drop_windows();
            let landed = record.pieces.iter().filter(|(_, piece)| !piece.is_lazy());
            let landed = landed.fold(Span::NONE, |hull, (span, _)| hull.hull(span));
            if !landed.is_empty() {
                record.note_device_write(landed, 0, clock);
                record.pieces.retain(|piece| piece.is_lazy());
                record.simplify();
            }
            self.note_rewrites(index as usize);
        }
        self.listed = listed;
        self.queue.clear();
        self.engine_wrote = false;
        self.staging.end_batch(&mut self.memory, clock.open, clock.completed);
        self.windows.end_batch(&mut self.memory, clock.open, clock.completed);
        self.loaders.return_slots(&self.inbox);
        self.counters.batches += 1;
        self.clock.open += 1;
    }

    /// The device has finished batch `serial`.
    pub fn complete(&mut self, serial: u64) {
        let serial = serial.min(self.clock.open - 1);
        self.clock.completed = self.clock.completed.max(serial);
        while let Some((_, home)) = self.retiring.pop_front_if(|(batch, _)| *batch <= serial) {
            self.retiring_bytes -= u64::from(home.len);
            self.memory.free(home);
        }
    }

    /// Whether handing the open batch in, and waiting for it, could free any memory.
    pub fn batch_holds_memory(&self) -> bool {
        !self.staging.is_unused() || !self.windows.is_unused() || !self.retiring.is_empty()
    }

    /// Sets the limits of the staging and window rings.
    pub fn limit_rings(&mut self, [staging, windows]: [u64; 2]) {
        (self.staging.limit, self.windows.limit) = (staging, windows);
    }

    /// Gives back all memory that nothing uses.
    pub fn trim(&mut self) {
        (0..self.records.len()).for_each(|index| self.drop_idle_derived(index, super::derived::RECENT));
        self.staging.trim(&mut self.memory, self.clock.completed);
        self.windows.trim(&mut self.memory, self.clock.completed);
        self.memory.release_spares(0, usize::MAX);
    }
}

impl crate::upload::Stager for Store {
    fn block_size(&self, block: u32) -> Option<u64> {
        Some(self.memory.slot(block).block.size).filter(|size| *size <= self.device.caps.max_storage_range)
    }

    fn stage_list(&mut self, list: &[u8]) -> Option<(vk::Pipeline, crate::memory::Place)> {
        Some((self.kernels.pipeline(Kernel::SCATTER).ok()?, self.stage(list).ok()?))
    }
}
