//! glTF 2.0, as text or binary.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use glam::Mat4;
use gltf::accessor::{DataType, Dimensions};
use gltf::{Document, Semantic};
use stevedore::Topology;

use super::model::{MOST_ELEMENTS, Material, Mesh, Model, Vertex};

/// They only change shading, which is approximate here anyway.
const HARMLESS_EXTENSIONS: [&str; 2] = ["KHR_materials_", "KHR_lights_punctual"];

pub fn load(mut file: impl Read, folder: &Path) -> Result<Model> {
    let (document, mut blob) = parse(&mut file)?;
    let buffers = document.buffers().map(|buffer| {
        let data = gltf::buffer::Data::from_source_and_blob(buffer.source(), Some(folder), &mut blob);
        let name = match buffer.source() {
            gltf::buffer::Source::Uri(uri) if !uri.starts_with("data:") => format!("{uri:?}"),
            _ => buffer.index().to_string(),
        };
        let data = data.map_err(|error| anyhow::anyhow!("buffer {name} cannot be read: {error}"))?;
        ensure!(
            data.len() >= buffer.length(),
            "buffer {name} is cut off: it has {} of {} bytes",
            data.len(),
            buffer.length()
        );
        Ok(data)
    });
    let mut reader = Reader {
        buffers: buffers.collect::<Result<_>>()?,
        folder,
        model: Model::default(),
        textures: HashMap::new(),
        elements: 0,
    };

    let mut parts = HashMap::new();
    for (mesh, place) in placed_meshes(&document)? {
        let first = reader.model.meshes.len();
        if !parts.contains_key(&mesh.index()) {
            let name = mesh.name().map_or_else(|| format!("mesh {}", mesh.index()), str::to_owned);
            mesh.primitives()
                .try_for_each(|primitive| reader.add(&name, &primitive))
                .with_context(|| format!("mesh {name:?}"))?;
        }
        let range = parts.entry(mesh.index()).or_insert(first..reader.model.meshes.len());
        reader.model.instances.extend(range.clone().map(|part| (part, place)));
    }
    Ok(reader.model)
}

fn parse(file: &mut impl Read) -> Result<(Document, Option<Vec<u8>>)> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let gltf::Gltf { document, blob } =
        gltf::Gltf::from_slice_without_validation(&bytes).map_err(|error| match error {
            gltf::Error::Deserialize(json) if !json.is_eof() => anyhow::anyhow!("the file is not valid glTF: {json}"),
            error => anyhow::anyhow!("the file is cut off or damaged: {error}"),
        })?;
    let mut root = document.into_json();
    root.extensions_required.retain(|name| !HARMLESS_EXTENSIONS.iter().any(|harmless| name.starts_with(harmless)));
    if let Some(name) = root.extensions_required.first() {
        bail!("it requires the extension {name}, which the viewer lacks");
    }
    Ok((Document::from_json(root).map_err(|error| anyhow::anyhow!("{error}"))?, blob))
}

/// The default scene; else the first; else every tree of nodes; else every mesh.
fn placed_meshes(document: &Document) -> Result<Vec<(gltf::Mesh<'_>, Mat4)>> {
    let mut seen = vec![false; document.nodes().len()];
    let mut is_child = seen.clone();
    document.nodes().flat_map(|node| node.children()).for_each(|child| is_child[child.index()] = true);
    let roots = match document.default_scene().or(document.scenes().next()) {
        Some(scene) => Vec::from_iter(scene.nodes()),
        None if seen.is_empty() => return Ok(document.meshes().map(|mesh| (mesh, Mat4::IDENTITY)).collect()),
        None => document.nodes().filter(|node| !is_child[node.index()]).collect(),
    };
    let (mut pending, mut placed) =
        (Vec::from_iter(roots.into_iter().rev().map(|node| (node, Mat4::IDENTITY))), Vec::new());
    while let Some((node, parent)) = pending.pop() {
        ensure!(
            !std::mem::replace(&mut seen[node.index()], true),
            "node {} is in a cycle, or has two parents",
            node.index()
        );
        let place = parent * Mat4::from_cols_array_2d(&node.transform().matrix());
        placed.extend(node.mesh().map(|mesh| (mesh, place)));
        pending.extend(node.children().map(|child| (child, place)));
    }
    Ok(placed)
}

struct Reader<'a> {
    buffers: Vec<gltf::buffer::Data>,
    folder: &'a Path,
    model: Model,
    textures: HashMap<usize, Option<usize>>,
    elements: usize,
}

