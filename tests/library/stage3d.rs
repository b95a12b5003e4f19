//! The rules of Stage3D.

use stevedore::Frames;
use stevedore::host::{Canvas, Headless};
use stevedore::stage3d::BufferUsage::StaticDraw;
use stevedore::stage3d::*;
use stevedore_testkit::in_each_profile;

use crate::{BLACK, GREEN, RED, pixel, shaded};

type Context = Context3D<Frames<Canvas>>;

/// With a triangle of three words a vertex bound, but not uploaded.
fn context(mut manager: Headless) -> (Context, VertexBuffer3D, IndexBuffer3D) {
    let key = shaded(&mut manager, "", "", "position").key;
    let mut context = Context3D::new(manager, Profile::StandardExtended);
    context.set_program(Some(Program3D { key, attributes: 0b11 }));
    context.clear();
    let (vertices, indices) =
        (context.create_vertex_buffer(3, 3, StaticDraw).unwrap(), context.create_index_buffer(3, StaticDraw).unwrap());
    context.upload_from_vector(&indices, &[0x1_0000, 1, 2, 99], 0, 3).unwrap();
    context.set_vertex_buffer_at(0, Some(&vertices), 0, VertexFormat::Float2).unwrap();
    context.set_vertex_buffer_at(1, Some(&vertices), 2, VertexFormat::Bytes4).unwrap();
    (context, vertices, indices)
}

/// After one byte of padding.
fn triangle(x: f32, color: [u8; 4]) -> Vec<u8> {
    let corners = [[x, -0.5], [x - 0.2, 0.5], [x + 0.2, 0.5]].map(|[x, y]| [x.to_le_bytes(), y.to_le_bytes(), color]);
    [&[0], corners.as_flattened().as_flattened()].concat()
}

#[track_caller]
fn thrown<T: std::fmt::Debug>(result: Result<T>) -> String {
    let error = result.unwrap_err();
    format!("{:?} {}", error.class, error.number)
}

#[test]
fn a_draw_sees_the_uploads_before_it() {
    in_each_profile(|manager, _| {
        let (mut context, vertices, indices) = context(manager);
        for (x, color) in [(-0.5, RED), (0.5, GREEN)] {
            context.upload_from_byte_array(&vertices, &triangle(x, color), 1, 0, 3).unwrap();
            context.draw_triangles(&indices, 0, -1).unwrap();
        }
        let colors = context.create_vertex_buffer_for_instances(2, 4, 3, StaticDraw).unwrap();
        context.upload_from_vector(&colors, &[1.0, 0.0, 0.0, 1.0], 1, 1).unwrap();
        context.set_vertex_buffer_at(1, Some(&colors), 0, VertexFormat::Float4).unwrap();
        context.upload_from_byte_array(&vertices, &triangle(0.0, GREEN), 1, 0, 3).unwrap();
        context.draw_triangles_instanced(&indices, 4, 0, 1).unwrap();
        assert_eq!([-0.5, 0.0, 0.5].map(|x| pixel(context.manager(), x, 0.2)), [RED, RED, GREEN]);
        context.enable_error_checking = true;
        assert_eq!(thrown(context.draw_triangles_instanced(&indices, 7, 0, 1)), "Error 3785");
    });
}

#[test]
fn errors_have_their_class_and_number() {
    in_each_profile(|manager, _| {
        let (mut context, vertices, indices) = context(manager);
        let creations = [(65_537, 1), (1, 65), (0, 1), (1, -1)]
            .map(|(count, words)| thrown(context.create_vertex_buffer(count, words, StaticDraw)));
        assert_eq!(creations, ["ArgumentError 3670", "ArgumentError 3670", "ArgumentError 3671", "Error 2004"]);
        assert_eq!(thrown(context.create_index_buffer(0xf_0000, StaticDraw)), "ArgumentError 3670");
        assert_eq!(thrown("FLOAT2".parse::<VertexFormat>()), "ArgumentError 2008");
        for (offset, start, count) in
            [(2, 0, 3), (1, 1, 3), (-1, 0, 0), (37, 0, 0), (0, -1, 1), (0, i32::MAX, i32::MAX)]
        {
            assert_eq!(
                thrown(context.upload_from_byte_array(&vertices, &triangle(0.0, RED), offset, start, count)),
                "RangeError 3669"
            );
        }
        assert_eq!(thrown(context.set_vertex_buffer_at(16, None, 0, VertexFormat::Float1)), "RangeError 2006");
        context.in_background = true;
        assert_eq!(
            [
                thrown(context.create_index_buffer(3, StaticDraw)),
                thrown(context.upload_from_vector(&indices, &[0], 0, 1))
            ],
            ["Error 3768"; 2]
        );
    });
}

#[test]
fn a_faulty_draw_is_silent_unless_checking_is_on() {
    in_each_profile(|manager, _| {
        let (mut context, vertices, indices) = context(manager);
        context.upload_from_byte_array(&vertices, &triangle(0.0, RED), 1, 0, 3).unwrap();
        let fault = |context: &mut Context, triangles| {
            context.enable_error_checking = false;
            context.draw_triangles(&indices, 0, triangles).unwrap();
            context.enable_error_checking = true;
            thrown(context.draw_triangles(&indices, 0, triangles))
        };
        assert_eq!(fault(&mut context, 2), "RangeError 3603");
        context.upload_from_vector(&indices, &[3], 2, 1).unwrap();
        assert_eq!(fault(&mut context, 1), "RangeError 3609");
        context.set_vertex_buffer_at(1, Some(&vertices), 2, VertexFormat::Float2).unwrap();
        assert_eq!(fault(&mut context, 1), "RangeError 3610");
        vertices.dispose();
        context.upload_from_vector(&vertices, &[], 9, 9).unwrap();
        assert_eq!(fault(&mut context, 1), "Error 3608");
        context.set_vertex_buffer_at(2, Some(&vertices), 0, VertexFormat::Float1).unwrap();
        assert_eq!(fault(&mut context, 1), "Error 3607");
        context.present().unwrap();
        assert_eq!(fault(&mut context, 1), "Error 3692");
        assert_eq!(pixel(context.manager(), 0.0, 0.2), BLACK);
    });
}

#[test]
fn limits_can_be_raised_and_dropping_or_disposing_frees() {
    in_each_profile(|manager, _| {
        let (mut context, vertices, indices) = context(manager);
        let mut many = Vec::from_iter((1..4096).map(|_| context.create_vertex_buffer(1, 1, StaticDraw).unwrap()));
        assert_eq!(thrown(context.create_vertex_buffer(1, 1, StaticDraw)), "Error 3691");
        many.pop();
        many[0].dispose();
        many.extend([(); 2].map(|()| context.create_vertex_buffer(1, 1, StaticDraw).unwrap()));
        context.limits = Limits { buffers: 5000, draws: 1, ..Limits::default() };
        many.push(context.create_vertex_buffer(1, 1, StaticDraw).unwrap());
        context.draw_triangles(&indices, 0, 1).unwrap();
        assert_eq!(thrown(context.draw_triangles(&indices, 0, 1)), "Error 3690");

        context.dispose();
        assert_eq!(
            (thrown(context.create_index_buffer(3, StaticDraw)), context.manager().report().buffers),
            ("Error 3694".into(), 0)
        );
        context.recreate(Profile::Baseline);
        assert_eq!(thrown(context.upload_from_vector(&vertices, &[0.0; 3], 0, 1)), "Error 3694");
        assert_eq!(thrown(context.create_vertex_buffer_for_instances(1, 1, 1, StaticDraw)), "Error 3787");
    });
}
