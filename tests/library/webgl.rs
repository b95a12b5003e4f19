//! The rules of WebGL.

use stevedore::host::{Canvas, Headless};
use stevedore::webgl::ErrorCode::*;
use stevedore::webgl::Target::*;
use stevedore::webgl::*;
use stevedore::{Access, Frames, Pool};
use stevedore_testkit::probe::{self, Picture};
use stevedore_testkit::{in_each_profile, noise};

use crate::device_writes::write_on_device;
use crate::{BLACK, GREEN, RED, pixel, shaded};

type Gl = Context<Frames<Canvas>>;

fn context(mut manager: Headless, version: Version) -> Gl {
    let program = shaded(&mut manager, "", "", "position");
    let mut gl = Context::new(manager, version).unwrap();
    gl.use_program(Some(&Program::new(program, &[(0, InputType::Float), (1, InputType::Float)], &[]).unwrap()));
    gl
}

fn bound<T: bytemuck::NoUninit>(gl: &mut Gl, target: Target, data: &[T]) -> Buffer {
    let buffer = gl.create_buffer();
    gl.bind_buffer(target, Some(buffer)).unwrap();
    gl.buffer_data(target, data, BufferUsage::StaticDraw).unwrap();
    buffer
}

fn triangle(x: f32) -> [f32; 6] {
    [x, -0.5, x - 0.2, 0.5, x + 0.2, 0.5]
}

fn feed(gl: &mut Gl, x: f32, color: [u8; 4]) -> Buffer {
    let buffer = bound(gl, Array, &triangle(x));
    gl.vertex_attrib_pointer(0, 2, DataType::Float, false, 0, 0).unwrap();
    gl.enable_vertex_attrib_array(0).unwrap();
    gl.vertex_attrib(1, Constant::Float(color.map(|channel| f32::from(channel) / 255.0))).unwrap();
    buffer
}

#[track_caller]
fn code<T: std::fmt::Debug>(result: Result<T>) -> ErrorCode {
    result.unwrap_err().code
}

fn read(gl: &mut Gl, target: Target) -> Vec<u8> {
    let mut bytes = vec![0xee; gl.get_buffer_parameters(target).unwrap().0 as usize];
    gl.get_buffer_sub_data(target, 0, &mut bytes).unwrap();
    bytes
}

#[test]
fn every_target_takes_every_usage_and_respecified_storage_is_zero() {
    in_each_profile(|manager, _| {
        let mut gl = context(manager, Version::WebGl2);
        for target in [Array, ElementArray, CopyRead, CopyWrite, PixelPack, PixelUnpack, TransformFeedback, Uniform] {
            bound(&mut gl, target, &[0u8; 0]);
            for usage in (0x88e0..=0x88ea).filter_map(|raw| BufferUsage::try_from(raw).ok()) {
                gl.buffer_data(target, &noise(0, 7), usage).unwrap();
                gl.buffer_data_size(target, 7, usage).unwrap();
                gl.buffer_sub_data(target, 3, &[1u8, 2, 3, 4][element_range(4, 1, 2).unwrap()]).unwrap();
                assert_eq!(
                    (read(&mut gl, target), gl.get_buffer_parameters(target)),
                    (vec![0, 0, 0, 2, 3, 0, 0], Ok((7, usage)))
                );
            }
        }
        assert_eq!(
            ["STATIC_DRAW", "STREAM_DRAW", "DYNAMIC_READ"].map(|name| name.parse::<BufferUsage>().unwrap().pool()),
            [Pool::DeviceLocal, Pool::HostVisible, Pool::Readback]
        );
    });
}

