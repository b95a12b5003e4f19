//! The rules of Direct3D 9's buffers and draws.

use stevedore::Frames;
use stevedore::d3d9::PrimitiveType::TriangleList;
use stevedore::d3d9::*;
use stevedore::host::{Canvas, Headless};
use stevedore_testkit::in_each_profile;

use crate::{BLACK, GREEN, RED, pixel, shaded};

pub type Direct3D = Device<Frames<Canvas>>;
const NONE: LockFlags = LockFlags::empty();
pub const INPUTS: [(u32, DeclUsage, u8); 2] = [(0, DeclUsage::Position, 0), (1, DeclUsage::Color, 0)];

pub fn device(mut manager: Headless, processing: VertexProcessing) -> Direct3D {
    let (key, size) = (shaded(&mut manager, "", "", "position").key, manager.engine().size());
    let mut device = Device::new(manager, processing, size).unwrap();
    device.set_program(&Program::new(key, &INPUTS));
    device.set_fvf(Fvf::XYZ | Fvf::DIFFUSE);
    device
}

fn triangle(x: f32, [r, g, b, a]: [u8; 4]) -> [u8; 48] {
    bytemuck::cast(
        [[x, -0.5], [x - 0.1, 0.5], [x + 0.1, 0.5]]
            .map(|[x, y]| [x.to_le_bytes(), y.to_le_bytes(), [0; 4], [b, g, r, a]]),
    )
}

fn bound(device: &mut Direct3D, size: u32, usage: Usage, pool: Pool) -> VertexBuffer {
    let buffer = device.create_vertex_buffer(size, usage, Fvf::empty(), pool).unwrap();
    device.set_stream_source(0, Some(&buffer), 0, 16).unwrap();
    buffer
}

fn row<const N: usize>(device: &mut Direct3D, places: [f32; N]) -> [[u8; 4]; N] {
    let pixels = places.map(|x| pixel(device.manager(), x, 0.2));
    device.manager().engine().clear([0.0, 0.0, 0.0, 1.0]).unwrap();
    pixels
}

#[track_caller]
pub fn invalid<T: std::fmt::Debug>(result: Result<T>) {
    assert_eq!(result.unwrap_err().code as u32, 0x8876_086c);
}

#[test]
fn every_kind_of_lock_keeps_order_in_every_pool_and_never_waits() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        let usages = [
            (Usage::WRITEONLY, Pool::Default),
            (Usage::DYNAMIC, Pool::Default),
            (Usage::empty(), Pool::Managed),
            (Usage::DYNAMIC, Pool::SystemMem),
        ];
        for (usage, pool) in usages {
            let (buffer, before) = (bound(&mut device, 96, usage, pool), device.manager().counters());
            device.write(&buffer, 0, &triangle(-0.8, RED), LockFlags::DISCARD).unwrap();
            device.draw_primitive(TriangleList, 0, 1).unwrap();
            device.manager().hand_in().unwrap();
            device.evict_managed_resources();
            assert_eq!(device.lock_read_only(&buffer, 0, 48).unwrap(), triangle(-0.8, RED));
            let mut lock = device.lock(&buffer, 0, 4000, LockFlags::from_bits_retain(0xdead_beef)).unwrap();
            assert_eq!((lock.len(), &lock[..48]), (96, &triangle(-0.8, RED)[..]));
            lock[..48].copy_from_slice(&triangle(-0.4, GREEN));
            device.draw_primitive(TriangleList, 0, 1).unwrap();
            // SAFETY: the writes lie within the buffer, between calls, and before the last unlock.
            unsafe {
                let [outer, inner] =
                    [0, 48].map(|offset| device.lock_raw(&buffer, offset, 16, LockFlags::NOOVERWRITE).unwrap());
                assert_eq!((outer.addr() % 16, inner.addr() - outer.addr()), (0, 48));
                device.unlock(&buffer).unwrap();
                for x in [0.0, 0.4] {
                    inner.cast::<[u8; 48]>().write(triangle(x, RED));
                    device.draw_primitive(TriangleList, 3, 1).unwrap();
                }
                outer.cast::<[u8; 48]>().write(triangle(0.8, GREEN));
            }
            (0..2).for_each(|_| device.unlock(&buffer).unwrap());
            device.draw_primitive(TriangleList, 0, 1).unwrap();
            let done = device.manager().counters() - before;
            assert_eq!((done.cuts, done.waits), (0, 0), "{pool:?}");
            assert_eq!(row(&mut device, [-0.8, -0.4, 0.0, 0.4, 0.8]), [RED, GREEN, RED, RED, GREEN], "{pool:?}");
        }
    });
}

