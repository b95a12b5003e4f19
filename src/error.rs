//! What can go wrong, for callers ([`Error`]) and between the floors ([`Stop`]).

use ash::vk;

/// The result of a stevedore call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A failed call has changed no buffer's bytes.
///
/// A `buffer` field holds the buffer's name in quotes, or its number if it has no name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant's fields")]
pub enum Error {
    /// The buffer was dropped, or was transient and its frame is over.
    #[error("buffer {buffer} no longer exists")]
    StaleBuffer { buffer: String },
    /// The buffer or ticket is another manager's.
    #[error("buffer {buffer} belongs to another manager")]
    ForeignBuffer { buffer: String },
    /// A range passes the end of its buffer.
    #[error("{len} bytes at offset {offset} pass the end of buffer {buffer}, or of its slice, at {size}")]
    OutOfRange { buffer: String, offset: u64, len: u64, size: u64 },
    /// A draw would fetch past the end of a stream.
    #[error("the draw reads element {element} of stream {stream} (buffer {buffer}), which has {elements}")]
    VertexOutOfRange { buffer: String, stream: usize, element: i64, elements: u64 },
    /// The buffer was created without the usage that the call needs.
    #[error("buffer {buffer} was created without {needed} usage")]
    MissingUsage { buffer: String, needed: &'static str },
    /// The buffer's pool or state rules the call out.
    #[error("buffer {buffer} {why}")]
    Unsuitable { buffer: String, why: &'static str },
    /// An argument is wrong whatever the buffers hold.
    #[error("{0}")]
    Invalid(&'static str),
    /// A size is past a fixed limit of the library or the device.
    #[error("{what} is {asked}, and the limit is {limit}")]
    TooLarge { what: &'static str, asked: u64, limit: u64 },
    /// The budget or the driver has no room, even after evicting and falling back.
    #[error("no room for {bytes} more bytes of {what}")]
    OutOfMemory { what: &'static str, bytes: u64 },
    /// Call [`Manager::cut`](crate::Manager::cut), then repeat the call.
    #[error("the commands so far must be handed in first: {0}")]
    NeedsCut(CutReason),
    /// The device is gone. Everything can still be dropped, and host copies can still be read.
    #[error("the device was lost")]
    DeviceLost,
    /// A loader outlived its manager.
    #[error("the manager has been dropped")]
    ManagerDropped,
    /// The driver or the engine failed.
    #[error("Vulkan failed with {0:?}")]
    Vulkan(vk::Result),
}

impl From<vk::Result> for Error {
    fn from(result: vk::Result) -> Self {
        if result == vk::Result::ERROR_DEVICE_LOST { Self::DeviceLost } else { Self::Vulkan(result) }
    }
}

/// Why a frame had to be handed in early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum CutReason {
    /// Staging or windows reached their limit, or the budget did.
    #[error("this batch holds too much memory")]
    Memory,
    /// A read needs bytes that only the device can give.
    #[error("the host reads bytes that only the device has")]
    Read,
    /// The engine's commands write a buffer, and our copies must run between them.
    #[error("the engine writes these bytes in this batch")]
    DeviceWrite,
    /// A pinned buffer is written where this batch has used it.
    #[error("a pinned buffer is written after its use")]
    Pinned,
}

/// Why an attempt stopped short. Logical contents are unchanged, so it can be repeated once the cause is gone.
#[derive(Debug)]
pub(crate) enum Stop {
    Fail(Error),
    Cut(CutReason),
    Wait(u64),
    /// No room now, though finished batches may give some back. Holds the error to give if they do not.
    Full(Error),
}

impl Stop {
    /// For a caller that can neither cut nor wait.
    pub fn into_error(self) -> Error {
        match self {
            Self::Fail(error) | Self::Full(error) => error,
            Self::Cut(reason) => Error::NeedsCut(reason),
            Self::Wait(_) => Error::NeedsCut(CutReason::Read),
        }
    }
}

/// Boxed, so that the hot paths return in registers.
pub(crate) type Attempt<T> = Result<T, Box<Stop>>;

impl From<Error> for Box<Stop> {
    #[cold]
    fn from(error: Error) -> Self {
        Box::new(if matches!(error, Error::OutOfMemory { .. }) { Stop::Full(error) } else { Stop::Fail(error) })
    }
}

impl From<vk::Result> for Box<Stop> {
    #[cold]
    fn from(result: vk::Result) -> Self {
        Error::from(result).into()
    }
}

impl From<CutReason> for Box<Stop> {
    #[cold]
    fn from(reason: CutReason) -> Self {
        Box::new(Stop::Cut(reason))
    }
}

/// Refuses a figure above its limit.
#[inline]
pub(crate) fn at_most(what: &'static str, asked: u64, limit: u64) -> Result<()> {
    if asked <= limit { Ok(()) } else { Err(Error::TooLarge { what, asked, limit }) }
}
