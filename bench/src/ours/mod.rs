//! stevedore, through each of its interfaces.

mod apis;
mod games;
mod process;
mod stress;
mod sweep;
mod workloads;

use stevedore::host::{self, Headless, Profile, Shaders, compile_wgsl};
use stevedore::{Builtins, Program};
use stevedore_testkit::{allocations, probe};

use crate::harness::{Case, Options, changes_state, waiting};
use apis::{Api, Core, D3d9, Stage3D, WebGl};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting;

/// `BENCH_MEMORY` names a profile.
fn open(side: u32) -> Headless {
    let named = |name: String| {
        Profile::ALL.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(&name)).expect("a profile")
    };
    let profile = std::env::var("BENCH_MEMORY").ok().map(named);
    // SAFETY: the engine stays in its manager.
    let mut manager =
        unsafe { host::headless(&host::Options { size: [side; 2], profile, ..Default::default() }) }.unwrap();
    // `end_frame` does the pacing, so that its wait can be told from work.
    manager.engine().set_frames_in_flight(usize::MAX);
    manager
}

/// A manager with the peers' shader.
fn timed() -> (Headless, Program) {
    let mut manager = open(crate::work::TARGET);
    let source = include_str!("../peers/shaders.wgsl");
    let source = if changes_state() {
        source.replace("fn vertex", "fn unused").replace("fn shifted", "fn vertex")
    } else {
        source.into()
    };
    // SAFETY: naga has validated it, and every workload feeds its one attribute.
    let program =
        unsafe { manager.engine().add_program(&Shaders::new(&compile_wgsl(&source).unwrap(), Builtins::empty())) };
    (manager, program.unwrap())
}

/// A manager with a shader that shows what is fetched.
fn probed() -> (Headless, Program) {
    let mut manager = open(probe::SIDE);
    let program = probe::program(&mut manager, probe::Inputs { floats: true, ..Default::default() });
    (manager, program.unwrap())
}

/// Hands the frame in, and waits for the one before it.
fn end_frame(manager: &mut Headless) {
    let serial = manager.hand_in().unwrap();
    waiting(|| stevedore::Engine::wait(manager.engine(), serial - 1)).unwrap();
    manager.poll().unwrap();
}

/// Times `frame`, and then says what ten more frames did.
fn measure<A: Api>(case: &Case, api: &mut A, mut frame: impl FnMut(&mut A, usize)) {
    let mut number = 0;
    let mut whole_frame = |api: &mut A| {
        frame(api, number);
        end_frame(api.manager());
        number += 1;
    };
    case.measure(|_| whole_frame(api));
    let (before, allocations) = (api.manager().counters(), allocations::count());
    (0..10).for_each(|_| whole_frame(api));
    let (allocations, done) = (allocations::count() - allocations, api.manager().counters() - before);
    let (cuts, waits, blocks, reserved) =
        (done.cuts, done.waits, done.blocks_created, api.manager().reserved_bytes() >> 20);
    case.note(&format!("in 10 frames, {cuts} cuts, {waits} waits, {blocks} new blocks, {allocations} heap allocations; {reserved} MiB reserved"));
}

pub fn run(subject: &str, options: &Options) {
    match subject {
        "stevedore-core" => workloads::run::<Core>(options),
        "stevedore-webgl" => workloads::run::<WebGl>(options),
        "stevedore-stage3d" => workloads::run::<Stage3D>(options),
        "stevedore-d3d9" => {
            workloads::run::<D3d9<false>>(options);
            workloads::run::<D3d9<true>>(options);
            games::run(options);
            process::run(options);
        }
        "stress" => stress::run(options),
        "sweep" => sweep::run(options),
        other => panic!("no subject is named {other:?}; see bench/README.md"),
    }
}