#[test]
fn locking_all_of_a_buffer_costs_the_bytes_drawn() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        for pool in [Pool::SystemMem, Pool::Default] {
            let (buffer, before) = (bound(&mut device, 300_000, Usage::DYNAMIC, pool), device.manager().counters());
            for n in 0..1000 {
                // SAFETY: the write lies within the buffer, before the unlock.
                unsafe {
                    device
                        .lock_raw(&buffer, 0, 0, LockFlags::NOOVERWRITE)
                        .unwrap()
                        .cast::<[u8; 48]>()
                        .add(n)
                        .write(triangle(0.0, RED))
                };
                device.unlock(&buffer).unwrap();
                device.draw_primitive(TriangleList, n as u32 * 3, 1).unwrap();
            }
            let done = device.manager().counters() - before;
            assert!(done.waits == 0 && done.bytes_staged <= 48_100, "{done:?}");
            assert_eq!(row(&mut device, [0.0]), [RED]);
        }
    });
}

#[test]
fn habits_can_be_indulged() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        device.habits = Habits {
            writes_after_unlock: true,
            reads_after_discard: true,
            draws_after_unbinding: true,
            leaks_across_reset: true,
            ..Habits::default()
        };
        let buffer = bound(&mut device, 48, Usage::DYNAMIC, Pool::Default);
        device.write(&buffer, 0, &triangle(-0.5, RED), NONE).unwrap();
        device.set_stream_source(0, None, 0, 0).unwrap();
        device.draw_primitive(TriangleList, 0, 1).unwrap();
        assert_eq!(*device.lock(&buffer, 0, 0, LockFlags::DISCARD).unwrap(), triangle(-0.5, RED));
        // SAFETY: the habit allows a write after the unlock.
        unsafe {
            let pointer = device.lock_raw(&buffer, 0, 0, NONE).unwrap();
            device.unlock(&buffer).unwrap();
            pointer.cast::<[u8; 48]>().write(triangle(0.5, GREEN));
        }
        device.draw_primitive(TriangleList, 0, 1).unwrap();
        assert_eq!((row(&mut device, [-0.5, 0.5]), device.reset([8, 8])), ([RED, GREEN], Ok(())));
    });
}

#[test]
fn creation_processing_modes_and_reset() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Mixed);
        for (size, usage, pool) in [
            (0, Usage::empty(), Pool::Default),
            (4, Usage::DYNAMIC, Pool::Managed),
            (4, Usage::empty(), Pool::Scratch),
            (4, Usage::RENDERTARGET, Pool::Default),
        ] {
            invalid(device.create_vertex_buffer(size, usage, Fvf::XYZ, pool));
        }
        let (managed, default) = (
            bound(&mut device, 48, Usage::POINTS, Pool::Managed),
            bound(&mut device, 48, Usage::empty(), Pool::Default),
        );
        assert_eq!(
            managed.desc(),
            Desc { format: Format::VertexData, usage: Usage::POINTS, pool: Pool::Managed, size: 48, fvf: Fvf::empty() }
        );
        assert_eq!(
            [&managed, &default].map(|buffer| (device.set_priority(buffer, 5).unwrap(), buffer.priority())),
            [(0, 5), (0, 0)]
        );
        device.set_software_vertex_processing(true).unwrap();
        invalid(device.draw_primitive(TriangleList, 0, 1));
        invalid(device.reset([8, 8]));
        assert_eq!(device.test_cooperative_level().unwrap_err().code, HResult::DeviceNotReset);
        device.set_stream_source(3, Some(&default), 0, 16).unwrap();
        drop(default);
        assert_eq!(
            (device.reset([8, 8]), device.test_cooperative_level(), device.fvf()),
            (Ok(()), Ok(()), Fvf::empty())
        );
        invalid(device.draw_primitive(TriangleList, 0, 1));
    });
}

