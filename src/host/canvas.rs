//! A render target with programs, textures and the little state that they need.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, ImageUsageFlags as ImageUsage};
use bytemuck::NoUninit;

use super::descriptors::RangeSets;
use super::image::{COLOR, Image, region};
use super::pipeline::CONSTANTS;
use super::{Gpu, Headless, Options, Pipelines, Shaders, Texture};
use crate::{
    Access, BlockId, BufferDesc, Error, Frames, InputState, Pass, Pool, Program, Renderer, Resolved, Result, Scope,
};

/// Names a texture of one canvas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextureId(usize);

/// An RGBA8 picture that keeps its contents from frame to frame. Its state is set through [`Frames`].
pub struct Canvas {
    programs: Vec<(Pipelines, RangeSets)>,
    textures: Vec<Option<Texture>>,
    /// Colour, then depth if there is any.
    pub(super) images: Vec<Image>,
    depth: Option<vk::Format>,
    pass: vk::RenderPass,
    framebuffer: vk::Framebuffer,
    viewport: vk::Viewport,
    scissor: vk::Rect2D,
    constants: [u8; CONSTANTS],
    texture: Option<TextureId>,
    // Last, as it owns the device.
    gpu: Arc<Gpu>,
}

impl Canvas {
    pub(super) fn new(gpu: Arc<Gpu>, options: &Options) -> Result<Self> {
        let attachable = |format: &vk::Format| {
            // SAFETY: the handles are live.
            let features =
                unsafe { gpu.real.instance.get_physical_device_format_properties(gpu.real.physical, *format) };
            options.depth && features.optimal_tiling_features.contains(vk::FormatFeatureFlags::DEPTH_STENCIL_ATTACHMENT)
        };
        let depth = [vk::Format::D32_SFLOAT, vk::Format::X8_D24_UNORM_PACK32].into_iter().find(attachable);
        let (programs, textures, images, pass, framebuffer, viewport, scissor) = Default::default();
        let (constants, texture) = ([0; CONSTANTS], None);
        let mut canvas =
            Self { programs, textures, images, depth, pass, framebuffer, viewport, scissor, constants, texture, gpu };
        canvas.create_pass()?;
        canvas.create_target(options.size)?;
        Ok(canvas)
    }

    fn create_pass(&mut self) -> Result<()> {
        let layout = vk::ImageLayout::GENERAL;
        let attachment = vk::AttachmentDescription::default()
            .samples(vk::SampleCountFlags::TYPE_1)
            .initial_layout(layout)
            .final_layout(layout);
        let attachments = Vec::from_iter([COLOR].into_iter().chain(self.depth).map(|format| attachment.format(format)));
        let [color, depth] = [0, 1].map(|attachment| vk::AttachmentReference { attachment, layout });
        let subpass = vk::SubpassDescription::default().color_attachments(std::slice::from_ref(&color));
        let subpasses = [if self.depth.is_some() { subpass.depth_stencil_attachment(&depth) } else { subpass }];
        use vk::{AccessFlags as Flags, PipelineStageFlags as Stage};
        let stages = Stage::COLOR_ATTACHMENT_OUTPUT | Stage::EARLY_FRAGMENT_TESTS | Stage::LATE_FRAGMENT_TESTS;
        let writes = Flags::COLOR_ATTACHMENT_WRITE | Flags::DEPTH_STENCIL_ATTACHMENT_WRITE;
        let after_last_pass = [vk::SubpassDependency::default()
            .src_subpass(vk::SUBPASS_EXTERNAL)
            .src_stage_mask(stages)
            .dst_stage_mask(stages)
            .src_access_mask(writes)
            .dst_access_mask(writes | Flags::COLOR_ATTACHMENT_READ | Flags::DEPTH_STENCIL_ATTACHMENT_READ)];
        let info = vk::RenderPassCreateInfo::default()
            .attachments(&attachments)
            .subpasses(&subpasses)
            .dependencies(&after_last_pass);
        // SAFETY: the device is live, and can attach both formats.
        self.pass = unsafe { self.device().create_render_pass(&info, None) }?;
        Ok(())
    }

