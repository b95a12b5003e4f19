//! A ready [`Engine`] for a renderer that has a queue but no frame loop of its own.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

use ash::prelude::VkResult;
use ash::vk;

use crate::device::until_done;
use crate::draw::InputState;
use crate::engine::{Batch, Engine, Pass, Resolved, Scope};
use crate::memory::BlockId;

/// The part of an engine that [`Frames`] cannot supply: its passes and pipelines.
///
/// # Safety
/// The duties of [`Pass`] hold, for the command buffers that `Frames` gives.
pub unsafe trait Renderer {
    /// Begins a render pass and sets the state that draws need. `resumed` means that this frame has had a pass before,
    /// whose picture must be loaded.
    fn begin_pass(&mut self, commands: vk::CommandBuffer, resumed: bool);

    /// Ends that pass.
    fn end_pass(&mut self, commands: vk::CommandBuffer);

    /// As [`Pass::pipeline`].
    fn pipeline(&mut self, program: u64, input: &InputState) -> VkResult<vk::Pipeline>;

    /// As [`Pass::bind_ranges`].
    fn bind_ranges(&mut self, commands: vk::CommandBuffer, program: u64, ranges: &[Resolved]) -> VkResult<()> {
        let _ = (commands, program);
        if ranges.is_empty() { Ok(()) } else { Err(vk::Result::ERROR_FEATURE_NOT_PRESENT) }
    }

    /// As [`Engine::retire_block`].
    fn retire_block(&mut self, block: BlockId) {
        let _ = block;
    }
}

#[derive(Default)]
struct Slot {
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    serial: u64,
    /// The batch's command buffers, until they have been given to the queue.
    unsent: Vec<vk::CommandBuffer>,
    /// An image to wait for and a semaphore to signal, if the frame is presented.
    presents: Option<[vk::Semaphore; 2]>,
}

/// Command buffers, fences and frame pacing around a [`Renderer`], which it dereferences to.
pub struct Frames<R> {
    device: ash::Device,
    queue: vk::Queue,
    family: u32,
    free: Vec<Slot>,
    open: Option<Slot>,
    in_flight: VecDeque<Slot>,
    in_pass: bool,
    resumed: bool,
    submitted: u64,
    completed: u64,
    presents: Option<[vk::Semaphore; 2]>,
    frames_in_flight: usize,
    held_back: bool,
    // Last, as it may own the device.
    renderer: R,
}

impl<R: Renderer> Frames<R> {
    /// Keeps two frames in flight: one that the device runs, and one being recorded.
    ///
    /// # Safety
    /// `queue` is of `family`, on a device that outlives the result. No other thread uses it during our calls.
    pub unsafe fn new(device: &ash::Device, queue: vk::Queue, family: u32, renderer: R) -> Self {
        Self {
            device: device.clone(),
            queue,
            family,
            free: Vec::new(),
            open: None,
            in_flight: VecDeque::new(),
            in_pass: false,
            resumed: false,
            submitted: 0,
            completed: 0,
            presents: None,
            frames_in_flight: 2,
            held_back: false,
            renderer,
        }
    }

    /// How many batches may be unfinished, the one being recorded included.
    pub fn set_frames_in_flight(&mut self, frames: usize) {
        self.frames_in_flight = frames.max(1);
    }

    /// For tests: gives the queue no batch until something waits for it, which exposes memory that is reused too early.
    pub fn hold_back(&mut self) {
        self.held_back = true;
    }

    /// Makes the batch that ends this frame wait for `acquired`, and signal `rendered`.
    ///
    /// # Safety
    /// Both are binary semaphores of this device, fit for that use until the batch completes.
    pub unsafe fn present_with(&mut self, acquired: vk::Semaphore, rendered: vk::Semaphore) {
        self.presents = Some([acquired, rendered]);
    }

    /// The command buffer, if a pass is open in it.
    #[inline]
    pub fn open_pass(&self) -> Option<vk::CommandBuffer> {
        self.open.as_ref().filter(|_| self.in_pass).map(|slot| slot.commands)
    }

    /// Throws away the commands recorded since the last batch. Writes to buffers are kept.
    ///
    /// # Safety
    /// Call [`Manager::forget_bindings`](crate::Manager::forget_bindings) before the next draw. No later command may
    /// rely on what the dropped ones would have done.
    pub unsafe fn drop_commands(&mut self) {
        self.free.extend(self.open.take());
        (self.in_pass, self.resumed) = (false, false);
    }

    #[inline(never)]
    fn begin(&mut self) -> VkResult<Slot> {
        let mut slot = self.free.pop().unwrap_or_default();
        let begun = self.begin_in(&mut slot);
        match begun {
            Ok(()) => Ok(slot),
            Err(result) => {
                self.free.push(slot);
                Err(result)
            }
        }
    }

    fn begin_in(&self, slot: &mut Slot) -> VkResult<()> {
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the device is live, and a free slot is in no batch.
        unsafe {
            if slot.pool == vk::CommandPool::null() {
                let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.family);
                slot.pool = self.device.create_command_pool(&info, None)?;
            }
            if slot.commands == vk::CommandBuffer::null() {
                let one = vk::CommandBufferAllocateInfo::default().command_pool(slot.pool).command_buffer_count(1);
                slot.commands = self.device.allocate_command_buffers(&one)?[0];
            }
            if slot.fence == vk::Fence::null() {
                slot.fence = self.device.create_fence(&Default::default(), None)?;
            }
            self.device.reset_fences(&[slot.fence])?;
            self.device.reset_command_pool(slot.pool, Default::default())?;
            self.device.begin_command_buffer(slot.commands, &once)
        }
    }
}

