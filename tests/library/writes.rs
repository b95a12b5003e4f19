//! Order, and what writes cost.

use stevedore::host::Profile;
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, in_each_profile_with, noise, options, validated};

use crate::{KIB, MIB, contents, filled, vertices};

#[test]
fn tiny_writes_in_a_huge_buffer_cost_their_own_bytes() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) =
            (Probe::new(&mut manager), manager.create(&vertices(Pool::DeviceLocal), 256 * MIB as u64).unwrap());
        for step in 0..4096 {
            let (offset, data) = (step * 7919 % 1024 * 256 * KIB as u64, noise(step, 48));
            manager.write(&buffer, offset, &data).unwrap();
            probe.draw(&mut manager, buffer.slice(offset..), &data);
        }
        manager.hand_in().unwrap();
        let counters = manager.counters();
        assert_eq!((counters.cuts, counters.waits, counters.windows), (0, 0, 0));
        assert!(
            counters.bytes_staged + counters.bytes_copied <= 2 * 4096 * 48 && counters.barriers <= 8,
            "{counters:?}"
        );
        probe.picture.check(&mut manager);
    });
}

#[test]
fn discarding_a_large_buffer_does_not_cost_its_size() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) =
            (Probe::new(&mut manager), manager.create(&vertices(Pool::HostVisible), 4 * MIB as u64).unwrap());
        for step in 0..3 * 2048 {
            let data = noise(step, 16);
            manager.discard(&buffer).unwrap();
            manager.write(&buffer, 0, &data).unwrap();
            probe.draw(&mut manager, &buffer, &data);
            if step % 2048 == 2047 {
                manager.hand_in().unwrap();
            }
        }
        let report = manager.report();
        assert!(
            report.peak_reserved <= 32 * MIB as u64
                && report.counters.bytes_staged + report.counters.bytes_copied < MIB as u64,
            "{report:?}"
        );
        assert_eq!(report.counters.cuts, 0);
        probe.picture.check(&mut manager);
    });
}

/// Returns how often a call asked for a cut.
fn alternate_writes_and_whole_draws(manager: &mut host::Headless) -> u64 {
    const SIZE: usize = 16 * MIB;
    let (mut probe, mut bytes, mut asked) = (Probe::new(manager), noise(0, SIZE), 0);
    let buffer = filled(manager, &bytes);
    let ends = manager.create_with(&BufferDesc::new(Usage::INDEX), &[0, 5, SIZE as u32 / 16 - 1]).unwrap();
    for step in 0..24 {
        bytes[80..84].copy_from_slice(&noise(step, 4));
        manager.write(&buffer, 80, &bytes[80..84]).unwrap();
        let streams = [buffer.slice(..)];
        let draw = probe.points(&streams).indexed(&ends, IndexType::U32, 0..3);
        if manager.draw(&draw) == Err(Error::NeedsCut(CutReason::Memory)) {
            asked += 1;
            manager.cut().unwrap();
            manager.draw(&draw).unwrap();
        }
        [0, 80, SIZE - 16].into_iter().for_each(|at| probe.picture.plot_bytes(&bytes[at..at + 16]));
    }
    let (cuts, peak) = (manager.counters().cuts, manager.report().peak_reserved);
    manager.hand_in().unwrap();
    probe.picture.check(manager);
    assert!(cuts > 0 && cuts < 12 && peak <= 128 * MIB as u64, "{cuts} cuts, {peak} bytes");
    asked
}

#[test]
fn windows_past_the_budget_cut_the_frame() {
    for (cuts, asks) in [(Cuts::Automatic, false), (Cuts::Report, true), (Cuts::Grow, true)] {
        let adjust =
            |options: &mut host::Options| (options.config.budget, options.config.cuts) = (128 * MIB as u64, cuts);
        in_each_profile_with(adjust, |mut manager, _| {
            assert_eq!(alternate_writes_and_whole_draws(&mut manager) > 0, asks);
            assert!(manager.report().advice.iter().any(|advice| advice.path == SlowPath::Cut(CutReason::Memory)));
        });
    }
}

