//! Pools, budgets, giving back, compaction and device loss.

use stevedore::ash::vk::{self, MemoryPropertyFlags as Flags};
use stevedore::host::{Headless, Options, Profile};
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, in_each_profile_with, noise, options, validated};

use crate::{KIB, MIB, contents, filled, idle, vertices};

fn reserved(manager: &Headless) -> usize {
    manager.reserved_bytes() as usize
}

fn budget(bytes: usize) -> impl Fn(&mut Options) {
    move |options| options.config.budget = bytes as u64
}

#[test]
fn pools_land_where_the_table_says() {
    in_each_profile(|mut manager, profile| {
        let (report, info) = (manager.report(), manager.device_info());
        // SAFETY: the handles are live.
        let types = unsafe { info.instance.get_physical_device_memory_properties(info.physical) }.memory_types;
        let place = |pool| match types[report.pool(pool).memory_types[0] as usize].property_flags {
            flags if !flags.contains(Flags::HOST_VISIBLE) => "video",
            flags if flags.contains(Flags::DEVICE_LOCAL) => "mapped video",
            flags if flags.contains(Flags::HOST_CACHED) => "cached host",
            _ => "host",
        };
        let expected = match profile {
            Profile::Unified => ["mapped video"; 5],
            Profile::Rebar => ["mapped video", "mapped video", "mapped video", "cached host", "host"],
            Profile::Discrete => ["video", "video", "mapped video", "cached host", "host"],
            Profile::Noncoherent => ["mapped video", "mapped video", "mapped video", "cached host", "cached host"],
        };
        assert_eq!(
            [Pool::DeviceLocal, Pool::Managed, Pool::HostVisible, Pool::Readback, Pool::Staging].map(place),
            expected
        );
        let _system = manager.create(&vertices(Pool::System), 1000).unwrap();
        assert_eq!((reserved(&manager), manager.report().pool(Pool::System).used), (0, 1000));
    });
}

#[test]
fn one_small_buffer_reserves_little() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 48)));
        probe.draw(&mut manager, &buffer, &noise(0, 48));
        idle(&mut manager, 3);
        assert!(manager.report().peak_reserved <= 2 * MIB as u64);
    });
}

#[test]
fn staging_follows_recent_need_and_shrinks_again() {
    validated(&options(Profile::Discrete), |mut manager| {
        let (buffer, data) = (manager.create(&vertices(Pool::DeviceLocal), 8 * MIB as u64).unwrap(), noise(0, 3 * MIB));
        for frame in 1..=3000 {
            manager.write(&buffer, 0, &data[..frame * KIB]).unwrap();
            manager.hand_in().unwrap();
            let staging = manager.report().pool(Pool::Staging).reserved as usize;
            assert!(staging <= 8 * frame * KIB + MIB, "{staging} bytes in frame {frame}");
        }
        for _ in 0..200 {
            manager.write(&buffer, 0, &[1u8]).unwrap();
            manager.hand_in().unwrap();
        }
        assert!(manager.report().pool(Pool::Staging).reserved <= MIB as u64);
        assert!(manager.counters().blocks_created < 50);
    });
}

#[test]
fn overwriting_with_no_hand_in_stays_bounded() {
    in_each_profile(|mut manager, _| {
        let (mut probe, data) = (Probe::new(&mut manager), noise(0, MIB));
        let buffer = filled(&mut manager, &data);
        probe.draw(&mut manager, &buffer, &data[..48]);
        (0..10_000).for_each(|_| manager.write(&buffer, 0, &data).unwrap());
        assert!(reserved(&manager) <= 8 * MIB && manager.counters().cuts == 0);
    });
}

#[test]
fn unused_buffers_are_reusable_at_once() {
    in_each_profile(|mut manager, _| {
        (0..20_000).for_each(|_| drop(manager.create(&vertices(Pool::DeviceLocal), 200 * KIB as u64).unwrap()));
        assert_eq!((manager.counters().blocks_created, reserved(&manager)), (1, MIB));
    });
}

#[test]
fn discards_and_resizes_reach_a_steady_state() {
    in_each_profile_with(
        |options| options.validate = false,
        |mut manager, _| {
            let (mut probe, mut warm) = (Probe::new(&mut manager), (0, 0));
            let [dynamic, growing] = [Pool::HostVisible, Pool::DeviceLocal]
                .map(|pool| manager.create_with(&vertices(pool), &noise(0, 1024)).unwrap());
            for frame in 0..1000 {
                for step in 0..100 {
                    let data = noise(frame * 100 + step, 16);
                    manager.discard(&dynamic).unwrap();
                    manager.write(&dynamic, 0, &data).unwrap();
                    probe.draw(&mut manager, &dynamic, &data);
                }
                for step in 0..32 {
                    manager.resize(&growing, 1024 + (step * 977) % 9000).unwrap();
                    probe.draw(&mut manager, &growing, &noise(0, 1024)[..32]);
                }
                manager.hand_in().unwrap();
                let now = (reserved(&manager), manager.counters().blocks_created);
                warm = if frame <= 100 { now } else { warm };
                assert_eq!(now, warm, "frame {frame}");
            }
            probe.picture.check(&mut manager);
        },
    );
}

