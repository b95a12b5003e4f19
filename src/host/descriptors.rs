//! Descriptor sets for draws' ranges: one for each combination of blocks and sizes, steered by dynamic offsets.

use ash::prelude::VkResult;
use ash::vk;
use rustc_hash::FxHashMap;

use super::Pipelines;
use crate::{BlockId, Resolved};

const SETS_PER_POOL: u32 = 64;

/// One program's sets. Dropping it destroys them, so the device must be alive and done with them.
pub(super) struct RangeSets {
    device: ash::Device,
    pools: Vec<vk::DescriptorPool>,
    free: Vec<vk::DescriptorSet>,
    sets: FxHashMap<Vec<(BlockId, u64)>, vk::DescriptorSet>,
    key: Vec<(BlockId, u64)>,
    offsets: Vec<u32>,
}

impl RangeSets {
    pub fn new(device: &ash::Device) -> Self {
        let (pools, free, sets, key, offsets) = Default::default();
        Self { device: device.clone(), pools, free, sets, key, offsets }
    }

    pub fn bind(&mut self, commands: vk::CommandBuffer, program: &Pipelines, ranges: &[Resolved]) -> VkResult<()> {
        if ranges.len() != program.range_types().count() {
            return Err(vk::Result::ERROR_VALIDATION_FAILED_EXT);
        } else if ranges.is_empty() {
            return Ok(());
        }
        self.key.clear();
        self.key.extend(ranges.iter().map(|range| (range.block, range.size)));
        self.offsets.clear();
        self.offsets.extend(ranges.iter().map(|range| range.offset as u32));
        let set = match self.sets.get(&self.key) {
            Some(set) => *set,
            None => self.create(program, ranges)?,
        };
        // SAFETY: the command buffer is recording, and each offset plus its size lies within its block.
        unsafe {
            self.device.cmd_bind_descriptor_sets(
                commands,
                vk::PipelineBindPoint::GRAPHICS,
                program.layout,
                1,
                &[set],
                &self.offsets,
            )
        };
        Ok(())
    }

    fn create(&mut self, program: &Pipelines, ranges: &[Resolved]) -> VkResult<vk::DescriptorSet> {
        if self.free.is_empty() {
            let sizes = Vec::from_iter(
                program.range_types().map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: SETS_PER_POOL }),
            );
            let layouts = [program.set_layouts[1]; SETS_PER_POOL as usize];
            // SAFETY: the device is live, and the pool has room for these sets.
            unsafe {
                let info = vk::DescriptorPoolCreateInfo::default().max_sets(SETS_PER_POOL).pool_sizes(&sizes);
                let pool = self.device.create_descriptor_pool(&info, None)?;
                self.pools.push(pool);
                let all = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
                self.free = self.device.allocate_descriptor_sets(&all)?;
            }
        }
        let set = self.free.pop().unwrap_or_default();
        for ((binding, kind), range) in (0..).zip(program.range_types()).zip(ranges) {
            let buffer = [vk::DescriptorBufferInfo { buffer: range.buffer, offset: 0, range: range.size }];
            let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding).descriptor_type(kind);
            // SAFETY: a free set is in no batch.
            unsafe { self.device.update_descriptor_sets(&[write.buffer_info(&buffer)], &[]) };
        }
        self.sets.insert(self.key.clone(), set);
        Ok(set)
    }

    /// A batch that used such a set used the block too, so it has completed.
    pub fn retire(&mut self, block: BlockId) {
        self.free.extend(self.sets.extract_if(|key, _| key.iter().any(|range| range.0 == block)).map(|(_, set)| set));
    }
}

impl Drop for RangeSets {
    fn drop(&mut self) {
        // SAFETY: see the type.
        self.pools.iter().for_each(|pool| unsafe { self.device.destroy_descriptor_pool(*pool, None) });
    }
}
