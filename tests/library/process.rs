//! `ProcessVertices`, on both paths.

use glam::{Mat4, Vec3};
use stevedore::d3d9::*;
use stevedore::host::compile_wgsl;
use stevedore_testkit::in_each_profile;

use crate::d3d9::{Direct3D, INPUTS, device, invalid};
use crate::{BLACK, RED, pixel, shaded};

const PATHS: [ProcessPath; 2] = [ProcessPath::Cpu, ProcessPath::Compute];
const UNTOUCHED: f32 = -77.0;

fn source<T: bytemuck::NoUninit>(device: &mut Direct3D, fvf: Fvf, data: &[T]) {
    let buffer = device.create_vertex_buffer(size_of_val(data) as u32, Usage::empty(), fvf, Pool::Managed).unwrap();
    device.write(&buffer, 0, data, LockFlags::empty()).unwrap();
    device.set_fvf(fvf);
    device.set_stream_source(0, Some(&buffer), 0, fvf.size()).unwrap();
}

fn destination(device: &mut Direct3D, fvf: Fvf, count: u32, pool: Pool) -> VertexBuffer {
    let buffer = device.create_vertex_buffer(count * fvf.size(), Usage::empty(), fvf, pool).unwrap();
    device.write(&buffer, 0, &vec![UNTOUCHED; (count * fvf.size() / 4) as usize], LockFlags::empty()).unwrap();
    buffer
}

fn floats(device: &mut Direct3D, buffer: &VertexBuffer) -> Vec<f32> {
    bytemuck::cast_slice(device.lock_read_only(buffer, 0, 0).unwrap()).to_vec()
}

fn on_both_paths(test: impl Fn(&mut Direct3D)) {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        for path in PATHS {
            (device.process_path, device.fixed_function) = (path, FixedFunction::default());
            device.set_clip_status(ClipStatus::default());
            test(&mut device);
        }
    });
}

#[test]
fn clipped_vertices_stay_in_projection_space() {
    on_both_paths(|device| {
        source(device, Fvf::XYZ, &[[0.5f32, 0.5, 0.5], [-2.0, 0.0, 2.0], [0.0, -1.0, 0.0]]);
        let out = destination(device, Fvf::XYZRHW, 4, Pool::Default);
        (device.fixed_function.clip_planes[2], device.fixed_function.clip_plane_enable) = ([0.0, 1.0, 0.0, 0.5], 0b100);
        device.process_vertices(0, 1, 3, &out, true).unwrap();
        assert_eq!(
            floats(device, &out),
            [[UNTOUCHED; 4], [96.0, 32.0, 0.5, 1.0], [-2.0, 0.0, 2.0, 1.0], [0.0, -1.0, 0.0, 1.0]].concat()
        );
        assert_eq!(device.clip_status(), Ok(ClipStatus { union: 1 | 32 | 256, intersection: 0 }));
        device.fixed_function.clipping = false;
        device.process_vertices(1, 0, 1, &out, true).unwrap();
        assert_eq!(floats(device, &out)[..4], [-64.0, 64.0, 2.0, 1.0]);
        invalid(device.process_vertices(1, 0, 3, &out, true));
        for fvf in [Fvf::empty(), Fvf::XYZ, Fvf::XYZRHW | Fvf::NORMAL] {
            let unfit = device.create_vertex_buffer(100, Usage::empty(), fvf, Pool::Default).unwrap();
            invalid(device.process_vertices(0, 0, 1, &unfit, true));
        }
    });
}

#[test]
fn lighting_fog_and_what_is_left_alone() {
    on_both_paths(|device| {
        source(device, Fvf::XYZ | Fvf::NORMAL | Fvf::tex(1), &[0.0f32, 0.0, 0.25, 0.0, 0.6, -0.8, 3.0, 4.0]);
        let state = &mut device.fixed_function;
        (state.material.diffuse, state.fog_enable, state.fog_vertex_mode) =
            ([1.0, 0.5, 0.0, 0.2], true, FogMode::Linear);
        state.light_enable(7, true).unwrap();
        for (copy_data, specular, coordinates) in
            [(true, [0, 0, 0], [3.0, 4.0]), (false, [0, 0, UNTOUCHED.to_le_bytes()[2]], [UNTOUCHED; 2])]
        {
            let out = destination(
                device,
                Fvf::XYZRHW | Fvf::DIFFUSE | Fvf::SPECULAR | Fvf::tex(1) | Fvf::tex_coord_size(3, 0),
                1,
                Pool::SystemMem,
            );
            device.process_vertices(0, 0, 1, &out, copy_data).unwrap();
            let vertex = floats(device, &out);
            assert_eq!(
                [vertex[4], vertex[5]].map(f32::to_le_bytes),
                [[0, 102, 204, 51], [specular[0], specular[1], specular[2], 191]]
            );
            assert_eq!(vertex[6..], [coordinates[0], coordinates[1], UNTOUCHED]);
        }
    });
}

