//! Stage3D: indexed triangles from six words a vertex, position and colour.

mod common;

use stevedore::stage3d::{BufferUsage, Context3D, Profile, Program3D, VertexFormat};

#[rustfmt::skip]
const VERTICES: [f64; 24] = [
    -0.8, -0.8, 0.0,   1.0, 0.0, 0.0,
    -0.8,  0.8, 0.0,   0.0, 1.0, 0.0,
     0.8,  0.8, 0.0,   0.0, 0.0, 1.0,
     0.8, -0.8, 0.0,   0.0, 1.0, 0.0,
];

fn main() -> common::Result {
    let (manager, program) = common::open()?;
    let mut context = Context3D::new(manager, Profile::Baseline);
    context.enable_error_checking = true;
    context.set_program(Some(Program3D { key: program.key, attributes: 0b11 }));

    let vertices = context.create_vertex_buffer(4, 6, BufferUsage::StaticDraw)?;
    context.upload_from_vector(&vertices, &VERTICES, 0, 4)?;
    let indices = context.create_index_buffer(6, BufferUsage::StaticDraw)?;
    context.upload_from_vector(&indices, &[0, 1, 2, 0, 2, 3], 0, 6)?;
    context.set_vertex_buffer_at(0, Some(&vertices), 0, VertexFormat::Float3)?;
    context.set_vertex_buffer_at(1, Some(&vertices), 3, VertexFormat::Float3)?;

    context.clear();
    context.draw_triangles(&indices, 0, -1)?;
    context.present()?;
    common::print(context.manager())
}
