//! The four draw calls, and what an engine needs to draw screen-space vertices.

use std::sync::Arc;

use ash::vk;
use bytemuck::{NoUninit, Pod, Zeroable};

use super::buffers::Resource;
use super::types::require;
use super::{DeclUsage, Device, Format, HResult, INSTANCE_DATA, Pool, PrimitiveType, Result, StreamSource, Usage};
use crate::draw::Pointer;
use crate::{Builtins, Component, Engine, IndexType, Slice, Topology};

/// What a shader reads where there is nothing: 0, 0, 0, 1, or white for the diffuse colour. The first word is also the
/// clip code of a vertex that has none.
pub(super) const DEFAULTS: [f32; 8] = [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0];
const CLIP_CODE: crate::Format = crate::Format::integer(Component::U32, 1);

/// WGSL for `screen_to_clip(position, clip_code, transform)`, which an engine's vertex shader calls for a
/// [pretransformed](super::VertexDeclaration::is_pretransformed) position. It is right where a triangle mixes vertices
/// that `process_vertices` put in screen space with those that it left in projection space.
pub const SCREEN_TO_CLIP: &str = include_str!("../../shaders/include/screen_to_clip.wgsl");

/// The last argument of [`SCREEN_TO_CLIP`].
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct ScreenTransform {
    /// A screen position times this,
    pub scale: [f32; 4],
    /// plus this, is in Direct3D's normalised device coordinates.
    pub offset: [f32; 4],
}

/// `D3DVIEWPORT9`
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct Viewport {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    pub min_z: f32,
    pub max_z: f32,
}

impl Viewport {
    pub(super) fn covering([width, height]: [u32; 2]) -> Self {
        Self { x: 0, y: 0, width, height, min_z: 0.0, max_z: 1.0 }
    }

    /// The scale and offset from normalised device coordinates to the screen.
    pub(super) fn mapping(&self) -> [glam::Vec4; 2] {
        let (half_width, half_height) = (self.width as f32 / 2.0, self.height as f32 / 2.0);
        let depth = (self.max_z - self.min_z).max(0.001);
        [
            glam::vec4(half_width, -half_height, depth, 1.0),
            glam::vec4(self.x as f32 + half_width, self.y as f32 + half_height, self.min_z, 0.0),
        ]
    }

    /// For [`SCREEN_TO_CLIP`].
    pub fn screen_transform(&self) -> ScreenTransform {
        let [scale, offset] = self.mapping();
        ScreenTransform { scale: scale.recip().into(), offset: (-offset / scale).into() }
    }

    /// The viewport and scissor that give Direct3D's picture: y up, and pixel centres at whole coordinates.
    pub fn to_vulkan(&self) -> (vk::Viewport, vk::Rect2D) {
        // Just under half a pixel, so that left and top edges fill and a point at a whole coordinate has one pixel.
        const CENTRE: f32 = 0.5 - 1.0 / 128.0;
        let (width, height) = (self.width as f32, self.height as f32);
        let (x, y) = (self.x as f32 + CENTRE, self.y as f32 + height + CENTRE);
        let viewport = vk::Viewport { x, y, width, height: -height, min_depth: self.min_z, max_depth: self.max_z };
        let offset = vk::Offset2D { x: self.x as i32, y: self.y as i32 };
        (viewport, vk::Rect2D { offset, extent: vk::Extent2D { width: self.width, height: self.height } })
    }
}

/// What a vertex shader of the engine's reads. Clones share it.
#[derive(Clone, Debug)]
pub struct Program {
    key: u64,
    inputs: Arc<[(u32, DeclUsage, u8)]>,
    clip_code: Option<u32>,
}

impl Program {
    /// `key` is the engine's [`Program::key`](crate::Program::key). Each input is a location, a usage and a usage index,
    /// and is read as floats. `POSITION` is also fed by `POSITIONT`.
    pub fn new(key: u64, inputs: &[(u32, DeclUsage, u8)]) -> Self {
        Self { key, inputs: inputs.into(), clip_code: None }
    }

    /// The shader also reads a `u32` at `location`: the vertex's clip code, for [`SCREEN_TO_CLIP`].
    pub fn with_clip_code(self, location: u32) -> Self {
        Self { clip_code: Some(location), ..self }
    }

    /// The same inputs under another key, as when the engine's blend state changes. It allocates nothing.
    pub fn with_key(&self, key: u64) -> Self {
        Self { key, ..self.clone() }
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        (self.key, self.clip_code) == (other.key, other.clip_code) && Arc::ptr_eq(&self.inputs, &other.inputs)
    }
}

impl PrimitiveType {
    /// The topology, and the vertices in `count` primitives.
    #[inline]
    fn vertices(self, count: u32) -> (Topology, u64) {
        let (topology, each, more) = match self {
            Self::PointList => (Topology::Points, 1, 0),
            Self::LineList => (Topology::Lines, 2, 0),
            Self::LineStrip => (Topology::LineStrip, 1, 1),
            Self::TriangleList => (Topology::Triangles, 3, 0),
            Self::TriangleStrip => (Topology::TriangleStrip, 1, 2),
            Self::TriangleFan => (Topology::TriangleFan, 1, 2),
        };
        (topology, if count == 0 { 0 } else { u64::from(count) * each + more })
    }
}

