//! General and indexed binding points.

use super::ErrorCode::{InvalidEnum, InvalidOperation, InvalidValue};
use super::{Buffer, Context, Result, Target, UNIFORM_BUFFER_OFFSET_ALIGNMENT, unsigned};
use crate::{Engine, Slice};

#[derive(Clone, Copy, Default)]
pub(super) struct Indexed {
    pub buffer: Option<u32>,
    start: u64,
    /// 0 for the whole buffer, whatever its size becomes.
    size: u64,
}

/// What `getIndexedParameter` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexedBinding {
    /// `*_BINDING`
    pub buffer: Option<Buffer>,
    /// `*_START`
    pub start: u64,
    /// `*_SIZE`; 0 after `bind_buffer_base`.
    pub size: u64,
}

impl Target {
    #[inline]
    fn slot(self) -> usize {
        match self {
            Self::Array => 0,
            Self::ElementArray => 1,
            Self::CopyRead => 2,
            Self::CopyWrite => 3,
            Self::PixelPack => 4,
            Self::PixelUnpack => 5,
            Self::TransformFeedback => 6,
            Self::Uniform => 7,
        }
    }
}

impl<E: Engine> Context<E> {
    #[inline(always)]
    pub(super) fn bound(&self, target: Target) -> Result<Option<u32>> {
        InvalidEnum.unless(target.slot() < 2 || self.is_2(), "the target needs WebGL 2")?;
        Ok(if target == Target::ElementArray { self.arrays[self.array].elements } else { self.bindings[target.slot()] })
    }

    /// The buffer on `target`, which must be one that can be read and written now.
    #[inline(always)]
    pub(super) fn accessible(&self, target: Target) -> Result<u32> {
        let slot = self.bound(target)?.ok_or_else(|| InvalidOperation.because("no buffer is bound to the target"))?;
        self.refuse_feedback_conflict(slot).map(|()| slot)
    }

    #[inline]
    pub(super) fn refuse_feedback_conflict(&self, slot: u32) -> Result<()> {
        let conflict = self.has_feedback && self.is_in_feedback_conflict(slot);
        InvalidOperation.unless(!conflict, "the buffer is bound for transform feedback and for something else")
    }

    #[inline(never)]
    fn is_in_feedback_conflict(&self, slot: u32) -> bool {
        let general = self.bindings.iter().enumerate().filter(|(at, _)| *at != Target::TransformFeedback.slot());
        let elsewhere = general.map(|(_, bound)| *bound).chain(self.uniform_bindings.iter().map(|bound| bound.buffer));
        self.feedback_bindings.iter().any(|bound| bound.buffer == Some(slot))
            && elsewhere.flatten().chain(self.arrays[self.array].buffers()).any(|bound| bound == slot)
    }

    /// `bindBuffer`.
    #[inline(always)]
    pub fn bind_buffer(&mut self, target: Target, buffer: Option<Buffer>) -> Result<()> {
        let old = self.bound(target)?;
        if let Some(Buffer(name)) = buffer {
            let object = self.buffers.get(name).filter(|object| !object.deleted);
            let object =
                object.ok_or_else(|| InvalidOperation.because("the buffer is deleted, or is another context's"))?;
            let for_indices = target == Target::ElementArray;
            match object.holds_indices {
                None => self.buffers[name.slot].holds_indices = Some(for_indices),
                Some(holds_indices) => InvalidOperation.unless(
                    holds_indices == for_indices || matches!(target, Target::CopyRead | Target::CopyWrite),
                    "a buffer holds either indices or other data, for life",
                )?,
            }
        }
        let new = buffer.map(|buffer| buffer.0.slot);
        if target == Target::ElementArray {
            self.arrays[self.array].elements = new;
            self.reattach(old, new);
        } else {
            self.bindings[target.slot()] = new;
        }
        Ok(())
    }

    /// `getParameter` of the target's binding.
    pub fn buffer_binding(&self, target: Target) -> Result<Option<Buffer>> {
        Ok(self.bound(target)?.map(|slot| Buffer(self.buffers.name(slot))))
    }

