//! The staged-upload queue: what the device does for us around the engine's commands.
//!
//! Work is sorted into *levels* with one barrier between them. Within a level nothing depends on anything else, and no
//! byte is written twice.

mod commands;
mod kernel;
mod scatter;

use ash::vk;

pub(crate) use commands::{Commands, full_barrier};
pub(crate) use kernel::{KERNEL_INPUTS, KERNEL_OUTPUTS, Kernel, Kernels, WORKGROUP};
pub(crate) use scatter::Stager;

use crate::memory::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    pub from: Place,
    pub to: Place,
    pub len: u64,
    /// Bytes of padding after the destination, which may be overwritten to join two transfers.
    pub slack: u32,
}

#[derive(Clone, Copy, Debug)]
struct Fill {
    to: Place,
    len: u64,
    value: u8,
}

/// A storage descriptor: an aligned place and a length.
pub(crate) type Binding = (Place, u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dispatch {
    pub pipeline: vk::Pipeline,
    pub groups: u32,
    pub parameters: Binding,
    pub outputs: [Option<Binding>; KERNEL_OUTPUTS],
    pub inputs: [Option<Binding>; KERNEL_INPUTS],
}

#[derive(Default)]
pub(crate) struct Level {
    transfers: Vec<Transfer>,
    fills: Vec<Fill>,
    pub dispatches: Vec<Dispatch>,
    /// Dispatches that stand for transfers. Each binds a whole block, so each gets a barrier of its own.
    scatters: Vec<Dispatch>,
}

impl Transfer {
    /// Takes in `next` if it continues this one on both sides.
    #[inline]
    fn absorb(&mut self, next: &Self) -> bool {
        let step = next.to.offset.wrapping_sub(self.to.offset);
        let joins = step.wrapping_sub(self.len) <= u64::from(self.slack)
            && next.to.block == self.to.block
            && next.from == self.from.plus(step);
        if joins {
            (self.len, self.slack) = (step + next.len, next.slack);
        }
        joins
    }
}

impl Level {
    #[inline]
    pub fn transfer(&mut self, transfer: Transfer) {
        if transfer.len > 0 && !self.transfers.last_mut().is_some_and(|last| last.absorb(&transfer)) {
            self.transfers.push(transfer);
        }
    }

    /// Vulkan fills whole words only, so the odd ends are copied from `word`, which holds `value` four times.
    pub fn fill(&mut self, to: Place, len: u64, value: u8, word: Place) {
        let head = (to.offset.wrapping_neg() % 4).min(len);
        let middle = (len - head) / 4 * 4;
        self.transfer(Transfer { from: word, to, len: head, slack: 0 });
        self.transfer(Transfer { from: word, to: to.plus(head + middle), len: len - head - middle, slack: 0 });
        if middle > 0 {
            self.fills.push(Fill { to: to.plus(head), len: middle, value });
        }
    }

    /// Groups the transfers by pair of blocks, and joins those that continue each other.
    fn sort(&mut self) {
        self.transfers.sort_unstable_by_key(|transfer| (transfer.from.block, transfer.to.block, transfer.to.offset));
        self.transfers.dedup_by(|next, last| last.absorb(next));
    }

    fn is_empty(&self) -> bool {
        self.transfers.is_empty() && self.fills.is_empty() && self.dispatches.is_empty() && self.scatters.is_empty()
    }

    pub fn clear(&mut self) {
        self.transfers.clear();
        self.fills.clear();
        self.dispatches.clear();
        self.scatters.clear();
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Runs before the engine's commands.
    prologue: Vec<Level>,
    /// Runs after them: reads of what the engine wrote.
    pub late_reads: Level,
    /// Runs last: bytes that are newer than their homes go there.
    pub landings: Level,
}

impl Queue {
    /// The level whose work may read what the first `after` levels wrote.
    #[inline]
    pub fn level(&mut self, after: u32) -> &mut Level {
        if self.prologue.len() <= after as usize {
            self.prologue.resize_with(after as usize + 1, Level::default);
        }
        &mut self.prologue[after as usize]
    }

    pub fn levels_mut(&mut self) -> impl Iterator<Item = &mut Level> {
        self.prologue.iter_mut().chain([&mut self.late_reads, &mut self.landings])
    }

    pub fn clear(&mut self) {
        // A long chain of copies must not slow every later batch.
        let used = self.prologue.iter().rposition(|level| !level.is_empty()).map_or(0, |last| last + 1);
        self.prologue.truncate(used.max(4));
        self.levels_mut().for_each(Level::clear);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer(from: u64, to: u64, len: u64, slack: u32) -> Transfer {
        Transfer { from: Place { block: 0, offset: from }, to: Place { block: 1, offset: to }, len, slack }
    }

    #[test]
    fn transfers_join_only_across_padding() {
        let mut level = Level::default();
        for next in [transfer(64, 1064, 10, 0), transfer(0, 1000, 48, 16), transfer(80, 1080, 4, 0)] {
            level.transfer(next);
        }
        level.sort();
        assert_eq!(level.transfers, [transfer(0, 1000, 74, 0), transfer(80, 1080, 4, 0)]);
    }
}