#[test]
fn a_window_is_kept_until_a_write_overlaps_it() {
    in_each_profile(|mut manager, _| {
        let (mut probe, mut bytes) = (Probe::new(&mut manager), noise(0, 1024));
        let buffer = filled(&mut manager, &bytes);
        for round in 0..3 {
            (0..5).for_each(|_| probe.draw(&mut manager, &buffer, &bytes));
            assert_eq!(manager.counters().windows, round);
            bytes[33] ^= 0xff;
            manager.write(&buffer, 33, &bytes[33..34]).unwrap();
        }
        probe.picture.check(&mut manager);
    });
}

#[test]
fn staged_writes_are_merged_and_superseded_ones_dropped() {
    validated(&options(Profile::Discrete), |mut manager| {
        let buffer = manager.create(&vertices(Pool::DeviceLocal), 64 * KIB as u64).unwrap();
        for seed in 0..3 {
            (0..)
                .step_by(64)
                .zip(noise(seed, 64 * KIB).chunks(64))
                .for_each(|(at, part)| manager.write(&buffer, at, part).unwrap());
        }
        manager.hand_in().unwrap();
        let counters = manager.counters();
        assert_eq!((counters.copy_regions, counters.bytes_copied, counters.barriers), (1, 64 * KIB as u64, 2));
        assert_eq!(contents(&mut manager, &buffer), noise(2, 64 * KIB));
    });
}

#[test]
fn scattered_writes_go_home_in_one_dispatch() {
    validated(&options(Profile::Discrete), |mut manager| {
        let (buffer, mut bytes) =
            (manager.create(&vertices(Pool::DeviceLocal), 512 * KIB as u64).unwrap(), vec![0; 512 * KIB]);
        for (step, at) in (0..2000).map(|step| (step, step as usize * 7919 % 2000 * 256)) {
            bytes[at..at + 20].copy_from_slice(&noise(step, 20));
            manager.write(&buffer, at as u64, &bytes[at..at + 20]).unwrap();
        }
        manager.hand_in().unwrap();
        assert_eq!((manager.counters().dispatches, manager.counters().copy_regions), (1, 0));
        assert!(contents(&mut manager, &buffer) == bytes);
    });
}

#[test]
fn mappable_memory_is_written_in_place() {
    in_each_profile(|mut manager, profile| {
        let _buffer = filled(&mut manager, &noise(0, 4096));
        assert_eq!(manager.counters().bytes_staged, if profile == Profile::Discrete { 4096 } else { 0 });
    });
}

#[test]
fn odd_writes_keep_their_neighbours() {
    in_each_profile(|mut manager, _| {
        for pool in [Pool::DeviceLocal, Pool::HostVisible, Pool::Readback] {
            let mut bytes = noise(1, 100 * KIB);
            let (source, buffer) =
                (filled(&mut manager, &bytes), manager.create(&vertices(pool), bytes.len() as u64).unwrap());
            // The device writes the bytes around, so the host's view of them is stale.
            manager.copy(&source, &buffer, 0).unwrap();
            manager.hand_in().unwrap();
            manager.wait_idle().unwrap();
            manager.write(&buffer, 515, &[1u8, 2, 3]).unwrap();
            bytes[515..518].copy_from_slice(&[1, 2, 3]);
            manager.hand_in().unwrap();
            manager.copy(&buffer, &source, 0).unwrap();
            assert!(contents(&mut manager, &source) == bytes && contents(&mut manager, &buffer) == bytes, "{pool:?}");
        }
    });
}

#[test]
fn recycled_storage_never_shows_another_buffers_bytes() {
    in_each_profile(|mut manager, _| {
        let mut probe = Probe::new(&mut manager);
        for round in 0..6 {
            let secret = manager.create_with(&vertices(Pool::HostVisible), &[0xab_u8; 4096]).unwrap();
            probe.draw(&mut manager, &secret, &[0xab; 4096]);
            drop(secret);
            let buffer = manager.create(&vertices(Pool::HostVisible), 4096).unwrap();
            probe.draw(&mut manager, &buffer, &[0; 4096]);
            manager.hand_in().unwrap();
            manager.discard(&buffer).unwrap();
            manager.write_with(buffer.slice(..round * 100), |_| ()).unwrap();
            assert_eq!(contents(&mut manager, &buffer), [0; 4096]);
        }
        probe.picture.check(&mut manager);
    });
}

