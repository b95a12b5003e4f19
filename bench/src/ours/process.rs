//! `ProcessVertices`, beside a plain loop and a copy of as many bytes as it writes.

use std::hint::black_box;

use stevedore::d3d9::{Fvf, Light, LightType, Material, Pool, PrimitiveType, ProcessPath, Usage};

use super::apis::{Api, D3d9};
use super::{measure, timed};
use crate::harness::Options;
use crate::work::source;

/// Every frame takes this many vertices, in as many calls as that needs.
const VERTICES: usize = 1_000_000;
const PROJECTION: [f32; 16] = [0.9, 0.0, 0.0, 0.0, 0.0, 0.9, 0.0, 0.0, 0.0, 0.0, 0.3, 0.1, 0.0, 0.0, 0.5, 1.0];
const POWER: f32 = 20.0;
/// Words in a destination vertex: position, diffuse and two coordinates; and when lit, a specular colour.
const OUTPUT: [usize; 2] = [7, 8];
const INPUT: [usize; 2] = [6, 9];

fn lights() -> [Light; 2] {
    let sun = Light { specular: [1.0; 4], direction: [0.0, -0.6, 0.8], ..Light::default() };
    [
        sun,
        Light { kind: LightType::Point, position: [1.0, 2.0, -2.0], range: 10.0, attenuation: [1.0, 0.1, 0.01], ..sun },
    ]
}

pub fn run(options: &Options) {
    for (lit, name) in ["unlit", "lit"].into_iter().enumerate() {
        for count in [100, 10_000, VERTICES] {
            for way in ["cpu", "compute", "scalar", "memcpy"] {
                let idiom = format!("{way}-{name}-{count}");
                let Some(case) = options.case("process", &idiom) else { continue };
                let input = source(count * INPUT[lit] * 4);
                let (words, mut out, mut codes) = (
                    bytemuck::pod_collect_to_vec::<u8, f32>(&input),
                    vec![1.0f32; count * OUTPUT[lit]],
                    vec![0; count],
                );
                let (calls, copy) = (VERTICES / count, out.clone());
                match way {
                    "scalar" if lit == 1 => case
                        .measure(|_| (0..calls).for_each(|_| scalar::<true>(black_box(&words), &mut out, &mut codes))),
                    "scalar" => case
                        .measure(|_| (0..calls).for_each(|_| scalar::<false>(black_box(&words), &mut out, &mut codes))),
                    "memcpy" => case.measure(|_| (0..calls).for_each(|_| black_box(&mut out).copy_from_slice(&copy))),
                    _ => {
                        let mut api = D3d9::<false>::new(timed());
                        api.0.process_path = if way == "cpu" { ProcessPath::Cpu } else { ProcessPath::Compute };
                        let frame = prepare(&mut api, &input, count as u32, lit == 1);
                        measure(&case, &mut api, frame);
                    }
                }
            }
        }
    }
}

fn prepare(api: &mut D3d9<false>, input: &[u8], count: u32, lit: bool) -> impl FnMut(&mut D3d9<false>, usize) + use<> {
    let common = Fvf::DIFFUSE | Fvf::tex(1);
    let (from, to) = if lit {
        (Fvf::XYZ | Fvf::NORMAL | common, Fvf::XYZRHW | Fvf::SPECULAR | common)
    } else {
        (Fvf::XYZ | common, Fvf::XYZRHW | common)
    };
    let (source, state) = (api.vertices(input, false), &mut api.0.fixed_function);
    (state.projection, state.lighting, state.specular_enable) = (PROJECTION, lit, lit);
    state.material = Material { specular: [1.0; 4], power: POWER, ..Material::default() };
    for (index, light) in (0..).zip(lights()) {
        state.set_light(index, light);
        state.light_enable(index, true).unwrap();
    }
    let destination = api.0.create_vertex_buffer(count * to.size(), Usage::WRITEONLY, to, Pool::Default).unwrap();
    move |api, _| {
        api.0.set_fvf(from);
        api.0.set_stream_source(0, Some(&source), 0, from.size()).unwrap();
        (0..VERTICES as u32 / count).for_each(|_| api.0.process_vertices(0, 0, count, &destination, true).unwrap());
        api.0.set_fvf(to);
        api.0.set_stream_source(0, Some(&destination), 0, to.size()).unwrap();
        api.0.draw_primitive(PrimitiveType::TriangleList, 0, 1).unwrap();
    }
}

