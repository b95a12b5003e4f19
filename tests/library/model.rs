//! Random call sequences against the byte-for-byte model.

use stevedore::Features;
use stevedore::ash::vk;
use stevedore::host::{Options, Profile};
use stevedore_testkit::model::{Dice, Model};
use stevedore_testkit::{in_each_profile_with, options, validated};

/// `MODEL_SEEDS=1000` makes a longer run.
fn agrees(first_seed: u64, adjust: impl Fn(&mut Options)) {
    let seeds = std::env::var("MODEL_SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    in_each_profile_with(adjust, |mut manager, _| {
        let mut model = Model::new(&mut manager);
        for seed in first_seed..first_seed + seeds {
            model.manager.engine().set_frames_in_flight(2 + seed as usize % 2);
            model.play(&mut Dice::seeded(seed, 700));
            assert_eq!(model.wrong_pixels(), 0, "seed {seed}");
            model.check_bytes();
        }
        let counters = manager.counters();
        assert!(counters.draws > 500 && counters.overlays > 0 && counters.windows > 0, "{counters:?}");
    });
}

#[test]
fn with_every_feature() {
    agrees(0, |_| {});
}

#[test]
fn with_no_optional_feature_or_format() {
    agrees(1 << 20, |options| (options.hidden, options.required_formats_only) = (Features::all(), true));
}

#[test]
fn with_rings_so_small_that_frames_are_cut() {
    agrees(2 << 20, |options| {
        options.hidden = Features::MULTI_DRAW;
        (options.config.staging_limit, options.config.window_limit) = (128 << 10, 64 << 10);
    });
}

#[test]
fn notices_writes_that_come_one_draw_late() {
    validated(&options(Profile::Discrete), |mut manager| {
        let mut model = Model::new(&mut manager);
        model.misordered = true;
        model.play(&mut Dice::seeded(1, 300));
        assert!(model.wrong_pixels() > 0);
    });
}

/// Fails each fallible Vulkan call of one mixed run in turn.
fn survives(result: vk::Result, profile: Profile) {
    let mut failed_calls = 0;
    for skipped in 0.. {
        let mut reached = false;
        validated(&options(profile), |mut manager| {
            let gpu = manager.engine().gpu().clone();
            let (imitation, mut model) = (gpu.imitation().unwrap(), Model::new(&mut manager));
            let planted = imitation.fallible_calls() + skipped;
            imitation.fail_after(skipped, result);
            model.faulty = true;
            model.play(&mut Dice::seeded(5, 70));
            reached = imitation.fallible_calls() > planted;
            failed_calls += model.failures;
            if result == vk::Result::ERROR_DEVICE_LOST && reached {
                assert_eq!(model.manager.hand_in(), Err(stevedore::Error::DeviceLost));
            } else if reached {
                model.check_bytes();
            }
            drop(model);
            drop(manager);
        });
        if !reached {
            assert!(skipped > 50 && failed_calls > 20, "only {skipped} calls, and {failed_calls} failures");
            return;
        }
    }
}

#[test]
fn running_out_of_memory_at_any_call_loses_nothing() {
    survives(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, Profile::Discrete);
    survives(vk::Result::ERROR_OUT_OF_HOST_MEMORY, Profile::Noncoherent);
}

#[test]
fn losing_the_device_at_any_call_leaks_nothing() {
    survives(vk::Result::ERROR_DEVICE_LOST, Profile::Discrete);
}
