//! Direct3D 9's errors, enums and flags, with their original values.

use crate::raw_enum::raw_enums;

/// The result of a Direct3D call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed `HRESULT`, and why. A refused call has changed nothing, except where Direct3D's does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", code.name())]
pub struct Error {
    /// `code as u32` is the `HRESULT`.
    pub code: HResult,
    /// The rule that was broken, or the core's error.
    pub cause: crate::Error,
}

impl HResult {
    #[cold]
    pub(super) fn because(self, cause: &'static str) -> Error {
        Error { code: self, cause: crate::Error::Invalid(cause) }
    }
}

/// An invalid call, unless `holds`.
#[inline]
pub(super) fn require(holds: bool, cause: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(HResult::InvalidCall.because(cause)) }
}

impl From<crate::Error> for Error {
    #[cold]
    fn from(cause: crate::Error) -> Self {
        let code = match cause {
            crate::Error::OutOfMemory { .. } | crate::Error::Vulkan(_) => HResult::OutOfVideoMemory,
            crate::Error::DeviceLost => HResult::DeviceLost,
            _ => HResult::InvalidCall,
        };
        Self { code, cause }
    }
}

raw_enums! { Error, |cause| HResult::InvalidCall.because(cause);
    /// `D3DERR_*` and `E_FAIL`.
    HResult {
        InvalidCall = 0x8876_086C "INVALIDCALL",
        Fail = 0x8000_4005 "E_FAIL",
        DeviceLost = 0x8876_0868 "DEVICELOST",
        DeviceNotReset = 0x8876_0869 "DEVICENOTRESET",
        OutOfVideoMemory = 0x8876_017C "OUTOFVIDEOMEMORY",
    }
    /// `D3DCREATE_*_VERTEXPROCESSING`
    VertexProcessing {
        Software = 0x20 "SOFTWARE",
        Hardware = 0x40 "HARDWARE",
        Mixed = 0x80 "MIXED",
    }
    /// `D3DPOOL`
    Pool {
        Default = 0 "DEFAULT",
        Managed = 1 "MANAGED",
        SystemMem = 2 "SYSTEMMEM",
        Scratch = 3 "SCRATCH",
    }
    /// The values of `D3DFORMAT` that buffers have.
    Format {
        VertexData = 100 "VERTEXDATA",
        Index16 = 101 "INDEX16",
        Index32 = 102 "INDEX32",
    }
    /// `D3DPRIMITIVETYPE`
    PrimitiveType {
        PointList = 1 "POINTLIST",
        LineList = 2 "LINELIST",
        LineStrip = 3 "LINESTRIP",
        TriangleList = 4 "TRIANGLELIST",
        TriangleStrip = 5 "TRIANGLESTRIP",
        TriangleFan = 6 "TRIANGLEFAN",
    }
    /// `D3DDECLTYPE`
    DeclType {
        Float1 = 0 "FLOAT1",
        Float2 = 1 "FLOAT2",
        Float3 = 2 "FLOAT3",
        Float4 = 3 "FLOAT4",
        Color = 4 "D3DCOLOR",
        UByte4 = 5 "UBYTE4",
        Short2 = 6 "SHORT2",
        Short4 = 7 "SHORT4",
        UByte4N = 8 "UBYTE4N",
        Short2N = 9 "SHORT2N",
        Short4N = 10 "SHORT4N",
        UShort2N = 11 "USHORT2N",
        UShort4N = 12 "USHORT4N",
        UDec3 = 13 "UDEC3",
        Dec3N = 14 "DEC3N",
        Half2 = 15 "FLOAT16_2",
        Half4 = 16 "FLOAT16_4",
        Unused = 17 "UNUSED",
    }
    /// `D3DDECLMETHOD`. It is kept, and has no effect: there is no tessellator.
    DeclMethod {
        Default = 0 "DEFAULT",
        PartialU = 1 "PARTIALU",
        PartialV = 2 "PARTIALV",
        CrossUv = 3 "CROSSUV",
        Uv = 4 "UV",
        Lookup = 5 "LOOKUP",
        LookupPresampled = 6 "LOOKUPPRESAMPLED",
    }
    /// `D3DDECLUSAGE`
    DeclUsage {
        Position = 0 "POSITION",
        BlendWeight = 1 "BLENDWEIGHT",
        BlendIndices = 2 "BLENDINDICES",
        Normal = 3 "NORMAL",
        PointSize = 4 "PSIZE",
        TexCoord = 5 "TEXCOORD",
        Tangent = 6 "TANGENT",
        Binormal = 7 "BINORMAL",
        TessFactor = 8 "TESSFACTOR",
        PositionT = 9 "POSITIONT",
        Color = 10 "COLOR",
        Fog = 11 "FOG",
        Depth = 12 "DEPTH",
        Sample = 13 "SAMPLE",
    }
    /// `D3DLIGHTTYPE`
    LightType {
        Point = 1 "POINT",
        Spot = 2 "SPOT",
        Directional = 3 "DIRECTIONAL",
    }
    /// `D3DFOGMODE`
    FogMode {
        None = 0 "NONE",
        Exp = 1 "EXP",
        Exp2 = 2 "EXP2",
        Linear = 3 "LINEAR",
    }
    /// `D3DMATERIALCOLORSOURCE`
    MaterialSource {
        Material = 0 "MATERIAL",
        Color1 = 1 "COLOR1",
        Color2 = 2 "COLOR2",
    }
    /// `D3DVERTEXBLENDFLAGS`, less tweening.
    VertexBlend {
        Disable = 0 "DISABLE",
        OneWeight = 1 "1WEIGHTS",
        TwoWeights = 2 "2WEIGHTS",
        ThreeWeights = 3 "3WEIGHTS",
        NoWeights = 256 "0WEIGHTS",
    }
    /// `D3DTSS_TCI_*`, less the sphere map.
    TexGen {
        PassThrough = 0 "PASSTHRU",
        CameraSpaceNormal = 0x1_0000 "CAMERASPACENORMAL",
        CameraSpacePosition = 0x2_0000 "CAMERASPACEPOSITION",
        CameraSpaceReflectionVector = 0x3_0000 "CAMERASPACEREFLECTIONVECTOR",
    }
    /// `D3DTTFF_*`, less projection, which happens for each pixel.
    TextureTransform {
        Disable = 0 "DISABLE",
        Count1 = 1 "COUNT1",
        Count2 = 2 "COUNT2",
        Count3 = 3 "COUNT3",
        Count4 = 4 "COUNT4",
    }
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident { $($flag:ident = $raw:literal,)* })*) => {$(
        bitflags::bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name: u32 {
                $(#[doc = concat!("`", stringify!($raw), "`")] const $flag = $raw;)*
            }
        }
    )*};
}