fn dot(a: [f32; 3], b: [f32; 3]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn unit(vector: [f32; 3]) -> [f32; 3] {
    let scale = 1.0 / dot(vector, vector).sqrt();
    vector.map(|component| component * scale)
}

fn through([x, y, z]: [f32; 3], w: f32, matrix: &[f32; 16]) -> [f32; 4] {
    std::array::from_fn(|n| x * matrix[n] + y * matrix[4 + n] + z * matrix[8 + n] + w * matrix[12 + n])
}

/// The same work for one fixed vertex format, one vertex at a time.
fn scalar<const LIT: bool>(input: &[f32], output: &mut [f32], codes: &mut [u32]) {
    let identity = std::array::from_fn(|n| f32::from(n % 5 == 0));
    let (to_clip, to_camera, lights, power) = black_box((PROJECTION, identity, lights(), POWER));
    let vertices = input.chunks_exact(INPUT[usize::from(LIT)]).zip(output.chunks_exact_mut(OUTPUT[usize::from(LIT)]));
    for ((from, to), code) in vertices.zip(codes) {
        let [x, y, z, w] = through([from[0], from[1], from[2]], 1.0, &to_clip);
        *code = [x < -w, x > w, y > w, y < -w, z < 0.0, z > w]
            .into_iter()
            .rev()
            .fold(0, |code, out| code << 1 | u32::from(out));
        let rhw = 1.0 / w;
        to[..4].copy_from_slice(&if *code == 0 {
            [(1.0 + x * rhw) * 32.0, (1.0 - y * rhw) * 32.0, z * rhw, rhw]
        } else {
            [x, y, z, w]
        });
        if !LIT {
            to[4..].copy_from_slice(&from[3..]);
            continue;
        }
        let [position, normal] = [(0, 1.0), (3, 0.0)]
            .map(|(at, w)| through([from[at], from[at + 1], from[at + 2]], w, &to_camera))
            .map(|[x, y, z, _]| [x, y, z]);
        let (eye, given) = (
            unit(position.map(|component| -component)),
            from[6].to_le_bytes().map(|channel| f32::from(channel) / 255.0),
        );
        let (mut diffuse, mut specular) = ([0.0, 0.0, 0.0, given[3]], [0.0; 4]);
        for light in &lights {
            let (mut toward, mut strength) = (light.direction.map(|component| -component), 1.0);
            if light.kind == LightType::Point {
                let offset: [f32; 3] = std::array::from_fn(|n| light.position[n] - position[n]);
                let distance = dot(offset, offset).sqrt();
                toward = offset.map(|component| component / distance);
                strength = if distance > light.range {
                    0.0
                } else {
                    1.0 / dot(light.attenuation, [1.0, distance, distance * distance])
                };
            }
            let facing = dot(normal, toward);
            if facing > 0.0 {
                let shine = dot(normal, unit(std::array::from_fn(|n| toward[n] + eye[n]))).max(0.0).powf(power);
                for n in 0..3 {
                    diffuse[n] += given[n] * light.diffuse[n] * strength * facing;
                    specular[n] += light.specular[n] * strength * shine;
                }
            }
        }
        let pack = |color: [f32; 4]| f32::from_le_bytes(color.map(|channel| (channel * 255.0 + 0.5) as u8));
        to[4..].copy_from_slice(&[pack(diffuse), pack(specular), from[7], from[8]]);
    }
    black_box(output);
}