#[test]
fn refused_calls_name_their_error_and_change_nothing() {
    in_each_profile(|manager, _| {
        let mut gl = context(manager, Version::WebGl2);
        assert_eq!(code(gl.buffer_data_size(Array, 4, BufferUsage::StaticDraw)), InvalidOperation);
        let (indices, data) = (bound(&mut gl, ElementArray, &[0u8, 1, 3]), feed(&mut gl, 0.0, RED));
        assert_eq!(code(Target::try_from(0x1234)), InvalidEnum);
        assert_eq!(code(gl.buffer_data_size(Array, -1, BufferUsage::StaticDraw)), InvalidValue);
        assert_eq!(code(gl.buffer_data_size(Array, 1 << 60, BufferUsage::StaticDraw)), OutOfMemory);
        assert_eq!(code(gl.buffer_sub_data(Array, i64::MAX, &[0u8; 9])), InvalidValue);
        assert_eq!(code(element_range(4, 3, 2)), InvalidValue);
        assert_eq!(code(gl.bind_buffer(Array, Some(indices))), InvalidOperation);
        assert_eq!(code(gl.copy_buffer_sub_data(Array, ElementArray, 0, 0, 1)), InvalidOperation);
        assert_eq!(code(gl.copy_buffer_sub_data(Array, Array, 0, 3, 4)), InvalidValue);
        assert_eq!(code(gl.bind_buffer_range(Uniform, 0, Some(data), 4, 4)), InvalidValue);
        assert_eq!(code(gl.vertex_attrib_pointer(0, 2, DataType::Float, false, 256, 0)), InvalidValue);
        assert_eq!(code(gl.vertex_attrib_pointer(0, 2, DataType::Short, false, 0, 1)), InvalidOperation);
        assert_eq!(code(gl.draw_arrays(Mode::Triangles, 1, 3)), InvalidOperation);
        assert_eq!(code(gl.draw_elements(Mode::Triangles, 3, DataType::UnsignedByte, 0)), InvalidOperation);
        assert_eq!(code(gl.draw_elements(Mode::Points, 1, DataType::UnsignedShort, 1)), InvalidOperation);
        assert_eq!(code(gl.draw_range_elements(Mode::Points, 1, 0, 1, DataType::UnsignedByte, 0)), InvalidValue);
        gl.bind_buffer_base(TransformFeedback, 0, Some(data)).unwrap();
        assert_eq!(
            [code(gl.buffer_sub_data(Array, 0, &[0u8])), code(gl.draw_arrays(Mode::Triangles, 0, 3))],
            [InvalidOperation; 2]
        );
        gl.bind_buffer_base(TransformFeedback, 0, None).unwrap();
        gl.enable_vertex_attrib_array(5).unwrap();
        assert_eq!(code(gl.draw_arrays(Mode::Triangles, 0, 3)), InvalidOperation);
        assert_eq!(
            (read(&mut gl, Array), pixel(gl.manager(), 0.0, 0.2)),
            (bytemuck::bytes_of(&triangle(0.0)).to_vec(), BLACK)
        );
    });
}

#[test]
fn another_vertex_array_keeps_a_deleted_buffer() {
    in_each_profile(|manager, _| {
        let mut gl = context(manager, Version::WebGl2);
        let array = gl.create_vertex_array().unwrap();
        gl.bind_vertex_array(Some(array)).unwrap();
        let buffer = feed(&mut gl, -0.5, RED);
        gl.draw_arrays(Mode::Triangles, 0, 3).unwrap();
        gl.buffer_data(Array, &[triangle(0.5), triangle(0.0)], BufferUsage::StreamDraw).unwrap();
        gl.vertex_attrib(1, Constant::Float([0.0, 1.0, 0.0, 1.0])).unwrap();
        gl.bind_vertex_array(None).unwrap();
        gl.delete_buffer(buffer).unwrap();
        assert_eq!(
            (gl.is_buffer(buffer), gl.buffer_binding(Array), code(gl.bind_buffer(Array, Some(buffer)))),
            (false, Ok(None), InvalidOperation)
        );
        gl.bind_vertex_array(Some(array)).unwrap();
        assert_eq!(gl.get_vertex_attrib(0).unwrap().buffer, Some(buffer));
        gl.draw_arrays(Mode::Triangles, 0, 3).unwrap();
        let held = gl.manager().report().buffers;
        gl.delete_vertex_array(array).unwrap();
        assert_eq!(gl.manager().report().buffers, held - 1);
        assert_eq!([-0.5, 0.0, 0.5].map(|x| pixel(gl.manager(), x, 0.2)), [RED, BLACK, GREEN]);
    });
}

