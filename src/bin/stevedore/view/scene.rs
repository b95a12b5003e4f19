//! Models on the device, and how they are drawn.

use std::mem::offset_of;

use anyhow::{Result, anyhow};
use bytemuck::{Pod, Zeroable};
use glam::{Mat4, Vec3, Vec4};
use stevedore::host::{Headless, Shaders, TextureId, compile_wgsl};
use stevedore::{
    Attribute, Buffer, BufferDesc, Builtins, Draw, Format, IndexType, Layout, Loader, Program, Stream, Topology, Usage,
};

use super::model::{Material, Model, Vertex};

const BACKGROUND: [f32; 4] = [0.11, 0.125, 0.15, 1.0];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Object {
    to_clip: Mat4,
    to_camera: Mat4,
    normal: Mat4,
    color: Vec4,
    cutoff: Vec4,
}

pub struct Part {
    pub vertices: Buffer,
    pub indices: Option<Buffer>,
    pub count: u32,
    pub topology: Topology,
    pub material: Material,
}

/// A model whose meshes are in buffers. It can be made on any thread.
pub struct Loaded {
    pub bounds: (Vec3, f32),
    parts: Vec<Part>,
    instances: Vec<(usize, Mat4)>,
    textures: Vec<image::RgbaImage>,
}

impl Loaded {
    pub fn new(model: Model, loader: &mut Loader) -> Result<Self> {
        let bounds = model.bounds();
        let parts = model.meshes.into_iter().map(|mesh| {
            let desc = |usage| BufferDesc::new(usage).name(&mesh.name);
            Ok(Part {
                vertices: loader.load(&desc(Usage::VERTEX), &mesh.vertices)?,
                indices: mesh.indices.as_ref().map(|indices| loader.load(&desc(Usage::INDEX), indices)).transpose()?,
                count: mesh.indices.as_ref().map_or(mesh.vertices.len(), Vec::len) as u32,
                topology: mesh.topology,
                material: mesh.material,
            })
        });
        Ok(Self { bounds, parts: parts.collect::<Result<_>>()?, instances: model.instances, textures: model.textures })
    }

    pub fn draw(&self, manager: &mut Headless, renderer: &mut Renderer) -> Result<()> {
        self.instances.iter().try_for_each(|(part, place)| renderer.draw(manager, &self.parts[*part], *place))
    }
}

pub struct Renderer {
    program: Program,
    layout: Layout,
    white: TextureId,
    textures: Vec<TextureId>,
    bound: Option<TextureId>,
    camera: [Mat4; 2],
}

impl Renderer {
    pub fn new(manager: &mut Headless) -> Result<Self> {
        let spirv = compile_wgsl(include_str!("shader.wgsl")).map_err(|error| anyhow!(error))?;
        let shaders = Shaders { uniforms: 1, depth_test: true, ..Shaders::new(&spirv, Builtins::empty()) };
        // SAFETY: naga has validated it, and `draw` supplies its attributes, its uniforms and a texture.
        let program = unsafe { manager.engine().add_program(&shaders) }?;
        let attributes = [
            Attribute::new(0, Format::FLOAT3, offset_of!(Vertex, position) as u32),
            Attribute::new(1, Format::FLOAT3, offset_of!(Vertex, normal) as u32),
            Attribute::new(2, Format::FLOAT2, offset_of!(Vertex, uv) as u32),
            Attribute::new(3, Format::RGBA8, offset_of!(Vertex, color) as u32),
        ];
        let layout = manager.layout(&[Stream::vertices(size_of::<Vertex>() as u32, &attributes)])?;
        let white = manager.add_texture([1, 1], &[[255; 4]])?;
        Ok(Self { program, layout, white, textures: Vec::new(), bound: None, camera: Default::default() })
    }

    /// Replaces the last model's textures with this one's.
    pub fn take_textures(&mut self, manager: &mut Headless, model: &mut Loaded) -> Result<()> {
        self.textures.drain(..).try_for_each(|texture| manager.remove_texture(texture))?;
        for image in model.textures.drain(..) {
            self.textures.push(manager.add_texture(image.dimensions().into(), bytemuck::cast_slice(image.as_raw()))?);
        }
        Ok(())
    }

    pub fn begin(&mut self, manager: &mut Headless, camera: [Mat4; 2]) -> Result<()> {
        (self.camera, self.bound) = (camera, None);
        Ok(manager.engine().clear(BACKGROUND)?)
    }

    pub fn draw(&mut self, manager: &mut Headless, part: &Part, place: Mat4) -> Result<()> {
        let ([view, projection], Material { color, texture, cutoff }) = (self.camera, part.material);
        let texture = texture.map_or(self.white, |texture| self.textures[texture]);
        if self.bound.replace(texture) != Some(texture) {
            manager.engine().set_texture(texture);
        }
        let to_camera = view * place;
        // Only the normals' directions matter, so the model's scale is taken out before it can overflow the inverse.
        let normal = glam::Mat3::from_mat4(to_camera) * to_camera.x_axis.length().max(f32::MIN_POSITIVE).recip();
        let normal = normal.try_inverse().map_or(Mat4::ZERO, |inverse| Mat4::from_mat3(inverse.transpose()));
        let object = Object { to_clip: projection * to_camera, to_camera, normal, color, cutoff: Vec4::splat(cutoff) };
        let (streams, uniforms) = ([part.vertices.slice(..)], [manager.transient(Usage::UNIFORM, &[object])?]);
        let draw = Draw::new(self.program, &self.layout, &streams).topology(part.topology).uniforms(&uniforms);
        Ok(manager.draw(&match &part.indices {
            Some(indices) => draw.indexed(indices, IndexType::U32, 0..part.count),
            None => draw.vertices(0..part.count),
        })?)
    }
}