#[test]
fn a_dropped_frame_loses_no_write() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 256)));
        manager.draw(&probe.points(&[buffer.slice(..)]).vertices(0..16)).unwrap();
        manager.write(&buffer, 0, &noise(1, 128)).unwrap();
        // SAFETY: the bindings are forgotten next, and nothing relies on the dropped draw.
        unsafe { manager.engine().drop_commands() };
        manager.forget_bindings();
        manager.hand_in().unwrap();
        probe.draw(&mut manager, &buffer, &[&noise(1, 128)[..], &noise(0, 256)[128..]].concat());
        probe.picture.check(&mut manager);
    });
}

#[test]
fn a_read_that_needs_a_cut_says_so_and_succeeds_when_repeated() {
    let mut options = options(Profile::Discrete);
    options.config.cuts = Cuts::Report;
    validated(&options, |mut manager| {
        let (buffer, mut out) = (filled(&mut manager, &noise(0, 100)), [0; 100]);
        assert_eq!(manager.read(&buffer, 0, &mut out), Err(Error::NeedsCut(CutReason::Read)));
        manager.cut().unwrap();
        manager.read(&buffer, 0, &mut out).unwrap();
        assert_eq!((&out[..], manager.counters().cuts), (&noise(0, 100)[..], 1));
    });
}

#[test]
fn a_buffer_that_keeps_being_read_stops_waiting() {
    validated(&options(Profile::Discrete), |mut manager| {
        let (buffer, bytes) = (filled(&mut manager, &noise(0, 1000)), noise(0, 1000));
        for (at, expected) in (0..100).zip(bytes) {
            let mut byte = [0];
            manager.read(&buffer, at, &mut byte).unwrap();
            assert_eq!(byte[0], expected);
        }
        assert!(manager.counters().waits <= 5);
    });
}

#[test]
fn bytes_restaged_after_a_flush_are_flushed_again() {
    validated(&options(Profile::Noncoherent), |mut manager| {
        let (mut probe, [small, large, other]) =
            (Probe::new(&mut manager), [64, MIB, 64].map(|size| filled(&mut manager, &noise(0, size))));
        crate::device_writes::write_on_device(&mut manager, other.slice(..), &[1; 64]);
        manager.hand_in().unwrap();
        manager.wait_idle().unwrap();
        [&small, &large].into_iter().for_each(|buffer| probe.draw(&mut manager, buffer, &noise(0, 64)));
        manager.write(&small, 0, &noise(1, 48)).unwrap();
        // The first closes that staging chunk, and the second flushes it.
        manager.write(&large, 0, &noise(1, MIB - 1)).unwrap();
        assert_eq!(contents(&mut manager, &other), [1; 64]);
        manager.write(&small, 0, &noise(2, 48)).unwrap();
        probe.draw(&mut manager, &small, &noise(2, 48));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn a_draw_above_the_staging_limit_succeeds_after_one_cut() {
    let adjust =
        |options: &mut host::Options| (options.config.staging_limit, options.config.cuts) = (MIB as u64, Cuts::Report);
    in_each_profile_with(adjust, |mut manager, _| {
        let (probe, stream) =
            (Probe::new(&mut manager), [manager.create(&vertices(Pool::System), 2 * MIB as u64).unwrap()]);
        // Being lent, the indices are rewritten at every attempt.
        let indices = manager.create_with(&BufferDesc::new(Usage::INDEX), &[0u32, 1, 100_000]).unwrap();
        manager.lend(&indices).unwrap();
        let streams = stream.each_ref().map(Slice::from);
        let draw = probe.points(&streams).topology(Topology::LineLoop).indexed(&indices, IndexType::U32, 0..3);
        if manager.draw(&draw).is_err() {
            manager.cut().unwrap();
            manager.draw(&draw).unwrap();
        }
        assert_eq!(manager.counters().draws, 1);
    });
}
