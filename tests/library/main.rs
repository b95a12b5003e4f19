//! The library through its public API, on a real driver, under the validation layer and every memory profile.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod model;
