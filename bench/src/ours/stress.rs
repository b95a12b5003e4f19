//! The `static` workload while another thread loads, and while the manager compacts.

use std::time::Instant;

use stevedore::{BufferDesc, Usage};

use super::apis::{Api, Core};
use super::{end_frame, timed, workloads};
use crate::harness::{Options, median};
use crate::work::{KIB, MIB, Writes, source};

pub fn run(options: &Options) {
    let (writes, mut api) = (Writes::of("static"), Core::new(timed()));
    let mut draw = workloads::prepare(&mut api, "static", &writes);
    // The frame's wall time and the drawing thread's CPU time, in milliseconds.
    let mut frame = |api: &mut Core| {
        let (wall, cpu) = (Instant::now(), cpu_time::ThreadTime::now());
        draw(api, 0);
        end_frame(api.manager());
        (wall.elapsed().as_secs_f64() * 1e3, cpu.elapsed().as_secs_f64() * 1e3)
    };
    let (walls, cpus): (Vec<_>, Vec<_>) = (0..600).map(|_| frame(&mut api)).skip(200).unzip();
    let worst = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);

    if let Some(case) = options.case("loader", "1GiB") {
        let (mut loader, data) = (api.manager.loader(), source(MIB));
        let thread = std::thread::spawn(move || {
            Vec::from_iter((0..1024).map(|_| loader.load(&BufferDesc::new(Usage::VERTEX), &data).unwrap()))
        });
        let disturbed = Vec::from_iter(std::iter::from_fn(|| (!thread.is_finished()).then(|| frame(&mut api).1)));
        let (frames, disturbed, calm) = (disturbed.len(), median(disturbed), median(cpus.clone()));
        case.note(&format!(
            "the drawing thread took {disturbed:.3} ms of CPU over {frames} frames, {:.2}x its undisturbed {calm:.3}",
            disturbed / calm
        ));
        drop(thread.join());
        api.manager.trim().unwrap();
    }
    if let Some(case) = options.case("compaction", "9-in-10") {
        let data = source(4 * KIB);
        let buffers = Vec::from_iter((0..50_000).map(|_| api.vertices(&data, false)));
        (0..3).for_each(|_| _ = frame(&mut api));
        let _survivors = Vec::from_iter(buffers.into_iter().step_by(10));
        let before = api.manager.report().heaps.iter().map(|heap| heap.reserved).sum::<u64>() >> 20;
        let (busy, busy_cpus): (Vec<_>, Vec<_>) = (0..400).map(|_| frame(&mut api)).unzip();
        let (after, moves) = (api.manager.reserved_bytes() >> 20, api.manager.counters().moves);
        let ratio = |times: &[f64]| worst(times) / median(times.to_vec());
        case.note(&format!(
            "{moves} moves took {before} MiB to {after}; the slowest frame was {:.2}x the median of {:.3} ms ({:.2}x in CPU time), and {:.2}x with no compaction",
            ratio(&busy), median(busy.clone()), ratio(&busy_cpus), ratio(&walls)
        ));
    }
}
