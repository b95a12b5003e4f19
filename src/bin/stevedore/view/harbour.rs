//! The built-in scene: a stack of containers for each pool, on water that is one buffer rewritten between its draws.

use anyhow::Result;
use glam::{Mat4, Vec3, Vec4, vec3};
use stevedore::host::Headless;
use stevedore::{BufferDesc, Pool, Topology, Usage};

use super::model::{Material, Vertex};
use super::scene::{Part, Renderer};

const STACKS: [(Pool, &str, [f32; 3]); 5] = [
    (Pool::DeviceLocal, "device-local stack", [0.09, 0.46, 0.81]),
    (Pool::Managed, "managed stack", [0.79, 0.35, 0.01]),
    (Pool::HostVisible, "host-visible stack", [0.01, 0.34, 0.17]),
    (Pool::Readback, "readback stack", [0.6, 0.19, 0.39]),
    (Pool::System, "system stack", [0.6, 0.6, 0.6]),
];
/// The water is this many strips, each of this many quads.
const WAVES: usize = 48;
const TOP: usize = 6;

pub const BOUNDS: (Vec3, f32) = (vec3(0.0, 0.3, 0.0), 5.6);

pub struct Harbour {
    stacks: Vec<Part>,
    water: Part,
}

/// The 36 vertices of a box of side 1, its top first.
fn cube() -> Vec<Vertex> {
    let faces = [Vec3::Y, Vec3::X, Vec3::Z, Vec3::NEG_Y, Vec3::NEG_X, Vec3::NEG_Z].into_iter().flat_map(|normal| {
        let (across, up) = (vec3(normal.y, normal.z, normal.x), vec3(normal.z, normal.x, normal.y));
        let corners = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)];
        corners
            .map(|(a, b)| Vertex { normal: normal.into(), ..Vertex::at(((normal + across * a + up * b) / 2.0).into()) })
    });
    faces.collect()
}

impl Harbour {
    pub fn new(manager: &mut Headless) -> Result<Self> {
        let part = |vertices, count, topology, color: [f32; 3]| Part {
            vertices,
            indices: None,
            count,
            topology,
            material: Material::plain(Vec3::from(color).extend(1.0)),
        };
        let original = manager.create_with(&BufferDesc::default(), &cube())?;
        let stacks = STACKS.into_iter().map(|(pool, name, color)| {
            let vertices = manager
                .create(&BufferDesc::new(Usage::VERTEX).pool(pool).name(name), size_of_val(&cube()[..]) as u64)?;
            if pool == Pool::System {
                manager.write(&vertices, 0, &cube())
            } else {
                manager.copy(&original, &vertices, 0)
            }?;
            Ok(part(vertices, 36, Topology::Triangles, color))
        });
        let (stacks, count) = (stacks.collect::<Result<_>>()?, 2 * (WAVES + 1));
        let water = manager.create(
            &BufferDesc::new(Usage::VERTEX).pool(Pool::HostVisible).name("water"),
            (count * size_of::<Vertex>()) as u64,
        )?;
        Ok(Self { stacks, water: part(water, count as u32, Topology::TriangleStrip, [0.02, 0.12, 0.25]) })
    }

    pub fn draw(&mut self, manager: &mut Headless, renderer: &mut Renderer, time: f32) -> Result<()> {
        let height =
            |x: f32, z: f32| 0.09 * (x * 1.9 + time * 1.3).sin() + 0.07 * (z * 2.3 + x * 0.8 - time).sin() - 0.3;
        let along = |step: usize| step as f32 / WAVES as f32 * 10.0 - 5.0;
        for strip in 0..WAVES {
            let corners = (0..=WAVES).flat_map(|step| [strip, strip + 1].map(|row| (along(step), along(row) * 0.6)));
            manager.write_with(&self.water.vertices, |writer| {
                corners.for_each(|(x, z)| _ = writer.push(Vertex::at([x, height(x, z), z])))
            })?;
            renderer.draw(manager, &self.water, Mat4::IDENTITY)?;
        }
        for (column, stack) in self.stacks.iter().enumerate() {
            let x = column as f32 * 1.7 - 3.4;
            for level in 0..2 + column * 2 % 3 {
                // Each container's lid gets its own shade, so the draw mixes old bytes with new.
                let shade = 255 - 45 * level as u8;
                let lid = Vec::from_iter(
                    cube()[..TOP].iter().map(|vertex| Vertex { color: [shade, shade, shade, 255], ..*vertex }),
                );
                manager.write(&stack.vertices, 0, &lid)?;
                let place = vec3(x, height(x, 0.0) + 0.3 + level as f32 * 0.72, level as f32 * -0.25);
                renderer.draw(
                    manager,
                    stack,
                    Mat4::from_translation(place)
                        * Mat4::from_diagonal(Vec4::new(1.1, 0.68, 2.4 - 0.3 * level as f32, 1.0)),
                )?;
            }
        }
        Ok(())
    }
}
