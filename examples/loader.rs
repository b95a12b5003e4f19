//! Another thread loads meshes while this one draws those that have arrived.

mod common;

use stevedore::{Attribute, BufferDesc, Draw, Format, Stream, Usage};

fn main() -> common::Result {
    let (mut manager, program) = common::open()?;
    let layout = manager.layout(&[Stream::vertices(
        20,
        &[Attribute::new(0, Format::FLOAT2, 0), Attribute::new(1, Format::FLOAT3, 8)],
    )])?;

    let (mut loader, (sender, arrivals)) = (manager.loader(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for (x, [r, g, b]) in [(-0.6f32, [1.0, 0.0, 0.0]), (0.0, [0.0, 1.0, 0.0]), (0.6, [0.0, 0.0, 1.0])] {
            let corners = [[x, 0.9, r, g, b], [x - 0.3, -0.9, r, g, b], [x + 0.3, -0.9, r, g, b]];
            // If the other thread has gone, the buffer is freed right here.
            sender.send(loader.load(&BufferDesc::new(Usage::VERTEX), &corners)).ok();
        }
    });

    let mut meshes = Vec::new();
    while meshes.len() < 3 {
        meshes.extend(arrivals.try_iter().collect::<Result<Vec<_>, _>>()?);
        for mesh in &meshes {
            manager.draw(&Draw::new(program, &layout, &[mesh.slice(..)]).vertices(0..3))?;
        }
        manager.hand_in()?;
    }
    common::print(&mut manager)
}
