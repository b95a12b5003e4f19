//! `Lock` and `Unlock`. No lock waits, unless the device wrote the bytes.

use std::ops::{Deref, DerefMut};

use bytemuck::NoUninit;

use super::buffers::Resource;
use super::{Buffer, Device, LockFlags, Pool, Result, VertexProcessing};
use crate::span::Span;
use crate::{Engine, Slice};

/// The locked bytes. Dropping it is `Unlock`.
#[derive(Debug)]
pub struct Lock<'a>(&'a mut [u8]);

impl Deref for Lock<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl DerefMut for Lock<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0
    }
}

#[derive(Debug)]
pub(super) struct RawLocks {
    count: u32,
    /// The hull of what the open locks may write.
    changed: Span,
}

impl RawLocks {
    pub fn is_held(&self) -> bool {
        self.count > 0
    }
}

impl Default for RawLocks {
    fn default() -> Self {
        Self { count: 0, changed: Span::NONE }
    }
}

impl Resource {
    /// Size 0 reaches the end, and a range that passes the end stops there.
    #[inline]
    fn locked(&self, offset: u32, size: u32) -> Slice {
        let offset = offset.min(self.desc.size);
        let len = if size == 0 { u32::MAX } else { size }.min(self.desc.size - offset);
        Slice { buffer: self.storage.id(), offset: offset.into(), len: len.into() }
    }
}

impl<E: Engine> Device<E> {
    /// Acts on `DISCARD`, where Direct3D does. The bytes stay given up even if the lock then finds no memory.
    #[inline(always)]
    fn apply(&mut self, resource: &Resource, flags: LockFlags) -> Result<()> {
        let asked = flags & (LockFlags::DISCARD | LockFlags::NOOVERWRITE | LockFlags::READONLY) == LockFlags::DISCARD;
        let honoured = resource.desc.pool == Pool::Default && self.processing != VertexProcessing::Software;
        if asked && honoured && !self.needs_reset && !self.habits.reads_after_discard {
            self.manager.discard(&resource.storage)?;
            resource.clip_codes.get().map_or(Ok(()), |codes| self.manager.fill(codes, 0))?;
        }
        Ok(())
    }

    /// `Lock`, for as long as the result borrows the device. It holds the old bytes, whatever the usage.
    #[inline]
    pub fn lock(&mut self, buffer: &impl Buffer, offset: u32, size: u32, flags: LockFlags) -> Result<Lock<'_>> {
        self.apply(buffer.resource(), flags)?;
        Ok(Lock(self.manager.edit(buffer.resource().locked(offset, size))?))
    }

    /// `Lock` with `READONLY`, after which nothing is sent again.
    pub fn lock_read_only(&mut self, buffer: &impl Buffer, offset: u32, size: u32) -> Result<&[u8]> {
        Ok(self.manager.view(buffer.resource().locked(offset, size))?)
    }

    /// `Lock`, copy and `Unlock` in one call, which is the fastest way. The range must lie within the buffer.
    #[inline(always)]
    pub fn write<T: NoUninit>(
        &mut self,
        buffer: &impl Buffer,
        offset: u32,
        data: &[T],
        flags: LockFlags,
    ) -> Result<()> {
        let (resource, len) = (buffer.resource(), size_of_val(data) as u64);
        // A whole write needs no discard, and a refused one must not make one.
        let whole = || len == resource.desc.size.into() && resource.clip_codes.get().is_none();
        if flags.contains(LockFlags::DISCARD) && !whole() && u64::from(offset) + len <= resource.desc.size.into() {
            self.apply(resource, flags)?;
        }
        Ok(self.manager.write(&resource.storage, offset.into(), data)?)
    }

    /// `Lock` as C has it: locks nest, and may be held across draws, which see the bytes written so far.
    ///
    /// # Safety
    /// Use the pointer only within the buffer, only while both the buffer and the device live, and never during a call
    /// on the device or while a [`Lock`] or a read-only lock is held. Write through it only until the buffer's last
    /// [`Self::unlock`], unless [`Habits::writes_after_unlock`](super::Habits::writes_after_unlock) is set.
    pub unsafe fn lock_raw(
        &mut self,
        buffer: &impl Buffer,
        offset: u32,
        size: u32,
        flags: LockFlags,
    ) -> Result<*mut u8> {
        let resource = buffer.resource();
        let mut locks = resource.locks.lock();
        if locks.count == 0 {
            self.apply(resource, flags)?;
        }
        let bytes = self.manager.lend(&resource.storage)?;
        // Direct3D lets a READONLY lock be written where the memory is mapped, and so does the default habit.
        let range = if self.habits.writes_outside_lock { resource.locked(0, 0) } else { resource.locked(offset, size) };
        if !flags.contains(LockFlags::READONLY)
            || (self.habits.writes_outside_lock && resource.desc.pool != Pool::Managed)
        {
            locks.changed = locks.changed.hull(Span::at(range.offset, range.len));
        }
        locks.count = locks.count.saturating_add(1);
        Ok(bytes.cast::<u8>().as_ptr().wrapping_add(offset as usize))
    }

    /// `Unlock`, for [`Self::lock_raw`]. One too many is harmless.
    pub fn unlock(&mut self, buffer: &impl Buffer) -> Result<()> {
        let resource = buffer.resource();
        let mut locks = resource.locks.lock();
        if locks.count == 1 && !self.habits.writes_after_unlock {
            self.manager
                .take_back(resource.storage.slice(locks.changed.start.min(locks.changed.end)..locks.changed.end))?;
            locks.changed = Span::NONE;
        }
        locks.count = locks.count.saturating_sub(1);
        Ok(())
    }
}
