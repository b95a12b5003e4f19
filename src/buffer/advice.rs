//! Remembers which buffers took slow paths, and says in plain words what to do about it.

use std::fmt;

use super::{BufferId, Store};
use crate::error::{CutReason, Stop};
use crate::memory::Pool;

/// Only this many are kept; a new one replaces the rarest.
const MOST_ADVICE: usize = 64;

/// A path that is right, but costs more than it need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum SlowPath {
    /// A draw's bytes had to be assembled.
    Window,
    /// A frame was handed in early.
    Cut(CutReason),
    /// A read waited for the device.
    Wait,
    /// Vertices or indices were converted.
    Conversion,
    /// A pool's first choice of memory was full.
    Fallback,
    /// The buffer is used as if it were in this pool, and is moved there.
    WrongPool(Pool),
}

/// One slow path of one buffer. It displays as a sentence that says what happened, why, and what to do instead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Advice {
    /// The buffer's name in quotes, or its number; empty if no one buffer is the cause.
    pub buffer: String,
    /// What happened.
    pub path: SlowPath,
    /// How often.
    pub count: u64,
    /// Why, and what to do instead.
    pub text: &'static str,
}

impl SlowPath {
    fn text(self) -> &'static str {
        match self {
            Self::Window => {
                "A draw read old and new bytes together, so its whole span was copied. Write before the frame's first \
                 draw of this buffer, or rewrite all that the next draw reads."
            }
            Self::Cut(CutReason::Memory) => {
                "Its windows filled their memory, which cuts the frame. Group small writes between draws of a large \
                 span, draw smaller spans, or raise `Config::window_limit`."
            }
            Self::Cut(CutReason::Read) | Self::Wait => {
                "The host needed bytes that only the device had, and waited. Use `read_later`, or create the buffer \
                 `readable` if only the host writes it."
            }
            Self::Cut(CutReason::DeviceWrite) => {
                "The engine's commands wrote it between uses that need our copies, which cuts the frame. Keep bytes \
                 that the host writes and bytes that the device writes in different buffers."
            }
            Self::Cut(CutReason::Pinned) => {
                "It is pinned and was written after its use, which cuts the frame. Write it first, or do not pin it."
            }
            Self::Conversion => {
                "The device lacks its format, index type or topology, so it is converted after each write. Use a form \
                 that the device has, or enable the feature and name it in `Features`."
            }
            Self::Fallback => {
                "A pool's best memory was full, so slower memory was used. Free buffers or raise the budget."
            }
            Self::WrongPool(Pool::HostVisible) => {
                "It is rewritten every frame, so it moves. Create it in `Pool::HostVisible`."
            }
            Self::WrongPool(Pool::Readback) => "It keeps being read back, so it moves. Create it in `Pool::Readback`.",
            Self::WrongPool(_) => "It is no longer written, so it moves. Create it in `Pool::DeviceLocal`.",
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.buffer.is_empty() {
            write!(formatter, "Buffer {}: ", self.buffer)?;
        }
        formatter.write_str(self.text)
    }
}

#[derive(Default)]
pub(crate) struct Advisor {
    pub entries: Vec<(Option<BufferId>, Advice)>,
    /// Arrivals that found the list full. Letting in only some keeps short-lived buffers from costing allocations.
    turned_away: u64,
}

impl Advisor {
    pub(super) fn note(&mut self, path: SlowPath, id: Option<BufferId>, label: impl FnOnce() -> String) {
        if let Some((_, known)) = self.entries.iter_mut().find(|(known, advice)| *known == id && advice.path == path) {
            known.count += 1;
            return;
        }
        if self.entries.len() == MOST_ADVICE {
            self.turned_away += 1;
            if !self.turned_away.is_power_of_two() {
                return;
            }
            self.entries.sort_unstable_by_key(|(_, advice)| std::cmp::Reverse(advice.count));
            self.entries.pop();
        }
        let advice = Advice { buffer: label(), path, count: 1, text: path.text() };
        log::info!(target: "stevedore", "{advice}");
        self.entries.push((id, advice));
    }
}

impl Store {
    pub fn advise(&mut self, index: usize, path: SlowPath) {
        let id = self.id(index);
        self.advisor.note(path, Some(id), || self.records[index].label(id));
    }

    /// Stops for a cut that this buffer is the cause of.
    #[cold]
    pub(super) fn cut(&mut self, index: usize, reason: CutReason) -> Box<Stop> {
        self.advise(index, SlowPath::Cut(reason));
        reason.into()
    }
}
