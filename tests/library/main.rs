//! The library through its public API, on a real driver, under the validation layer and every memory profile.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod conversions;
mod d3d9;
mod device_writes;
mod draws;
mod memory;
mod misuse;
mod model;
mod process;
mod stage3d;
mod steady;
mod threads;
mod webgl;
mod writes;

use stevedore::host::{Headless, Shaders, compile_wgsl};
use stevedore::{Buffer, BufferDesc, BufferId, Builtins, Pool, Program, Usage};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn vertices(pool: Pool) -> BufferDesc<'static> {
    BufferDesc::new(Usage::VERTEX).pool(pool)
}

fn filled(manager: &mut Headless, bytes: &[u8]) -> Buffer {
    manager.create_with(&vertices(Pool::DeviceLocal), bytes).unwrap()
}

fn contents(manager: &mut Headless, buffer: impl Into<BufferId> + Copy) -> Vec<u8> {
    let mut bytes = vec![0xee; manager.size(buffer).unwrap() as usize];
    manager.read(buffer, 0, &mut bytes).unwrap();
    bytes
}

fn idle(manager: &mut Headless, frames: usize) {
    (0..frames).for_each(|_| _ = manager.hand_in().unwrap());
}

/// Draws position 0 with colour 1. `place` is WGSL in `position`, and in what `declarations` and `inputs` add.
fn shaded(manager: &mut Headless, declarations: &str, inputs: &str, place: &str) -> Program {
    let source = format!(
        "{declarations} struct Out {{ @builtin(position) place: vec4f, @location(0) color: vec4f }}
        @vertex fn vertex(@location(0) position: vec4f, @location(1) color: vec4f {inputs}) -> Out {{ return Out({place}, color); }}
        @fragment fn fragment(out: Out) -> @location(0) vec4f {{ return out.color; }}"
    );
    // SAFETY: naga has validated it, and the tests feed its inputs.
    unsafe { manager.engine().add_program(&Shaders::new(&compile_wgsl(&source).unwrap(), Builtins::empty())) }.unwrap()
}

/// The pixel at a point of Vulkan's clip space.
fn pixel(manager: &mut Headless, x: f32, y: f32) -> [u8; 4] {
    let side = manager.engine().size()[0] as usize;
    let [x, y] = [x, y].map(|at| ((at + 1.0) / 2.0 * side as f32) as usize);
    manager.pixels().unwrap()[y * side + x]
}

const BLACK: [u8; 4] = [0, 0, 0, 255];
const RED: [u8; 4] = [255, 0, 0, 255];
const GREEN: [u8; 4] = [0, 255, 0, 255];