    /// No batch may be using the old target.
    fn create_target(&mut self, size: [u32; 2]) -> Result<()> {
        let usage = ImageUsage::COLOR_ATTACHMENT | ImageUsage::TRANSFER_SRC | ImageUsage::TRANSFER_DST;
        let depth = self.depth.map(|format| (format, ImageUsage::DEPTH_STENCIL_ATTACHMENT));
        let images = [(COLOR, usage)]
            .into_iter()
            .chain(depth)
            .map(|(format, usage)| Image::new(&self.gpu.real, size, format, usage));
        let images = images.collect::<Result<Vec<_>>>()?;
        let device = &self.gpu.info().device;
        // SAFETY: the command buffer is recording, outside a pass.
        self.gpu.run_once(|commands| unsafe {
            images.iter().for_each(|image| image.initialize(commands));
            let (black, whole) = (
                vk::ClearColorValue { float32: [0.0, 0.0, 0.0, 1.0] },
                super::image::whole(vk::ImageAspectFlags::COLOR),
            );
            device.cmd_clear_color_image(commands, images[0].raw, vk::ImageLayout::GENERAL, &black, &[whole]);
            crate::upload::full_barrier(device, commands);
        })?;
        let views = Vec::from_iter(images.iter().map(|image| image.view));
        let info = vk::FramebufferCreateInfo::default()
            .render_pass(self.pass)
            .attachments(&views)
            .width(size[0])
            .height(size[1])
            .layers(1);
        // SAFETY: the views match the pass, and nothing uses the old framebuffer.
        unsafe {
            device.destroy_framebuffer(
                std::mem::replace(&mut self.framebuffer, device.create_framebuffer(&info, None)?),
                None,
            )
        };
        self.scissor = images[0].extent().into();
        self.viewport = vk::Viewport::default().width(size[0] as f32).height(size[1] as f32).max_depth(1.0);
        self.images = images;
        Ok(())
    }

    fn device(&self) -> &ash::Device {
        &self.gpu.info().device
    }

    /// The device that it is on.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Its width and height.
    pub fn size(&self) -> [u32; 2] {
        self.images[0].size
    }

    /// For pipelines of your own that draw into it.
    pub fn render_pass(&self) -> vk::RenderPass {
        self.pass
    }

    /// Sets all that a command buffer holds for us. Every program's layout has the same constants and set 0.
    fn set_state(&self, commands: vk::CommandBuffer) {
        // SAFETY: the command buffer is recording, and the setters have checked the values.
        unsafe {
            self.device().cmd_set_viewport(commands, 0, &[self.viewport]);
            self.device().cmd_set_scissor(commands, 0, &[self.scissor]);
        }
        self.push_constants(commands, CONSTANTS);
        self.bind_texture(commands);
    }

    #[inline]
    fn push_constants(&self, commands: vk::CommandBuffer, len: usize) {
        if let Some((program, _)) = self.programs.first() {
            // SAFETY: the command buffer is recording, and the layout has this range.
            unsafe {
                self.device().cmd_push_constants(
                    commands,
                    program.layout,
                    vk::ShaderStageFlags::VERTEX,
                    0,
                    &self.constants[..len],
                )
            };
        }
    }

    fn bind_texture(&self, commands: vk::CommandBuffer) {
        let texture = self.texture.and_then(|TextureId(index)| self.textures.get(index)?.as_ref());
        if let (Some((program, _)), Some(texture)) = (self.programs.first(), texture) {
            let sets = [texture.set];
            // SAFETY: the command buffer is recording, and the set suits the layout.
            unsafe {
                self.device().cmd_bind_descriptor_sets(
                    commands,
                    vk::PipelineBindPoint::GRAPHICS,
                    program.layout,
                    0,
                    &sets,
                    &[],
                )
            };
        }
    }

    fn program(&mut self, key: u64) -> VkResult<&mut (Pipelines, RangeSets)> {
        self.programs.get_mut(key as usize).ok_or(vk::Result::ERROR_UNKNOWN)
    }
}

