//! The state of the fixed-function vertex pipeline, and its translation into a job.

use std::collections::BTreeMap;

use glam::{Mat4, Vec3, Vec4};

use super::types::require;
use super::{
    DeclUsage, FogMode, Fvf, LightType, MaterialSource, Result, TexGen, TextureTransform, VertexBlend, Viewport,
};
use crate::process::{self, CLIP_PLANES, Coordinates, Input, Job, MOST_LIGHTS, TEXTURE_SETS, Transform, flag};

/// `D3DMATRIX`: row by row, for row vectors.
pub type Matrix = [f32; 16];

const IDENTITY: Matrix = Mat4::IDENTITY.to_cols_array();

/// `D3DMATERIAL9`. Colours are red, green, blue and alpha.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct Material {
    pub diffuse: [f32; 4],
    pub ambient: [f32; 4],
    pub specular: [f32; 4],
    pub emissive: [f32; 4],
    pub power: f32,
}

/// `D3DLIGHT9`, in world space. The default is the light that `LightEnable` makes: white, along +z.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct Light {
    pub kind: LightType,
    pub diffuse: [f32; 4],
    pub specular: [f32; 4],
    pub ambient: [f32; 4],
    pub position: [f32; 3],
    pub direction: [f32; 3],
    pub range: f32,
    pub falloff: f32,
    pub attenuation: [f32; 3],
    pub theta: f32,
    pub phi: f32,
}

impl Default for Light {
    fn default() -> Self {
        let (specular, ambient, position, range, falloff, attenuation, theta, phi) = Default::default();
        let (kind, diffuse, direction) = (LightType::Directional, [1.0, 1.0, 1.0, 0.0], [0.0, 0.0, 1.0]);
        Self { kind, diffuse, specular, ambient, position, direction, range, falloff, attenuation, theta, phi }
    }
}

/// How one texture set of the destination is filled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextureStage {
    /// The source's set, from `D3DTSS_TEXCOORDINDEX`. It starts as the stage's own number.
    pub source: u8,
    /// The flag from the same state.
    pub generation: TexGen,
    /// `D3DTSS_TEXTURETRANSFORMFLAGS`
    pub transform: TextureTransform,
    /// `D3DTS_TEXTUREn`
    pub matrix: Matrix,
}

/// What `SetTransform`, `SetRenderState`, `SetTextureStageState`, `SetMaterial`, `SetLight` and `SetClipPlane` set.
/// A field with no comment is the render state of that name.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "see above")]
pub struct FixedFunction {
    /// `D3DTS_WORLDMATRIX(n)`. It starts with four; push more for indexed blending, up to 256.
    pub world: Vec<Matrix>,
    /// `D3DTS_VIEW`
    pub view: Matrix,
    /// `D3DTS_PROJECTION`
    pub projection: Matrix,
    pub clipping: bool,
    /// `SetClipPlane`, in world space.
    pub clip_planes: [[f32; 4]; CLIP_PLANES],
    pub clip_plane_enable: u32,
    pub lighting: bool,
    pub specular_enable: bool,
    pub normalize_normals: bool,
    pub local_viewer: bool,
    pub color_vertex: bool,
    /// A `D3DCOLOR`.
    pub ambient: u32,
    /// `SetMaterial`
    pub material: Material,
    pub diffuse_material_source: MaterialSource,
    pub specular_material_source: MaterialSource,
    pub ambient_material_source: MaterialSource,
    pub emissive_material_source: MaterialSource,
    pub fog_enable: bool,
    pub fog_vertex_mode: FogMode,
    pub range_fog_enable: bool,
    pub fog_start: f32,
    pub fog_end: f32,
    pub fog_density: f32,
    pub vertex_blend: VertexBlend,
    pub indexed_vertex_blend_enable: bool,
    /// Stage n fills the destination's set n.
    pub stages: [TextureStage; TEXTURE_SETS],
    lights: BTreeMap<u32, Light>,
    enabled_lights: Vec<u32>,
}

impl Default for FixedFunction {
    fn default() -> Self {
        let (generation, transform) = (TexGen::PassThrough, TextureTransform::Disable);
        Self {
            world: vec![IDENTITY; 4],
            view: IDENTITY,
            projection: IDENTITY,
            clipping: true,
            clip_planes: Default::default(),
            clip_plane_enable: 0,
            lighting: true,
            specular_enable: false,
            normalize_normals: false,
            local_viewer: true,
            color_vertex: true,
            ambient: 0,
            material: Material::default(),
            diffuse_material_source: MaterialSource::Color1,
            specular_material_source: MaterialSource::Color2,
            ambient_material_source: MaterialSource::Material,
            emissive_material_source: MaterialSource::Material,
            fog_enable: false,
            fog_vertex_mode: FogMode::None,
            range_fog_enable: false,
            fog_start: 0.0,
            fog_end: 1.0,
            fog_density: 1.0,
            vertex_blend: VertexBlend::Disable,
            indexed_vertex_blend_enable: false,
            stages: std::array::from_fn(|stage| TextureStage {
                source: stage as u8,
                generation,
                transform,
                matrix: IDENTITY,
            }),
            lights: BTreeMap::new(),
            enabled_lights: Vec::new(),
        }
    }
}

