//! Call sequences against the byte-for-byte model. The first byte picks the kind of device.
#![no_main]

use std::cell::RefCell;

use stevedore::Features;
use stevedore::host::{Headless, Options, Profile};
use stevedore_testkit::model::{Dice, Model};

fn open(kind: usize) -> &'static mut Headless {
    let (bare, mut options) =
        (kind >= 4, Options { validate: false, ..stevedore_testkit::options(Profile::ALL[kind % 4]) });
    if bare {
        (options.hidden, options.required_formats_only) = (Features::all(), true);
        (options.config.staging_limit, options.config.window_limit) = (128 << 10, 64 << 10);
    }
    Box::leak(Box::new(stevedore_testkit::open(&options).0))
}

thread_local! {
    /// Opening a device takes far longer than a run, so each kind is kept, and is left with no buffer after a run.
    static MODELS: RefCell<[Option<Model<'static>>; 8]> = RefCell::default();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((kind, calls)) = bytes.split_first().map(|(kind, calls)| (usize::from(kind % 8), calls)) else { return };
    MODELS.with_borrow_mut(|models| {
        let model = models[kind].get_or_insert_with(|| Model::new(open(kind)));
        model.play(&mut Dice::Bytes(calls.iter()));
        assert_eq!(model.wrong_pixels(), 0);
        model.check_bytes();
    });
});
