//! What the tests, the fuzzer and the benchmark share.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

pub mod allocations;
pub mod model;
pub mod probe;

use stevedore::host::{self, Headless, Options, Profile, Validation};

/// Validated, under `profile`, with room for the probe's picture.
pub fn options(profile: Profile) -> Options {
    Options { size: [probe::SIDE; 2], validate: true, profile: Some(profile), ..Options::default() }
}

/// Opens a host whose device runs a batch only once something waits for it.
pub fn open(options: &Options) -> (Headless, Validation) {
    // SAFETY: the tests leave the engine in its manager.
    let mut manager = unsafe { host::headless(options) }.unwrap_or_else(|error| panic!("{error}"));
    manager.engine().hold_back();
    let validation = manager.engine().gpu().validation();
    (manager, validation)
}

/// Runs `test`, which drops the manager, and then fails on any validation error or leak.
pub fn validated(options: &Options, test: impl FnOnce(Headless)) {
    let (manager, validation) = open(options);
    test(manager);
    let errors = validation.take_errors();
    assert!(errors.is_empty(), "under {:?}: {}", options.profile, errors[..errors.len().min(3)].join("\n\n"));
}

/// As [`validated`], under each profile, with `adjust` applied to its options.
pub fn in_each_profile_with(adjust: impl Fn(&mut Options), mut test: impl FnMut(Headless, Profile)) {
    for profile in Profile::ALL {
        println!("profile {profile:?}");
        let mut options = options(profile);
        adjust(&mut options);
        validated(&options, |manager| test(manager, profile));
    }
}

/// As [`validated`], under each profile.
pub fn in_each_profile(test: impl FnMut(Headless, Profile)) {
    in_each_profile_with(|_| {}, test);
}

/// Repeatable bytes that differ with `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