#[test]
fn a_freed_gibibyte_is_given_back() {
    in_each_profile(|mut manager, _| {
        let data = noise(0, 2 * MIB);
        let load = |n| (filled(&mut manager, &data), (n % 32 == 0).then(|| manager.hand_in().unwrap()));
        drop(Vec::from_iter((0..512).map(load)));
        assert!(reserved(&manager) >= 1024 * MIB);
        idle(&mut manager, 150);
        assert!(reserved(&manager) <= 4 * MIB, "{}", reserved(&manager));
    });
}

#[test]
fn compaction_makes_room_for_a_large_buffer() {
    in_each_profile_with(budget(96 * MIB), |mut manager, _| {
        let load = |seed| {
            (filled(&mut manager, &noise(seed, 8 * KIB)), (seed % 256 == 0).then(|| manager.hand_in().unwrap())).0
        };
        let survivors = Vec::from_iter(Vec::from_iter((0..8000).map(load)).into_iter().step_by(10));
        idle(&mut manager, 200);
        assert!(reserved(&manager) <= 800 * 8 * KIB * 5 / 4 + 16 * MIB, "{}", reserved(&manager));
        assert!(manager.counters().moves > 0);
        let _large = manager.create(&vertices(Pool::DeviceLocal), 60 * MIB as u64).unwrap();
        assert!(
            (0..)
                .step_by(10)
                .zip(&survivors)
                .all(|(seed, buffer)| contents(&mut manager, buffer) == noise(seed, 8 * KIB))
        );
    });
}

#[test]
fn passing_the_budget_is_an_error_value_and_freeing_one_helps() {
    const SIZE: usize = 1_000_003;
    in_each_profile_with(budget(64 * MIB), |mut manager, _| {
        let (mut buffers, desc) = (Vec::new(), vertices(Pool::DeviceLocal));
        let error = loop {
            match manager.create_with(&desc, &noise(buffers.len() as u64, SIZE)) {
                Ok(buffer) => buffers.push(buffer),
                Err(error) => break error,
            }
        };
        assert!(matches!(error, Error::OutOfMemory { .. }) && buffers.len() >= 48, "{error} after {}", buffers.len());
        assert!((0..).zip(&buffers).all(|(seed, buffer)| contents(&mut manager, buffer) == noise(seed, SIZE)));
        Probe::new(&mut manager).draw(&mut manager, &buffers[7], &[0; 16]);
        drop(buffers.remove(7));
        manager.create_with(&desc, &noise(0, SIZE)).map(drop).unwrap();
        assert!(manager.report().peak_reserved <= 64 * MIB as u64);
    });
}

#[test]
fn host_copies_have_a_budget_too() {
    in_each_profile_with(
        |options| options.config.host_budget = 1000,
        |mut manager, _| {
            let first = manager.create(&vertices(Pool::System), 600).unwrap();
            assert!(matches!(
                manager.create(&vertices(Pool::Managed), 600),
                Err(Error::OutOfMemory { bytes: 600, .. })
            ));
            drop(first);
            assert!(manager.create(&vertices(Pool::Managed), 600).is_ok());
        },
    );
}

#[test]
fn managed_buffers_are_evicted_by_priority_and_then_age_before_any_fallback() {
    let mut options = options(Profile::Discrete);
    options.config.heap_budgets = vec![(0, 30 * MIB as u64)];
    validated(&options, |mut manager| {
        let mut probe = Probe::new(&mut manager);
        let managed =
            [0, 1, 2].map(|seed| manager.create_with(&vertices(Pool::Managed), &noise(seed, 8 * MIB)).unwrap());
        let mut draw = |manager: &mut Headless, which: usize| {
            let staged = manager.counters().bytes_staged;
            probe.draw(manager, &managed[which], &noise(which as u64, 48));
            idle(manager, 3);
            manager.counters().bytes_staged > staged
        };
        manager.set_priority(&managed[0], 1).unwrap();
        (0..3).for_each(|which| _ = draw(&mut manager, which));
        let pressure = manager.create(&vertices(Pool::DeviceLocal), 8 * MIB as u64).unwrap();
        assert_eq!((manager.counters().evictions, manager.counters().fallbacks), (1, 0));
        drop(pressure);
        assert_eq!([0, 2, 1].map(|which| draw(&mut manager, which)), [false, false, true]);
        probe.picture.check(&mut manager);
    });
}

