//! The declaration, streams and indices that draws read.

use rustc_hash::FxHashMap;

use super::types::require;
use super::{
    DeclUsage, Device, Fvf, IndexBuffer, Program, Result, STREAMS, VertexBuffer, VertexDeclaration, VertexElement,
};
use crate::Engine;
use crate::draw::Pointers;

/// `D3DSTREAMSOURCE_INDEXEDDATA`
pub const INDEXED_DATA: u32 = 1 << 30;
/// `D3DSTREAMSOURCE_INSTANCEDATA`
pub const INSTANCE_DATA: u32 = 1 << 31;

/// What `GetStreamSource` and `GetStreamSourceFreq` report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct StreamSource {
    pub buffer: Option<VertexBuffer>,
    pub offset: u32,
    pub stride: u32,
    pub frequency: u32,
}

impl Default for StreamSource {
    fn default() -> Self {
        Self { buffer: None, offset: 0, stride: 0, frequency: 1 }
    }
}

impl StreamSource {
    /// The number in its frequency, without the flags.
    #[inline]
    pub(super) fn number(&self) -> u32 {
        self.frequency & 0x7f_ffff
    }
}

#[derive(Default)]
pub(super) struct Inputs {
    pub streams: [StreamSource; STREAMS],
    pub indices: Option<IndexBuffer>,
    pub declaration: Option<VertexDeclaration>,
    pub program: Option<Program>,
    /// For each of the program's inputs: its location, its usage, and its element. Made again if `linked` is false.
    pub links: Vec<(u32, (DeclUsage, u8), Option<VertexElement>)>,
    /// Bit n: the declaration has an element in stream n.
    pub has_streams: u32,
    pub linked: bool,
    pub pointers: Pointers,
    fvfs: FxHashMap<Fvf, VertexDeclaration>,
}

impl<E: Engine> Device<E> {
    /// `SetVertexDeclaration`
    #[inline]
    pub fn set_vertex_declaration(&mut self, declaration: Option<&VertexDeclaration>) {
        if !self.inputs.declaration.as_ref().zip(declaration).is_some_and(|(old, new)| old.is(new)) {
            (self.inputs.declaration, self.inputs.linked) = (declaration.cloned(), false);
        }
    }

    /// `GetVertexDeclaration`, also after [`Self::set_fvf`].
    pub fn vertex_declaration(&self) -> Option<&VertexDeclaration> {
        self.inputs.declaration.as_ref()
    }

    /// `SetFVF`. An empty code does nothing.
    pub fn set_fvf(&mut self, fvf: Fvf) {
        if !fvf.is_empty() {
            let declaration = self.inputs.fvfs.entry(fvf).or_insert_with(|| VertexDeclaration::of_fvf(fvf)).clone();
            self.set_vertex_declaration(Some(&declaration));
        }
    }

    /// `GetFVF`
    pub fn fvf(&self) -> Fvf {
        self.inputs.declaration.as_ref().map_or(Fvf::empty(), |declaration| declaration.fvf)
    }

    /// Stands for `SetVertexShader`: says which program the engine draws with, and what it reads.
    #[inline]
    pub fn set_program(&mut self, program: &Program) {
        if !self.inputs.program.as_ref().is_some_and(|old| old.is(program)) {
            (self.inputs.program, self.inputs.linked) = (Some(program.clone()), false);
        }
    }

    /// `SetStreamSource`. With no buffer, the offset and stride stay as they were.
    #[inline]
    pub fn set_stream_source(
        &mut self,
        stream: u32,
        buffer: Option<&VertexBuffer>,
        offset: u32,
        stride: u32,
    ) -> Result<()> {
        self.stream_source(stream)?;
        let source = &mut self.inputs.streams[stream as usize];
        if source.buffer.as_ref() != buffer && (buffer.is_some() || !self.habits.draws_after_unbinding) {
            source.buffer = buffer.cloned();
        }
        if buffer.is_some() {
            (source.offset, source.stride) = (offset, stride);
        }
        Ok(())
    }

    /// `SetStreamSourceFreq`
    pub fn set_stream_source_freq(&mut self, stream: u32, frequency: u32) -> Result<()> {
        self.stream_source(stream)?;
        require(frequency != 0, "a frequency cannot be 0")?;
        require(
            frequency & INSTANCE_DATA == 0 || frequency & INDEXED_DATA == 0,
            "a stream cannot be both indexed and instance data",
        )?;
        require(frequency & INSTANCE_DATA == 0 || stream != 0, "stream 0 cannot be instance data")?;
        self.inputs.streams[stream as usize].frequency = frequency;
        Ok(())
    }

    /// `GetStreamSource` and `GetStreamSourceFreq`
    #[inline]
    pub fn stream_source(&self, stream: u32) -> Result<&StreamSource> {
        require((stream as usize) < STREAMS, "there are 16 streams").map(|()| &self.inputs.streams[stream as usize])
    }

    /// `SetIndices`
    #[inline]
    pub fn set_indices(&mut self, indices: Option<&IndexBuffer>) {
        if self.inputs.indices.as_ref() != indices && (indices.is_some() || !self.habits.draws_after_unbinding) {
            self.inputs.indices = indices.cloned();
        }
    }

    /// `GetIndices`
    pub fn indices(&self) -> Option<&IndexBuffer> {
        self.inputs.indices.as_ref()
    }
}
