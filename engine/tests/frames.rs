//! The engine draws the right pictures, with two frames in flight.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use stevedore::host::{Gpu, Profile};
use stevedore_example_engine::{Device, Mesh, Object, Renderer};

const SQUARE: [[f32; 2]; 4] = [[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]];

/// The picture as four rows of four cells, each the first letter of its colour.
fn cells(pixels: &[[u8; 4]]) -> String {
    let letter = |cell: usize| match pixels[(cell / 4 * 16 + 8) * 64 + cell % 4 * 16 + 8] {
        [255, 0, 0, _] => 'r',
        [0, 255, 0, _] => 'g',
        [0, 0, 255, _] => 'b',
        _ => '.',
    };
    (0..16).map(letter).collect()
}

fn play(mut renderer: Renderer) {
    let mut loader = renderer.loader();
    let square =
        std::thread::spawn(move || Mesh::load(&mut loader, &SQUARE, &[0, 1, 2, 2, 1, 3]).unwrap()).join().unwrap();
    let pair = renderer.instances(&[[0.5, 0.0], [1.0, 0.0]]).unwrap();
    let cell = |color, column: f32| Object { color, offset: [column * 0.5 - 0.75, -0.75], scale: [0.2; 2] };
    let frames = [(); 3].map(|()| {
        renderer.draw(&square, cell([1.0, 0.0, 0.0, 1.0], 0.0), None).unwrap();
        renderer.draw(&square, cell([0.0, 1.0, 0.0, 1.0], 0.0), Some(&pair)).unwrap();
        renderer.fall(&pair).unwrap();
        renderer.draw(&square, cell([0.0, 0.0, 1.0, 1.0], 0.0), Some(&pair)).unwrap();
        renderer.draw_immediate(&[[-1.0, 1.0], [1.0, 1.0], [0.0, -1.0]], cell([1.0, 0.0, 0.0, 1.0], 3.0)).unwrap();
        renderer.finish().unwrap()
    });
    let counters = renderer.counters();
    assert_eq!((counters.cuts, counters.waits, counters.pipeline_requests), (0, 0, 3));
    let pictures = frames.map(|ticket| cells(&renderer.picture(&ticket).unwrap()));
    assert_eq!(pictures, ["rggr.bb.........", "r..r.gg..bb.....", "r..r.....gg..bb."]);
}

#[test]
fn on_its_own_device() {
    play(Renderer::new(&Device::open().unwrap()).unwrap());
}

#[test]
fn under_validation_and_every_profile() {
    for profile in Profile::ALL {
        // SAFETY: the renderer is dropped before the device.
        let gpu = unsafe { Gpu::new(&stevedore_testkit::options(profile), &[], &[]) }.unwrap();
        // SAFETY: the host's information is truthful.
        play(unsafe { Renderer::on(gpu.info(), gpu.real()) }.unwrap());
        let validation = gpu.validation();
        drop(gpu);
        assert_eq!(validation.take_errors(), [""; 0], "under {profile:?}");
    }
}
