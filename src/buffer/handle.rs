//! What callers hold: descriptions, owners, ids and slices.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::inbox::Inbox;
use crate::memory::Pool;

bitflags::bitflags! {
    /// What a buffer may be bound as. Any buffer can be written, read and copied.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Usage: u8 {
        /// A vertex or instance stream.
        const VERTEX = 1;
        /// Indices. Such a buffer keeps a host copy, for the range check.
        const INDEX = 1 << 1;
        /// A uniform range.
        const UNIFORM = 1 << 2;
        /// A storage range.
        const STORAGE = 1 << 3;
        /// The commands of an indirect draw.
        const INDIRECT = 1 << 4;
    }
}

/// How to create a buffer.
///
/// ```
/// # use stevedore::{BufferDesc, Pool, Usage};
/// let desc = BufferDesc::new(Usage::VERTEX).pool(Pool::HostVisible).name("particles");
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct BufferDesc<'a> {
    pub(crate) usage: Usage,
    pub(crate) pool: Pool,
    pub(crate) name: Option<&'a str>,
    pub(crate) readable: bool,
    pub(crate) pinned: bool,
}

impl<'a> BufferDesc<'a> {
    /// A nameless buffer in [`Pool::DeviceLocal`].
    #[inline]
    pub fn new(usage: Usage) -> Self {
        Self { usage, ..Self::default() }
    }

    /// Its first home.
    #[inline]
    pub fn pool(self, pool: Pool) -> Self {
        Self { pool, ..self }
    }

    /// A name for errors, reports and debug tools.
    #[inline]
    pub fn name(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Reading, editing and lending never wait, unless the device wrote the bytes. Where the buffer's memory is slow
    /// to read, that costs a host copy.
    #[inline]
    pub fn readable(self) -> Self {
        Self { readable: true, ..self }
    }

    /// Its `VkBuffer`, offset and device address never change; see [`Manager::pinned`](crate::Manager::pinned).
    /// A write over bytes that the open batch has used then needs a cut.
    #[inline]
    pub fn pinned(self) -> Self {
        Self { pinned: true, ..self }
    }
}

/// Names a buffer in calls. It goes stale when the [`Buffer`] is dropped, and never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId {
    pub(crate) index: u32,
    pub(crate) generation: u32,
    pub(crate) manager: u32,
}

impl BufferId {
    /// A range of its bytes. The range is checked by the call that uses it.
    #[inline]
    pub fn slice(self, bytes: impl RangeBounds<u64>) -> Slice {
        let offset = match bytes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bytes.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => return Slice { buffer: self, offset, len: Slice::REST },
        };
        // A backward range becomes a length that no buffer has.
        Slice { buffer: self, offset, len: end.checked_sub(offset).unwrap_or(u64::MAX).min(Slice::REST - 1) }
    }
}

impl fmt::Display for BufferId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "#{}.{}", self.index, self.generation)
    }
}

/// Owns a buffer, and frees it when dropped, on any thread. Draws already made keep its storage until they finish.
#[must_use = "dropping a buffer frees it"]
pub struct Buffer {
    pub(super) id: BufferId,
    /// `None` once the manager has destroyed it directly.
    pub(super) inbox: Option<Arc<Inbox>>,
}

impl Buffer {
    /// Its id. Calls also take `&Buffer` itself.
    #[inline]
    pub fn id(&self) -> BufferId {
        self.id
    }

    /// A range of its bytes; `..` is all of them.
    #[inline]
    pub fn slice(&self, bytes: impl RangeBounds<u64>) -> Slice {
        self.id.slice(bytes)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Buffer({})", self.id)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(inbox) = &self.inbox {
            inbox.post(|mail| mail.dropped.push(self.id));
        }
    }
}

impl From<&Buffer> for BufferId {
    #[inline]
    fn from(buffer: &Buffer) -> Self {
        buffer.id
    }
}

/// A range of a buffer's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub(crate) buffer: BufferId,
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

impl Slice {
    /// The length of a slice that runs to the end of its buffer.
    pub(crate) const REST: u64 = u64::MAX;

    /// The buffer that it is part of.
    pub fn buffer(self) -> BufferId {
        self.buffer
    }

    /// Where it starts in that buffer.
    pub fn offset(self) -> u64 {
        self.offset
    }
}

impl From<BufferId> for Slice {
    #[inline]
    fn from(buffer: BufferId) -> Self {
        buffer.slice(..)
    }
}

impl From<&Buffer> for Slice {
    #[inline]
    fn from(buffer: &Buffer) -> Self {
        buffer.slice(..)
    }
}
