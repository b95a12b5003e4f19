//! The buffers and draws of Flash's Stage3D.
//!
//! Methods are ActionScript's in snake case, with its signed integers. A buffer's own methods are called on the context.
//!
//! ```
//! use stevedore::stage3d::{BufferUsage, Context3D, Result, VertexFormat};
//!
//! fn triangle(context: &mut Context3D<impl stevedore::Engine>) -> Result<()> {
//!     let vertices = context.create_vertex_buffer(3, 2, BufferUsage::StaticDraw)?;
//!     let indices = context.create_index_buffer(3, BufferUsage::StaticDraw)?;
//!     context.upload_from_vector(&vertices, &[0.0, 1.0, -1.0, -1.0, 1.0, -1.0], 0, 3)?;
//!     context.upload_from_vector(&indices, &[0, 1, 2], 0, 3)?;
//!     context.set_vertex_buffer_at(0, Some(&vertices), 0, VertexFormat::Float2)?;
//!     context.draw_triangles(&indices, 0, -1)
//! }
//! ```

mod buffers;
mod draws;
mod error;

use std::sync::{Arc, Weak};

pub use buffers::{Buffer3D, IndexBuffer3D, VertexBuffer3D};
pub use draws::Program3D;
pub use error::{BufferUsage, Error, ErrorClass, Profile, Result, VertexFormat};

use crate::draw::Pointers;
use crate::{Engine, Manager};
use buffers::{Ledger, Resource};

/// Stage3D's resource limits. The defaults are Flash's; a port may raise them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Of each kind. Default: 4,096.
    pub buffers: u64,
    /// In all vertex buffers. Default: 256 MiB.
    pub vertex_bytes: u64,
    /// In all index buffers. Default: 128 MiB.
    pub index_bytes: u64,
    /// Between two presents. Default: 32,768.
    pub draws: u64,
}

impl Limits {
    /// Only the device's memory limits the content.
    pub const NONE: Self = Self { buffers: u64::MAX, vertex_bytes: u64::MAX, index_bytes: u64::MAX, draws: u64::MAX };
}

impl Default for Limits {
    fn default() -> Self {
        Self { buffers: 4096, vertex_bytes: 256 << 20, index_bytes: 128 << 20, draws: 32_768 }
    }
}

/// The buffer state of one `Context3D`.
pub struct Context3D<E: Engine> {
    /// `enableErrorChecking`. While it is off, a faulty draw is skipped in silence.
    pub enable_error_checking: bool,
    /// Set it while the application is in the background, where creating and uploading throw 3768.
    pub in_background: bool,
    /// May be changed at any time.
    pub limits: Limits,
    profile: Profile,
    /// Shared with this context's buffers. `None` once it is disposed.
    ledger: Option<Arc<Ledger>>,
    /// Every buffer that may still exist, so that disposing the context can end them.
    created: Vec<Weak<Resource>>,
    frame: draws::Frame,
    pointers: Pointers,
    manager: Manager<E>,
}

impl<E: Engine> Context3D<E> {
    /// A context with nothing bound, and checking off.
    pub fn new(manager: Manager<E>, profile: Profile) -> Self {
        Self {
            enable_error_checking: false,
            in_background: false,
            limits: Limits::default(),
            profile,
            ledger: Some(Arc::default()),
            created: Vec::new(),
            frame: Default::default(),
            pointers: Pointers::default(),
            manager,
        }
    }

    /// The core, to reach the engine.
    #[inline]
    pub fn manager(&mut self) -> &mut Manager<E> {
        &mut self.manager
    }

    /// `Context3D.dispose`: frees every buffer. Calls then throw 3694, as they do after a lost device.
    pub fn dispose(&mut self) {
        self.created.drain(..).filter_map(|resource| resource.upgrade()).for_each(|resource| resource.free());
        (self.ledger, self.frame) = (None, Default::default());
    }

    /// `requestContext3D` on the same device: starts empty, with checking off. After a lost device, make a new context.
    pub fn recreate(&mut self, profile: Profile) {
        self.dispose();
        (self.ledger, self.profile, self.enable_error_checking) = (Some(Arc::default()), profile, false);
    }

    #[inline]
    fn live(&self) -> Result<&Arc<Ledger>> {
        let ledger = self.ledger.as_ref().filter(|_| self.manager.status().is_ok());
        ledger.ok_or_else(|| ErrorClass::Error.numbered(3694, "the context was disposed, or its device was lost"))
    }

    #[inline]
    fn need_foreground(&self) -> Result<()> {
        ErrorClass::Error.unless(!self.in_background, 3768, "Stage3D cannot be used in the background")
    }

    fn need_instancing(&self) -> Result<()> {
        let has_it = self.profile as u32 >= Profile::StandardExtended as u32;
        ErrorClass::Error.unless(has_it, 3787, "instancing needs the standardExtended profile")
    }
}
