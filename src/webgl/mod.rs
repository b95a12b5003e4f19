//! The buffers, vertex arrays and draws of WebGL 1 and 2.
//!
//! Methods are WebGL's in snake case, with its integer types, and return the error that `getError` would. Enums convert
//! from their raw values with `try_from`.
//!
//! ```
//! use stevedore::webgl::{BufferUsage, Context, DataType, Mode, Result, Target};
//!
//! fn triangle(gl: &mut Context<impl stevedore::Engine>) -> Result<()> {
//!     let buffer = gl.create_buffer();
//!     gl.bind_buffer(Target::Array, Some(buffer))?;
//!     gl.buffer_data(Target::Array, &[0.0f32, 1.0, -1.0, -1.0, 1.0, -1.0], BufferUsage::StaticDraw)?;
//!     gl.vertex_attrib_pointer(0, 2, DataType::Float, false, 0, 0)?;
//!     gl.enable_vertex_attrib_array(0)?;
//!     gl.draw_arrays(Mode::Triangles, 0, 3)
//! }
//! ```

mod attributes;
mod bindings;
mod data;
mod draws;
mod enums;
mod objects;

pub use attributes::{Constant, VertexAttrib};
pub use bindings::IndexedBinding;
pub use data::element_range;
pub use draws::{InputType, Program};
pub use enums::{BufferUsage, DataType, Error, ErrorCode, Mode, Result, Target};
pub use objects::{Buffer, VertexArray};

use crate::draw::Pointers;
use crate::{BufferDesc, Engine, Manager, Pool, Slice, Usage};
use attributes::ArrayState;
use objects::{BufferObject, Objects};

/// `MAX_VERTEX_ATTRIBS`.
pub const MAX_VERTEX_ATTRIBS: u32 = 16;
/// `MAX_UNIFORM_BUFFER_BINDINGS`.
pub const MAX_UNIFORM_BUFFER_BINDINGS: u32 = 32;
/// `MAX_TRANSFORM_FEEDBACK_SEPARATE_ATTRIBS`, which is the number of transform feedback bindings.
pub const MAX_TRANSFORM_FEEDBACK_BINDINGS: u32 = 4;
/// `UNIFORM_BUFFER_OFFSET_ALIGNMENT`. It suits every device, so content behaves the same on all.
pub const UNIFORM_BUFFER_OFFSET_ALIGNMENT: u32 = 256;

/// Which WebGL a context is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// With no extension enabled at first.
    WebGl1,
    /// It includes every [`Extension`].
    WebGl2,
}

/// An extension of WebGL 1. Its calls have their WebGL 2 names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    /// `OES_element_index_uint`
    ElementIndexUint,
    /// `OES_vertex_array_object`
    VertexArrayObject,
    /// `ANGLE_instanced_arrays`
    InstancedArrays,
}

/// The buffer state of one WebGL context.
pub struct Context<E: Engine> {
    version: Version,
    extensions: [bool; 3],
    buffers: Objects<BufferObject>,
    arrays: Objects<ArrayState>,
    /// The slot of the bound vertex array; 0 is the default one.
    array: u32,
    /// By [`Target::slot`]. The vertex array holds the element array binding.
    bindings: [Option<u32>; 8],
    uniform_bindings: [bindings::Indexed; MAX_UNIFORM_BUFFER_BINDINGS as usize],
    feedback_bindings: [bindings::Indexed; MAX_TRANSFORM_FEEDBACK_BINDINGS as usize],
    /// Some buffer is on an indexed transform feedback binding, so accesses must look for conflicts.
    has_feedback: bool,
    constants: [Constant; MAX_VERTEX_ATTRIBS as usize],
    /// The constants that `constant_buffer` does not have yet.
    changed_constants: u32,
    constant_buffer: crate::Buffer,
    /// Stands for the storage of buffers that have none.
    empty: crate::Buffer,
    program: Option<Program>,
    pointers: Pointers,
    uniforms: Vec<Slice>,
    manager: Manager<E>,
}

impl<E: Engine> Context<E> {
    /// A context with nothing bound.
    pub fn new(mut manager: Manager<E>, version: Version) -> Result<Self> {
        let constants = BufferDesc::new(Usage::VERTEX).pool(Pool::HostVisible).name("constant attributes");
        let mut arrays = Objects::default();
        arrays.insert(ArrayState::default());
        Ok(Self {
            version,
            extensions: [version == Version::WebGl2; 3],
            buffers: Objects::default(),
            arrays,
            array: 0,
            bindings: [None; 8],
            uniform_bindings: Default::default(),
            feedback_bindings: Default::default(),
            has_feedback: false,
            constants: Default::default(),
            changed_constants: u32::MAX,
            constant_buffer: manager.create(&constants, u64::from(MAX_VERTEX_ATTRIBS) * 16)?,
            empty: manager.create(&BufferDesc::new(Usage::all()).pool(Pool::System).name("with no data"), 0)?,
            program: None,
            pointers: Pointers::default(),
            uniforms: Vec::new(),
            manager,
        })
    }

    /// The core, to end frames and reach the engine.
    #[inline]
    pub fn manager(&mut self) -> &mut Manager<E> {
        &mut self.manager
    }

    /// `getExtension`.
    pub fn enable_extension(&mut self, extension: Extension) {
        self.extensions[extension as usize] = true;
    }

    #[inline]
    fn is_2(&self) -> bool {
        self.version == Version::WebGl2
    }

    #[inline]
    fn need_2(&self) -> Result<()> {
        ErrorCode::InvalidOperation.unless(self.is_2(), "the call needs WebGL 2")
    }

    #[inline]
    fn need(&self, extension: Extension) -> Result<()> {
        ErrorCode::InvalidOperation
            .unless(self.extensions[extension as usize], "the call needs WebGL 2 or an extension")
    }
}

/// A size, offset or count, which must not be negative.
#[inline]
fn unsigned<T: TryInto<U>, U>(value: T) -> Result<U> {
    value.try_into().map_err(|_| ErrorCode::InvalidValue.because("a size, offset or count is negative"))
}
