//! ActionScript's errors, and Stage3D's string constants.

use crate::raw_enum::raw_enums;
use crate::{Format, Pool};

/// The result of a Stage3D call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an ActionScript error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, clippy::enum_variant_names, reason = "they are ActionScript's names")]
pub enum ErrorClass {
    Error,
    ArgumentError,
    RangeError,
    TypeError,
}

/// What Flash would throw. A refused call has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{class:?} #{number}: {cause}")]
pub struct Error {
    /// Its class.
    pub class: ErrorClass,
    /// Its `errorID`.
    pub number: u32,
    /// The rule that was broken, or the core's error.
    pub cause: crate::Error,
}

impl Error {
    /// What a port throws for a null argument, ahead of every other check. Rust's types rule that out here.
    pub fn null_argument() -> Self {
        ErrorClass::TypeError.numbered(2007, "an argument must not be null")
    }
}

impl ErrorClass {
    #[cold]
    pub(super) fn numbered(self, number: u32, cause: &'static str) -> Error {
        Error { class: self, number, cause: crate::Error::Invalid(cause) }
    }

    /// Throws unless `holds`.
    #[inline]
    pub(super) fn unless(self, holds: bool, number: u32, cause: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.numbered(number, cause)) }
    }
}

impl From<crate::Error> for Error {
    #[cold]
    fn from(cause: crate::Error) -> Self {
        let (class, number) = match cause {
            crate::Error::DeviceLost => (ErrorClass::Error, 3694),
            crate::Error::VertexOutOfRange { .. } => (ErrorClass::RangeError, 3609),
            crate::Error::OutOfMemory { .. } | crate::Error::Vulkan(_) => (ErrorClass::ArgumentError, 3672),
            _ => (ErrorClass::Error, 2004),
        };
        Self { class, number, cause }
    }
}

raw_enums! { Error, |cause| ErrorClass::ArgumentError.numbered(2008, cause);
    /// `Context3DBufferUsage`. Parse it from its string.
    BufferUsage {
        StaticDraw = 0 "staticDraw",
        DynamicDraw = 1 "dynamicDraw",
    }
    /// `Context3DVertexBufferFormat`. Parse it from its string.
    VertexFormat {
        Bytes4 = 0 "bytes4",
        Float1 = 1 "float1",
        Float2 = 2 "float2",
        Float3 = 3 "float3",
        Float4 = 4 "float4",
    }
    /// `Context3DProfile`. Only instancing depends on it.
    Profile {
        BaselineConstrained = 0 "baselineConstrained",
        Baseline = 1 "baseline",
        BaselineExtended = 2 "baselineExtended",
        StandardConstrained = 3 "standardConstrained",
        Standard = 4 "standard",
        StandardExtended = 5 "standardExtended",
        Enhanced = 6 "enhanced",
    }
}

impl BufferUsage {
    /// The pool that a buffer with this hint starts in.
    pub fn pool(self) -> Pool {
        if self == Self::StaticDraw { Pool::DeviceLocal } else { Pool::HostVisible }
    }
}

impl VertexFormat {
    #[inline]
    pub(super) fn format(self) -> Format {
        if self == Self::Bytes4 { Format::RGBA8 } else { Format::float(crate::Component::F32, self as u8) }
    }
}
