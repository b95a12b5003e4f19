//! A model in memory, whatever file it came from.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::{Pod, Zeroable};
use glam::{Mat4, Vec3, Vec4};
use indicatif::ProgressBar;
use stevedore::Topology;

/// The most vertices or indices that a model may have. A sparse accessor can claim billions in a few bytes.
pub const MOST_ELEMENTS: usize = 200_000_000;
/// Every Vulkan device takes textures of this size; larger ones are scaled down.
const LARGEST_TEXTURE: u32 = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Vertex {
    pub position: [f32; 3],
    /// Zero if the mesh has none.
    pub normal: [f32; 3],
    pub uv: [f32; 2],
    pub color: [u8; 4],
}

impl Vertex {
    pub fn at(position: [f32; 3]) -> Self {
        Self { position, normal: [0.0; 3], uv: [0.0; 2], color: [255; 4] }
    }
}

#[derive(Clone, Copy)]
pub struct Material {
    /// In linear light.
    pub color: Vec4,
    pub texture: Option<usize>,
    /// Fragments with less alpha are dropped.
    pub cutoff: f32,
}

impl Material {
    pub fn plain(color: Vec4) -> Self {
        Self { color, texture: None, cutoff: 0.0 }
    }
}

pub struct Mesh {
    pub name: String,
    pub vertices: Vec<Vertex>,
    pub indices: Option<Vec<u32>>,
    pub topology: Topology,
    pub material: Material,
}

#[derive(Default)]
pub struct Model {
    pub meshes: Vec<Mesh>,
    /// A mesh, and where it stands.
    pub instances: Vec<(usize, Mat4)>,
    pub textures: Vec<image::RgbaImage>,
}

/// Text in UTF-8, or in whatever its byte-order mark says.
pub fn text(bytes: impl std::io::Read) -> impl std::io::BufRead {
    std::io::BufReader::new(
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(bytes),
    )
}

impl Model {
    /// `progress` follows the bytes of the file.
    pub fn load(path: &Path, progress: &ProgressBar) -> Result<Self> {
        let read = || {
            let file = std::fs::File::open(path)?;
            progress.set_length(file.metadata()?.len());
            let (file, folder) = (progress.wrap_read(file), path.parent().unwrap_or(Path::new("")));
            let model = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                Some("glb") => super::gltf::load(file, folder)?,
                Some("gltf") => super::gltf::load(text(file), folder)?,
                Some("obj") => super::obj::load(text(file), folder)?,
                _ => bail!("the viewer opens .gltf, .glb and .obj files"),
            };
            model.check().map(|()| model)
        };
        // The parsers index and unwrap where a file contradicts itself. That is a damaged file, not a crash of ours.
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(|_| {}));
        let model = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
        std::panic::set_hook(hook);
        progress.finish_and_clear();
        model
            .unwrap_or_else(|_| Err(anyhow!("the file is damaged: its parts do not agree")))
            .with_context(|| path.display().to_string())
    }

    fn check(&self) -> Result<()> {
        for mesh in &self.meshes {
            let (name, count) = (&mesh.name, mesh.vertices.len());
            if let Some(index) = mesh.indices.iter().flatten().max().filter(|index| **index as usize >= count) {
                bail!("mesh {name:?} has index {index}, which is out of range for its {count} vertices");
            }
            ensure!(
                mesh.vertices.iter().all(|vertex| Vec3::from(vertex.position).is_finite()),
                "mesh {name:?} has a position that is not a number"
            );
        }
        ensure!(self.bounds().1.is_finite(), "the file has nothing to draw");
        Ok(())
    }

    /// The centre and radius of a sphere around everything that is drawn.
    pub fn bounds(&self) -> (Vec3, f32) {
        let grow = |[low, high]: [Vec3; 2], point: Vec3| [low.min(point), high.max(point)];
        let nothing = [Vec3::INFINITY, Vec3::NEG_INFINITY];
        let boxes = Vec::from_iter(self.meshes.iter().map(|mesh| match &mesh.indices {
            Some(indices) => {
                indices.iter().map(|index| mesh.vertices[*index as usize].position.into()).fold(nothing, grow)
            }
            None => mesh.vertices.iter().map(|vertex| vertex.position.into()).fold(nothing, grow),
        }));
        let corners =
            self.instances.iter().filter(|(mesh, _)| boxes[*mesh][0].is_finite()).flat_map(|&(mesh, place)| {
                let ends = boxes[mesh];
                (0..8).map(move |corner| {
                    place.transform_point3(Vec3::new(ends[corner & 1].x, ends[corner >> 1 & 1].y, ends[corner >> 2].z))
                })
            });
        let [low, high] = corners.fold(nothing, grow);
        ((low + high) / 2.0, low.distance(high) / 2.0)
    }

    /// Adds a texture. One that cannot be read is a warning.
    pub fn add_texture(&mut self, name: &str, image: Result<image::DynamicImage>) -> Option<usize> {
        let image = image
            .inspect_err(|error| crate::say("warning", format_args!("texture {name:?} is left out: {error}")))
            .ok()?;
        let fits = image.width().max(image.height()) <= LARGEST_TEXTURE;
        self.textures.push(if fits { image } else { image.thumbnail(LARGEST_TEXTURE, LARGEST_TEXTURE) }.into_rgba8());
        Some(self.textures.len() - 1)
    }
}