impl Frames<Canvas> {
    /// Adds a program, which lasts as long as the canvas.
    ///
    /// # Safety
    /// The SPIR-V is valid and keeps to the interface of [`Shaders`]. Each draw with it supplies its attributes, ranges
    /// that are long enough, and a texture if it samples one.
    pub unsafe fn add_program(&mut self, shaders: &Shaders) -> Result<Program> {
        let real = &self.gpu.real;
        // SAFETY: the handles are live.
        let limits = unsafe { real.instance.get_physical_device_properties(real.physical) }.limits;
        let uniforms =
            limits.max_descriptor_set_uniform_buffers_dynamic.min(limits.max_per_stage_descriptor_uniform_buffers);
        let storage =
            limits.max_descriptor_set_storage_buffers_dynamic.min(limits.max_per_stage_descriptor_storage_buffers);
        crate::error::at_most("a program's number of uniform ranges", shaders.uniforms.into(), uniforms.into())?;
        crate::error::at_most("a program's number of storage ranges", shaders.storage.into(), storage.into())?;
        // SAFETY: the caller's duty.
        let pipelines = unsafe { Pipelines::new(self.device(), self.pass, shaders) }?;
        let sets = RangeSets::new(self.device());
        self.programs.push((pipelines, sets));
        self.restore_state();
        Ok(Program::new(self.programs.len() as u64 - 1, shaders.reads))
    }

    /// Sets the canvas's state again, after other code has drawn into its pass.
    pub fn restore_state(&mut self) {
        self.open_pass().inspect(|commands| self.set_state(*commands));
    }

    /// Sets the first bytes of the push constants, for later draws. At most 128 bytes, in whole words.
    #[inline]
    pub fn set_constants<T: NoUninit>(&mut self, constants: &T) {
        const { assert!(size_of::<T>() <= CONSTANTS && size_of::<T>().is_multiple_of(4) && size_of::<T>() > 0) };
        self.constants[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(constants));
        self.open_pass().inspect(|commands| self.push_constants(*commands, size_of::<T>()));
    }

    /// Sets the texture for later draws.
    pub fn set_texture(&mut self, texture: TextureId) {
        self.texture = Some(texture);
        self.open_pass().inspect(|commands| self.bind_texture(*commands));
    }

    /// Maps later draws to `viewport`, and crops them to `scissor`.
    pub fn set_viewport(&mut self, viewport: vk::Viewport, scissor: vk::Rect2D) -> Result<()> {
        // Every device allows this much.
        let vk::Viewport { x, y, width, height, min_depth, max_depth } = viewport;
        let fits = width > 0.0
            && width.max(height.abs()) <= 4096.0
            && [x, y, x + width, y + height].iter().all(|edge| edge.abs() <= 8191.0);
        let crops = scissor.offset.x.min(scissor.offset.y) >= 0
            && scissor.offset.x.max(scissor.offset.y) <= 8191
            && scissor.extent.width.max(scissor.extent.height) <= 8192;
        if !(fits && crops && [min_depth, max_depth].iter().all(|depth| (0.0..=1.0).contains(depth))) {
            return Err(Error::Invalid("the viewport or scissor is outside Vulkan's limits"));
        }
        (self.viewport, self.scissor) = (viewport, scissor);
        self.restore_state();
        Ok(())
    }

    /// Fills the whole picture with `color`, and its depth with 1.
    pub fn clear(&mut self, color: [f32; 4]) -> Result<()> {
        let commands = self.commands(Scope::InsidePass)?;
        let clear = |aspect_mask, clear_value| vk::ClearAttachment { aspect_mask, color_attachment: 0, clear_value };
        let both = [
            clear(vk::ImageAspectFlags::COLOR, vk::ClearValue { color: vk::ClearColorValue { float32: color } }),
            clear(
                vk::ImageAspectFlags::DEPTH,
                vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } },
            ),
        ];
        let whole = vk::ClearRect { rect: self.images[0].extent().into(), base_array_layer: 0, layer_count: 1 };
        // SAFETY: the pass is open, and has these attachments.
        unsafe { self.device().cmd_clear_attachments(commands, &both[..self.images.len()], &[whole]) };
        Ok(())
    }
}

