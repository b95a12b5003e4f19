//! The vertex buffers, index buffers, draws and `ProcessVertices` of Direct3D 9.
//!
//! Methods are Direct3D's in snake case. A buffer's own methods are called on the device, and dropping its last handle
//! is `Release`. Enums convert from their raw values with `try_from`, and flags with `from_bits_retain`.
//!
//! ```
//! use stevedore::d3d9::{Device, Fvf, LockFlags, Pool, PrimitiveType, Result, Usage};
//!
//! fn triangle(device: &mut Device<impl stevedore::Engine>, corners: &[[f32; 3]; 3]) -> Result<()> {
//!     let vertices = device.create_vertex_buffer(36, Usage::WRITEONLY, Fvf::XYZ, Pool::Default)?;
//!     device.lock(&vertices, 0, 0, LockFlags::empty())?.copy_from_slice(bytemuck::bytes_of(corners));
//!     device.set_fvf(Fvf::XYZ);
//!     device.set_stream_source(0, Some(&vertices), 0, 12)?;
//!     device.draw_primitive(PrimitiveType::TriangleList, 0, 1)
//! }
//! ```

mod buffers;
mod declaration;
mod draws;
mod fixed_function;
mod locks;
mod process;
mod streams;
mod types;

use std::sync::Arc;

pub use buffers::{Buffer, Desc, IndexBuffer, VertexBuffer};
pub use declaration::{VertexDeclaration, VertexElement};
pub use draws::{Program, SCREEN_TO_CLIP, ScreenTransform, Viewport};
pub use fixed_function::{FixedFunction, Light, Material, Matrix, TextureStage};
pub use locks::Lock;
pub use process::{ProcessPath, VertexProgram};
pub use streams::{INDEXED_DATA, INSTANCE_DATA, StreamSource};
pub use types::{
    DeclMethod, DeclType, DeclUsage, Error, FogMode, Format, Fvf, HResult, LightType, LockFlags, MaterialSource, Pool,
    PrimitiveType, Result, TexGen, TextureTransform, Usage, VertexBlend, VertexProcessing,
};

pub use crate::process::ClipStatus;
use crate::process::{Job, Processor};
use crate::{BufferDesc, Engine, Manager};
use types::require;

const STREAMS: usize = 16;

/// What games rely on, against the documentation. No setting can expose another buffer's bytes.
///
/// Three more habits need no setting: drawing while locked, reading `WRITEONLY` buffers, and locking busy ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Habits {
    /// Writes through a raw lock may fall outside its range. On by default; turn it off to resend less of a large
    /// buffer that is locked in small parts and drawn whole.
    pub writes_outside_lock: bool,
    /// Raw pointers are written after `Unlock`. Every draw from a buffer that was ever locked then resends its span.
    pub writes_after_unlock: bool,
    /// Old bytes are expected after `DISCARD`, which is then ignored.
    pub reads_after_discard: bool,
    /// Draws follow a null stream or null indices, and expect the old buffer.
    pub draws_after_unbinding: bool,
    /// `DEFAULT` buffers are held across `Reset`, which then succeeds.
    pub leaks_across_reset: bool,
}

impl Default for Habits {
    fn default() -> Self {
        Self {
            writes_outside_lock: true,
            writes_after_unlock: false,
            reads_after_discard: false,
            draws_after_unbinding: false,
            leaks_across_reset: false,
        }
    }
}

/// The buffer state of one `IDirect3DDevice9`.
pub struct Device<E: Engine> {
    /// May be changed at any time.
    pub habits: Habits,
    /// Where `process_vertices` runs.
    pub process_path: ProcessPath,
    /// The transforms, lights and states that `process_vertices` uses. Draws do not: their shaders are the engine's.
    pub fixed_function: FixedFunction,
    processing: VertexProcessing,
    in_software: bool,
    /// Draws are dropped until a reset succeeds.
    needs_reset: bool,
    /// Each `DEFAULT` buffer holds a clone, so that a reset can count them.
    default_buffers: Arc<()>,
    target: [u32; 2],
    viewport: Viewport,
    inputs: streams::Inputs,
    /// What shaders read where the declaration or a stream gives nothing.
    defaults: crate::Buffer,
    job: Job,
    processor: Processor,
    manager: Manager<E>,
}

impl<E: Engine> Device<E> {
    /// `CreateDevice`. `target` is the size of the back buffer, which the viewport starts as.
    pub fn new(mut manager: Manager<E>, processing: VertexProcessing, target: [u32; 2]) -> Result<Self> {
        let desc = BufferDesc::new(crate::Usage::VERTEX).name("default attributes");
        Ok(Self {
            habits: Habits::default(),
            process_path: ProcessPath::Automatic,
            fixed_function: FixedFunction::default(),
            processing,
            in_software: processing == VertexProcessing::Software,
            needs_reset: false,
            default_buffers: Arc::default(),
            target,
            viewport: Viewport::covering(target),
            inputs: Default::default(),
            defaults: manager.create_with(&desc, &draws::DEFAULTS)?,
            job: Job::default(),
            processor: Processor::default(),
            manager,
        })
    }

    /// The core, to end frames and reach the engine.
    #[inline]
    pub fn manager(&mut self) -> &mut Manager<E> {
        &mut self.manager
    }

    /// `SetSoftwareVertexProcessing`. Only a mixed device can switch.
    pub fn set_software_vertex_processing(&mut self, software: bool) -> Result<()> {
        require(
            self.processing == VertexProcessing::Mixed || software == self.in_software,
            "only a mixed device can switch",
        )?;
        self.in_software = software;
        Ok(())
    }

    /// `GetSoftwareVertexProcessing`
    pub fn software_vertex_processing(&self) -> bool {
        self.in_software
    }

    /// Loses the device in Direct3D's sense, as leaving full screen does. Draws are dropped until [`Self::reset`].
    pub fn lose(&mut self) {
        self.needs_reset = true;
    }

    /// `TestCooperativeLevel`. A lost Vulkan device is `DEVICELOST` for good; see [`Self::carry`].
    pub fn test_cooperative_level(&self) -> Result<()> {
        self.manager.status()?;
        if self.needs_reset { Err(HResult::DeviceNotReset.because("the device must be reset")) } else { Ok(()) }
    }

    /// `Reset`, to a back buffer of size `target`. All state returns to its default, even if the call then fails.
    pub fn reset(&mut self, target: [u32; 2]) -> Result<()> {
        (self.inputs, self.fixed_function) = Default::default();
        (self.target, self.viewport) = (target, Viewport::covering(target));
        self.in_software = self.processing == VertexProcessing::Software;
        self.processor.set_status(ClipStatus::default());
        self.manager.status()?;
        let clear = Arc::strong_count(&self.default_buffers) == 1 || self.habits.leaks_across_reset;
        self.needs_reset = !clear;
        require(clear, "a buffer in the DEFAULT pool has not been released")
    }

    /// `EvictManagedResources`
    pub fn evict_managed_resources(&mut self) {
        self.manager.evict_managed();
    }
}