#[test]
fn a_triangle_with_a_vertex_behind_the_eye_is_drawn_rightly() {
    on_both_paths(|device| {
        let declarations = format!("{SCREEN_TO_CLIP} var<immediate> screen: ScreenTransform;");
        let key = shaded(
            device.manager(),
            &declarations,
            ", @location(2) code: u32",
            "screen_to_clip(position, code, screen)",
        )
        .key;
        let (red, transform) = (f32::from_bits(0xffff_0000), device.viewport().screen_transform());
        source(device, Fvf::XYZ | Fvf::DIFFUSE, &[[-1.0, 0.0, 2.0, red], [1.0, 0.0, 2.0, red], [0.0, 1.0, -1.0, red]]);
        // x, y, z - 0.5, z.
        device.fixed_function.projection =
            [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, -0.5, 0.0];
        device.fixed_function.lighting = false;
        let out = destination(device, Fvf::XYZRHW | Fvf::DIFFUSE, 5, Pool::Default);
        device.process_vertices(0, 2, 3, &out, true).unwrap();
        device.fixed_function = FixedFunction::default();
        device.set_fvf(out.desc().fvf);
        device.set_stream_source(0, Some(&out), 20, 20).unwrap();
        device.set_program(&Program::new(key, &INPUTS).with_clip_code(2));
        device.manager().engine().set_constants(&transform);
        device.manager().engine().clear([0.0, 0.0, 0.0, 1.0]).unwrap();
        device.draw_primitive(PrimitiveType::TriangleList, 1, 1).unwrap();
        assert_eq!(
            [(0.0, -0.2), (0.8, 0.2), (0.8, 0.9), (0.0, 0.2)].map(|(x, y)| pixel(device.manager(), x, y)),
            [BLACK, BLACK, RED, RED]
        );
    });
}

#[test]
fn a_thousand_dispatches_between_draws_make_no_cut_and_no_wait() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        let out = destination(&mut device, Fvf::XYZRHW, 3, Pool::Default);
        device.process_path = ProcessPath::Compute;
        for step in 0..1000 {
            source(&mut device, Fvf::XYZ, &[[step as f32 / 1024.0, 0.0, 0.0]; 3]);
            device.process_vertices(0, 0, 3, &out, true).unwrap();
            device.set_fvf(Fvf::XYZRHW);
            device.set_stream_source(0, Some(&out), 0, 16).unwrap();
            device.draw_primitive(PrimitiveType::TriangleList, 0, 1).unwrap();
        }
        device.manager().hand_in().unwrap();
        let counters = device.manager().counters();
        assert!(
            (counters.cuts, counters.waits) == (0, 0) && counters.dispatches >= 1000 && counters.barriers < 20,
            "{counters:?}"
        );
        assert_eq!(floats(&mut device, &out)[8], 64.0 + 999.0 / 16.0);
    });
}

#[test]
fn a_callers_program_writes_into_the_interleaved_layout() {
    let spirv = compile_wgsl(
        "struct Call { count: u32, output_stride: u32, strides: vec4u, factor: f32 }
        @group(0) @binding(0) var<storage, read> call: Call;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        @group(0) @binding(4) var<storage, read> stream0: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x < call.count { output[id.x * call.output_stride / 4u + 1u] = stream0[id.x * call.strides[0] / 4u] * call.factor; }
        }",
    );
    // SAFETY: naga has validated it, and it keeps within `count` vertices.
    let program = unsafe { VertexProgram::new(&spirv.unwrap()) };
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        source(&mut device, Fvf::XYZ, &[[1.0f32; 3], [2.0; 3], [3.0; 3]]);
        for pool in [Pool::Default, Pool::SystemMem] {
            let out = destination(&mut device, Fvf::XYZ, 3, pool);
            device.process_vertices_with(&program, &[10.0f32, 0.0, 0.0, 0.0], 1, 1, 2, &out).unwrap();
            assert_eq!(
                floats(&mut device, &out),
                [[UNTOUCHED; 3], [UNTOUCHED, 20.0, UNTOUCHED], [UNTOUCHED, 30.0, UNTOUCHED]].concat()
            );
        }
    });
}

