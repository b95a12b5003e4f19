//! Writing, copying and reading buffers.

use std::ops::Range;

use bytemuck::{NoUninit, Pod};

use super::ErrorCode::{self, InvalidEnum, InvalidOperation, InvalidValue};
use super::{BufferUsage, Context, Error, Result, Target, unsigned};
use crate::{BufferDesc, Engine, Slice, Ticket, Usage};

/// The part of an array of `len` elements that WebGL 2's `srcOffset` or `dstOffset`, and `length`, select.
/// A length of 0 means the rest. Index the array with the result before passing it.
pub fn element_range(len: usize, offset: u64, length: u32) -> Result<Range<usize>> {
    let end = if length == 0 { Some(len as u64) } else { offset.checked_add(length.into()) };
    let end = end.filter(|end| offset <= *end && *end <= len as u64);
    end.map(|end| offset as usize..end as usize)
        .ok_or_else(|| InvalidValue.because("the range passes the end of the array"))
}

impl<E: Engine> Context<E> {
    /// `bufferData` with bytes.
    #[inline]
    pub fn buffer_data<T: NoUninit>(&mut self, target: Target, data: &[T], usage: BufferUsage) -> Result<()> {
        self.specify(target, size_of_val(data) as u64, Some(bytemuck::cast_slice(data)), usage)
    }

    /// `bufferData` with a size. The zeros cost nothing until they are read.
    pub fn buffer_data_size(&mut self, target: Target, size: i64, usage: BufferUsage) -> Result<()> {
        self.specify(target, unsigned(size)?, None, usage)
    }

    #[inline]
    fn specify(&mut self, target: Target, size: u64, data: Option<&[u8]>, usage: BufferUsage) -> Result<()> {
        let for_drawing = matches!(usage, BufferUsage::StaticDraw | BufferUsage::DynamicDraw | BufferUsage::StreamDraw);
        InvalidEnum.unless(for_drawing || self.is_2(), "the usage needs WebGL 2")?;
        let slot = self.accessible(target)?;
        let (object, manager) = (&mut self.buffers[slot], &mut self.manager);
        let same = object.size == size && object.usage.is_some_and(|old| old.pool() == usage.pool());
        match (object.storage.as_ref().filter(|_| same), data) {
            (Some(storage), Some(data)) => manager.write(storage, 0, data)?,
            (Some(storage), None) => manager.fill(storage, 0)?,
            (None, _) => {
                let uses =
                    if object.holds_indices == Some(true) { Usage::INDEX } else { Usage::VERTEX | Usage::UNIFORM };
                let desc = BufferDesc::new(uses).pool(usage.pool());
                let storage = match data {
                    Some(data) => manager.create_with(&desc, data),
                    None => manager.create(&desc, size),
                };
                let storage = storage.map_err(|cause| match cause {
                    crate::Error::TooLarge { .. } => Error { code: ErrorCode::OutOfMemory, cause },
                    cause => cause.into(),
                })?;
                if let Some(old) = object.storage.replace(storage) {
                    manager.destroy(old);
                }
            }
        }
        (object.size, object.usage) = (size, Some(usage));
        Ok(())
    }

    /// The `len` bytes at `offset` of the buffer on `target`.
    #[inline(always)]
    fn range(&self, target: Target, offset: i64, len: u64) -> Result<Slice> {
        let (slot, offset): (_, u64) = (self.accessible(target)?, unsigned(offset)?);
        InvalidValue.unless(offset + len <= self.buffers[slot].size, "the range passes the end of the buffer")?;
        Ok(Slice { buffer: self.storage(slot), offset, len })
    }

    /// `bufferSubData`.
    #[inline(always)]
    pub fn buffer_sub_data<T: NoUninit>(&mut self, target: Target, offset: i64, data: &[T]) -> Result<()> {
        let range = self.range(target, offset, size_of_val(data) as u64)?;
        Ok(self.manager.write(range.buffer, range.offset, data)?)
    }

    /// `copyBufferSubData`.
    pub fn copy_buffer_sub_data(
        &mut self,
        read: Target,
        write: Target,
        read_offset: i64,
        write_offset: i64,
        size: i64,
    ) -> Result<()> {
        self.need_2()?;
        let size = unsigned(size)?;
        let (from, to) = (self.range(read, read_offset, size)?, self.range(write, write_offset, size)?);
        let [source, destination] =
            [self.accessible(read)?, self.accessible(write)?].map(|slot| self.buffers[slot].holds_indices);
        InvalidOperation.unless(source == destination, "indices and other data cannot be copied to each other")?;
        InvalidValue
            .unless(from.buffer != to.buffer || from.offset.abs_diff(to.offset) >= size, "the ranges overlap")?;
        Ok(self.manager.copy(from, to.buffer, to.offset)?)
    }

    /// `getBufferSubData`. It waits if only the device has the bytes.
    pub fn get_buffer_sub_data<T: Pod>(&mut self, target: Target, offset: i64, out: &mut [T]) -> Result<()> {
        self.need_2()?;
        let range = self.range(target, offset, size_of_val(out) as u64)?;
        Ok(self.manager.read(range.buffer, range.offset, out)?)
    }

    /// `getBufferSubData` with no wait. Give the ticket to [`Manager::redeem`](crate::Manager::redeem).
    pub fn get_buffer_sub_data_later(&mut self, target: Target, offset: i64, size: i64) -> Result<Ticket> {
        self.need_2()?;
        let range = self.range(target, offset, unsigned(size)?)?;
        Ok(self.manager.read_later(range)?)
    }

    /// `getBufferParameter`: `BUFFER_SIZE` and `BUFFER_USAGE`.
    pub fn get_buffer_parameters(&self, target: Target) -> Result<(u64, BufferUsage)> {
        let slot = self.bound(target)?.ok_or_else(|| InvalidOperation.because("no buffer is bound to the target"))?;
        Ok((self.buffers[slot].size, self.buffers[slot].usage.unwrap_or(BufferUsage::StaticDraw)))
    }
}
