//! Pipelines, cached by input state, and descriptor sets, cached by block.

use std::collections::HashMap;

use ash::prelude::VkResult;
use ash::vk::{self, DescriptorType, ShaderStageFlags as Stage};
use stevedore::{BlockId, InputState, Resolved};

use crate::target::SIZE;

const MOST_SETS: u32 = 256;
/// The binding's number is its place here.
const BINDINGS: [DescriptorType; 2] = [DescriptorType::UNIFORM_BUFFER_DYNAMIC, DescriptorType::STORAGE_BUFFER_DYNAMIC];

#[derive(Default)]
pub struct Programs {
    module: vk::ShaderModule,
    pool: vk::DescriptorPool,
    /// For drawing, and for compute.
    set_layouts: [vk::DescriptorSetLayout; 2],
    layouts: [vk::PipelineLayout; 2],
    pub compute: vk::Pipeline,
    pipelines: HashMap<InputState, vk::Pipeline>,
    sets: HashMap<(vk::PipelineBindPoint, BlockId, u64), vk::DescriptorSet>,
}

impl Programs {
    /// # Safety
    /// The device is live. Call [`Self::destroy`] even if this fails.
    pub unsafe fn create(&mut self, device: &ash::Device) -> VkResult<()> {
        let spirv = include_bytes!(concat!(env!("OUT_DIR"), "/shaders.spv"));
        let code = ash::util::read_spv(&mut std::io::Cursor::new(spirv)).map_err(|_| vk::Result::ERROR_UNKNOWN)?;
        let sizes = BINDINGS.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: MOST_SETS });
        let pool = vk::DescriptorPoolCreateInfo::default().flags(vk::DescriptorPoolCreateFlags::FREE_DESCRIPTOR_SET);
        // SAFETY: the caller's duty; the build has validated the shaders.
        unsafe {
            self.module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            self.pool = device.create_descriptor_pool(&pool.max_sets(MOST_SETS).pool_sizes(&sizes), None)?;
            for (n, kind) in BINDINGS.into_iter().enumerate() {
                let binding = vk::DescriptorSetLayoutBinding::default()
                    .binding(n as u32)
                    .descriptor_type(kind)
                    .descriptor_count(1);
                let bindings = [binding.stage_flags(Stage::VERTEX | Stage::FRAGMENT | Stage::COMPUTE)];
                self.set_layouts[n] = device.create_descriptor_set_layout(
                    &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                    None,
                )?;
                self.layouts[n] = device.create_pipeline_layout(
                    &vk::PipelineLayoutCreateInfo::default().set_layouts(&self.set_layouts[n..=n]),
                    None,
                )?;
            }
            let compute = vk::ComputePipelineCreateInfo::default()
                .stage(self.stage(Stage::COMPUTE, c"fall"))
                .layout(self.layouts[1]);
            self.compute =
                device.create_compute_pipelines(Default::default(), &[compute], None).map_err(|failure| failure.1)?[0];
        }
        Ok(())
    }

    fn stage(&self, stage: Stage, name: &'static std::ffi::CStr) -> vk::PipelineShaderStageCreateInfo<'static> {
        vk::PipelineShaderStageCreateInfo::default().stage(stage).module(self.module).name(name)
    }

    pub fn pipeline(
        &mut self,
        device: &ash::Device,
        pass: vk::RenderPass,
        input: &InputState,
    ) -> VkResult<vk::Pipeline> {
        if !self.pipelines.contains_key(input) {
            let stages = [self.stage(Stage::VERTEX, c"vertex"), self.stage(Stage::FRAGMENT, c"fragment")];
            let (viewports, scissors) = (
                [vk::Viewport::default().width(SIZE.width as f32).height(SIZE.height as f32).max_depth(1.0)],
                [SIZE.into()],
            );
            let viewport = vk::PipelineViewportStateCreateInfo::default().viewports(&viewports).scissors(&scissors);
            let raster = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
            let samples =
                vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(vk::SampleCountFlags::TYPE_1);
            let opaque =
                [vk::PipelineColorBlendAttachmentState::default().color_write_mask(vk::ColorComponentFlags::RGBA)];
            let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&opaque);
            let created = input.with_create_info(|info| {
                let info = info
                    .stages(&stages)
                    .viewport_state(&viewport)
                    .rasterization_state(&raster)
                    .multisample_state(&samples);
                // SAFETY: the description is complete.
                unsafe {
                    device.create_graphics_pipelines(
                        Default::default(),
                        &[info.color_blend_state(&blend).layout(self.layouts[0]).render_pass(pass)],
                        None,
                    )
                }
            });
            self.pipelines.insert(input.clone(), created.map_err(|failure| failure.1)?[0]);
        }
        Ok(self.pipelines[input])
    }

    /// A set names a block; the dynamic offset finds the range in it.
    ///
    /// # Safety
    /// `commands` is recording, and `range` is of the open batch.
    pub unsafe fn bind(
        &mut self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        point: vk::PipelineBindPoint,
        range: Resolved,
    ) -> VkResult<()> {
        let (n, key) = (usize::from(point == vk::PipelineBindPoint::COMPUTE), (point, range.block, range.size));
        // SAFETY: the caller's duty; a new set is in no batch yet.
        unsafe {
            if !self.sets.contains_key(&key) {
                let one = vk::DescriptorSetAllocateInfo::default()
                    .descriptor_pool(self.pool)
                    .set_layouts(&self.set_layouts[n..=n]);
                let (set, buffer) = (
                    device.allocate_descriptor_sets(&one)?[0],
                    [vk::DescriptorBufferInfo { buffer: range.buffer, offset: 0, range: range.size }],
                );
                let write =
                    vk::WriteDescriptorSet::default().dst_set(set).dst_binding(n as u32).descriptor_type(BINDINGS[n]);
                device.update_descriptor_sets(&[write.buffer_info(&buffer)], &[]);
                self.sets.insert(key, set);
            }
            device.cmd_bind_descriptor_sets(
                commands,
                point,
                self.layouts[n],
                0,
                &[self.sets[&key]],
                &[range.offset as u32],
            );
        }
        Ok(())
    }

    pub fn retire(&mut self, device: &ash::Device, block: BlockId) {
        // SAFETY: no batch uses a retired block, so none uses its sets. Freeing cannot fail.
        self.sets
            .retain(|key, set| key.1 != block || unsafe { device.free_descriptor_sets(self.pool, &[*set]) }.is_err());
    }

    /// # Safety
    /// The device is done with them.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller's duty; null handles are ignored.
        unsafe {
            self.pipelines
                .values()
                .chain([&self.compute])
                .for_each(|pipeline| device.destroy_pipeline(*pipeline, None));
            self.layouts.iter().for_each(|layout| device.destroy_pipeline_layout(*layout, None));
            self.set_layouts.iter().for_each(|layout| device.destroy_descriptor_set_layout(*layout, None));
            device.destroy_descriptor_pool(self.pool, None);
            device.destroy_shader_module(self.module, None);
        }
    }
}
