//! What to do to each vertex. Both paths read this one description; `shaders/process.wgsl` mirrors its layout.

use bytemuck::{Pod, Zeroable};
use glam::{Mat4, Vec4};

use crate::Format;

pub(crate) const MOST_LIGHTS: usize = 16;
pub(crate) const TEXTURE_SETS: usize = 8;
pub(crate) const CLIP_PLANES: usize = 6;

pub(crate) mod flag {
    pub const CLIP: u32 = 1;
    pub const LIGHT_DIFFUSE: u32 = 1 << 1;
    pub const LIGHT_SPECULAR: u32 = 1 << 2;
    pub const NORMALIZE: u32 = 1 << 3;
    pub const LOCAL_VIEWER: u32 = 1 << 4;
    pub const RANGE_FOG: u32 = 1 << 5;
    /// Something reads the camera-space position or normal.
    pub const CAMERA: u32 = 1 << 6;
}

/// One attribute of the source. All zeros means that it has none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Input {
    pub stream: u32,
    pub offset: u32,
    pub stride: u32,
    /// [`Format::code`].
    pub format: u32,
}

impl Input {
    #[inline]
    pub fn count(&self) -> usize {
        (self.format >> 4 & 15) as usize
    }

    pub fn exists(&self) -> bool {
        self.format != 0
    }

    pub fn size(&self) -> u32 {
        Format::from_code(self.format).size()
    }
}

/// Floats of the destination that come from an input or are generated: a texture set, or the point size.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Coordinates {
    pub input: Input,
    pub offset: u32,
    /// How many floats are written.
    pub count: u32,
    /// 0 to read the input; else the camera-space normal, position or reflection.
    pub generation: u32,
    pub transformed: u32,
    pub matrix: Mat4,
}

/// In camera space.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Light {
    pub diffuse: Vec4,
    pub specular: Vec4,
    pub ambient: Vec4,
    /// With the range in `w`.
    pub position: Vec4,
    /// The unit vector against its direction, with the kind in `w`: 1 for a point, 2 a spot, 3 a direction.
    pub backward: Vec4,
    /// The three coefficients, and a spot's falloff.
    pub attenuation: Vec4,
    /// The cosine of a spot's outer angle, and one over the difference from the inner's.
    pub cone: Vec4,
}

/// One world matrix, with all that follows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Transform {
    pub to_clip: Mat4,
    pub to_camera: Mat4,
    pub normal: Mat4,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Settings {
    pub count: u32,
    /// Bytes in a destination vertex, which starts with its position.
    pub stride: u32,
    pub flags: u32,
    /// How many matrices each vertex mixes.
    pub blended: u32,
    pub position: Input,
    pub normal: Input,
    pub weights: Input,
    pub matrix_indices: Input,
    /// Diffuse and specular: the inputs, their places in the destination, and the bits to write there.
    pub colors: [Input; 2],
    pub color_offsets: [u32; 2],
    pub color_masks: [u32; 2],
    pub plane_mask: u32,
    pub light_count: u32,
    pub coordinate_count: u32,
    /// 0 for none; else exponential, exponential squared, or linear.
    pub fog_mode: u32,
    /// The end, one over the end less the start, and the density.
    pub fog: Vec4,
    pub viewport_scale: Vec4,
    pub viewport_offset: Vec4,
    /// With the material's power in `w`.
    pub ambient: Vec4,
    /// Diffuse, specular, ambient and emissive; and for each 0, or 1 + the vertex colour that replaces it.
    pub material: [Vec4; 4],
    pub material_sources: [u32; 4],
    /// In camera space.
    pub planes: [Vec4; CLIP_PLANES],
    pub coordinates: [Coordinates; TEXTURE_SETS + 1],
    pub lights: [Light; MOST_LIGHTS],
}

pub(crate) struct Job {
    pub settings: Settings,
    /// At least one.
    pub transforms: Vec<Transform>,
}

impl Default for Job {
    fn default() -> Self {
        Self { settings: Settings::zeroed(), transforms: Vec::new() }
    }
}

impl Settings {
    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    pub fn coordinates(&self) -> &[Coordinates] {
        &self.coordinates[..self.coordinate_count as usize]
    }

    /// Whether any byte of a destination vertex keeps its old value.
    pub fn keeps_bytes(&self) -> bool {
        let colors = self.color_masks.iter().filter(|mask| **mask == u32::MAX).count() as u32;
        16 + 4 * (colors + self.coordinates().iter().map(|set| set.count).sum::<u32>()) < self.stride
    }
}
