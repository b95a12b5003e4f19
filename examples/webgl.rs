//! WebGL: one buffer, rewritten between two draws of one frame.

mod common;

use stevedore::webgl::{BufferUsage, Constant, Context, DataType, InputType, Mode, Program, Target, Version};

fn main() -> common::Result {
    let (manager, program) = common::open()?;
    let mut gl = Context::new(manager, Version::WebGl2)?;
    gl.use_program(Some(&Program::new(program, &[(0, InputType::Float), (1, InputType::Float)], &[])?));

    let buffer = gl.create_buffer();
    gl.bind_buffer(Target::Array, Some(buffer))?;
    gl.buffer_data_size(Target::Array, 24, BufferUsage::DynamicDraw)?;
    gl.vertex_attrib_pointer(0, 2, DataType::Float, false, 0, 0)?;
    gl.enable_vertex_attrib_array(0)?;
    for (x, color) in [(-0.5f32, [1.0, 0.0, 0.0, 1.0]), (0.5, [0.0, 1.0, 0.0, 1.0])] {
        gl.buffer_sub_data(Target::Array, 0, &[x, 0.9, x - 0.4, -0.9, x + 0.4, -0.9])?;
        gl.vertex_attrib(1, Constant::Float(color))?;
        gl.draw_arrays(Mode::Triangles, 0, 3)?;
    }
    common::print(gl.manager())
}
