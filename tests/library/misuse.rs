//! Misuse is an error value that names its cause and changes nothing.

use stevedore::host::Profile;
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, noise, options, validated};

use crate::{contents, filled, vertices};

#[test]
fn absurd_sizes_and_ranges_change_nothing() {
    in_each_profile(|mut manager, _| {
        let (probe, buffer) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 64)));
        let before = (manager.counters(), manager.reserved_bytes());
        assert!(matches!(
            manager.create(&vertices(Pool::System), 1 << 60),
            Err(Error::TooLarge { asked: 0x1000_0000_0000_0000, .. })
        ));
        assert!(matches!(manager.resize(&buffer, u64::MAX), Err(Error::TooLarge { .. })));
        #[expect(clippy::reversed_empty_ranges, reason = "that is the misuse")]
        for slice in [buffer.slice(65..), buffer.slice(8..u64::MAX), buffer.slice(..=u64::MAX), buffer.slice(9..8)] {
            assert!(matches!(manager.fill(slice, 1), Err(Error::OutOfRange { size: 64, .. })));
        }
        assert!(matches!(manager.write(&buffer, u64::MAX, &[1u8, 2]), Err(Error::OutOfRange { .. })));
        assert!(matches!(manager.copy(&buffer, &buffer, u64::MAX - 9), Err(Error::OutOfRange { .. })));
        assert!(matches!(manager.copy(buffer.slice(..32), &buffer, 31), Err(Error::Unsuitable { .. })));
        let streams = [buffer.slice(..)];
        assert!(matches!(
            manager.draw(&probe.points(&streams).vertices(u32::MAX - 1..u32::MAX)),
            Err(Error::VertexOutOfRange { .. })
        ));
        assert!(matches!(manager.draw(&probe.points(&[]).vertices(0..1)), Err(Error::Invalid(_))));
        let message =
            manager.draw(&probe.points(&streams).indexed(&buffer, IndexType::U16, 0..1)).unwrap_err().to_string();
        assert!(message.ends_with("was created without INDEX usage"), "{message}");
        assert_eq!((manager.counters(), manager.reserved_bytes()), before);
        assert_eq!(contents(&mut manager, &buffer), noise(0, 64));
    });
}

#[test]
fn stale_and_foreign_ids_are_named() {
    validated(&options(Profile::Unified), |mut manager| {
        let id = manager.create(&vertices(Pool::DeviceLocal).name("terrain"), 16).unwrap().id();
        assert_eq!(manager.discard(id).unwrap_err().to_string(), "buffer \"terrain\" no longer exists");
        let successor = filled(&mut manager, &[1; 16]);
        assert_eq!(manager.fill(id, 0), Err(Error::StaleBuffer { buffer: id.to_string() }));
        validated(&options(Profile::Unified), |mut other| {
            let _same_slot = filled(&mut other, &[2; 16]);
            assert_eq!(other.fill(&successor, 0), Err(Error::ForeignBuffer { buffer: successor.id().to_string() }));
        });
        assert_eq!(contents(&mut manager, &successor), [1; 16]);
    });
}

#[test]
fn transient_bytes_outlive_a_cut_but_not_their_frame() {
    in_each_profile(|mut manager, _| {
        let (mut probe, slice) = (Probe::new(&mut manager), manager.transient(Usage::VERTEX, &noise(0, 48)).unwrap());
        manager.cut().unwrap();
        probe.draw(&mut manager, slice, &noise(0, 48));
        manager.hand_in().unwrap();
        assert!(matches!(manager.draw(&probe.points(&[slice]).vertices(0..1)), Err(Error::StaleBuffer { .. })));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn bad_layouts_are_refused() {
    validated(&options(Profile::Unified), |manager| {
        let good = Attribute::new(0, Format::FLOAT, 0);
        let formats =
            [Format::float(Component::U8, 0), Format::float(Component::U8, 5), Format::integer(Component::F32, 1)];
        for other in formats
            .map(|format| Attribute::new(1, format, 0))
            .into_iter()
            .chain([good, Attribute::new(1000, Format::FLOAT, 0)])
        {
            assert!(manager.layout(&[Stream::vertices(16, &[good, other])]).is_err(), "{other:?}");
        }
    });
}
