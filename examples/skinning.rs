//! Direct3D 9: a vertex program of our own skins an arm once, and two passes draw the result.

mod common;

use stevedore::d3d9::*;
use stevedore::host::compile_wgsl;

/// `docs/direct3d9.md` describes the bindings.
const SKIN: &str = "
    struct Call { count: u32, output_stride: u32, strides: vec4u, bones: array<mat4x4f, 2> }
    @group(0) @binding(0) var<storage, read> call: Call;
    @group(0) @binding(1) var<storage, read_write> output: array<f32>;
    @group(0) @binding(4) var<storage, read> stream0: array<f32>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x >= call.count { return; }
        let at = id.x * call.strides[0] / 4u;
        let rest = vec4f(stream0[at], stream0[at + 1u], stream0[at + 2u], 1.0);
        let posed = mix(call.bones[1] * rest, call.bones[0] * rest, stream0[at + 3u]);
        for (var n = 0u; n < 3u; n++) { output[id.x * call.output_stride / 4u + n] = posed[n]; }
    }";

fn main() -> common::Result {
    let (manager, program) = common::open()?;
    let mut device = Device::new(manager, VertexProcessing::Hardware, [48, 20])?;
    device.set_program(&Program::new(program.key, &[(0, DeclUsage::Position, 0), (1, DeclUsage::Color, 0)]));

    // x, y, z, and the upper arm's share.
    let arm = [(-0.9f32, 1.0), (-0.2, 1.0), (0.2, 0.0), (0.9, 0.0)]
        .map(|(x, weight)| [[x, -0.2, 0.0, weight], [x, 0.2, 0.0, weight]]);
    let rest = device.create_vertex_buffer(size_of_val(&arm) as u32, Usage::WRITEONLY, Fvf::XYZB1, Pool::Managed)?;
    device.write(&rest, 0, &arm, LockFlags::empty())?;
    let posed = device.create_vertex_buffer(8 * Fvf::XYZ.size(), Usage::WRITEONLY, Fvf::XYZ, Pool::Default)?;

    // SAFETY: naga has validated it, and it keeps within `count` vertices.
    let skin = unsafe { VertexProgram::new(&compile_wgsl(SKIN)?) };
    device.set_fvf(Fvf::XYZB1);
    device.set_stream_source(0, Some(&rest), 0, Fvf::XYZB1.size())?;
    device.process_vertices_with(&skin, &[glam::Mat4::IDENTITY, glam::Mat4::from_rotation_z(0.8)], 0, 0, 8, &posed)?;

    // The fill, and then the edges. The colour is a stream that stands still.
    let colors = device.create_vertex_buffer(8, Usage::WRITEONLY, Fvf::DIFFUSE, Pool::Default)?;
    device.write(&colors, 0, &[0xff00_00ffu32, 0xffff_0000], LockFlags::empty())?;
    let position = VertexElement::new(0, 0, DeclType::Float3, DeclUsage::Position, 0);
    device.set_vertex_declaration(Some(&VertexDeclaration::new(&[
        position,
        VertexElement::new(1, 0, DeclType::Color, DeclUsage::Color, 0),
    ])?));
    device.set_stream_source(0, Some(&posed), 0, Fvf::XYZ.size())?;
    for (color, kind, count) in [(0, PrimitiveType::TriangleStrip, 6), (4, PrimitiveType::LineList, 4)] {
        device.set_stream_source(1, Some(&colors), color, 0)?;
        device.draw_primitive(kind, 0, count)?;
    }
    common::print(device.manager())
}
