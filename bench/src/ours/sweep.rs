//! What the workloads leave out, at sizes ten times apart. An idiom is the size.

use std::time::Instant;

use stevedore::{Attribute, BufferDesc, Component, Draw, Format, IndexType, Stream, Topology, Usage};

use super::apis::{Api, Core, D3d9, Stage3D, WebGl};
use super::workloads::Frame;
use super::{end_frame, measure, timed};
use crate::harness::Options;
use crate::work::{MIB, VERTEX, source};

type Sweep<A> = (&'static str, &'static [usize], fn(&mut A, usize) -> Frame<'static, A>);

const COUNTS: &[usize] = &[10, 1000, 10_000, 100_000];
const SIZES: &[usize] = &[4, 61, 4096, 65_539, MIB, 16 * MIB + 1, 256 * MIB];

fn each<A: Api>(options: &Options, prefix: &str, sweeps: &[Sweep<A>]) {
    for (name, sizes, prepare) in sweeps {
        for &size in *sizes {
            let (workload, idiom) = (format!("{prefix}{name}"), size.to_string());
            if let Some(case) = options.case(&workload, &idiom) {
                let mut api = A::new(timed());
                let frame = prepare(&mut api, size);
                measure(&case, &mut api, frame);
            }
        }
    }
}

fn common<A: Api + 'static>() -> [Sweep<A>; 3] {
    [("write", SIZES, write), ("buffers", &[10, 1000, 100_000, 1_000_000], buffers), ("overlays", COUNTS, overlays)]
}

pub fn run(options: &Options) {
    if let Some(case) = options.case("start-up", "first-frame") {
        let (mut api, start) = (Core::new(timed()), Instant::now());
        buffers(&mut api, 1)(&mut api, 0);
        end_frame(api.manager());
        case.note(&format!(
            "{:.3} ms to create, draw and hand in; {} KiB reserved",
            start.elapsed().as_secs_f64() * 1e3,
            api.manager.reserved_bytes() >> 10
        ));
    }
    each::<Core>(options, "", &common());
    each::<WebGl>(options, "webgl-", &common());
    each::<D3d9<true>>(options, "d3d9-", &common());
    each::<Stage3D>(options, "stage3d-", &common()[1..2]);
    let core: &[Sweep<Core>] = &[
        ("mixed-draws", &[10, 100, 1000, 10_000], mixed),
        ("rewritten-indices", &[30, 3000, 300_000, 3_000_000], indices),
        ("converted", &[100, 10_000, 1_000_000], converted),
        ("loops", &[10, 1000, 100_000], loops),
        ("instances", COUNTS, instances),
        ("uniforms", COUNTS, uniforms),
        ("copies", COUNTS, copies),
        ("fills", COUNTS, fills),
        ("small-reads", &[10, 1000, 100_000], reads),
    ];
    each(options, "", core);
}

/// One write of this many bytes, over bytes that the frame has drawn.
fn write<A: Api + 'static>(api: &mut A, size: usize) -> Frame<'static, A> {
    let (data, indices) = (source(size + 64), api.indices());
    let mut buffer = api.vertices(&data, false);
    Box::new(move |api, _| {
        api.draw(&buffer, &indices, 0);
        api.write(&mut buffer, size % 4, &data[..size]);
        api.draw(&buffer, &indices, 0);
    })
}

/// This many buffers of 48 bytes are created, drawn and destroyed.
fn buffers<A: Api + 'static>(api: &mut A, count: usize) -> Frame<'static, A> {
    let (data, indices, mut buffers) = (source(48), api.indices(), Vec::new());
    Box::new(move |api, _| {
        buffers.extend((0..count).map(|_| api.vertices(&data, false)));
        buffers.iter().for_each(|buffer| api.draw(buffer, &indices, 0));
        buffers.drain(..).for_each(|buffer| api.destroy(buffer));
    })
}

/// Visits each of `count` places once, out of order.
fn shuffled(count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |n| n * 7919 % count)
}

/// This many separate overlays in one buffer, each drawn.
fn overlays<A: Api + 'static>(api: &mut A, count: usize) -> Frame<'static, A> {
    let (data, indices, mut buffer) = (source(64), api.indices(), api.vertices(&source(count * 128), false));
    Box::new(move |api, _| {
        [0, count * 128 - 48].into_iter().for_each(|offset| api.draw(&buffer, &indices, offset));
        for place in shuffled(count) {
            api.write(&mut buffer, place * 128, &data);
            api.draw(&buffer, &indices, place * 128);
        }
    })
}

/// This many small writes, each followed by a draw whose span is all of a 128 KiB buffer.
fn mixed(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let (data, mut buffer) = (source(16), api.vertices(&source(8192 * VERTEX), false));
    let ends = api.manager.create_with(&BufferDesc::new(Usage::INDEX), &[0u16, 4000, 8191]).unwrap();
    Box::new(move |api, _| {
        for place in shuffled(count) {
            api.write(&mut buffer, place * 3 % 8192 * VERTEX, &data);
            api.draw(&buffer, &ends, 0);
        }
    })
}

