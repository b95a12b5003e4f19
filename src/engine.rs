//! What we need from an engine. The engine keeps its queues, passes, pipelines and command buffers.

use ash::prelude::VkResult;
use ash::vk;

use crate::draw::InputState;
use crate::error::CutReason;
use crate::memory::{BlockId, Memory, Place};

/// Where a command must be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Inside a render pass, with the state that a draw needs.
    InsidePass,
    /// Outside any render pass.
    OutsidePass,
}

/// A command buffer that we can record draws into.
///
/// # Safety
/// - [`Self::commands`] returns a recording command buffer of the manager's device, in the scope asked for. It is part
///   of the next [`Batch`] or is never run, and nothing else uses it until the manager hands it back.
/// - Each pipeline is made from the given input state, suits the open pass, and lives until the batch has completed.
/// - All else that the program needs (descriptors, push constants, dynamic state) is set when these calls return `Ok`.
/// - After binding a graphics pipeline, vertex or index buffers, or the descriptors of [`Self::bind_ranges`] yourself,
///   or executing secondary command buffers, or opening a pass that needs other pipelines, or resetting the command
///   buffer, you call [`Manager::forget_bindings`](crate::Manager::forget_bindings).
pub unsafe trait Pass {
    /// Begins or ends a render pass if `scope` needs that. Called before the first draw of a batch, and again whenever
    /// the engine has had its command buffer back. After a cut, the pass must load what was drawn before it.
    fn commands(&mut self, scope: Scope) -> VkResult<vk::CommandBuffer>;

    /// The pipeline for a [`Program::key`](crate::Program::key) and an input state. Called only when either changes.
    fn pipeline(&mut self, program: u64, input: &InputState) -> VkResult<vk::Pipeline>;

    /// Binds a draw's uniform ranges, followed by its storage ranges. Called only when they or the program change.
    fn bind_ranges(&mut self, commands: vk::CommandBuffer, program: u64, ranges: &[Resolved]) -> VkResult<()> {
        let _ = (commands, program);
        if ranges.is_empty() { Ok(()) } else { Err(vk::Result::ERROR_FEATURE_NOT_PRESENT) }
    }
}

/// A queue that runs batches. [`Frames`](crate::Frames) is a ready one.
///
/// # Safety
/// - If [`Self::submit`] returns `Ok`, it has submitted the batch's command buffers, in order, to one queue of the
///   manager's family (or will before waiting for them). If it fails, it has submitted none of them.
/// - [`Self::completed`] and [`Self::wait`] report only batches that the device has finished.
pub unsafe trait Engine: Pass {
    /// Ends any open pass and submits [`Batch::around`] the engine's own commands.
    ///
    /// To drop a frame, leave your own commands out: ours must still run.
    fn submit(&mut self, batch: Batch) -> VkResult<()>;

    /// The highest serial that the device has finished, or 0; for example a timeline semaphore's value.
    fn completed(&mut self) -> VkResult<u64>;

    /// Blocks until the device has finished batch `serial`.
    fn wait(&mut self, serial: u64) -> VkResult<()>;

    /// The block is gone and no batch uses it: drop the descriptor sets that name it.
    fn retire_block(&mut self, block: BlockId) {
        let _ = block;
    }
}

/// The work between two hand-ins: usually a frame.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// One more than the last batch's; the first is 1.
    pub serial: u64,
    /// Uploads that the engine's commands need. It runs before them.
    pub prologue: Option<vk::CommandBuffer>,
    /// Writes that the engine's commands must not see. It runs after them.
    pub epilogue: Option<vk::CommandBuffer>,
    /// `Some` if the frame goes on after this batch.
    pub cut: Option<CutReason>,
}

impl Batch {
    /// The prologue, `commands` and the epilogue, in the order to submit them.
    pub fn around(
        &self,
        commands: impl IntoIterator<Item = vk::CommandBuffer>,
    ) -> impl Iterator<Item = vk::CommandBuffer> {
        self.prologue.into_iter().chain(commands).chain(self.epilogue)
    }
}

/// Where some bytes are on the device. It holds for the open batch only, and is aligned for any descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// Names `buffer` for good, unlike its handle.
    pub block: BlockId,
    /// Shared with other buffers: keep within the range.
    pub buffer: vk::Buffer,
    /// Fits a dynamic offset's `u32`.
    pub offset: u64,
    /// In bytes.
    pub size: u64,
}

impl Resolved {
    #[inline]
    pub(crate) fn new(memory: &Memory, place: Place, size: u64) -> Self {
        let block = &memory.slot(place.block).block;
        Self { block: block.id, buffer: block.buffer, offset: place.offset, size }
    }
}