impl<R> Frames<R> {
    /// Gives the queue every batch up to `serial` that it has not had.
    fn send(&mut self, serial: u64) -> VkResult<()> {
        for slot in self.in_flight.iter_mut().filter(|slot| slot.serial <= serial && !slot.unsent.is_empty()) {
            let mut info = vk::SubmitInfo::default().command_buffers(&slot.unsent);
            if let Some(semaphores) = &slot.presents {
                info = info.wait_semaphores(&semaphores[..1]).signal_semaphores(&semaphores[1..]);
                info = info.wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS]);
            }
            // SAFETY: the command buffers are complete, and the fence has been reset.
            unsafe { self.device.queue_submit(self.queue, &[info], slot.fence) }?;
            slot.unsent.clear();
        }
        Ok(())
    }

    fn finish(&mut self, serial: u64) -> VkResult<()> {
        self.send(serial)?;
        while let Some(slot) = self.in_flight.front().filter(|slot| slot.serial <= serial) {
            // SAFETY: the fence has been submitted.
            unsafe { self.device.wait_for_fences(&[slot.fence], true, u64::MAX) }?;
            self.retire_oldest();
        }
        Ok(())
    }

    fn retire_oldest(&mut self) {
        if let Some(slot) = self.in_flight.pop_front() {
            self.completed = slot.serial;
            self.free.push(slot);
        }
    }
}

// SAFETY: the command buffer is recording and in the scope asked for; the renderer vouches for the rest.
unsafe impl<R: Renderer> Pass for Frames<R> {
    #[inline]
    fn commands(&mut self, scope: Scope) -> VkResult<vk::CommandBuffer> {
        let commands = match &self.open {
            Some(slot) => slot.commands,
            None => self.begin().map(|slot| self.open.insert(slot).commands)?,
        };
        match (scope, self.in_pass) {
            (Scope::InsidePass, false) => {
                self.renderer.begin_pass(commands, std::mem::replace(&mut self.resumed, true))
            }
            (Scope::OutsidePass, true) => self.renderer.end_pass(commands),
            _ => {}
        }
        self.in_pass = scope == Scope::InsidePass;
        Ok(commands)
    }

    fn pipeline(&mut self, program: u64, input: &InputState) -> VkResult<vk::Pipeline> {
        self.renderer.pipeline(program, input)
    }

    #[inline]
    fn bind_ranges(&mut self, commands: vk::CommandBuffer, program: u64, ranges: &[Resolved]) -> VkResult<()> {
        self.renderer.bind_ranges(commands, program, ranges)
    }
}

// SAFETY: batches go to one queue in order, and count as finished only once their fence has signalled.
unsafe impl<R: Renderer> Engine for Frames<R> {
    fn submit(&mut self, batch: Batch) -> VkResult<()> {
        let commands = self.commands(Scope::OutsidePass)?;
        let mut slot = self.open.take().unwrap_or_default();
        (slot.serial, slot.presents) = (batch.serial, self.presents.take_if(|_| batch.cut.is_none()));
        slot.unsent.clear();
        slot.unsent.extend(batch.around([commands]));
        let send_now = !self.held_back || slot.presents.is_some();
        self.in_flight.push_back(slot);
        // SAFETY: it is recording, outside a pass.
        let ended = unsafe { self.device.end_command_buffer(commands) };
        if let Err(result) = ended.and_then(|()| if send_now { self.send(batch.serial) } else { Ok(()) }) {
            self.free.extend(self.in_flight.pop_back());
            return Err(result);
        }
        self.submitted = batch.serial;
        self.resumed &= batch.cut.is_some();
        Ok(())
    }

    /// This is also where frames are paced, since the manager asks right after each submission.
    fn completed(&mut self) -> VkResult<u64> {
        self.finish((self.submitted + 1).saturating_sub(self.frames_in_flight as u64))?;
        while let Some(slot) = self.in_flight.front().filter(|slot| slot.unsent.is_empty())
            // SAFETY: the fence has been submitted.
            && unsafe { self.device.get_fence_status(slot.fence) }?
        {
            self.retire_oldest();
        }
        Ok(self.completed)
    }

    fn wait(&mut self, serial: u64) -> VkResult<()> {
        self.finish(serial)
    }

    fn retire_block(&mut self, block: BlockId) {
        self.renderer.retire_block(block);
    }
}

impl<R> Deref for Frames<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.renderer
    }
}

impl<R> DerefMut for Frames<R> {
    fn deref_mut(&mut self) -> &mut R {
        &mut self.renderer
    }
}

impl<R> Drop for Frames<R> {
    fn drop(&mut self) {
        // Whatever was held back may name objects that are gone by now.
        self.in_flight.iter_mut().filter(|slot| !slot.unsent.is_empty()).for_each(|slot| slot.serial = u64::MAX);
        if let Err(result) = until_done(|| self.finish(u64::MAX - 1)) {
            log::warn!(target: "stevedore", "waiting for the last frames failed with {result:?}");
        }
        for slot in self.free.iter().chain(&self.open).chain(&self.in_flight) {
            // SAFETY: the device has finished with them, or is lost; null handles are ignored.
            unsafe {
                self.device.destroy_fence(slot.fence, None);
                self.device.destroy_command_pool(slot.pool, None);
            }
        }
    }
}