fn random_state(random: &mut fastrand::Rng) -> FixedFunction {
    let mut state = FixedFunction::default();
    let mut numbers = random.fork();
    let mut four = || [(); 4].map(|()| numbers.f32());
    let mut place = |scale: f32| {
        let [x, y, z, turn] = four();
        (Mat4::from_translation(Vec3::new(x, y, z) * 0.3)
            * Mat4::from_rotation_y(turn)
            * Mat4::from_scale(Vec3::new(scale, 0.7, 0.9)))
        .to_cols_array()
    };
    (state.world, state.view, state.projection) = (Vec::from_iter((0..6).map(|_| place(0.8))), place(1.0), place(1.2));
    state.stages.iter_mut().for_each(|stage| stage.matrix = place(2.0));
    (state.projection[11], state.clip_planes, state.clip_plane_enable) =
        (0.2, [(); 6].map(|()| four()), random.u32(..64));
    state.material = Material {
        diffuse: four(),
        ambient: four(),
        specular: four(),
        emissive: four().map(|it| it / 4.0),
        power: random.f32() * 30.0,
    };
    for index in 0..random.u32(..4) {
        let ([x, y, z, theta], kind) = (four(), random.u32(1..4).try_into().unwrap());
        let (position, direction, range, falloff) = ([x, y, -2.0], [x - 0.5, y - 0.5, z + 0.5], 2.0 + z * 2.0, 0.5 + x);
        state.set_light(
            index,
            Light {
                kind,
                diffuse: four(),
                specular: four(),
                ambient: four(),
                position,
                direction,
                range,
                falloff,
                attenuation: [1.0, x, y],
                theta,
                phi: theta + 1.0,
            },
        );
        state.light_enable(index, true).unwrap();
    }
    let switches = [
        &mut state.clipping,
        &mut state.lighting,
        &mut state.specular_enable,
        &mut state.normalize_normals,
        &mut state.local_viewer,
    ];
    let more = [
        &mut state.color_vertex,
        &mut state.fog_enable,
        &mut state.range_fog_enable,
        &mut state.indexed_vertex_blend_enable,
    ];
    switches.into_iter().chain(more).for_each(|switch| *switch = random.u8(..3) > 0);
    (state.ambient, state.fog_vertex_mode, state.vertex_blend) =
        (random.u32(..) & 0x3f3f_3f3f, random.u32(..4).try_into().unwrap(), random.u32(..4).try_into().unwrap());
    [state.ambient_material_source, state.emissive_material_source] =
        [(); 2].map(|()| random.u32(..3).try_into().unwrap());
    for stage in &mut state.stages {
        (stage.source, stage.generation, stage.transform) =
            (random.u8(..2), (random.u32(..4) << 16).try_into().unwrap(), random.u32(..5).try_into().unwrap());
    }
    state
}

#[test]
fn the_two_paths_agree_on_random_states() {
    use {DeclType as Type, DeclUsage as Use};
    in_each_profile(|manager, profile| {
        let (mut device, mut random) =
            (device(manager, VertexProcessing::Hardware), fastrand::Rng::with_seed(profile as u64));
        for round in 0..40 {
            let count = if round == 0 { 5000 } else { random.u32(1..100) };
            // Six floats, four small matrix indices, and then any bytes.
            let word = |n: u32| match n % 12 {
                0..6 => (random.f32() - 0.3).to_le_bytes(),
                6 => [(); 4].map(|()| random.u8(..8)),
                _ => (random.u32(..) & 0xbbff_bbff).to_le_bytes(),
            };
            source(&mut device, Fvf::XYZB5 | Fvf::tex(2), &Vec::from_iter((0..count * 12).map(word)));
            let packed = random
                .choice([Type::Short2N, Type::Half4, Type::UDec3, Type::Dec3N, Type::UByte4, Type::UShort4N])
                .unwrap();
            let elements = [
                (0, Type::Float3, Use::Position, 0),
                (12, Type::Float3, Use::BlendWeight, 0),
                (24, Type::UByte4, Use::BlendIndices, 0),
                (28, Type::Dec3N, Use::Normal, 0),
            ];
            let more = [
                (32, Type::Color, Use::Color, 0),
                (36, Type::UByte4N, Use::Color, 1),
                (40, packed, Use::TexCoord, 0),
                (4, Type::Float2, Use::TexCoord, 1),
            ];
            let elements = elements
                .into_iter()
                .chain(more)
                .map(|(offset, kind, usage, index)| VertexElement::new(0, offset, kind, usage, index));
            device.set_vertex_declaration(Some(&VertexDeclaration::new(&Vec::from_iter(elements)).unwrap()));
            device.fixed_function = random_state(&mut random);
            let (fvf, copy_data) =
                (Fvf::XYZRHW | Fvf::DIFFUSE | Fvf::SPECULAR | Fvf::tex(2) | Fvf::tex_coord_size(4, 0), random.bool());
            let [cpu, compute] = PATHS.map(|path| {
                let out = destination(&mut device, fvf, count + 1, Pool::Default);
                device.process_path = path;
                device.set_clip_status(ClipStatus::default());
                device.process_vertices(0, 1, count, &out, copy_data).unwrap();
                (floats(&mut device, &out), device.clip_status().unwrap())
            });
            assert_eq!(cpu.1, compute.1);
            for (at, (a, b)) in cpu.0.into_iter().zip(compute.0).enumerate() {
                let close = match at % 12 {
                    4 | 5 => a.to_le_bytes().into_iter().zip(b.to_le_bytes()).all(|(a, b)| a.abs_diff(b) <= 1),
                    _ => (a - b).abs() <= 1e-3 * a.abs().max(1.0),
                };
                assert!(close, "round {round}, word {at}: {a} and {b}");
            }
        }
    });
}