/// Read as columns, a matrix for row vectors is the one for column vectors.
fn matrix(rows: &Matrix) -> Mat4 {
    Mat4::from_cols_array(rows)
}

/// Takes normals and planes where `transform` takes points.
fn dual(transform: Mat4) -> Mat4 {
    transform.try_inverse().map_or(transform, |inverse| inverse.transpose())
}

impl Light {
    fn in_camera(&self, view: Mat4) -> process::Light {
        let (inner, outer) =
            if self.kind == LightType::Spot { ((self.theta / 2.0).cos(), (self.phi / 2.0).cos()) } else { (1.0, 0.0) };
        process::Light {
            diffuse: self.diffuse.into(),
            specular: self.specular.into(),
            ambient: self.ambient.into(),
            position: (view * Vec3::from(self.position).extend(1.0)).with_w(self.range),
            backward: (-(view * Vec3::from(self.direction).extend(0.0)).truncate().normalize_or_zero())
                .extend(self.kind as u32 as f32),
            attenuation: Vec3::from(self.attenuation).extend(self.falloff),
            cone: Vec4::new(outer, 1.0 / (inner - outer).max(1e-20), 0.0, 0.0),
        }
    }
}

impl FixedFunction {
    /// `SetLight`
    pub fn set_light(&mut self, index: u32, light: Light) {
        self.lights.insert(index, light);
    }

    /// `GetLight`
    pub fn light(&self, index: u32) -> Option<&Light> {
        self.lights.get(&index)
    }

    /// `LightEnable`. Up to 16 can be on at once.
    pub fn light_enable(&mut self, index: u32, enable: bool) -> Result<()> {
        let on = self.enabled_lights.contains(&index);
        require(!enable || on || self.enabled_lights.len() < MOST_LIGHTS, "at most 16 lights can be on")?;
        self.lights.entry(index).or_default();
        self.enabled_lights.retain(|light| *light != index);
        self.enabled_lights.extend(enable.then_some(index));
        Ok(())
    }

    /// Describes the work for a destination of `fvf`. `input` finds an element of the source, and notes that it is read.
    pub(super) fn describe(
        &self,
        job: &mut Job,
        fvf: Fvf,
        copy_data: bool,
        viewport: &Viewport,
        input: &mut impl FnMut(DeclUsage, u8) -> Input,
    ) {
        let settings = &mut job.settings;
        let has = |element| fvf.contains(element);
        let lit = [self.lighting && has(Fvf::DIFFUSE), self.lighting && self.specular_enable && has(Fvf::SPECULAR)];
        settings.fog_mode = if self.fog_enable && has(Fvf::SPECULAR) { self.fog_vertex_mode as u32 } else { 0 };
        settings.fog = Vec4::new(self.fog_end, 1.0 / (self.fog_end - self.fog_start), self.fog_density, 0.0);
        settings.plane_mask = if self.clipping { self.clip_plane_enable & ((1 << CLIP_PLANES) - 1) } else { 0 };
        [settings.viewport_scale, settings.viewport_offset] = viewport.mapping();
        settings.position = input(DeclUsage::Position, 0);
        (settings.color_masks, settings.coordinate_count) = ([0; 2], 0);

        let mut generates = false;
        for element in fvf.elements() {
            let (offset, n) = (u32::from(element.offset), usize::from(element.usage_index));
            settings.stride = element.end();
            if element.usage == DeclUsage::Color {
                let fog = if n == 1 && settings.fog_mode != 0 { 0xff00_0000 } else { 0 };
                (settings.color_offsets[n], settings.color_masks[n]) =
                    (offset, if lit[n] || copy_data { u32::MAX } else { fog });
            } else if let Some(set) = self.coordinates(element, copy_data, input) {
                generates |= set.generation != 0;
                settings.coordinates[settings.coordinate_count as usize] = set;
                settings.coordinate_count += 1;
            }
        }
        let needs_normal = lit[0] || lit[1] || generates;
        let mut input_if = |wanted: bool, usage, index| if wanted { input(usage, index) } else { Input::default() };
        settings.colors = [0, 1]
            .map(|n| input_if(lit[0] || lit[1] || settings.color_masks[n] == u32::MAX, DeclUsage::Color, n as u8));
        settings.normal = input_if(needs_normal, DeclUsage::Normal, 0);
        settings.blended = self.vertex_blend as u32 % 256 + 1;
        settings.weights = input_if(settings.blended > 1, DeclUsage::BlendWeight, 0);
        let indexed = self.indexed_vertex_blend_enable && self.vertex_blend != VertexBlend::Disable;
        settings.matrix_indices = input_if(indexed, DeclUsage::BlendIndices, 0);
        if settings.matrix_indices.exists() && settings.matrix_indices.size() == 4 {
            // Whatever their declared type, four bytes are four indices, low byte first.
            settings.matrix_indices.format = crate::Format::float(crate::Component::U8, 4).code();
        }
        let flags = [
            (flag::CLIP, self.clipping),
            (flag::LIGHT_DIFFUSE, lit[0]),
            (flag::LIGHT_SPECULAR, lit[1]),
            (flag::NORMALIZE, self.normalize_normals && needs_normal),
            (flag::LOCAL_VIEWER, self.local_viewer),
            (flag::RANGE_FOG, self.range_fog_enable),
            (flag::CAMERA, needs_normal || settings.fog_mode != 0 || settings.plane_mask != 0),
        ];
        settings.flags = flags.into_iter().fold(0, |flags, (flag, on)| if on { flags | flag } else { flags });
        self.describe_lights(job, lit[0] || lit[1]);
        self.describe_transforms(job, needs_normal);
    }

