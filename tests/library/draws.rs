//! Binds, merged runs, pipelines, and the range check.

use stevedore::ash::vk;
use stevedore::host::Profile;
use stevedore::*;
use stevedore_testkit::probe::Probe;
use stevedore_testkit::{in_each_profile, in_each_profile_with, noise, open, options};

use crate::filled;

#[test]
fn a_thousand_meshes_share_one_bind_and_one_command() {
    let multi = Features::MULTI_DRAW;
    for (hidden, merged) in [(Features::empty(), 999), (multi, 999), (multi | Features::MULTI_DRAW_INDIRECT, 0)] {
        in_each_profile_with(
            |options| options.hidden = hidden,
            |mut manager, _| {
                let mut probe = Probe::new(&mut manager);
                let meshes = Vec::from_iter((0..1000).map(|seed| filled(&mut manager, &noise(seed, 48))));
                (0..).zip(&meshes).for_each(|(seed, mesh)| probe.draw(&mut manager, mesh, &noise(seed, 48)));
                manager.hand_in().unwrap();
                let counters = manager.counters();
                assert_eq!((counters.binds, counters.pipeline_requests, counters.merged_draws), (1, 1, merged));
                assert!(counters.copy_regions <= 1);
                probe.picture.check(&mut manager);
            },
        );
    }
}

#[test]
fn a_shader_that_reads_the_draw_index_is_not_merged() {
    in_each_profile(|mut manager, _| {
        let (mut probe, mesh) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 48)));
        probe.program.reads = Builtins::DRAW_INDEX;
        (0..20).for_each(|_| probe.draw(&mut manager, &mesh, &noise(0, 48)));
        probe.picture.check(&mut manager);
        assert_eq!(manager.counters().merged_draws, 0);
    });
}

#[test]
fn equal_layouts_are_one_input_state() {
    in_each_profile(|mut manager, _| {
        let (mut probe, mesh) = (Probe::new(&mut manager), filled(&mut manager, &noise(0, 48)));
        probe.draw(&mut manager, &mesh, &noise(0, 48));
        probe.layout = Probe::new(&mut manager).layout;
        manager.write(&mesh, 0, &noise(1, 48)).unwrap();
        probe.draw(&mut manager, &mesh, &noise(1, 48));
        assert_eq!(manager.counters().pipeline_requests, 1);
        manager.draw(&probe.points(&[mesh.slice(..)]).topology(Topology::Lines).vertices(0..2)).unwrap();
        assert_eq!(manager.counters().pipeline_requests, 2);
    });
}

#[test]
fn a_wild_index_is_refused_and_the_neighbour_is_never_read() {
    in_each_profile(|mut manager, _| {
        let probe = Probe::new(&mut manager);
        let small = manager.create_with(&BufferDesc::new(Usage::VERTEX).name("small"), &noise(0, 64)).unwrap();
        let _neighbour = filled(&mut manager, &noise(1, 64_000));
        let indices = manager.create_with(&BufferDesc::new(Usage::INDEX), &[0u16, 1000, 3]).unwrap();
        let streams = [small.slice(..)];
        let draw = probe.points(&streams).indexed(&indices, IndexType::U16, 0..3);
        let message = manager.draw(&draw).unwrap_err().to_string();
        assert_eq!(message, "the draw reads element 1000 of stream 0 (buffer \"small\"), which has 4");
        assert!(matches!(
            manager.draw(&draw.indexed(&indices, IndexType::U16, 0..1).base_vertex(-1)),
            Err(Error::VertexOutOfRange { element: -1, .. })
        ));

        // A lent buffer changes with no call, even outside what its borrower admits to.
        manager.write(&indices, 2, &[1u16]).unwrap();
        let lent = manager.lend(&indices).unwrap().cast::<u16>();
        // SAFETY: the buffer is lent, and holds three indices.
        unsafe { lent.add(2).write(900) };
        assert!(matches!(manager.draw(&draw), Err(Error::VertexOutOfRange { element: 900, .. })));
        manager.take_back(indices.slice(0..0)).unwrap();
        assert!(matches!(manager.draw(&draw), Err(Error::VertexOutOfRange { element: 900, .. })));
        probe.picture.check(&mut manager);
    });
}

#[test]
fn the_harness_catches_a_planted_hazard() {
    let (mut manager, validation) = open(&options(Profile::Unified));
    let (buffer, device) = (filled(&mut manager, &[0; 64]), manager.device_info().device.clone());
    // SAFETY: each command is valid; that no barrier lies between them is the point.
    let planted = manager.on_device([Access::Write(buffer.slice(..))], |_, commands, [to]| unsafe {
        [1, 2].into_iter().for_each(|word| device.cmd_fill_buffer(commands, to.buffer, to.offset, to.size, word));
    });
    planted.unwrap();
    assert!(validation.take_errors().iter().any(|error| error.contains("WRITE_AFTER_WRITE")));

    // SAFETY: the fence is never used. That it is never destroyed is the point.
    unsafe { device.create_fence(&vk::FenceCreateInfo::default(), None) }.unwrap();
    drop(manager);
    assert!(
        validation
            .take_errors()
            .iter()
            .any(|error| error.contains("has not been destroyed") || error.contains("leaked"))
    );
}
