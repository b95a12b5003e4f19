//! An egui back end. It owns a pipeline and textures, and has no buffer, staging or barrier code for its meshes.

use std::collections::HashMap;
use std::mem::offset_of;

use ash::prelude::VkResult;
use ash::vk;
use egui::epaint::{ImageDelta, Primitive, Vertex};
use egui::{ClippedPrimitive, TextureId, TexturesDelta};

use crate::host::{Pipelines, Shaders, Texture};
use crate::{
    Attribute, Builtins, DeviceInfo, Draw, Engine, Format, IndexType, InputState, Layout, Manager, Pass, Program,
    Result, Scope, Stream, Usage,
};

const PROGRAM: Program = Program::new(0, Builtins::empty());

/// What the painter draws into: one colour attachment with one sample, in a format that is not sRGB.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// The first subpass of this pass.
    RenderPass(vk::RenderPass),
    /// Dynamic rendering, with these colour and depth formats. The depth may be `UNDEFINED`.
    Dynamic(vk::Format, vk::Format),
}

/// Paints egui's output into the engine's open pass.
pub struct Painter {
    device: DeviceInfo,
    pipelines: Pipelines,
    layout: Layout,
    textures: HashMap<TextureId, Texture>,
    /// Replaced or freed textures, each with the last batch that may use it.
    retired: Vec<(u64, Texture)>,
}

/// The engine's command buffer, with our pipeline.
struct Borrowed<'a>(vk::CommandBuffer, &'a mut Pipelines);

// SAFETY: `paint` gets the command buffer inside a pass that suits the pipeline, and sets all other state itself.
unsafe impl Pass for Borrowed<'_> {
    fn commands(&mut self, _: Scope) -> VkResult<vk::CommandBuffer> {
        Ok(self.0)
    }

    fn pipeline(&mut self, _: u64, input: &InputState) -> VkResult<vk::Pipeline> {
        self.1.get(input)
    }
}

impl Painter {
    /// `device` has the driver's own tables, if the manager's are an imitation.
    ///
    /// # Safety
    /// The painter is used with this manager alone, whose engine opens passes that suit `target`. It is dropped after
    /// its last batch has completed, and before the device.
    pub unsafe fn new(manager: &Manager<impl Engine>, device: &DeviceInfo, target: Target) -> Result<Self> {
        let attributes = [
            Attribute::new(0, Format::FLOAT2, offset_of!(Vertex, pos) as u32),
            Attribute::new(1, Format::FLOAT2, offset_of!(Vertex, uv) as u32),
            Attribute::new(2, Format::RGBA8, offset_of!(Vertex, color) as u32),
        ];
        let layout = manager.layout(&[Stream::vertices(size_of::<Vertex>() as u32, &attributes)])?;
        let (pass, formats) = match target {
            Target::RenderPass(pass) => (pass, Default::default()),
            Target::Dynamic(color, depth) => (vk::RenderPass::null(), [color, depth]),
        };
        let shaders = Shaders { blend: true, ..Shaders::new(crate::spirv!("egui"), PROGRAM.reads) };
        // SAFETY: the build has validated the shader.
        let mut pipelines = unsafe { Pipelines::new(&device.device, pass, &shaders) }?;
        pipelines.formats = formats;
        Ok(Self { device: device.clone(), pipelines, layout, textures: HashMap::new(), retired: Vec::new() })
    }

