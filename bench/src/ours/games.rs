//! Two habits of real Direct3D 9 games, through raw locks.

use stevedore::d3d9::{Buffer, Format, Fvf, LockFlags, Pool, PrimitiveType, Usage};

use super::apis::{Api, D3d9};
use super::{measure, timed};
use crate::harness::Options;
use crate::work::{VERTEX, source};

/// Locks all of a buffer, and writes a little of it.
fn poke(api: &mut D3d9<true>, buffer: &impl Buffer, offset: usize, bytes: &[u8], flags: LockFlags) {
    // SAFETY: the callers' bytes lie within the buffer, and are written before the unlock.
    unsafe {
        api.0.lock_raw(buffer, 0, 0, flags).unwrap().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
    };
    api.0.unlock(buffer).unwrap();
}

pub fn run(options: &Options) {
    for (idiom, size) in [("300KB", 300_000), ("30MB", 30_000_000)] {
        let Some(case) = options.case("lock-all", idiom) else { continue };
        let (mut api, data) = (D3d9::<true>::new(timed()), source(80_000));
        let vertices = api.0.create_vertex_buffer(size, Usage::DYNAMIC, Fvf::XYZW, Pool::SystemMem).unwrap();
        api.0.set_stream_source(0, Some(&vertices), 0, VERTEX as u32).unwrap();
        measure(&case, &mut api, |api, _| {
            for (n, five) in data.chunks(80).enumerate() {
                poke(api, &vertices, n * 80, five, LockFlags::NOOVERWRITE);
                api.0.draw_primitive(PrimitiveType::TriangleStrip, n as u32 * 5, 3).unwrap();
            }
        });
    }
    if let Some(case) = options.case("lock-indices", "240B") {
        let mut api = D3d9::<true>::new(timed());
        let (vertices, indices) = (
            api.vertices(&source(256 * VERTEX), false),
            api.0.create_index_buffer(240, Usage::empty(), Format::Index16, Pool::Default).unwrap(),
        );
        api.0.set_stream_source(0, Some(&vertices), 0, VERTEX as u32).unwrap();
        api.0.set_indices(Some(&indices));
        measure(&case, &mut api, |api, _| {
            for draw in 0..100 {
                let list: [u16; 120] = std::array::from_fn(|n| n as u16 + draw);
                poke(api, &indices, 0, bytemuck::bytes_of(&list), LockFlags::empty());
                api.0.draw_indexed_primitive(PrimitiveType::TriangleList, 0, 0, 40).unwrap();
            }
        });
    }
}
