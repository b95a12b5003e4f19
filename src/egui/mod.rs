//! Draws [egui](https://docs.rs/egui) through a manager, and shows a manager in egui.

mod inspector;
mod painter;

pub use inspector::Inspector;
pub use painter::{Painter, Target};