impl Headless {
    /// The picture so far, row by row from the top. It cuts the frame and waits.
    pub fn pixels(&mut self) -> Result<Vec<[u8; 4]>> {
        let size = self.engine().size();
        let mut pixels = vec![[0; 4]; size[0] as usize * size[1] as usize];
        let copy = self.create(&BufferDesc::default().pool(Pool::Readback).name("pixels"), pixels.len() as u64 * 4)?;
        // SAFETY: the manager gives a command buffer outside a pass, and a range that holds the picture.
        self.on_device([Access::Write(copy.slice(..))], |canvas, commands, [to]| unsafe {
            let (image, region) = (canvas.images[0].raw, region(to.offset, [0, 0], size));
            canvas.device().cmd_copy_image_to_buffer(commands, image, vk::ImageLayout::GENERAL, to.buffer, &[region]);
        })?;
        self.cut()?;
        self.read(&copy, 0, &mut pixels)?;
        Ok(pixels)
    }

    /// Adds a repeating, filtered texture. Add a program first.
    pub fn add_texture(&mut self, size: [u32; 2], pixels: &[[u8; 4]]) -> Result<TextureId> {
        let canvas = self.engine();
        let (program, _) = canvas.programs.first().ok_or(Error::Invalid("the canvas has no program yet"))?;
        let mut texture = Texture::new(
            &canvas.gpu.real,
            program.set_layouts[0],
            size,
            vk::Filter::LINEAR,
            vk::SamplerAddressMode::REPEAT,
        )?;
        // It is kept even if writing fails, since a command may already name it.
        let written = texture.write(self, [0, 0], size, pixels);
        self.engine().textures.push(Some(texture));
        written.map(|()| TextureId(self.engine().textures.len() - 1))
    }

    /// Frees a texture. It ends the frame and waits.
    pub fn remove_texture(&mut self, TextureId(index): TextureId) -> Result<()> {
        self.hand_in()?;
        self.wait_idle()?;
        self.engine().textures.get_mut(index).map(Option::take);
        Ok(())
    }

    /// Gives the canvas a new size and a black picture. It ends the frame and waits.
    pub fn resize_canvas(&mut self, size: [u32; 2]) -> Result<()> {
        self.hand_in()?;
        self.wait_idle()?;
        self.engine().create_target(size)
    }
}

// SAFETY: every pipeline is made for the one pass, `begin_pass` sets all state, and objects live as long as the canvas.
unsafe impl Renderer for Canvas {
    fn begin_pass(&mut self, commands: vk::CommandBuffer, _: bool) {
        let info = vk::RenderPassBeginInfo::default().render_pass(self.pass).framebuffer(self.framebuffer);
        // SAFETY: the command buffer is recording, outside a pass.
        unsafe {
            self.device().cmd_begin_render_pass(
                commands,
                &info.render_area(self.images[0].extent().into()),
                vk::SubpassContents::INLINE,
            )
        };
        self.set_state(commands);
    }

    fn end_pass(&mut self, commands: vk::CommandBuffer) {
        // SAFETY: the pass is open.
        unsafe { self.device().cmd_end_render_pass(commands) };
    }

    fn pipeline(&mut self, program: u64, input: &InputState) -> VkResult<vk::Pipeline> {
        self.program(program)?.0.get(input)
    }

    fn bind_ranges(&mut self, commands: vk::CommandBuffer, program: u64, ranges: &[Resolved]) -> VkResult<()> {
        let (pipelines, sets) = self.program(program)?;
        sets.bind(commands, pipelines, ranges)
    }

    fn retire_block(&mut self, block: BlockId) {
        self.programs.iter_mut().for_each(|(_, sets)| sets.retire(block));
    }
}

impl Drop for Canvas {
    fn drop(&mut self) {
        // SAFETY: `Frames` has waited for its batches; null handles are ignored.
        unsafe {
            self.device().destroy_framebuffer(self.framebuffer, None);
            self.device().destroy_render_pass(self.pass, None);
        }
    }
}