#[test]
fn webgl_1_has_extensions_as_switches_and_no_restart() {
    in_each_profile(|manager, _| {
        let mut gl = context(manager, Version::WebGl1);
        feed(&mut gl, 0.0, RED);
        bound(&mut gl, ElementArray, &[0u32, 1, 2, u32::MAX]);
        assert_eq!(
            [code(gl.bind_buffer(Uniform, None)), code(gl.buffer_data_size(Array, 0, BufferUsage::StaticRead))],
            [InvalidEnum; 2]
        );
        assert_eq!(code(gl.draw_elements(Mode::Triangles, 3, DataType::UnsignedInt, 0)), InvalidEnum);
        assert_eq!([code(gl.create_vertex_array()), code(gl.vertex_attrib_divisor(0, 1))], [InvalidOperation; 2]);
        [Extension::ElementIndexUint, Extension::VertexArrayObject, Extension::InstancedArrays]
            .into_iter()
            .for_each(|it| gl.enable_extension(it));
        gl.create_vertex_array().unwrap();
        gl.draw_elements_instanced(Mode::Triangles, 3, DataType::UnsignedInt, 0, 2).unwrap();
        assert_eq!(code(gl.draw_elements(Mode::Triangles, 4, DataType::UnsignedInt, 0)), InvalidOperation);
        gl.vertex_attrib_divisor(0, 1).unwrap();
        assert_eq!(code(gl.draw_arrays_instanced(Mode::Points, 0, 1, 1)), InvalidOperation);
        assert_eq!(pixel(gl.manager(), 0.0, 0.2), RED);
    });
}

#[test]
fn integer_constants_and_uniform_blocks_are_those_of_the_call() {
    in_each_profile(|mut manager, _| {
        let core = probe::program(&mut manager, probe::Inputs { uniform: true, ..Default::default() }).unwrap();
        let (mut gl, mut picture) = (context(manager, Version::WebGl2), Picture::default());
        gl.use_program(Some(&Program::new(core, &[(0, InputType::Uint)], &[(3, 16)]).unwrap()));
        let block = bound(&mut gl, Uniform, &[0u8; 512]);
        gl.bind_buffer_range(Uniform, 3, Some(block), 256, 64).unwrap();
        assert_eq!(code(gl.draw_arrays(Mode::Points, 0, 1)), InvalidOperation);
        for n in 0..20 {
            gl.vertex_attrib(0, Constant::Uint([n, 1, 2, u32::MAX])).unwrap();
            gl.buffer_sub_data(Uniform, 260, &[n * 3]).unwrap();
            gl.draw_arrays(Mode::Points, 0, 1).unwrap();
            picture.plot([n, 1, 2, u32::MAX, 0, n * 3, 0, 0]);
        }
        picture.check(gl.manager());
    });
}

#[test]
fn an_engine_resolves_pixel_and_feedback_bindings_in_order() {
    in_each_profile(|manager, _| {
        let mut gl = context(manager, Version::WebGl2);
        bound(&mut gl, PixelUnpack, &noise(0, 16));
        bound(&mut gl, PixelPack, &[0u8; 16]);
        let ([from, to], device) = (
            [PixelUnpack, PixelPack].map(|target| gl.bound_buffer(target).unwrap()),
            gl.manager().device_info().device.clone(),
        );
        // SAFETY: the manager gives a command buffer outside a pass, and both ranges hold 16 bytes.
        let copied = gl.manager().on_device(
            [Access::Read(from.into()), Access::Write(to.into())],
            |_, commands, [from, to]| unsafe {
                device.cmd_copy_buffer(
                    commands,
                    from.buffer,
                    to.buffer,
                    &[stevedore::ash::vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: 16 }],
                );
            },
        );
        copied.unwrap();
        gl.buffer_sub_data(PixelUnpack, 0, &noise(1, 16)).unwrap();
        let (ticket, mut bytes) = (gl.get_buffer_sub_data_later(PixelPack, 0, 16).unwrap(), [0; 16]);
        gl.buffer_sub_data(PixelPack, 0, &noise(2, 16)).unwrap();
        gl.manager().redeem(&ticket, &mut bytes).unwrap();
        assert_eq!(bytes[..], noise(0, 16));

        let captured = bound(&mut gl, TransformFeedback, &[7u8; 16]);
        gl.bind_buffer_range(TransformFeedback, 1, Some(captured), 4, 8).unwrap();
        let range = gl.bound_range(TransformFeedback, 1).unwrap();
        write_on_device(gl.manager(), range, &[1; 8]);
        assert_eq!(read(&mut gl, TransformFeedback), [[7; 4], [1; 4], [1; 4], [7; 4]].concat());
    });
}
