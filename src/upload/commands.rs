//! Records a batch's prologue and epilogue.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::kernel::BINDINGS;
use super::{Dispatch, Kernels, Level, Queue};
use crate::counters::Counters;
use crate::device::Device;
use crate::error::Result;
use crate::memory::Memory;

const SETS_PER_POOL: usize = 64;

/// Orders everything before against everything after, the host's reads included.
///
/// # Safety
/// `commands` is recording, outside a render pass.
pub(crate) unsafe fn full_barrier(device: &ash::Device, commands: vk::CommandBuffer) {
    let later = Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ;
    let barrier = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(later)];
    let (from, to) = (Stage::ALL_COMMANDS, Stage::ALL_COMMANDS | Stage::HOST);
    // SAFETY: the caller's duty.
    unsafe { device.cmd_pipeline_barrier(commands, from, to, Default::default(), &barrier, &[], &[]) };
}

/// The Vulkan objects of one batch. They are reused once it has completed.
pub(crate) struct Commands {
    device: Arc<Device>,
    pool: vk::CommandPool,
    buffers: Vec<vk::CommandBuffer>,
    descriptor_pools: Vec<vk::DescriptorPool>,
    sets: Vec<vk::DescriptorSet>,
    sets_used: usize,
    regions: Vec<vk::BufferCopy>,
    /// The last batch that was submitted with them.
    pub batch: u64,
}

struct Context<'a> {
    memory: &'a Memory,
    kernels: &'a Kernels,
    counters: &'a mut Counters,
}