    /// `None` for the position, and for what is left as it was.
    fn coordinates(
        &self,
        element: super::VertexElement,
        copy_data: bool,
        input: &mut impl FnMut(DeclUsage, u8) -> Input,
    ) -> Option<Coordinates> {
        let stage = match element.usage {
            DeclUsage::TexCoord => self.stages[usize::from(element.usage_index)],
            DeclUsage::PointSize => TextureStage {
                source: 0,
                generation: TexGen::PassThrough,
                transform: TextureTransform::Disable,
                matrix: IDENTITY,
            },
            _ => return None,
        };
        let (generation, transformed) = (stage.generation as u32 >> 16, stage.transform as u32);
        if generation == 0 && transformed == 0 && !copy_data {
            return None;
        }
        let input = if generation == 0 { input(element.usage, stage.source) } else { Input::default() };
        let made = match (transformed, generation) {
            (1.., _) => transformed,
            (_, 1..) => 3,
            _ if input.exists() => input.count() as u32,
            _ => 4,
        };
        let count = made.min(element.kind.format().count.into());
        Some(Coordinates {
            input,
            offset: element.offset.into(),
            count,
            generation,
            transformed,
            matrix: matrix(&stage.matrix),
        })
    }

    fn describe_lights(&self, Job { settings, .. }: &mut Job, lit: bool) {
        settings.light_count = 0;
        if lit {
            let Material { diffuse, ambient, specular, emissive, power } = self.material;
            let [blue, green, red, _] = self.ambient.to_le_bytes().map(|channel| f32::from(channel) / 255.0);
            settings.ambient = Vec4::new(red, green, blue, power);
            settings.material = [diffuse, specular, ambient, emissive].map(Vec4::from);
            let sources = [
                self.diffuse_material_source,
                self.specular_material_source,
                self.ambient_material_source,
                self.emissive_material_source,
            ];
            let usable = |source: usize| self.color_vertex && source > 0 && settings.colors[source - 1].exists();
            settings.material_sources = sources.map(|source| if usable(source as usize) { source as u32 } else { 0 });
            for (slot, index) in settings.lights.iter_mut().zip(&self.enabled_lights) {
                *slot = self.lights[index].in_camera(matrix(&self.view));
            }
            settings.light_count = self.enabled_lights.len() as u32;
        }
    }

    fn describe_transforms(&self, Job { settings, transforms }: &mut Job, needs_normal: bool) {
        let (view, projection) = (matrix(&self.view), matrix(&self.projection));
        if settings.plane_mask != 0 {
            settings.planes = self.clip_planes.map(|plane| dual(view) * Vec4::from(plane));
        }
        // An index past the last matrix finds the identity, as an unset matrix is.
        let count =
            if settings.matrix_indices.exists() { self.world.len().min(255) + 1 } else { settings.blended as usize };
        transforms.clear();
        transforms.extend(self.world.iter().chain(std::iter::repeat(&IDENTITY)).take(count).map(|world| {
            let to_camera = view * matrix(world);
            Transform {
                to_clip: projection * to_camera,
                to_camera,
                normal: if needs_normal { dual(to_camera) } else { Mat4::ZERO },
            }
        }));
    }
}
