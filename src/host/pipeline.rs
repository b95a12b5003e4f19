//! One shader pair, and its pipeline for each input state.

use ash::prelude::VkResult;
use ash::vk::{self, ShaderStageFlags as Stage};
use rustc_hash::FxHashMap;

use super::Texture;
use crate::{Builtins, Error, InputState, Result};

/// The bytes of push constants that every device has, and that every program here gets.
pub(super) const CONSTANTS: usize = 128;

/// A program for a [`Canvas`](super::Canvas).
///
/// Set 0 is the texture and its sampler, set 1 the draw's uniform and then storage ranges, and the vertex shader sees 128
/// bytes of push constants.
#[derive(Clone, Copy, Debug)]
pub struct Shaders<'a> {
    /// One module, with the entry points `vertex` and `fragment`.
    pub spirv: &'a [u8],
    /// What the vertex shader reads.
    pub reads: Builtins,
    /// How many uniform ranges each draw has.
    pub uniforms: u32,
    /// How many storage ranges each draw has.
    pub storage: u32,
    /// Whether nearer fragments win, where the canvas has depth.
    pub depth_test: bool,
    /// Whether to blend, with premultiplied alpha.
    pub blend: bool,
    /// Whether to stop after the vertex shader. The module then needs no `fragment`.
    pub discard: bool,
    /// Whether to draw each vertex as a point, whatever the topology, to see what is fetched.
    pub points: bool,
}

impl<'a> Shaders<'a> {
    /// With no ranges, depth test or blending.
    pub fn new(spirv: &'a [u8], reads: Builtins) -> Self {
        Self { spirv, reads, uniforms: 0, storage: 0, depth_test: false, blend: false, discard: false, points: false }
    }
}

/// Dropping it destroys its objects, so the device must be alive and done with them.
pub(crate) struct Pipelines {
    device: ash::Device,
    state: Shaders<'static>,
    module: vk::ShaderModule,
    pub set_layouts: [vk::DescriptorSetLayout; 2],
    pub layout: vk::PipelineLayout,
    pass: vk::RenderPass,
    /// Without a render pass: the formats for dynamic rendering, colour and then depth.
    pub formats: [vk::Format; 2],
    made: FxHashMap<InputState, vk::Pipeline>,
}

impl Pipelines {
    /// # Safety
    /// The SPIR-V is valid, and keeps to the interface that [`Shaders`] describes.
    pub unsafe fn new(device: &ash::Device, pass: vk::RenderPass, shaders: &Shaders) -> Result<Self> {
        let code = ash::util::read_spv(&mut std::io::Cursor::new(shaders.spirv));
        let code = code.map_err(|_| Error::Invalid("the program is not SPIR-V"))?;
        let (module, set_layouts, layout, formats, made) = Default::default();
        let state = Shaders { spirv: &[], ..*shaders };
        let mut this = Self { device: device.clone(), state, module, set_layouts, layout, pass, formats, made };
        let sets = [Texture::BINDINGS.to_vec(), this.range_types().collect()];
        // SAFETY: the device is live; the SPIR-V is the caller's duty.
        unsafe {
            this.module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            for (layout, types) in this.set_layouts.iter_mut().zip(sets) {
                let bindings = Vec::from_iter((0..).zip(types).map(|(binding, kind)| {
                    vk::DescriptorSetLayoutBinding::default()
                        .binding(binding)
                        .descriptor_type(kind)
                        .descriptor_count(1)
                        .stage_flags(Stage::VERTEX | Stage::FRAGMENT)
                }));
                *layout = device.create_descriptor_set_layout(
                    &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                    None,
                )?;
            }
            let constants = [vk::PushConstantRange { stage_flags: Stage::VERTEX, offset: 0, size: CONSTANTS as u32 }];
            let info =
                vk::PipelineLayoutCreateInfo::default().set_layouts(&this.set_layouts).push_constant_ranges(&constants);
            this.layout = device.create_pipeline_layout(&info, None)?;
        }
        Ok(this)
    }

    /// The descriptor types of set 1.
    pub fn range_types(&self) -> impl Iterator<Item = vk::DescriptorType> + Clone + use<> {
        let uniforms = std::iter::repeat_n(vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC, self.state.uniforms as usize);
        uniforms.chain(std::iter::repeat_n(vk::DescriptorType::STORAGE_BUFFER_DYNAMIC, self.state.storage as usize))
    }

    pub fn get(&mut self, input: &InputState) -> VkResult<vk::Pipeline> {
        if let Some(pipeline) = self.made.get(input) {
            return Ok(*pipeline);
        }
        let pipeline = self.create(input)?;
        self.made.insert(input.clone(), pipeline);
        Ok(pipeline)
    }

    fn create(&self, input: &InputState) -> VkResult<vk::Pipeline> {
        let Shaders { depth_test, blend, discard, points, .. } = self.state;
        let stage =
            |stage, name| vk::PipelineShaderStageCreateInfo::default().stage(stage).module(self.module).name(name);
        let stages = [stage(Stage::VERTEX, c"vertex"), stage(Stage::FRAGMENT, c"fragment")];
        let viewport = vk::PipelineViewportStateCreateInfo::default().viewport_count(1).scissor_count(1);
        let raster =
            vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0).rasterizer_discard_enable(discard);
        let samples =
            vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(depth_test)
            .depth_write_enable(depth_test)
            .depth_compare_op(vk::CompareOp::LESS);
        let target = [vk::PipelineColorBlendAttachmentState::default()
            .color_write_mask(vk::ColorComponentFlags::RGBA)
            .blend_enable(blend)
            .src_color_blend_factor(vk::BlendFactor::ONE)
            .dst_color_blend_factor(vk::BlendFactor::ONE_MINUS_SRC_ALPHA)
            .src_alpha_blend_factor(vk::BlendFactor::ONE)
            .dst_alpha_blend_factor(vk::BlendFactor::ONE_MINUS_SRC_ALPHA)];
        let blending = vk::PipelineColorBlendStateCreateInfo::default().attachments(&target);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default()
            .dynamic_states(&[vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR]);
        let mut rendering = vk::PipelineRenderingCreateInfo::default()
            .color_attachment_formats(&self.formats[..1])
            .depth_attachment_format(self.formats[1]);
        let as_points = vk::PipelineInputAssemblyStateCreateInfo::default().topology(vk::PrimitiveTopology::POINT_LIST);
        input.with_create_info(|info| {
            let overridden = points && input.topology() != as_points.topology;
            let info = if overridden { info.input_assembly_state(&as_points) } else { info };
            let info = info
                .stages(&stages[..if discard { 1 } else { 2 }])
                .viewport_state(&viewport)
                .rasterization_state(&raster)
                .multisample_state(&samples)
                .depth_stencil_state(&depth)
                .color_blend_state(&blending)
                .dynamic_state(&dynamic)
                .layout(self.layout)
                .render_pass(self.pass);
            let info = if self.pass == vk::RenderPass::null() { info.push_next(&mut rendering) } else { info };
            // SAFETY: the description is complete, and the module keeps to the layout.
            let created = unsafe { self.device.create_graphics_pipelines(Default::default(), &[info], None) };
            created.map(|pipelines| pipelines[0]).map_err(|(_, result)| result)
        })
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        // SAFETY: see the type; null handles are ignored.
        unsafe {
            self.made.values().for_each(|pipeline| self.device.destroy_pipeline(*pipeline, None));
            self.device.destroy_pipeline_layout(self.layout, None);
            self.set_layouts.iter().for_each(|layout| self.device.destroy_descriptor_set_layout(*layout, None));
            self.device.destroy_shader_module(self.module, None);
        }
    }
}