impl Commands {
    pub fn new(device: Arc<Device>) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.info.queue_family);
        // SAFETY: the device is live and has this family.
        let pool = unsafe { device.create_command_pool(&info, None) }?;
        let (buffers, descriptor_pools, sets, regions) = Default::default();
        let mut commands = Self { device, pool, buffers, descriptor_pools, sets, sets_used: 0, regions, batch: 0 };
        let two = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(2);
        // SAFETY: the pool is ours alone.
        commands.buffers = unsafe { commands.device.allocate_command_buffers(&two) }?;
        Ok(commands)
    }

    /// The prologue and the epilogue, where there is work for them. `engine_wrote` asks for a closing barrier anyway.
    ///
    /// The last batch submitted with these objects must have completed.
    pub fn record(
        &mut self,
        queue: &Queue,
        memory: &Memory,
        kernels: &Kernels,
        counters: &mut Counters,
        engine_wrote: bool,
    ) -> Result<[Option<vk::CommandBuffer>; 2]> {
        // SAFETY: none of the pool's command buffers is pending.
        unsafe { self.device.reset_command_pool(self.pool, Default::default()) }?;
        self.sets_used = 0;
        let mut context = Context { memory, kernels, counters };
        let prologue = self.record_levels(0, queue.prologue.iter(), false, &mut context)?;
        let epilogue = [&queue.late_reads, &queue.landings].into_iter();
        Ok([prologue, self.record_levels(1, epilogue, engine_wrote, &mut context)?])
    }

    fn record_levels<'a>(
        &mut self,
        which: usize,
        levels: impl Iterator<Item = &'a Level>,
        always: bool,
        context: &mut Context,
    ) -> Result<Option<vk::CommandBuffer>> {
        let mut levels = levels.filter(|level| !level.is_empty()).peekable();
        if levels.peek().is_none() && !always {
            return Ok(None);
        }
        let commands = self.buffers[which];
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the command buffer has just been reset.
        unsafe { self.device.begin_command_buffer(commands, &once) }?;
        for level in levels {
            if !(level.transfers.is_empty() && level.fills.is_empty() && level.dispatches.is_empty()) {
                self.barrier(commands, context);
                self.transfers(commands, level, context);
                level.dispatches.iter().try_for_each(|dispatch| self.dispatch(commands, dispatch, context))?;
            }
            for scatter in &level.scatters {
                self.barrier(commands, context);
                self.dispatch(commands, scatter, context)?;
            }
        }
        self.barrier(commands, context);
        // SAFETY: it is recording.
        unsafe { self.device.end_command_buffer(commands) }?;
        Ok(Some(commands))
    }

    fn barrier(&self, commands: vk::CommandBuffer, context: &mut Context) {
        context.counters.barriers += 1;
        // SAFETY: it is recording, and never has a render pass.
        unsafe { full_barrier(&self.device, commands) };
    }

    fn transfers(
        &mut self,
        commands: vk::CommandBuffer,
        level: &Level,
        Context { memory, counters, .. }: &mut Context,
    ) {
        counters.copy_regions += (level.transfers.len() + level.fills.len()) as u64;
        for group in level.transfers.chunk_by(|a, b| (a.from.block, a.to.block) == (b.from.block, b.to.block)) {
            self.regions.clear();
            self.regions.extend(group.iter().map(|it| {
                counters.bytes_copied += it.len;
                vk::BufferCopy { src_offset: it.from.offset, dst_offset: it.to.offset, size: it.len }
            }));
            let (from, to) = (memory.handle(group[0].from.block), memory.handle(group[0].to.block));
            // SAFETY: the regions lie in live blocks, and in one level no destination overlaps another or a source.
            unsafe { self.device.cmd_copy_buffer(commands, from, to, &self.regions) };
        }
        for fill in &level.fills {
            counters.bytes_copied += fill.len;
            let word = u32::from_ne_bytes([fill.value; 4]);
            // SAFETY: the range is whole words of a live block.
            unsafe {
                self.device.cmd_fill_buffer(commands, memory.handle(fill.to.block), fill.to.offset, fill.len, word)
            };
        }
    }

    fn dispatch(&mut self, commands: vk::CommandBuffer, dispatch: &Dispatch, context: &mut Context) -> Result<()> {
        context.counters.dispatches += 1;
        let set = self.next_set(context.kernels)?;
        // A binding that the dispatch has no use for must still be valid. An output must not alias read-only bytes.
        let outputs = dispatch.outputs.map(|output| output.or(dispatch.outputs[0]));
        let mut bindings = [None].into_iter().chain(outputs).chain(dispatch.inputs);
        let buffers: [_; BINDINGS] = std::array::from_fn(|_| {
            let (place, range) = bindings.next().flatten().unwrap_or(dispatch.parameters);
            vk::DescriptorBufferInfo { buffer: context.memory.handle(place.block), offset: place.offset, range }
        });
        let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
        let (compute, layout) = (vk::PipelineBindPoint::COMPUTE, context.kernels.layout);
        // SAFETY: the set is not in use, every range is aligned and in a live block, and the pipeline has this layout.
        unsafe {
            self.device.update_descriptor_sets(&[write.buffer_info(&buffers)], &[]);
            self.device.cmd_bind_pipeline(commands, compute, dispatch.pipeline);
            self.device.cmd_bind_descriptor_sets(commands, compute, layout, 0, &[set], &[]);
            self.device.cmd_dispatch(commands, dispatch.groups, 1, 1);
        }
        Ok(())
    }

    fn next_set(&mut self, kernels: &Kernels) -> Result<vk::DescriptorSet> {
        if self.sets_used == self.sets.len() {
            let descriptor_count = (SETS_PER_POOL * BINDINGS) as u32;
            let sizes = [vk::DescriptorPoolSize { ty: vk::DescriptorType::STORAGE_BUFFER, descriptor_count }];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(SETS_PER_POOL as u32).pool_sizes(&sizes);
            // SAFETY: the device is live.
            let pool = unsafe { self.device.create_descriptor_pool(&info, None) }?;
            self.descriptor_pools.push(pool);
            let layouts = [kernels.set_layout; SETS_PER_POOL];
            let all = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            // SAFETY: the pool is ours alone, and the layout exists because a pipeline does.
            self.sets.extend(unsafe { self.device.allocate_descriptor_sets(&all) }?);
        }
        self.sets_used += 1;
        Ok(self.sets[self.sets_used - 1])
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        // SAFETY: the manager has waited for its last batch.
        unsafe {
            self.descriptor_pools.iter().for_each(|pool| self.device.destroy_descriptor_pool(*pool, None));
            self.device.destroy_command_pool(self.pool, None);
        }
    }
}
