#![doc = include_str!("../README.md")]

/// The SPIR-V that the build script made from `shaders/NAME.wgsl`.
macro_rules! spirv {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".spv"))
    };
}
use spirv;

mod buffer;
mod config;
mod counters;
pub mod d3d9;
mod device;
mod draw;
#[cfg(feature = "egui")]
pub mod egui;
mod engine;
mod error;
mod frames;
#[cfg(feature = "host")]
pub mod host;
mod manager;
mod memory;
mod process;
mod raw_enum;
mod span;
mod span_map;
pub mod stage3d;
mod upload;
pub mod webgl;

pub use ash;
pub use buffer::{Advice, Buffer, BufferDesc, BufferId, IndexType, Loader, Slice, SlowPath, Usage, Writer};
pub use config::{Config, Cuts};
pub use counters::Counters;
pub use device::{DeviceInfo, Features, MAX_BUFFER_SIZE};
pub use draw::{Attribute, Builtins, Component, Draw, Format, InputState, Layout, Program, Stream, Topology};
pub use engine::{Batch, Engine, Pass, Resolved, Scope};
pub use error::{CutReason, Error, Result};
pub use frames::{Frames, Renderer};
pub use manager::{
    Access, BlockReport, BufferReport, Fork, HeapReport, Manager, Pinned, PoolReport, Recorder, Report, Ticket,
};
pub use memory::{BlockId, Pool};

/// Compiles the manual's snippets.
#[cfg(all(doctest, feature = "cli"))]
#[doc = concat!(include_str!("../docs/engine.md"), include_str!("../docs/buffers.md"), include_str!("../docs/threads.md"))]
#[doc = concat!(include_str!("../docs/direct3d9.md"), include_str!("../docs/webgl.md"), include_str!("../docs/stage3d.md"))]
#[doc = concat!(include_str!("../docs/wgpu.md"), include_str!("../docs/tools.md"))]
struct Manual;