impl Format {
    #[inline]
    fn index_type(self) -> IndexType {
        if self == Self::Index32 { IndexType::U32 } else { IndexType::U16 }
    }
}

impl Resource {
    /// A mixed device in software mode cannot read what only the hardware has.
    #[inline]
    pub(super) fn check_source(&self, in_software: bool) -> Result<()> {
        let hardware_only = in_software && self.desc.pool == Pool::Default && self.core_pool != crate::Pool::System;
        require(
            !hardware_only || self.desc.usage.contains(Usage::SOFTWAREPROCESSING),
            "software processing needs a SOFTWAREPROCESSING buffer",
        )
    }
}

/// The codes of the vertices in a stream, if it holds them as `process_vertices` wrote them.
fn clip_codes(source: &StreamSource) -> Option<Pointer> {
    let resource = &source.buffer.as_ref()?.0;
    let (codes, size) = (resource.clip_codes.get()?, resource.desc.fvf.size());
    let (offset, stride) = (u64::from(source.offset / size) * 4, source.stride / size * 4);
    (source.offset.is_multiple_of(size) && source.stride.is_multiple_of(size)).then_some(Pointer {
        buffer: codes.id(),
        offset,
        stride,
        divisor: 0,
        format: CLIP_CODE,
    })
}

/// One draw. `user_vertices` replace stream 0, with their stride.
#[derive(Clone, Copy)]
struct Call {
    kind: PrimitiveType,
    primitives: u32,
    first: u32,
    indices: Option<(Slice, IndexType, i32)>,
    user_vertices: Option<(Slice, u32)>,
}

impl<E: Engine> Device<E> {
    /// `SetViewport`. Give the engine [`Viewport::to_vulkan`] too.
    pub fn set_viewport(&mut self, viewport: Viewport) {
        self.viewport = viewport;
    }

    /// `GetViewport`
    pub fn viewport(&self) -> Viewport {
        self.viewport
    }

    /// `DrawPrimitive`
    #[inline]
    pub fn draw_primitive(&mut self, kind: PrimitiveType, start_vertex: u32, primitives: u32) -> Result<()> {
        self.draw(Call { kind, primitives, first: start_vertex, indices: None, user_vertices: None })
    }

    /// `DrawIndexedPrimitive`, less `MinVertexIndex` and `NumVertices`: games get those wrong, and the indices tell us.
    #[inline]
    pub fn draw_indexed_primitive(
        &mut self,
        kind: PrimitiveType,
        base_vertex: i32,
        start_index: u32,
        primitives: u32,
    ) -> Result<()> {
        let Some(indices) = &self.inputs.indices else {
            // Windows lets this pass when nothing at all is bound.
            self.need_declaration()?;
            return require(self.inputs.streams.iter().all(|stream| stream.buffer.is_none()), "no indices are set");
        };
        indices.0.check_source(self.in_software)?;
        let indices = Some((indices.0.storage.slice(..), indices.0.desc.format.index_type(), base_vertex));
        self.draw(Call { kind, primitives, first: start_index, indices, user_vertices: None })
    }

    /// `DrawPrimitiveUP`. It leaves stream 0 empty.
    pub fn draw_primitive_up<T: NoUninit>(
        &mut self,
        kind: PrimitiveType,
        primitives: u32,
        vertices: &[T],
        stride: u32,
    ) -> Result<()> {
        require(stride > 0, "the stride is 0")?;
        let user_vertices = self.take_vertices(bytemuck::cast_slice(vertices), stride, kind.vertices(primitives).1)?;
        self.draw(Call { kind, primitives, first: 0, indices: None, user_vertices })
    }

    /// `DrawIndexedPrimitiveUP`, less the vertex range. It leaves stream 0 and the indices empty.
    pub fn draw_indexed_primitive_up<I: NoUninit, T: NoUninit>(
        &mut self,
        kind: PrimitiveType,
        primitives: u32,
        indices: &[I],
        format: Format,
        vertices: &[T],
        stride: u32,
    ) -> Result<()> {
        require(stride > 0 && format != Format::VertexData, "the stride is 0, or the format is not one for indices")?;
        let (bytes, index_type): (&[u8], _) = (bytemuck::cast_slice(indices), format.index_type());
        let bytes = &bytes[..(bytes.len() as u64).min(kind.vertices(primitives).1 * index_type.size()) as usize];
        let used = crate::buffer::greatest_index(bytes, index_type);
        self.inputs.indices = None;
        let user_vertices = self.take_vertices(bytemuck::cast_slice(vertices), stride, u64::from(used) + 1)?;
        let indices = Some((self.manager.transient(crate::Usage::INDEX, bytes)?, index_type, 0));
        self.draw(Call { kind, primitives, first: 0, indices, user_vertices })
    }

