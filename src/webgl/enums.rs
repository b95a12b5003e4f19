//! WebGL's enums and errors.

use crate::raw_enum::raw_enums;
use crate::{Component, Pool, Topology};

/// The result of a WebGL call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What `getError` would return, and why. A refused call has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", code.name())]
pub struct Error {
    /// WebGL's name for it.
    pub code: ErrorCode,
    /// The rule that was broken, or the core's error.
    pub cause: crate::Error,
}

impl ErrorCode {
    #[cold]
    pub(super) fn because(self, cause: &'static str) -> Error {
        Error { code: self, cause: crate::Error::Invalid(cause) }
    }

    /// Raises this error unless `holds`.
    #[inline]
    pub(super) fn unless(self, holds: bool, cause: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.because(cause)) }
    }
}

impl From<crate::Error> for Error {
    #[cold]
    fn from(cause: crate::Error) -> Self {
        let code = match cause {
            crate::Error::OutOfMemory { .. } | crate::Error::Vulkan(_) => ErrorCode::OutOfMemory,
            crate::Error::DeviceLost => ErrorCode::ContextLost,
            _ => ErrorCode::InvalidOperation,
        };
        Self { code, cause }
    }
}

raw_enums! { Error, |cause| ErrorCode::InvalidEnum.because(cause);
    /// A value of `getError`.
    ErrorCode {
        InvalidEnum = 0x0500 "INVALID_ENUM",
        InvalidValue = 0x0501 "INVALID_VALUE",
        InvalidOperation = 0x0502 "INVALID_OPERATION",
        OutOfMemory = 0x0505 "OUT_OF_MEMORY",
        ContextLost = 0x9242 "CONTEXT_LOST_WEBGL",
    }
    /// A binding point. WebGL 1 has the first two.
    Target {
        Array = 0x8892 "ARRAY_BUFFER",
        ElementArray = 0x8893 "ELEMENT_ARRAY_BUFFER",
        CopyRead = 0x8F36 "COPY_READ_BUFFER",
        CopyWrite = 0x8F37 "COPY_WRITE_BUFFER",
        PixelPack = 0x88EB "PIXEL_PACK_BUFFER",
        PixelUnpack = 0x88EC "PIXEL_UNPACK_BUFFER",
        TransformFeedback = 0x8C8E "TRANSFORM_FEEDBACK_BUFFER",
        Uniform = 0x8A11 "UNIFORM_BUFFER",
    }
    /// A usage hint. WebGL 1 has the three that end in `DRAW`.
    BufferUsage {
        StreamDraw = 0x88E0 "STREAM_DRAW",
        StreamRead = 0x88E1 "STREAM_READ",
        StreamCopy = 0x88E2 "STREAM_COPY",
        StaticDraw = 0x88E4 "STATIC_DRAW",
        StaticRead = 0x88E5 "STATIC_READ",
        StaticCopy = 0x88E6 "STATIC_COPY",
        DynamicDraw = 0x88E8 "DYNAMIC_DRAW",
        DynamicRead = 0x88E9 "DYNAMIC_READ",
        DynamicCopy = 0x88EA "DYNAMIC_COPY",
    }
    /// The type of an attribute's components, or of indices.
    DataType {
        Byte = 0x1400 "BYTE",
        UnsignedByte = 0x1401 "UNSIGNED_BYTE",
        Short = 0x1402 "SHORT",
        UnsignedShort = 0x1403 "UNSIGNED_SHORT",
        Int = 0x1404 "INT",
        UnsignedInt = 0x1405 "UNSIGNED_INT",
        Float = 0x1406 "FLOAT",
        HalfFloat = 0x140B "HALF_FLOAT",
        Int2101010Rev = 0x8D9F "INT_2_10_10_10_REV",
        UnsignedInt2101010Rev = 0x8368 "UNSIGNED_INT_2_10_10_10_REV",
    }
    /// A kind of primitive.
    Mode {
        Points = 0 "POINTS",
        Lines = 1 "LINES",
        LineLoop = 2 "LINE_LOOP",
        LineStrip = 3 "LINE_STRIP",
        Triangles = 4 "TRIANGLES",
        TriangleStrip = 5 "TRIANGLE_STRIP",
        TriangleFan = 6 "TRIANGLE_FAN",
    }
}

impl BufferUsage {
    /// The pool that a buffer with this hint starts in.
    pub fn pool(self) -> Pool {
        match self {
            Self::StaticDraw | Self::StaticCopy | Self::DynamicCopy | Self::StreamCopy => Pool::DeviceLocal,
            Self::DynamicDraw | Self::StreamDraw => Pool::HostVisible,
            Self::StaticRead | Self::DynamicRead | Self::StreamRead => Pool::Readback,
        }
    }
}

impl DataType {
    #[inline]
    pub(super) fn component(self) -> Component {
        match self {
            Self::Byte => Component::I8,
            Self::UnsignedByte => Component::U8,
            Self::Short => Component::I16,
            Self::UnsignedShort => Component::U16,
            Self::Int => Component::I32,
            Self::UnsignedInt => Component::U32,
            Self::Float => Component::F32,
            Self::HalfFloat => Component::F16,
            Self::Int2101010Rev => Component::I10,
            Self::UnsignedInt2101010Rev => Component::U10,
        }
    }
}

impl Mode {
    #[inline]
    pub(super) fn topology(self) -> Topology {
        match self {
            Self::Points => Topology::Points,
            Self::Lines => Topology::Lines,
            Self::LineLoop => Topology::LineLoop,
            Self::LineStrip => Topology::LineStrip,
            Self::Triangles => Topology::Triangles,
            Self::TriangleStrip => Topology::TriangleStrip,
            Self::TriangleFan => Topology::TriangleFan,
        }
    }
}
