//! Draws: checking what they fetch, converting what the device lacks, and recording as few commands as will do.

mod convert;
mod encoder;
mod format;
mod indices;
mod layout;
mod pointers;
mod prepare;

use std::ops::Range;

pub(crate) use encoder::Encoder;
pub(crate) use format::Reading;
pub use format::{Component, Format};
pub use layout::{Attribute, InputState, Layout, Stream};
pub(crate) use pointers::{Pointer, Pointers, bits};
pub(crate) use prepare::{Prepared, Reach};

use crate::buffer::{IndexType, Slice};

/// How vertices make primitives. Those that the device lacks are rewritten as lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "they are the usual ones")]
pub enum Topology {
    Points,
    Lines,
    LineStrip,
    LineLoop,
    #[default]
    Triangles,
    TriangleStrip,
    TriangleFan,
}

bitflags::bitflags! {
    /// The built-in inputs whose values a vertex shader depends on. We change the others to save binds and commands.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Builtins: u8 {
        /// `VertexIndex` or `BaseVertex`. Such draws bind their streams exactly, and so bind more often.
        const VERTEX_INDEX = 1;
        /// `DrawIndex`. Such draws are never merged.
        const DRAW_INDEX = 1 << 1;
    }
}

/// The engine's shaders and fixed state, as far as we need to know them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// The engine's own number for everything in a pipeline but its [`InputState`].
    pub key: u64,
    /// What the vertex shader reads. Direct3D 9, Stage3D and WebGL 1 shaders read none.
    pub reads: Builtins,
}

impl Program {
    /// There is no default for `reads`: a wrong guess would be a wrong picture.
    pub const fn new(key: u64, reads: Builtins) -> Self {
        Self { key, reads }
    }
}

/// One whole draw. Nothing carries over from the last one; we skip what has not changed.
///
/// ```
/// # use stevedore::*;
/// # fn f<E: Engine>(manager: &mut Manager<E>, program: Program, layout: &Layout, mesh: &Buffer, indices: &Buffer) -> Result<()> {
/// manager.draw(&Draw::new(program, layout, &[mesh.slice(..)]).indexed(indices, IndexType::U16, 0..36))
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Draw<'a> {
    pub(crate) program: Program,
    layout: &'a Layout,
    streams: &'a [Slice],
    topology: Topology,
    indices: Option<(Slice, IndexType)>,
    restart: bool,
    first: u32,
    count: u32,
    base_vertex: i32,
    first_instance: u32,
    instances: u32,
    uniforms: &'a [Slice],
    storage: &'a [Slice],
}

impl<'a> Draw<'a> {
    /// One instance of no triangles, with a slice for each stream of `layout`.
    #[inline]
    pub fn new(program: Program, layout: &'a Layout, streams: &'a [Slice]) -> Self {
        Self {
            program,
            layout,
            streams,
            topology: Topology::Triangles,
            indices: None,
            restart: false,
            first: 0,
            count: 0,
            base_vertex: 0,
            first_instance: 0,
            instances: 1,
            uniforms: &[],
            storage: &[],
        }
    }

    /// Draws these vertices, with no indices.
    #[inline]
    pub fn vertices(self, range: Range<u32>) -> Self {
        Self { indices: None, first: range.start, count: range.end.saturating_sub(range.start), ..self }
    }

    /// Draws this range of `indices`, which must start on a multiple of the index size.
    #[inline]
    pub fn indexed(self, indices: impl Into<Slice>, kind: IndexType, range: Range<u32>) -> Self {
        Self { indices: Some((indices.into(), kind)), ..self.vertices(range) }
    }

    /// Added to each index.
    #[inline]
    pub fn base_vertex(self, base_vertex: i32) -> Self {
        Self { base_vertex, ..self }
    }

    /// Whether the largest value of the index type starts a new primitive, in lists too. Off by default.
    #[inline]
    pub fn restart(self, restart: bool) -> Self {
        Self { restart, ..self }
    }

    /// Triangles by default.
    #[inline]
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology, ..self }
    }

    /// Instance `start + n` reads element `start + n / divisor`, as in Vulkan.
    #[inline]
    pub fn instances(self, range: Range<u32>) -> Self {
        Self { first_instance: range.start, instances: range.end.saturating_sub(range.start), ..self }
    }

    /// Uniform ranges, seen as they are now. They reach the engine through [`Pass::bind_ranges`](crate::Pass::bind_ranges).
    #[inline]
    pub fn uniforms(self, uniforms: &'a [Slice]) -> Self {
        Self { uniforms, ..self }
    }

    /// Storage ranges that the shaders only read. They follow the uniform ranges.
    #[inline]
    pub fn storage(self, storage: &'a [Slice]) -> Self {
        Self { storage, ..self }
    }
}