flags! {
    /// `D3DUSAGE_*`
    Usage {
        RENDERTARGET = 0x1,
        DEPTHSTENCIL = 0x2,
        WRITEONLY = 0x8,
        SOFTWAREPROCESSING = 0x10,
        DONOTCLIP = 0x20,
        POINTS = 0x40,
        RTPATCHES = 0x80,
        NPATCHES = 0x100,
        DYNAMIC = 0x200,
        AUTOGENMIPMAP = 0x400,
    }
    /// `D3DLOCK_*`. No combination is an error, and none is needed for speed.
    LockFlags {
        READONLY = 0x10,
        NOSYSLOCK = 0x800,
        NOOVERWRITE = 0x1000,
        DISCARD = 0x2000,
        DONOTWAIT = 0x4000,
        NO_DIRTY_UPDATE = 0x8000,
    }
    /// `D3DFVF_*`. The positions are values of one field, not separate bits.
    Fvf {
        XYZ = 0x2,
        XYZRHW = 0x4,
        XYZB1 = 0x6,
        XYZB2 = 0x8,
        XYZB3 = 0xa,
        XYZB4 = 0xc,
        XYZB5 = 0xe,
        XYZW = 0x4002,
        NORMAL = 0x10,
        PSIZE = 0x20,
        DIFFUSE = 0x40,
        SPECULAR = 0x80,
        LASTBETA_UBYTE4 = 0x1000,
        LASTBETA_D3DCOLOR = 0x8000,
    }
}
