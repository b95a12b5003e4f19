//! Vertex declarations, and the FVF codes that stand for them.

use std::sync::Arc;

use super::types::require;
use super::{DeclMethod, DeclType, DeclUsage, Fvf, HResult, Result, STREAMS};
use crate::{Component, Format};

/// `MAXD3DDECLLENGTH`
const MOST_ELEMENTS: usize = 64;

/// `D3DVERTEXELEMENT9`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct VertexElement {
    pub stream: u16,
    pub offset: u16,
    pub kind: DeclType,
    pub method: DeclMethod,
    pub usage: DeclUsage,
    pub usage_index: u8,
}

impl VertexElement {
    /// With the default method.
    pub const fn new(stream: u16, offset: u16, kind: DeclType, usage: DeclUsage, usage_index: u8) -> Self {
        Self { stream, offset, kind, method: DeclMethod::Default, usage, usage_index }
    }

    pub(super) fn end(&self) -> u32 {
        u32::from(self.offset) + self.kind.format().size()
    }
}

impl DeclType {
    #[inline]
    pub(super) fn format(self) -> Format {
        use Component::*;
        match self {
            Self::Float1 | Self::Unused => Format::FLOAT,
            Self::Float2 => Format::FLOAT2,
            Self::Float3 => Format::FLOAT3,
            Self::Float4 => Format::FLOAT4,
            Self::Color => Format::normalized(Bgra8, 4),
            Self::UByte4 => Format::float(U8, 4),
            Self::Short2 => Format::float(I16, 2),
            Self::Short4 => Format::float(I16, 4),
            Self::UByte4N => Format::normalized(U8, 4),
            Self::Short2N => Format::normalized(I16, 2),
            Self::Short4N => Format::normalized(I16, 4),
            Self::UShort2N => Format::normalized(U16, 2),
            Self::UShort4N => Format::normalized(U16, 4),
            Self::UDec3 => Format::float(U10, 3),
            Self::Dec3N => Format::normalized(I10, 3),
            Self::Half2 => Format::float(F16, 2),
            Self::Half4 => Format::float(F16, 4),
        }
    }

    fn floats(count: u32) -> Self {
        [Self::Float1, Self::Float2, Self::Float3, Self::Float4][count as usize - 1]
    }
}

impl Fvf {
    const POSITION: u32 = 0x400e;

    /// `D3DFVF_TEXn`, for up to 8 sets.
    pub const fn tex(sets: u32) -> Self {
        Self::from_bits_retain((sets & 15) << 8)
    }

    /// `D3DFVF_TEXCOORDSIZEn(set)`, for 1 to 4 floats in one of 8 sets.
    pub const fn tex_coord_size(floats: u32, set: u32) -> Self {
        Self::from_bits_retain((floats.wrapping_add(2) & 3) << (16 + 2 * (set & 7)))
    }

    pub(super) fn position(self) -> Self {
        Self::from_bits_retain(self.bits() & Self::POSITION)
    }

    /// Bytes in one vertex.
    pub fn size(self) -> u32 {
        self.elements().last().map_or(0, |last| last.end())
    }

    /// The declaration that it stands for.
    pub fn elements(self) -> impl Iterator<Item = VertexElement> {
        use {DeclType as Type, DeclUsage as Usage};
        let position = self.position();
        let betas = if position.bits() & 0x4000 == 0 { position.bits().saturating_sub(4) / 2 } else { 0 };
        let indices = match (self.contains(Self::LASTBETA_UBYTE4), self.contains(Self::LASTBETA_D3DCOLOR)) {
            _ if betas == 0 => None,
            (true, _) => Some(Type::UByte4),
            (_, true) => Some(if betas == 2 { Type::UByte4 } else { Type::Color }),
            _ => (betas == 5).then_some(Type::Float1),
        };
        let weights = match betas - u32::from(indices.is_some()) {
            0 => None,
            1 if betas == 2 && self.contains(Self::LASTBETA_D3DCOLOR) => Some(Type::Color),
            count => Some(Type::floats(count)),
        };
        let wide = position == Self::XYZRHW || position == Self::XYZW;
        let flagged = |flag, kind| self.contains(flag).then_some(kind);
        let fixed = [
            (
                (!position.is_empty()).then_some(Type::floats(3 + u32::from(wide))),
                if position == Self::XYZRHW { Usage::PositionT } else { Usage::Position },
                0,
            ),
            (weights, Usage::BlendWeight, 0),
            (indices, Usage::BlendIndices, 0),
            (flagged(Self::NORMAL, Type::Float3), Usage::Normal, 0),
            (flagged(Self::PSIZE, Type::Float1), Usage::PointSize, 0),
            (flagged(Self::DIFFUSE, Type::Color), Usage::Color, 0),
            (flagged(Self::SPECULAR, Type::Color), Usage::Color, 1),
        ];
        let set = move |set: u32| {
            (Some(Type::floats([2, 3, 4, 1][(self.bits() >> (16 + 2 * set) & 3) as usize])), Usage::TexCoord, set as u8)
        };
        let present = fixed
            .into_iter()
            .chain((0..(self.bits() >> 8 & 15).min(8)).map(set))
            .filter_map(|(kind, usage, index)| Some((kind?, usage, index)));
        present.scan(0, |offset, (kind, usage, index)| {
            let element = VertexElement::new(0, *offset, kind, usage, index);
            *offset = element.end() as u16;
            Some(element)
        })
    }
}

/// `IDirect3DVertexDeclaration9`. Clones share it, and it suits any device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VertexDeclaration {
    elements: Arc<[VertexElement]>,
    pub(super) fvf: Fvf,
}

impl VertexDeclaration {
    /// `CreateVertexDeclaration`, with no end marker.
    pub fn new(elements: &[VertexElement]) -> Result<Self> {
        require(elements.len() <= MOST_ELEMENTS, "a declaration has at most 64 elements")?;
        require(elements.iter().all(|element| usize::from(element.stream) < STREAMS), "there are 16 streams")?;
        if elements.iter().any(|element| element.offset % 4 != 0 || element.kind == DeclType::Unused) {
            return Err(HResult::Fail.because("an element's offset is no multiple of 4, or its type is UNUSED"));
        }
        let lone_position = [Fvf::XYZ, Fvf::XYZRHW].into_iter().find(|fvf| fvf.elements().eq(elements.iter().copied()));
        Ok(Self { elements: elements.into(), fvf: lone_position.unwrap_or_default() })
    }

    pub(super) fn of_fvf(fvf: Fvf) -> Self {
        Self { elements: fvf.elements().collect(), fvf }
    }

    /// `GetDeclaration`
    pub fn elements(&self) -> &[VertexElement] {
        &self.elements
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.elements, &other.elements)
    }

    pub(super) fn find(&self, usage: DeclUsage, index: u8) -> Option<VertexElement> {
        self.elements.iter().find(|element| (element.usage, element.usage_index) == (usage, index)).copied()
    }

    /// Whether its positions are in screen space, so that the engine must draw them with [`SCREEN_TO_CLIP`](super::SCREEN_TO_CLIP).
    pub fn is_pretransformed(&self) -> bool {
        self.find(DeclUsage::PositionT, 0).is_some()
    }
}
