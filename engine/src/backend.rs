//! The engine's side of the conversation: its queue, its command buffers, and two frames in flight.

use ash::prelude::VkResult;
use ash::vk;
use stevedore::{Batch, BlockId, DeviceInfo, Engine, InputState, Pass, Resolved, Scope};

use crate::programs::Programs;
use crate::target::{SIZE, Target};

const FRAMES_IN_FLIGHT: u64 = 2;

pub struct Backend {
    pub device: ash::Device,
    pub target: Target,
    pub programs: Programs,
    queue: vk::Queue,
    pool: vk::CommandPool,
    /// Batch n uses slot n modulo their number.
    slots: Vec<(vk::CommandBuffer, vk::Fence)>,
    submitted: u64,
    completed: u64,
    /// `None` until the open batch's command buffer has begun.
    scope: Option<Scope>,
    cleared: bool,
}

impl Backend {
    /// # Safety
    /// The handles outlive the result. The picture is allocated through `real`.
    pub unsafe fn new(info: &DeviceInfo, real: &DeviceInfo) -> VkResult<Self> {
        let (device, (target, programs, pool, slots)) = (&info.device, Default::default());
        // SAFETY: the caller's duty. If anything fails, dropping `backend` destroys what exists.
        unsafe {
            let queue = device.get_device_queue(info.queue_family, 0);
            let mut backend = Self {
                device: device.clone(),
                target,
                programs,
                queue,
                pool,
                slots,
                submitted: 0,
                completed: 0,
                scope: None,
                cleared: false,
            };
            backend.target.create(real)?;
            backend.programs.create(device)?;
            let pool = vk::CommandPoolCreateInfo::default().flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
            backend.pool = device.create_command_pool(&pool.queue_family_index(info.queue_family), None)?;
            let buffers = vk::CommandBufferAllocateInfo::default()
                .command_pool(backend.pool)
                .command_buffer_count(FRAMES_IN_FLIGHT as u32);
            for commands in device.allocate_command_buffers(&buffers)? {
                backend.slots.push((commands, device.create_fence(&Default::default(), None)?));
            }
            Ok(backend)
        }
    }

    fn slot(&self, serial: u64) -> (vk::CommandBuffer, vk::Fence) {
        self.slots[(serial % FRAMES_IN_FLIGHT) as usize]
    }
}

// SAFETY: the command buffer is recording in the scope asked for, and the pipelines suit both passes.
unsafe impl Pass for Backend {
    fn commands(&mut self, scope: Scope) -> VkResult<vk::CommandBuffer> {
        let (commands, _) = self.slot(self.submitted + 1);
        // SAFETY: the slot's last batch has finished, and `self.scope` says what the command buffer is doing.
        unsafe {
            if self.scope.is_none() {
                self.wait((self.submitted + 1).saturating_sub(FRAMES_IN_FLIGHT))?;
                self.device.begin_command_buffer(commands, &Default::default())?;
            }
            match (self.scope.replace(scope) == Some(Scope::InsidePass), scope) {
                (true, Scope::OutsidePass) => self.device.cmd_end_render_pass(commands),
                (false, Scope::InsidePass) => {
                    let (pass, black) = (
                        self.target.passes[usize::from(std::mem::replace(&mut self.cleared, true))],
                        [vk::ClearValue::default()],
                    );
                    let begin =
                        vk::RenderPassBeginInfo::default().render_pass(pass).framebuffer(self.target.framebuffer);
                    self.device.cmd_begin_render_pass(
                        commands,
                        &begin.render_area(SIZE.into()).clear_values(&black),
                        vk::SubpassContents::INLINE,
                    );
                }
                _ => {}
            }
        }
        Ok(commands)
    }

    fn pipeline(&mut self, _: u64, input: &InputState) -> VkResult<vk::Pipeline> {
        self.programs.pipeline(&self.device, self.target.passes[0], input)
    }

    fn bind_ranges(&mut self, commands: vk::CommandBuffer, _: u64, ranges: &[Resolved]) -> VkResult<()> {
        // SAFETY: the manager passes the recording command buffer, and a range of the open batch.
        unsafe { self.programs.bind(&self.device, commands, vk::PipelineBindPoint::GRAPHICS, ranges[0]) }
    }
}

// SAFETY: batches go to one queue in order, and count as finished only once their fence has signalled.
unsafe impl Engine for Backend {
    fn submit(&mut self, batch: Batch) -> VkResult<()> {
        let (commands, fence) = (self.commands(Scope::OutsidePass)?, self.slot(batch.serial).1);
        self.scope = None;
        // SAFETY: the command buffer is outside a pass, and the fence's last batch has finished.
        unsafe {
            self.device.end_command_buffer(commands)?;
            self.device.reset_fences(&[fence])?;
            self.device.queue_submit(
                self.queue,
                &[vk::SubmitInfo::default().command_buffers(&Vec::from_iter(batch.around([commands])))],
                fence,
            )?;
        }
        self.submitted = batch.serial;
        self.cleared &= batch.cut.is_some();
        Ok(())
    }

    fn completed(&mut self) -> VkResult<u64> {
        // SAFETY: the fence has been submitted.
        let has_finished = |fence| unsafe { self.device.get_fence_status(fence) };
        while self.completed < self.submitted && has_finished(self.slot(self.completed + 1).1)? {
            self.completed += 1;
        }
        Ok(self.completed)
    }

    fn wait(&mut self, serial: u64) -> VkResult<()> {
        while self.completed < serial {
            // SAFETY: the fence has been submitted.
            unsafe { self.device.wait_for_fences(&[self.slot(self.completed + 1).1], true, u64::MAX) }?;
            self.completed += 1;
        }
        Ok(())
    }

    fn retire_block(&mut self, block: BlockId) {
        self.programs.retire(&self.device, block);
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        // SAFETY: the manager has waited for every batch.
        unsafe {
            self.slots.iter().for_each(|(_, fence)| self.device.destroy_fence(*fence, None));
            self.device.destroy_command_pool(self.pool, None);
            self.programs.destroy(&self.device);
            self.target.destroy(&self.device);
        }
    }
}
