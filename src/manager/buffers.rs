//! Creating, writing and destroying buffers.

use std::ptr::NonNull;

use bytemuck::NoUninit;

use super::Manager;
use crate::buffer::{Buffer, BufferDesc, BufferId, Loader, Slice, Store, Usage, Writer};
use crate::engine::Engine;
use crate::error::{Attempt, Error, Result};

impl<E: Engine> Manager<E> {
    /// Runs `attempt` on one buffer's record.
    #[inline]
    fn run_on<T>(&mut self, id: BufferId, mut attempt: impl FnMut(&mut Store, usize) -> Attempt<T>) -> Result<T> {
        self.run(|store| attempt(store, store.find(id)?))
    }

    /// A buffer of `size` zero bytes. The zeros cost nothing until they are read.
    #[inline]
    pub fn create(&mut self, desc: &BufferDesc, size: u64) -> Result<Buffer> {
        self.run(|store| store.create(desc, size, false).map(|index| store.own(index)))
    }

    /// A buffer that holds `data`.
    #[inline]
    pub fn create_with<T: NoUninit>(&mut self, desc: &BufferDesc, data: &[T]) -> Result<Buffer> {
        self.run(|store| store.create_with(desc, bytemuck::cast_slice(data)).map(|index| store.own(index)))
    }

    /// The same as dropping the buffer, less the lock that a drop takes.
    #[inline]
    pub fn destroy(&mut self, buffer: Buffer) {
        self.store.destroy_owned(buffer);
    }

    /// The buffer's size in bytes.
    pub fn size(&mut self, buffer: impl Into<BufferId>) -> Result<u64> {
        self.run_on(buffer.into(), |store, index| Ok(store.records[index].size))
    }

    /// Writes `data` at byte `offset`. Later draws see it and earlier ones do not, also inside a render pass.
    ///
    /// It costs one copy of `data` (two with a host copy), whatever the buffer's size, and does not wait.
    #[inline(always)]
    pub fn write<T: NoUninit>(&mut self, buffer: impl Into<BufferId>, offset: u64, data: &[T]) -> Result<()> {
        let slice = Slice { buffer: buffer.into(), offset, len: size_of_val(data) as u64 };
        self.run(
            #[inline(always)]
            |store| store.write(store.locate(slice)?.0, offset, bytemuck::cast_slice(data)),
        )
    }

    /// As [`Self::write`], but `produce` puts the bytes straight where they are going.
    #[inline]
    pub fn write_with<T>(&mut self, range: impl Into<Slice>, produce: impl FnOnce(&mut Writer) -> T) -> Result<T> {
        let range = range.into();
        let (to, len) = self.run(|store| {
            let (index, span) = store.locate(range)?;
            Ok((store.overwrite(index, span)?, span.len()))
        })?;
        // SAFETY: the bytes stay valid, and ours alone, while the manager is borrowed.
        Ok(produce(&mut unsafe { Writer::new(to, len as usize) }))
    }

    /// The current bytes, to change in place. The whole range counts as written.
    ///
    /// Unless they are idle in cached memory, the buffer gains a host copy. That waits for the device if the buffer is
    /// not [`readable`](BufferDesc::readable), or if the device wrote these bytes.
    #[inline]
    pub fn edit(&mut self, range: impl Into<Slice>) -> Result<&mut [u8]> {
        let range = range.into();
        let (bytes, len) = self.run(|store| {
            let (index, span) = store.locate(range)?;
            Ok((store.edit(index, span, true)?, span.len()))
        })?;
        // SAFETY: the bytes are initialised, and stay valid and ours alone while the manager is borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(bytes, len as usize) })
    }

    /// Sets every byte of the range to `value`. Nothing is stored on the device until it is read.
    pub fn fill(&mut self, range: impl Into<Slice>, value: u8) -> Result<()> {
        let range = range.into();
        self.run(|store| store.locate(range).and_then(|(index, span)| store.fill(index, span, value)))
    }

    /// Says that the old bytes no longer matter, in constant time. Each becomes zero or one of its older values.
    #[inline]
    pub fn discard(&mut self, buffer: impl Into<BufferId>) -> Result<()> {
        self.run_on(buffer.into(), Store::discard)
    }