#[test]
fn host_memory_takes_over_when_the_mappable_window_refuses() {
    validated(&options(Profile::Discrete), |mut manager| {
        manager.engine().gpu().imitation().unwrap().refuse_heap(2);
        let (mut probe, buffer) =
            (Probe::new(&mut manager), manager.create(&vertices(Pool::HostVisible), 480).unwrap());
        for seed in 0..100 {
            manager.write(&buffer, 0, &noise(seed, 480)).unwrap();
            probe.draw(&mut manager, &buffer, &noise(seed, 480));
            manager.hand_in().unwrap();
        }
        let report = manager.report();
        assert!(
            report.heaps[2].reserved == 0 && report.counters.fallbacks == 1 && report.counters.bytes_staged == 0,
            "{report:?}"
        );
        probe.picture.check(&mut manager);
    });
}

#[test]
fn a_buffer_that_contradicts_its_hint_moves() {
    validated(&options(Profile::Discrete), |mut manager| {
        let (mut probe, buffer) =
            (Probe::new(&mut manager), manager.create(&vertices(Pool::DeviceLocal).name("liar"), 480).unwrap());
        let mut staged = Vec::new();
        for seed in 0..30 {
            manager.write(&buffer, 0, &noise(seed, 480)).unwrap();
            probe.draw(&mut manager, &buffer, &noise(seed, 480));
            manager.hand_in().unwrap();
            staged.push(manager.counters().bytes_staged);
        }
        assert!(staged[5] > staged[4] && staged[29] == staged[15], "{staged:?}");
        let advice = manager.report().advice[0].to_string();
        assert!(advice.starts_with("Buffer \"liar\": ") && advice.contains("Pool::HostVisible"), "{advice}");
        idle(&mut manager, 700);
        assert_eq!([0, 2].map(|heap| manager.report().heaps[heap].used > 0), [true, false]);
        probe.draw(&mut manager, &buffer, &noise(29, 480));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn managed_and_system_bytes_outlive_their_device() {
    validated(&options(Profile::Discrete), |mut old| {
        let [managed, system, local] = [Pool::Managed, Pool::System, Pool::DeviceLocal]
            .map(|pool| old.create_with(&vertices(pool), &noise(0, 160)).unwrap());
        old.hand_in().unwrap();
        old.engine().gpu().imitation().unwrap().fail_after(0, vk::Result::ERROR_DEVICE_LOST);
        assert_eq!(old.hand_in(), Err(Error::DeviceLost));
        assert_eq!((old.status(), old.read(&local, 0, &mut [0u8])), (Err(Error::DeviceLost), Err(Error::DeviceLost)));
        validated(&options(Profile::Unified), |mut new| {
            for buffer in [&managed, &system] {
                let carried = new.carry(&mut old, buffer).unwrap();
                assert_eq!(contents(&mut new, &carried), noise(0, 160));
            }
            assert!(matches!(new.carry(&mut old, &local), Err(Error::Unsuitable { .. })));
        });
    });
}

#[test]
fn a_pinned_edit_with_no_room_fails_by_itself_and_frames_go_on() {
    let mut options = options(Profile::Discrete);
    options.config.budget = 32 * MIB as u64;
    validated(&options, |mut manager| {
        let buffer = manager.create(&vertices(Pool::DeviceLocal).pinned(), 24 * MIB as u64).unwrap();
        assert!(matches!(manager.edit(&buffer), Err(Error::OutOfMemory { .. })));
        manager.edit(buffer.slice(..MIB as u64)).unwrap().fill(7);
        idle(&mut manager, 2);
        assert_eq!(manager.view(buffer.slice(MIB as u64 - 1..=MIB as u64)).unwrap(), [7, 0]);
    });
}

#[test]
fn converted_copies_are_given_back() {
    in_each_profile(|mut manager, _| {
        let (mut probe, buffer) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 3000)));
        probe.layout = manager
            .layout(&[Stream::vertices(3, &[Attribute::new(0, Format::integer(Component::U16, 1), 0)])])
            .unwrap();
        for (frames, trims) in [(3, true), (700, false)] {
            manager.draw(&probe.points(&[buffer.slice(..)]).vertices(0..9)).unwrap();
            assert_eq!(manager.report().buffers, 2);
            idle(&mut manager, frames);
            if trims {
                manager.trim().unwrap();
            }
            assert_eq!(manager.report().buffers, 1);
        }
    });
}