    /// Copies no more than `count` vertices need, as callers often pass a much larger array.
    fn take_vertices(&mut self, bytes: &[u8], stride: u32, count: u64) -> Result<Option<(Slice, u32)>> {
        self.inputs.streams[0] = StreamSource { frequency: self.inputs.streams[0].frequency, ..Default::default() };
        let elements = self.inputs.declaration.iter().flat_map(|declaration| declaration.elements());
        let extent = elements.filter(|element| element.stream == 0).map(|element| element.end()).max().unwrap_or(0);
        let needed = count.saturating_sub(1).saturating_mul(stride.into()).saturating_add(extent.into());
        Ok(Some((
            self.manager.transient(crate::Usage::VERTEX, &bytes[..needed.min(bytes.len() as u64) as usize])?,
            stride,
        )))
    }

    #[inline]
    fn need_declaration(&self) -> Result<()> {
        require(self.inputs.declaration.is_some(), "no declaration or FVF is set")
    }

    #[inline]
    fn draw(&mut self, call: Call) -> Result<()> {
        self.need_declaration()?;
        if self.needs_reset || self.manager.status().is_err() {
            return Ok(());
        }
        let (topology, count) = call.kind.vertices(call.primitives);
        let end = u32::try_from(u64::from(call.first) + count)
            .map_err(|_| HResult::InvalidCall.because("the draw passes vertex 2^32"))?;
        let (key, instanced) = self.gather(&call)?;
        let instances = if instanced && call.indices.is_some() { self.inputs.streams[0].number() } else { 1 };
        let draw = self
            .inputs
            .pointers
            .draw(crate::Program::new(key, Builtins::empty()), |streams| self.manager.layout(streams))?;
        let draw = draw.topology(topology).instances(0..instances);
        Ok(self.manager.draw(&match call.indices {
            Some((indices, kind, base_vertex)) => draw.indexed(indices, kind, call.first..end).base_vertex(base_vertex),
            None => draw.vertices(call.first..end),
        })?)
    }

    #[inline(never)]
    fn link(&mut self) {
        let inputs = &mut self.inputs;
        inputs.links.clear();
        if let (Some(program), Some(declaration)) = (&inputs.program, &inputs.declaration) {
            inputs.links.extend(program.inputs.iter().map(|&(location, usage, index)| {
                let screen = declaration.find(DeclUsage::PositionT, index).filter(|_| usage == DeclUsage::Position);
                (location, (usage, index), screen.or(declaration.find(usage, index)))
            }));
            inputs.has_streams = declaration.elements().iter().fold(0, |mask, element| mask | 1 << element.stream);
            inputs.linked = true;
        }
    }

    /// Collects the pointers that the program reads. Returns its key, and whether a declared stream is instance data.
    #[inline(always)]
    fn gather(&mut self, call: &Call) -> Result<(u64, bool)> {
        if !self.inputs.linked {
            self.link();
        }
        let (inputs, defaults) = (&mut self.inputs, self.defaults.id());
        let program = inputs.program.as_ref().ok_or_else(|| HResult::InvalidCall.because("no program is set"))?;
        let mut codes = None;
        inputs.pointers.clear();
        for &(location, usage, element) in &inputs.links {
            let mut pointer =
                Pointer::constant(defaults, if usage == (DeclUsage::Color, 0) { 16 } else { 0 }, crate::Format::FLOAT4);
            if let Some(element) = element {
                let (source, offset, format) =
                    (&inputs.streams[usize::from(element.stream)], u64::from(element.offset), element.kind.format());
                if let Some((slice, stride)) = call.user_vertices.filter(|_| element.stream == 0) {
                    inputs.pointers.add_within(
                        location,
                        Pointer { buffer: slice.buffer, offset: slice.offset + offset, stride, divisor: 0, format },
                        slice.offset + slice.len,
                    );
                    continue;
                } else if let Some(buffer) = &source.buffer {
                    buffer.0.check_source(self.in_software)?;
                    let per_instance = source.frequency & INSTANCE_DATA != 0;
                    let divisor = if per_instance { source.number() } else { 0 };
                    let stride = if per_instance && divisor == 0 { 0 } else { source.stride };
                    pointer = Pointer {
                        buffer: buffer.0.storage.id(),
                        offset: u64::from(source.offset) + offset,
                        stride,
                        divisor,
                        format,
                    };
                    if element.usage == DeclUsage::PositionT && element.offset == 0 {
                        codes = clip_codes(source).map(|codes| Pointer { divisor, ..codes });
                    }
                } else {
                    pointer.offset = 0;
                }
            }
            inputs.pointers.add(location, pointer);
        }
        if let Some(location) = program.clip_code {
            inputs.pointers.add(location, codes.unwrap_or(Pointer::constant(defaults, 0, CLIP_CODE)));
        }
        let instanced =
            crate::draw::bits(inputs.has_streams).any(|stream| inputs.streams[stream].frequency & INSTANCE_DATA != 0);
        Ok((program.key, instanced))
    }
}
