//! What the device lacks gives the same picture as what it has.

use stevedore::host::{Headless, Profile};
use stevedore::*;
use stevedore_testkit::{noise, options, validated};

use crate::{BLACK, filled, shaded};

/// Draws on a full device and on a bare one, compares, and returns how many conversions each made.
fn same_picture(draw: impl Fn(&mut Headless, Program)) -> [u64; 2] {
    let [full, bare] = [false, true].map(|bare| {
        let (mut options, mut result) = (options(Profile::Discrete), Default::default());
        (options.hidden, options.required_formats_only) =
            (if bare { Features::all() } else { Features::empty() }, bare);
        validated(&options, |mut manager| {
            let program =
                shaded(&mut manager, "", ", @location(2) shift: vec4f", "vec4f(position.xy + shift.xy, 0.0, 1.0)");
            draw(&mut manager, program);
            let counters = manager.counters();
            assert_eq!((counters.cuts, counters.waits), (0, 0));
            result = (manager.pixels().unwrap(), counters.conversions);
        });
        result
    });
    let differs =
        full.0.as_flattened().iter().zip(bare.0.as_flattened()).position(|(a, b): (&u8, _)| a.abs_diff(*b) > 1);
    assert_eq!(differs, None);
    assert!(full.0.iter().any(|pixel| *pixel != BLACK));
    [full.1, bare.1]
}

/// 16 positions on a circle, then colours, then shifts.
fn streams(manager: &mut Headless, color: Attribute, stride: u32, divisor: u32) -> (Layout, [Buffer; 3]) {
    let circle: [[f32; 2]; 16] =
        std::array::from_fn(|n| [(n as f32 * 0.39).cos() * 0.6, (n as f32 * 0.39).sin() * 0.6]);
    let (position, shift) = ([Attribute::new(0, Format::FLOAT2, 0)], [Attribute::new(2, Format::FLOAT2, 0)]);
    let layout = manager.layout(&[
        Stream::vertices(8, &position),
        Stream::vertices(stride, &[color]),
        Stream { stride: 8, divisor, attributes: &shift },
    ]);
    let bytes = [
        bytemuck::cast_slice(&circle),
        &noise(0, 40_000)[..],
        bytemuck::cast_slice(&[0.0f32, 0.0, 0.3, 0.1, -0.2, 0.3]),
    ];
    (layout.unwrap(), bytes.map(|bytes| filled(manager, bytes)))
}

#[test]
fn formats_follow_later_writes() {
    use Component::*;
    for format in [
        Format::normalized(U8, 3),
        Format::normalized(I16, 3),
        Format::float(I8, 2),
        Format::normalized(I10, 4),
        Format::float(U10, 4),
    ] {
        let conversions = same_picture(|manager, program| {
            let (layout, buffers) = streams(manager, Attribute::new(1, format, 4), 12, 1);
            let slices = buffers.each_ref().map(Slice::from);
            let draw = Draw::new(program, &layout, &slices).topology(Topology::Points).vertices(0..16);
            (0..3).for_each(|_| manager.draw(&draw).unwrap());
            manager.write(&buffers[1], 41, &noise(1, 30)).unwrap();
            manager.draw(&draw.instances(1..2)).unwrap();
            manager.hand_in().unwrap();
            manager.draw(&draw.instances(2..3)).unwrap();
        });
        assert_eq!(conversions, [0, 2], "{format:?}");
    }
}

#[test]
fn formats_that_no_device_has_are_decoded() {
    let cases: [(Format, &[u8], [u8; 4]); 3] = [
        (Format::normalized(Component::U32, 2), &[0, 0, 0, 0x80, 255, 255, 255, 255], [128, 255, 0, 255]),
        (Format::normalized(Component::I10, 3), &[0xff, 0x01, 0x08, 0x10], [255, 0, 128, 255]),
        (Format::float(Component::F16, 2), &[0x00, 0x34, 0x00, 0x3c], [64, 255, 0, 255]),
    ];
    validated(&options(Profile::Discrete), |mut manager| {
        let program = shaded(&mut manager, "", "", "position");
        for (format, bytes, expected) in cases {
            // An odd offset, and a stride that no device allows.
            let attributes = [Attribute::new(0, Format::FLOAT, 0), Attribute::new(1, format, 5)];
            let (layout, buffer) = (
                manager.layout(&[Stream::vertices(100_000, &attributes)]).unwrap(),
                filled(&mut manager, &[&[0; 5], bytes].concat()),
            );
            manager.engine().clear([0.0; 4]).unwrap();
            manager
                .draw(&Draw::new(program, &layout, &[buffer.slice(..)]).topology(Topology::Points).vertices(0..1))
                .unwrap();
            assert_eq!(manager.pixels().unwrap().into_iter().max(), Some(expected), "{format:?}");
        }
    });
}

#[test]
fn topologies_byte_indices_restarts_and_divisors() {
    use Topology::*;
    for topology in [Points, Lines, LineStrip, LineLoop, Triangles, TriangleStrip, TriangleFan] {
        let [full, bare] = same_picture(|manager, program| {
            let (layout, buffers) = streams(manager, Attribute::new(1, Format::RGBA8, 0), 4, 2);
            let indices = manager
                .create_with(&BufferDesc::new(Usage::INDEX), &[0u8, 2, 4, 5, 255, 255, 8, 9, 11, 13, 15])
                .unwrap();
            let slices = buffers.each_ref().map(Slice::from);
            let draw = Draw::new(program, &layout, &slices).topology(topology).restart(true);
            manager.draw(&draw.vertices(3..9)).unwrap();
            manager.draw(&draw.indexed(&indices, IndexType::U8, 0..11).instances(0..3)).unwrap();
            manager.write(&indices, 1, &[1u8]).unwrap();
            manager.draw(&draw.indexed(&indices, IndexType::U8, 0..11).instances(0..5)).unwrap();
        });
        assert!(bare > 0 && full == if topology == LineLoop { 3 } else { 0 }, "{topology:?}: {full}, {bare}");
    }
}

#[test]
fn each_restarted_loop_closes_on_its_own_first_vertex() {
    let picture = |topology, indices: &[u16]| {
        let mut pixels = Vec::new();
        validated(&options(Profile::Unified), |mut manager| {
            let (program, (layout, buffers)) = (
                shaded(&mut manager, "", "", "position"),
                streams(&mut manager, Attribute::new(1, Format::RGBA8, 0), 4, 1),
            );
            let (slices, list) =
                (buffers.each_ref().map(Slice::from), manager.transient(Usage::INDEX, indices).unwrap());
            let draw = Draw::new(program, &layout, &slices).topology(topology).restart(true);
            manager.draw(&draw.indexed(list, IndexType::U16, 0..indices.len() as u32)).unwrap();
            pixels = manager.pixels().unwrap();
        });
        pixels
    };
    assert!(
        picture(Topology::LineLoop, &[0, 3, 6, 0xffff, 8, 11, 14])
            == picture(Topology::Lines, &[0, 3, 3, 6, 6, 0, 8, 11, 11, 14, 14, 8])
    );
}