#[test]
fn fvf_codes_and_declarations() {
    let types = |fvf: Fvf| {
        Vec::from_iter(fvf.elements().map(|element| format!("{} {}", element.offset, element.kind.name()))).join(", ")
    };
    assert_eq!(types(Fvf::XYZB2 | Fvf::LASTBETA_D3DCOLOR), "0 FLOAT3, 12 D3DCOLOR, 16 UBYTE4");
    assert_eq!(types(Fvf::XYZB5), "0 FLOAT3, 12 FLOAT4, 28 FLOAT1");
    assert_eq!(
        types(Fvf::XYZRHW | Fvf::SPECULAR | Fvf::tex(2) | Fvf::tex_coord_size(1, 0)),
        "0 FLOAT4, 16 D3DCOLOR, 20 FLOAT1, 24 FLOAT2"
    );
    for (offset, kind) in [(2, DeclType::Float1), (0, DeclType::Unused)] {
        assert_eq!(
            VertexDeclaration::new(&[VertexElement::new(0, offset, kind, DeclUsage::Position, 0)]).unwrap_err().code,
            HResult::Fail
        );
    }
}

#[test]
fn user_pointers_base_vertices_and_instances() {
    in_each_profile(|manager, _| {
        let mut device = device(manager, VertexProcessing::Hardware);
        let buffer = bound(&mut device, 48, Usage::empty(), Pool::Default);
        device.draw_primitive_up(TriangleList, 1, &triangle(-0.8, RED), 16).unwrap();
        assert_eq!(device.stream_source(0), Ok(&StreamSource::default()));
        device
            .draw_indexed_primitive_up(
                TriangleList,
                1,
                &[3u16, 4, 5],
                Format::Index16,
                &[triangle(0.8, RED), triangle(-0.4, GREEN)],
                16,
            )
            .unwrap();
        invalid(device.draw_indexed_primitive_up(
            TriangleList,
            1,
            &[0u16, 1, 3],
            Format::Index16,
            &triangle(0.8, RED),
            16,
        ));

        let indices = device.create_index_buffer(12, Usage::empty(), Format::Index32, Pool::Managed).unwrap();
        let colors = device.create_vertex_buffer(8, Usage::empty(), Fvf::empty(), Pool::SystemMem).unwrap();
        device.write(&buffer, 0, &triangle(0.0, BLACK), NONE).unwrap();
        device.write(&indices, 0, &[7u32, 8, 9], NONE).unwrap();
        device.write(&colors, 0, &[RED, GREEN], NONE).unwrap();
        let elements = [
            VertexElement::new(0, 0, DeclType::Float3, DeclUsage::Position, 0),
            VertexElement::new(15, 0, DeclType::UByte4N, DeclUsage::Color, 0),
        ];
        device.set_vertex_declaration(Some(&VertexDeclaration::new(&elements).unwrap()));
        device.set_indices(Some(&indices));
        for (stream, source, stride, frequency) in
            [(0, buffer, 16, INDEXED_DATA | 4), (15, colors, 4, INSTANCE_DATA | 2)]
        {
            device.set_stream_source(stream, Some(&source), 0, stride).unwrap();
            device.set_stream_source_freq(stream, frequency).unwrap();
        }
        invalid(device.set_stream_source_freq(0, INSTANCE_DATA | 1));
        device.draw_indexed_primitive(TriangleList, -7, 0, 1).unwrap();
        assert_eq!(row(&mut device, [-0.8, -0.4, 0.0, 0.8]), [RED, GREEN, GREEN, BLACK]);
    });
}
