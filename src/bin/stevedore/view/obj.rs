//! Wavefront OBJ.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::Path;

use anyhow::{Result, anyhow};
use glam::{Mat4, Vec3};
use stevedore::Topology;

use super::model::{Material, Mesh, Model, Vertex, text};

const GREY: [f32; 3] = [0.8; 3];

pub fn load(mut file: impl BufRead, folder: &Path) -> Result<Model> {
    // Files from Windows name their neighbours with backslashes.
    let beside = |name: &str| folder.join(name.trim().replace('\\', "/"));
    let (objects, materials) = tobj::load_obj_buf(&mut file, &tobj::GPU_LOAD_OPTIONS, |name| {
        let file = std::fs::File::open(beside(&name.to_string_lossy())).map_err(|_| tobj::LoadError::OpenFileFailed);
        let materials = file.and_then(|file| tobj::load_mtl_buf(&mut text(file)));
        materials
            .inspect_err(|error| crate::say("warning", format_args!("the materials in {name:?} are left out: {error}")))
    })
    .map_err(|error| anyhow!("the OBJ is damaged: {error}"))?;

    let (mut model, mut textures) = (Model::default(), HashMap::new());
    let materials = Vec::from_iter(materials.unwrap_or_default().into_iter().map(|material| {
        let texture = material.diffuse_texture.and_then(|statement| {
            // Options such as `-s 1 1 1` come before the name.
            let name =
                if statement.starts_with('-') { statement.rsplit(' ').next().unwrap_or_default() } else { &statement };
            let read = || Ok(image::load_from_memory(&std::fs::read(beside(name))?)?);
            *textures.entry(name.to_owned()).or_insert_with(|| model.add_texture(name, read()))
        });
        let color = material.diffuse.unwrap_or(if texture.is_some() { [1.0; 3] } else { GREY });
        Material { texture, ..Material::plain(Vec3::from(color).extend(1.0)) }
    }));
    for tobj::Model { name, mesh } in objects {
        let mut vertices = Vec::from_iter(mesh.positions.as_chunks().0.iter().copied().map(Vertex::at));
        // An attribute that only some faces have cannot be matched to its vertices.
        if mesh.normals.len() == mesh.positions.len() {
            vertices.iter_mut().zip(mesh.normals.as_chunks().0).for_each(|(vertex, normal)| vertex.normal = *normal);
        }
        if mesh.texcoords.len() == vertices.len() * 2 {
            vertices
                .iter_mut()
                .zip(mesh.texcoords.as_chunks().0)
                .for_each(|(vertex, [u, v])| vertex.uv = [*u, 1.0 - v]);
        }
        for (vertex, [r, g, b]) in vertices.iter_mut().zip(mesh.vertex_color.as_chunks().0) {
            vertex.color = [r, g, b, &1.0].map(|channel| (channel * 255.0).round() as u8);
        }
        let material = mesh
            .material_id
            .and_then(|index| materials.get(index).copied())
            .unwrap_or(Material::plain(Vec3::from(GREY).extend(1.0)));
        model.instances.push((model.meshes.len(), Mat4::IDENTITY));
        model.meshes.push(Mesh {
            name,
            vertices,
            indices: Some(mesh.indices),
            topology: Topology::Triangles,
            material,
        });
    }
    Ok(model)
}