/// This many indices are rewritten and checked.
fn indices(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let (list, vertices) = (Vec::from_iter((0..count).map(|n| (n % 3) as u32)), api.vertices(&source(48), false));
    let indices = api.manager.create_with(&BufferDesc::new(Usage::INDEX), &list).unwrap();
    Box::new(move |api, _| {
        api.manager.write(&indices, 0, &list).unwrap();
        api.manager
            .draw(&Draw::new(api.program, &api.layout, &[vertices.slice(..)]).indexed(
                &indices,
                IndexType::U32,
                0..count as u32,
            ))
            .unwrap();
    })
}

/// This many vertices in a format that no device has are rewritten, and drawn.
fn converted(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let layout = api
        .manager
        .layout(&[Stream::vertices(12, &[Attribute::new(0, Format::normalized(Component::I32, 3), 0)])])
        .unwrap();
    let data = source(count * 12);
    let (mut buffer, ends) = (
        api.vertices(&data, true),
        api.manager.create_with(&BufferDesc::new(Usage::INDEX), &[0, 1, count as u32 - 1]).unwrap(),
    );
    Box::new(move |api, _| {
        api.write(&mut buffer, 0, &data);
        api.manager
            .draw(&Draw::new(api.program, &layout, &[buffer.slice(..)]).indexed(&ends, IndexType::U32, 0..3))
            .unwrap();
    })
}

/// This many line loops, each with its own four indices of one buffer.
fn loops(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let (list, vertices) = (Vec::from_iter((0..count * 4).map(|n| (n % 4) as u16)), api.vertices(&[0; 64], false));
    let indices = api.manager.create_with(&BufferDesc::new(Usage::INDEX), &list).unwrap();
    Box::new(move |api, _| {
        let streams = [vertices.slice(..)];
        let draw = Draw::new(api.program, &api.layout, &streams).topology(Topology::LineLoop);
        (0..count as u32)
            .for_each(|n| api.manager.draw(&draw.indexed(&indices, IndexType::U16, n * 4..n * 4 + 4)).unwrap());
    })
}

/// This many instances are rewritten and drawn.
fn instances(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let (layout, data) = (
        api.manager.layout(&[Stream::instances(16, &[Attribute::new(0, Format::FLOAT4, 0)])]).unwrap(),
        source(count * VERTEX),
    );
    let mut buffer = api.vertices(&data, true);
    Box::new(move |api, _| {
        api.write(&mut buffer, 0, &data);
        api.manager
            .draw(&Draw::new(api.program, &layout, &[buffer.slice(..)]).vertices(0..3).instances(0..count as u32))
            .unwrap();
    })
}

/// One uniform buffer is rewritten before each of this many draws.
fn uniforms(api: &mut Core, count: usize) -> Frame<'static, Core> {
    use stevedore::host::{Shaders, compile_wgsl};
    let spirv = compile_wgsl(include_str!("../peers/shaders.wgsl")).unwrap();
    // SAFETY: naga has validated it, and the draws feed its attribute.
    let program = unsafe {
        api.manager.engine().add_program(&Shaders { uniforms: 1, ..Shaders::new(&spirv, api.program.reads) })
    }
    .unwrap();
    let (data, vertices, block) = (
        source(64),
        api.vertices(&source(48), false),
        api.manager.create(&BufferDesc::new(Usage::UNIFORM), 64).unwrap(),
    );
    Box::new(move |api, _| {
        for _ in 0..count {
            api.manager.write(&block, 0, &data).unwrap();
            api.manager
                .draw(
                    &Draw::new(program, &api.layout, &[vertices.slice(..)]).vertices(0..3).uniforms(&[block.slice(..)]),
                )
                .unwrap();
        }
    })
}

/// This many copies of 64 bytes between two buffers, each drawn.
fn copies(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let ([from, to], indices) = ([(); 2].map(|()| api.vertices(&source(count * 128), false)), api.indices());
    Box::new(move |api, _| {
        for at in shuffled(count).map(|place| place as u64 * 128) {
            api.manager.copy(from.slice(at..at + 64), &to, at).unwrap();
            api.draw(&to, &indices, at as usize);
        }
    })
}

/// This many fills of 64 bytes, each drawn.
fn fills(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let (buffer, indices) = (api.vertices(&source(count * 128), false), api.indices());
    Box::new(move |api, _| {
        for at in shuffled(count).map(|place| place as u64 * 128) {
            api.manager.fill(buffer.slice(at..at + 64), 0).unwrap();
            api.draw(&buffer, &indices, at as usize);
        }
    })
}

/// This many reads of 16 bytes from a buffer that does not change.
fn reads(api: &mut Core, count: usize) -> Frame<'static, Core> {
    let buffer = api.vertices(&source(MIB), false);
    Box::new(move |api, _| {
        shuffled(count).for_each(|place| api.manager.read(&buffer, (place * 16 % MIB) as u64, &mut [0u8; 16]).unwrap())
    })
}