/// The library's readers assume all this.
fn check(accessor: &gltf::Accessor, floats: Option<Dimensions>) -> Result<()> {
    let index = accessor.index();
    let typed =
        floats.is_none_or(|dimensions| (accessor.data_type(), accessor.dimensions()) == (DataType::F32, dimensions));
    ensure!(typed && accessor.count() > 0, "accessor {index} is empty, or has the wrong type");
    ensure!(accessor.count() <= MOST_ELEMENTS, "accessor {index} passes the limit of {MOST_ELEMENTS} elements");
    if let Some(view) = accessor.view() {
        let end = accessor.offset() as u128
            + (accessor.count() as u128 - 1) * view.stride().unwrap_or(accessor.size()) as u128
            + accessor.size() as u128;
        let inside = end <= view.length() as u128
            && view.offset() as u128 + view.length() as u128 <= view.buffer().length() as u128;
        ensure!(inside, "accessor {index} passes the end of its buffer");
    }
    Ok(())
}

impl Reader<'_> {
    fn add(&mut self, name: &str, primitive: &gltf::Primitive) -> Result<()> {
        let Some(positions) = primitive.get(&Semantic::Positions) else { return Ok(()) };
        let (material, shading) = (primitive.material(), primitive.material().pbr_metallic_roughness());
        let set = shading.base_color_texture().map_or(0, |texture| texture.tex_coord());
        for (semantic, accessor) in primitive.attributes() {
            check(&accessor, matches!(semantic, Semantic::Positions | Semantic::Normals).then_some(Dimensions::Vec3))?;
        }
        primitive.indices().map_or(Ok(()), |indices| check(&indices, None))?;
        self.elements += positions.count() + primitive.indices().map_or(0, |indices| indices.count());
        ensure!(self.elements <= MOST_ELEMENTS, "the model passes the limit of {MOST_ELEMENTS} vertices and indices");

        let reader = primitive.reader(|buffer| Some(&self.buffers[buffer.index()]));
        let mut vertices = Vec::from_iter(
            reader.read_positions().context("its positions cannot be read")?.take(positions.count()).map(Vertex::at),
        );
        vertices
            .iter_mut()
            .zip(reader.read_normals().into_iter().flatten())
            .for_each(|(vertex, normal)| vertex.normal = normal);
        vertices
            .iter_mut()
            .zip(reader.read_tex_coords(set).into_iter().flat_map(|it| it.into_f32()))
            .for_each(|(vertex, uv)| vertex.uv = uv);
        vertices
            .iter_mut()
            .zip(reader.read_colors(0).into_iter().flat_map(|it| it.into_rgba_u8()))
            .for_each(|(vertex, color)| vertex.color = color);
        let indices = primitive.indices().map(|accessor| {
            anyhow::Ok(
                reader
                    .read_indices()
                    .context("its indices cannot be read")?
                    .into_u32()
                    .take(accessor.count())
                    .collect(),
            )
        });
        let indices = indices.transpose()?;

        use gltf::mesh::Mode;
        let topology = match primitive.mode() {
            Mode::Points => Topology::Points,
            Mode::Lines => Topology::Lines,
            Mode::LineLoop => Topology::LineLoop,
            Mode::LineStrip => Topology::LineStrip,
            Mode::Triangles => Topology::Triangles,
            Mode::TriangleStrip => Topology::TriangleStrip,
            Mode::TriangleFan => Topology::TriangleFan,
        };
        let texture = shading.base_color_texture().and_then(|texture| self.texture(&texture.texture().source()));
        let cutoff = match material.alpha_mode() {
            gltf::material::AlphaMode::Opaque => 0.0,
            gltf::material::AlphaMode::Mask => material.alpha_cutoff().unwrap_or(0.5),
            gltf::material::AlphaMode::Blend => 0.05,
        };
        let material = Material { color: shading.base_color_factor().into(), texture, cutoff };
        self.model.meshes.push(Mesh { name: name.into(), vertices, indices, topology, material });
        Ok(())
    }

    fn texture(&mut self, image: &gltf::Image) -> Option<usize> {
        *self.textures.entry(image.index()).or_insert_with(|| {
            // An image's URI is resolved exactly as a buffer's is.
            let (name, bytes) = match image.source() {
                gltf::image::Source::Uri { uri, .. } => {
                    let data = gltf::buffer::Data::from_source(gltf::buffer::Source::Uri(uri), Some(self.folder));
                    (Some(uri).filter(|uri| !uri.starts_with("data:")), data.map(|data| data.0).map_err(Into::into))
                }
                gltf::image::Source::View { view, .. } => {
                    let bytes = self.buffers[view.buffer().index()]
                        .get(view.offset()..)
                        .and_then(|rest| rest.get(..view.length()));
                    (image.name(), bytes.map(<[u8]>::to_vec).context("it passes the end of its buffer"))
                }
            };
            let name = name.map_or_else(|| image.index().to_string(), str::to_owned);
            self.model.add_texture(&name, bytes.and_then(|bytes| Ok(image::load_from_memory(&bytes)?)))
        })
    }
}
