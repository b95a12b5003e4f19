//! Other buffer managers, and bare Vulkan.

// Nearly every line is a Vulkan or GL call, so whole functions are `unsafe` rather than each call.
#![allow(unsafe_op_in_unsafe_fn)]

mod copier;
pub mod floor;
pub mod gl;
pub mod link;
pub mod plain;
pub mod trace;
pub mod vulkan;
pub mod webgpu;