    /// Applies and empties `textures`, and draws `primitives` to a target of `size` pixels.
    ///
    /// # Safety
    /// `size` is that of the engine's pass. Afterwards the engine sets its viewport, scissor, descriptor sets and push
    /// constants again before it draws.
    pub unsafe fn paint(
        &mut self,
        manager: &mut Manager<impl Engine>,
        size: [u32; 2],
        pixels_per_point: f32,
        primitives: &[ClippedPrimitive],
        textures: &mut TexturesDelta,
    ) -> Result<()> {
        let (set, free) = (std::mem::take(&mut textures.set), std::mem::take(&mut textures.free));
        for (id, deltas) in set {
            deltas.iter().try_for_each(|delta| self.update_texture(manager, id, delta))?;
        }
        let (commands, device, layout) =
            (manager.engine().commands(Scope::InsidePass)?, &self.device.device, self.pipelines.layout);
        let pixels = egui::vec2(size[0] as f32, size[1] as f32);
        // SAFETY: the command buffer is recording, and the layout has these constants.
        unsafe {
            device.cmd_set_viewport(
                commands,
                0,
                &[vk::Viewport::default().width(pixels.x).height(pixels.y).max_depth(1.0)],
            );
            device.cmd_push_constants(
                commands,
                layout,
                vk::ShaderStageFlags::VERTEX,
                0,
                bytemuck::bytes_of(&(pixels / pixels_per_point)),
            );
        }
        manager.fork(|fork| {
            let mut recorder = fork.recorder(Borrowed(commands, &mut self.pipelines));
            for ClippedPrimitive { clip_rect, primitive } in primitives {
                let clip =
                    (*clip_rect * pixels_per_point).intersect(egui::Rect::from_min_size(egui::Pos2::ZERO, pixels));
                let (Primitive::Mesh(mesh), true) = (primitive, clip.is_positive()) else { continue };
                let Some(texture) = self.textures.get(&mesh.texture_id) else { continue };
                let (from, to) = (clip.min.round(), clip.max.round());
                let offset = vk::Offset2D { x: from.x as i32, y: from.y as i32 };
                let extent = vk::Extent2D { width: (to.x - from.x) as u32, height: (to.y - from.y) as u32 };
                let commands = recorder.pass().0;
                // SAFETY: the command buffer is recording, and the set suits the layout.
                unsafe {
                    device.cmd_set_scissor(commands, 0, &[vk::Rect2D { offset, extent }]);
                    device.cmd_bind_descriptor_sets(
                        commands,
                        vk::PipelineBindPoint::GRAPHICS,
                        layout,
                        0,
                        &[texture.set],
                        &[],
                    );
                }
                let (vertices, indices) =
                    (fork.transient(Usage::VERTEX, &mesh.vertices)?, fork.transient(Usage::INDEX, &mesh.indices)?);
                recorder.draw(&Draw::new(PROGRAM, &self.layout, &[vertices]).indexed(
                    indices,
                    IndexType::U32,
                    0..mesh.indices.len() as u32,
                ))?;
            }
            Result::<()>::Ok(())
        })?;
        self.retired
            .extend(free.iter().filter_map(|id| self.textures.remove(id)).map(|texture| (manager.serial(), texture)));
        self.retired.retain(|(batch, _)| *batch > manager.completed());
        Ok(())
    }

    fn update_texture(&mut self, manager: &mut Manager<impl Engine>, id: TextureId, delta: &ImageDelta) -> Result<()> {
        let (egui::ImageData::Color(image), whole) = (&delta.image, |pair: [usize; 2]| pair.map(|n| n as u32));
        if delta.pos.is_none() {
            let filter = if delta.options.magnification == egui::TextureFilter::Nearest {
                vk::Filter::NEAREST
            } else {
                vk::Filter::LINEAR
            };
            let wrap = match delta.options.wrap_mode {
                egui::TextureWrapMode::ClampToEdge => vk::SamplerAddressMode::CLAMP_TO_EDGE,
                egui::TextureWrapMode::Repeat => vk::SamplerAddressMode::REPEAT,
                egui::TextureWrapMode::MirroredRepeat => vk::SamplerAddressMode::MIRRORED_REPEAT,
            };
            let texture =
                Texture::new(&self.device, self.pipelines.set_layouts[0], whole(image.resolution()), filter, wrap)?;
            self.retired.extend(self.textures.insert(id, texture).map(|old| (manager.serial(), old)));
        }
        let Some(texture) = self.textures.get_mut(&id) else { return Ok(()) };
        texture.write(
            manager,
            whole(delta.pos.unwrap_or_default()),
            whole(image.resolution()),
            bytemuck::cast_slice(image.pixels()),
        )
    }
}
