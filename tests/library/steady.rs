//! A steady frame creates no Vulkan object and makes no heap allocation.

use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{allocations, in_each_profile_with, noise};

use crate::{filled, vertices};

#[global_allocator]
static COUNTING: allocations::Counting = allocations::Counting;

#[test]
fn a_steady_frame_allocates_nothing() {
    in_each_profile_with(
        |options| options.validate = false,
        |mut manager, _| {
            let (probe, data, gpu) = (Probe::new(&mut manager), noise(0, 4096), manager.engine().gpu().clone());
            let (patched, dynamic) =
                (filled(&mut manager, &noise(0, 8 << 20)), manager.create(&vertices(Pool::HostVisible), 1024).unwrap());
            let draw =
                |manager: &mut host::Headless, slice| manager.draw(&probe.points(&[slice]).vertices(0..4)).unwrap();
            let mut frame = || {
                for step in 0..300 {
                    let fleeting = filled(&mut manager, &data);
                    manager.write(&dynamic, 0, &data[..1024]).unwrap();
                    manager.write(&patched, step * 4096 + 16, &data[..32]).unwrap();
                    let transient = manager.transient(Usage::VERTEX, &data[..64]).unwrap();
                    [fleeting.slice(..), dynamic.slice(..), patched.slice(step * 4096..), transient]
                        .into_iter()
                        .for_each(|slice| draw(&mut manager, slice));
                }
                manager.hand_in().unwrap();
            };
            (0..100).for_each(|_| frame());
            let before = (allocations::count(), gpu.imitation().unwrap().objects_created());
            (0..100).for_each(|_| frame());
            assert_eq!((allocations::count(), gpu.imitation().unwrap().objects_created()), before);
            assert!(before.0 > 0 && manager.counters().cuts + manager.counters().waits == 0);
        },
    );
}
