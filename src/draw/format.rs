//! The formats of vertex attributes: every one that Direct3D 9, WebGL or Stage3D has, whether or not Vulkan does.

use ash::vk;

/// How a component is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the plain variants are named after Rust's types")]
pub enum Component {
    // `shaders/include/decode.wgsl` relies on this order.
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F16,
    F32,
    /// One word: three unsigned 10-bit components from the low end, then one of 2 bits.
    U10,
    /// The same, signed.
    I10,
    /// One word: blue, green, red and alpha bytes, as in a `D3DCOLOR`.
    Bgra8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    Float,
    Normalized,
    Integer,
}

/// How an attribute is stored, and how the shader sees it. Missing components read as 0, 0, 0, 1.
///
/// A count outside 1 to 4 is refused when a layout is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub(crate) component: Component,
    pub(crate) count: u8,
    pub(crate) reading: Reading,
}

impl Format {
    /// One `f32`.
    pub const FLOAT: Self = Self::float(Component::F32, 1);
    /// Two `f32`.
    pub const FLOAT2: Self = Self::float(Component::F32, 2);
    /// Three `f32`.
    pub const FLOAT3: Self = Self::float(Component::F32, 3);
    /// Four `f32`.
    pub const FLOAT4: Self = Self::float(Component::F32, 4);
    /// Four bytes, each read as 0 to 1.
    pub const RGBA8: Self = Self::normalized(Component::U8, 4);

    /// The shader sees each component's value as a float.
    pub const fn float(component: Component, count: u8) -> Self {
        Self { component, count, reading: Reading::Float }
    }

    /// The shader sees integers mapped to 0..=1, or −1..=1 if signed. Floats stay as they are.
    pub const fn normalized(component: Component, count: u8) -> Self {
        let is_float = matches!(component, Component::F16 | Component::F32);
        Self { component, count, reading: if is_float { Reading::Float } else { Reading::Normalized } }
    }

    /// The shader sees integers. The component must be one.
    pub const fn integer(component: Component, count: u8) -> Self {
        Self { component, count, reading: Reading::Integer }
    }

    /// Bytes in one attribute.
    pub const fn size(self) -> u32 {
        if self.is_packed() { 4 } else { self.align() * self.count as u32 }
    }

    const fn is_packed(self) -> bool {
        matches!(self.component, Component::U10 | Component::I10 | Component::Bgra8)
    }

    /// What Vulkan wants an attribute's address to be a multiple of.
    pub(crate) const fn align(self) -> u32 {
        match self.component {
            Component::U8 | Component::I8 | Component::Bgra8 => 1,
            Component::U16 | Component::I16 | Component::F16 => 2,
            _ => 4,
        }
    }

    fn is_float(self) -> bool {
        matches!(self.component, Component::F16 | Component::F32)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self.component, Component::I8 | Component::I16 | Component::I32 | Component::I10)
    }

    pub(crate) fn is_valid(self) -> bool {
        (1..=4).contains(&self.count) && !(self.is_float() && self.reading == Reading::Integer)
    }

    /// Its Vulkan format, if there is one. Vulkan numbers the formats of one layout in a fixed order.
    pub(crate) fn vulkan(self) -> Option<vk::Format> {
        use vk::Format as F;
        let of_count = |formats: [F; 4]| formats[usize::from(self.count) - 1].as_raw();
        let signed = i32::from(self.is_signed());
        let kind = signed
            + match self.reading {
                Reading::Normalized => 0,
                Reading::Float => 2,
                Reading::Integer => 4,
            };
        let shorts = of_count([F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16_UNORM, F::R16G16B16A16_UNORM]);
        let words = of_count([F::R32_UINT, F::R32G32_UINT, F::R32G32B32_UINT, F::R32G32B32A32_UINT]);
        Some(F::from_raw(match self.component {
            Component::U8 | Component::I8 => {
                of_count([F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8_UNORM, F::R8G8B8A8_UNORM]) + kind
            }
            Component::U16 | Component::I16 => shorts + kind,
            Component::F16 => shorts + 6,
            Component::U32 | Component::I32 if self.reading == Reading::Integer => words + signed,
            Component::F32 => words + 2,
            Component::U10 | Component::I10 if self.count == 4 => F::A2B10G10R10_UNORM_PACK32.as_raw() + kind,
            Component::Bgra8 if self.count == 4 => F::B8G8R8A8_UNORM.as_raw() + kind,
            _ => return None,
        }))
    }

    /// The 32-bit format that the shader cannot tell from it. Every device has these.
    pub(crate) fn widened(self) -> Self {
        match (self.reading, self.is_signed()) {
            (Reading::Integer, true) => Self::integer(Component::I32, self.count),
            (Reading::Integer, false) => Self::integer(Component::U32, self.count),
            _ => Self::float(Component::F32, self.count),
        }
    }

    /// The form that `shaders/include/decode.wgsl` reads.
    pub(crate) const fn code(self) -> u32 {
        self.component as u32 | (self.count as u32) << 4 | (self.reading as u32) << 8
    }

    pub(crate) fn from_code(code: u32) -> Self {
        use Component::*;
        let component = [U8, I8, U16, I16, U32, I32, F16, F32, U10, I10, Bgra8][code as usize & 15];
        let reading = [Reading::Float, Reading::Normalized, Reading::Integer][code as usize >> 8];
        Self { component, count: (code >> 4 & 15) as u8, reading }
    }

    /// Component `n` of the attribute that starts `bytes`, as a float.
    pub(crate) fn decode(self, bytes: &[u8], n: usize) -> f32 {
        let load =
            |at: usize, len: usize| bytes[at..at + len].iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let size = self.align() as usize;
        let (word, width) = match self.component {
            Component::F32 => return f32::from_bits(load(n * 4, 4)),
            Component::F16 => return half::f16::from_bits(load(n * 2, 2) as u16).to_f32(),
            Component::U10 | Component::I10 => (load(0, 4) >> (n * 10), if n == 3 { 2 } else { 10 }),
            Component::Bgra8 => (load([2, 1, 0, 3][n], 1), 8),
            _ => (load(n * size, size), size as u32 * 8),
        };
        let (unused, signed) = (32 - width, self.is_signed());
        let value = if signed { ((word << unused) as i32 >> unused) as f32 } else { (word << unused >> unused) as f32 };
        let largest = (u32::MAX >> unused >> u32::from(signed)) as f32;
        if self.reading == Reading::Normalized { (value / largest).max(-1.0) } else { value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_its_way_to_the_right_vulkan_format() {
        use Component::*;
        for (format, vulkan) in [
            (Format::normalized(I8, 3), Some(vk::Format::R8G8B8_SNORM)),
            (Format::float(U8, 4), Some(vk::Format::R8G8B8A8_USCALED)),
            (Format::integer(I16, 2), Some(vk::Format::R16G16_SINT)),
            (Format::normalized(F16, 4), Some(vk::Format::R16G16B16A16_SFLOAT)),
            (Format::integer(I32, 3), Some(vk::Format::R32G32B32_SINT)),
            (Format::FLOAT2, Some(vk::Format::R32G32_SFLOAT)),
            (Format::float(I10, 4), Some(vk::Format::A2B10G10R10_SSCALED_PACK32)),
            (Format::normalized(Bgra8, 4), Some(vk::Format::B8G8R8A8_UNORM)),
            (Format::normalized(U32, 1), None),
            (Format::float(U10, 3), None),
        ] {
            assert_eq!(format.vulkan(), vulkan, "{format:?}");
        }
    }
}