    /// Changes the size and keeps the id. The bytes that fit are copied, and new ones are zero.
    pub fn resize(&mut self, buffer: impl Into<BufferId>, size: u64) -> Result<()> {
        self.run_on(buffer.into(), |store, index| store.resize(index, size))
    }

    /// Copies `source` to byte `offset` of `destination`, without ending a pass. The two must not overlap.
    pub fn copy(&mut self, source: impl Into<Slice>, destination: impl Into<BufferId>, offset: u64) -> Result<()> {
        let (source, buffer) = (source.into(), destination.into());
        self.run(|store| {
            let (from, span) = store.locate(source)?;
            let (to, written) = store.locate(Slice { buffer, offset, len: span.len() })?;
            if from == to && span.overlaps(written) {
                return Err(store.unsuitable(to, "cannot be copied onto an overlapping range of itself").into());
            }
            store.copy(from, span, to, offset)
        })
    }

    /// Copies `data` for this frame only, aligned for `usage`. The slice goes stale at [`Self::hand_in`].
    ///
    /// For the source of a copy to an image, pass no usage and [`resolve`](Self::resolve) the slice.
    #[inline]
    pub fn transient<T: NoUninit>(&mut self, usage: Usage, data: &[T]) -> Result<Slice> {
        self.run(|store| store.transient(usage, bytemuck::cast_slice(data)))
    }

    /// Lends the buffer's host copy, as a Direct3D lock does. Until [`Self::take_back`], each draw and read takes the
    /// bytes that it needs at its call.
    ///
    /// The address is a multiple of 16, and never changes. It dangles once the buffer is dropped or resized, or the
    /// manager is dropped. Use it only between calls on the manager, and write through it only during a loan.
    pub fn lend(&mut self, buffer: impl Into<BufferId>) -> Result<NonNull<[u8]>> {
        self.run_on(buffer.into(), Store::lend)
    }

    /// Ends the loan of a buffer, during which `changed` was written. Only what draws read of that is ever sent.
    pub fn take_back(&mut self, changed: impl Into<Slice>) -> Result<()> {
        let changed = changed.into();
        self.run(|store| store.locate(changed).and_then(|(index, span)| store.take_back(index, span)))
    }

    /// Under pressure, managed buffers of lower priority are evicted first. It starts at 0.
    pub fn set_priority(&mut self, buffer: impl Into<BufferId>, priority: u32) -> Result<()> {
        self.run_on(buffer.into(), |store, index| {
            store.set_priority(index, priority);
            Ok(())
        })
    }

    /// Sends the device now what a later draw of the whole buffer would have to, evicted bytes included.
    pub fn preload(&mut self, buffer: impl Into<BufferId>) -> Result<()> {
        self.run_on(buffer.into(), Store::preload)
    }

    /// Drops the device copy of every managed buffer that the device has not written. Draws bring them back.
    pub fn evict_managed(&mut self) {
        self.store.catch_up();
        for index in 0..self.store.records.len() {
            self.store.evict(index);
        }
    }

    /// A way for another thread to create buffers.
    pub fn loader(&mut self) -> Loader {
        self.store.loader()
    }

    /// Whether the buffer has reached its pool's best memory. It draws correctly before that, but may draw more slowly.
    pub fn is_ready(&mut self, buffer: impl Into<BufferId>) -> Result<bool> {
        self.run_on(buffer.into(), |store, index| Ok(store.is_well_placed(index)))
    }

    /// Recreates here a buffer of `old`, whose device may be lost. Managed and system buffers can always be carried,
    /// unless the old device wrote them.
    pub fn carry(&mut self, old: &mut Manager<impl Engine>, buffer: impl Into<BufferId>) -> Result<Buffer> {
        let id = buffer.into();
        old.store.catch_up();
        self.run(|store| store.carry(&old.store, id).map(|index| store.own(index)))
    }

    /// `Err` once any call has met a lost device.
    pub fn status(&self) -> Result<()> {
        if self.store.lost { Err(Error::DeviceLost) } else { Ok(()) }
    }
}
