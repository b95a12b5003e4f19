//! Runs one subject on the workloads. `scripts/bench` runs them all; `README.md` explains the rows.

mod harness;
mod ours;
mod peers;
mod work;

use std::env;

use peers::{floor, gl, link, plain, trace, vulkan, webgpu};

fn main() {
    let mut args = env::args().skip(1);
    let subject = args.next().unwrap_or_default();
    let options = harness::Options {
        label: env::var("BENCH_LABEL").unwrap_or_else(|_| subject.clone()),
        filter: args.next().unwrap_or_default(),
        seconds: env::var("BENCH_SECONDS").map_or(0.6, |text| text.parse().expect("BENCH_SECONDS is a number")),
    };
    // SAFETY: each subject opens its own device, and is the only user of it.
    unsafe {
        match subject.as_str() {
            "facts" => vulkan::Gpu::new().print_facts(),
            "wgpu" => webgpu::run(&options),
            "gles" => gl::run(&options, gl::Api::Embedded),
            "gl" => gl::run(&options, gl::Api::Desktop),
            "angle" => gl::run(&options, gl::Api::Angle),
            "angle-trace" => trace::run(&options.filter),
            "floor" => floor::run(&options),
            "link" => link::run(&options),
            "plain" => plain::run(&options),
            _ => ours::run(&subject, &options),
        }
    }
}