    fn indexed(&self, target: Target, index: u32) -> Result<&Indexed> {
        self.need_2()?;
        let bindings = match target {
            Target::Uniform => &self.uniform_bindings[..],
            Target::TransformFeedback => &self.feedback_bindings,
            _ => return Err(InvalidEnum.because("the target has no indexed bindings")),
        };
        bindings.get(index as usize).ok_or_else(|| InvalidValue.because("there is no binding with that index"))
    }

    /// `bindBufferBase`.
    pub fn bind_buffer_base(&mut self, target: Target, index: u32, buffer: Option<Buffer>) -> Result<()> {
        self.bind_indexed(target, index, buffer, 0, 0)
    }

    /// `bindBufferRange`. The range is checked against the buffer when it is used.
    pub fn bind_buffer_range(
        &mut self,
        target: Target,
        index: u32,
        buffer: Option<Buffer>,
        offset: i64,
        size: i64,
    ) -> Result<()> {
        self.indexed(target, index)?;
        let (start, size): (u64, u64) = (unsigned(offset)?, unsigned(size)?);
        if buffer.is_none() {
            return self.bind_indexed(target, index, None, 0, 0);
        }
        let aligned = match target {
            Target::Uniform => start.is_multiple_of(UNIFORM_BUFFER_OFFSET_ALIGNMENT.into()),
            _ => (start | size).is_multiple_of(4),
        };
        InvalidValue.unless(aligned && size > 0, "the range is empty or misaligned")?;
        self.bind_indexed(target, index, buffer, start, size)
    }

    fn bind_indexed(
        &mut self,
        target: Target,
        index: u32,
        buffer: Option<Buffer>,
        start: u64,
        size: u64,
    ) -> Result<()> {
        self.indexed(target, index)?;
        self.bind_buffer(target, buffer)?;
        let binding = Indexed { buffer: buffer.map(|buffer| buffer.0.slot), start, size };
        if target == Target::Uniform {
            self.uniform_bindings[index as usize] = binding;
        } else {
            self.feedback_bindings[index as usize] = binding;
            self.has_feedback = self.feedback_bindings.iter().any(|binding| binding.buffer.is_some());
        }
        if let Some(slot) = binding.buffer {
            self.buffers[slot].was_indexed = true;
        }
        Ok(())
    }

    /// `getIndexedParameter`.
    pub fn indexed_binding(&self, target: Target, index: u32) -> Result<IndexedBinding> {
        let &Indexed { buffer, start, size } = self.indexed(target, index)?;
        Ok(IndexedBinding { buffer: buffer.map(|slot| Buffer(self.buffers.name(slot))), start, size })
    }

    /// The bytes on a general binding, such as a pixel one, for [`Manager::resolve`](crate::Manager::resolve) or
    /// [`on_device`](crate::Manager::on_device). The id lasts until the next `buffer_data` or deletion.
    pub fn bound_buffer(&self, target: Target) -> Result<crate::BufferId> {
        Ok(self.storage(self.accessible(target)?))
    }

    /// The same for a uniform or transform feedback binding, cut short where its buffer ends.
    #[inline]
    pub fn bound_range(&self, target: Target, index: u32) -> Result<Slice> {
        let &Indexed { buffer, start, size } = self.indexed(target, index)?;
        let slot = buffer.ok_or_else(|| InvalidOperation.because("no buffer is bound at that index"))?;
        self.refuse_feedback_conflict(slot)?;
        let whole = self.buffers[slot].size;
        Ok(self.storage(slot).slice(start.min(whole)..if size == 0 { whole } else { whole.min(start + size) }))
    }

    #[inline]
    pub(super) fn unbind_everywhere(&mut self, slot: u32) {
        self.bindings.iter_mut().filter(|bound| **bound == Some(slot)).for_each(|bound| *bound = None);
        if self.buffers[slot].was_indexed {
            let indexed = self.uniform_bindings.iter_mut().chain(&mut self.feedback_bindings);
            indexed.filter(|bound| bound.buffer == Some(slot)).for_each(|bound| *bound = Indexed::default());
        }
        if self.buffers[slot].attachments > 0 {
            self.buffers[slot].attachments -= self.arrays[self.array].detach(slot);
        }
    }
}
