//! The engine's own writes, tickets, indirect draws and pinned buffers.

use stevedore::host::Headless;
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, in_each_profile_with, noise};

use crate::{MIB, contents, filled, idle, vertices};

pub fn write_on_device(manager: &mut Headless, range: Slice, bytes: &[u8]) {
    let device = manager.device_info().device.clone();
    // SAFETY: the manager gives a command buffer outside a pass, and the tests write whole words.
    manager
        .on_device([Access::Write(range)], |_, commands, [to]| unsafe {
            device.cmd_update_buffer(commands, to.buffer, to.offset, bytes)
        })
        .unwrap();
}

#[test]
fn device_writes_keep_their_place_among_draws_and_tickets_with_no_cut() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 64)));
        probe.draw(&mut manager, &buffer, &noise(0, 64));
        let before = manager.read_later(&buffer).unwrap();
        write_on_device(&mut manager, buffer.slice(..), &noise(1, 64));
        probe.draw(&mut manager, &buffer, &noise(1, 64));
        let after = manager.read_later(&buffer).unwrap();
        manager.write(&buffer, 0, &noise(2, 64)).unwrap();
        probe.draw(&mut manager, &buffer, &noise(2, 64));
        assert!(!manager.has_arrived(&after).unwrap());
        idle(&mut manager, 2);
        for (seed, ticket) in [(0, before), (1, after)] {
            let mut bytes = [0; 64];
            assert!(manager.has_arrived(&ticket).unwrap());
            manager.redeem(&ticket, &mut bytes).unwrap();
            assert_eq!(bytes[..], noise(seed, 64));
        }
        assert_eq!((manager.counters().cuts, manager.counters().waits), (0, 0));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn indices_that_the_device_wrote_are_checked_or_vouched_for() {
    in_each_profile(|mut manager, _| {
        let (mut probe, bytes) = (Probe::new(&mut manager), noise(0, 64));
        let (buffer, indices) =
            (filled(&mut manager, &bytes), manager.create(&BufferDesc::new(Usage::INDEX), 8).unwrap());
        let streams = [buffer.slice(..)];
        let draw = probe.points(&streams).indexed(&indices, IndexType::U32, 0..2);
        write_on_device(&mut manager, indices.slice(..), bytemuck::cast_slice(&[3u32, 1]));
        // SAFETY: both indices are below 4.
        unsafe { manager.draw_unchecked(&draw) }.unwrap();
        assert_eq!(manager.counters().waits, 0);
        write_on_device(&mut manager, indices.slice(..), bytemuck::cast_slice(&[0u32, 4]));
        assert!(matches!(manager.draw(&draw), Err(Error::VertexOutOfRange { element: 4, .. })));
        [48, 16].into_iter().for_each(|at| probe.picture.plot_bytes(&bytes[at..at + 16]));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn indirect_draws_see_the_bytes_of_their_call() {
    for hidden in [Features::empty(), Features::all()] {
        in_each_profile_with(
            |options| options.hidden = hidden,
            |mut manager, _| {
                let (mut probe, _first) = (Probe::new(&mut manager), filled(&mut manager, &[0; 100]));
                let (buffer, indices) = (
                    filled(&mut manager, &[0; 128]),
                    manager.create_with(&BufferDesc::new(Usage::INDEX), &[9u8, 0, 1, 5]).unwrap(),
                );
                let commands = manager.create(&BufferDesc::new(Usage::INDIRECT), 40).unwrap();
                write_on_device(
                    &mut manager,
                    commands.slice(..),
                    bytemuck::cast_slice(&[[2u32, 1, 0, 0, 0], [1, 1, 2, 2, 0]]),
                );
                for bytes in [noise(0, 128), noise(1, 128)] {
                    manager.write(&buffer, 0, &bytes).unwrap();
                    let streams = [buffer.slice(..)];
                    // SAFETY: the commands read indices 0, 1 and 5 + 2, of 8 vertices.
                    unsafe {
                        manager.draw_indirect(
                            &probe.points(&streams).indexed(indices.slice(1..), IndexType::U8, 0..0),
                            &commands,
                            2,
                            20,
                        )
                    }
                    .unwrap();
                    [0, 16, 112].into_iter().for_each(|at| probe.picture.plot_bytes(&bytes[at..at + 16]));
                }
                assert_eq!(manager.counters().cuts, 0);
                probe.picture.check(&mut manager);
            },
        );
    }
}

#[test]
fn a_pinned_buffer_never_moves_and_a_write_after_its_use_cuts() {
    in_each_profile(|mut manager, _| {
        let crowd = Vec::from_iter((0..20).map(|_| manager.create(&vertices(Pool::DeviceLocal), MIB as u64).unwrap()));
        let (mut probe, buffer) =
            (Probe::new(&mut manager), manager.create(&vertices(Pool::DeviceLocal).pinned(), 64).unwrap());
        let pinned = manager.pinned(&buffer).unwrap();
        assert!(pinned.address.is_some_and(|address| address != 0));
        assert!(
            matches!(manager.pinned(&crowd[0]), Err(Error::Unsuitable { .. })) && manager.resize(&buffer, 1).is_err()
        );
        drop(crowd);
        for seed in 0..3 {
            manager.write(&buffer, 0, &noise(seed, 64)).unwrap();
            probe.draw(&mut manager, &buffer, &noise(seed, 64));
            assert_eq!(manager.counters().cuts, seed);
        }
        idle(&mut manager, 100);

        // A command that was not announced finds the batch's writes in place.
        let (copy, device) = (filled(&mut manager, &[0; 64]), manager.device_info().device.clone());
        manager.write(&buffer, 0, &noise(9, 64)).unwrap();
        // SAFETY: the manager gives a command buffer outside a pass, and both ranges hold 64 bytes.
        let copied = manager.on_device([Access::Write(copy.slice(..))], |_, commands, [to]| unsafe {
            let region = ash::vk::BufferCopy { src_offset: pinned.range.offset, dst_offset: to.offset, size: 64 };
            device.cmd_copy_buffer(commands, pinned.range.buffer, to.buffer, &[region]);
        });
        copied.unwrap();
        assert_eq!((contents(&mut manager, &copy), manager.pinned(&buffer)), (noise(9, 64), Ok(pinned)));
        probe.picture.check(&mut manager);
    });
}
