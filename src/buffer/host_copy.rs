//! A buffer's bytes in RAM, at a stable address.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::Arc;

use super::index_range::IndexRanges;
use crate::error::{Error, Result};
use crate::memory::Budget;
use crate::span::Span;
use crate::span_map::SpanMap;

/// Direct3D promises this much, and it is the most that lets the system allocator hand out untouched zero pages.
const ALIGN: usize = 16;

#[repr(C)]
pub(super) struct HostCopy {
    pub ranges: IndexRanges,
    /// Bytes that the device has written since. All others are current.
    pub stale: SpanMap<()>,
    bytes: NonNull<u8>,
    layout: Layout,
    /// Everything outside is still zero, so clearing costs only what was written.
    touched: Span,
    budget: Arc<Budget>,
}

// SAFETY: it owns its allocation.
unsafe impl Send for HostCopy {}

impl HostCopy {
    /// All zeros.
    pub fn new(size: u64, budget: &Arc<Budget>) -> Result<Box<Self>> {
        let full = Error::OutOfMemory { what: "RAM for host copies", bytes: size };
        let layout = usize::try_from(size.max(1)).ok().and_then(|size| Layout::from_size_align(size, ALIGN).ok());
        let Some(layout) = layout.filter(|layout| budget.take(layout.size() as u64, true)) else { return Err(full) };
        // SAFETY: the size is not zero.
        let Some(bytes) = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) }) else {
            budget.give_back(layout.size() as u64);
            return Err(full);
        };
        let (ranges, stale) = Default::default();
        Ok(Box::new(Self { ranges, stale, bytes, layout, touched: Span::NONE, budget: budget.clone() }))
    }

    /// Does not borrow the bytes, so it may be lent.
    #[inline]
    pub fn pointer(&self) -> NonNull<u8> {
        self.bytes
    }

    #[inline]
    pub fn get(&self, span: Span) -> &[u8] {
        assert!(span.start <= span.end && span.end <= self.layout.size() as u64);
        // SAFETY: the span is within the initialised allocation, and a borrower writes only between our calls.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().add(span.start as usize), span.len() as usize) }
    }

    /// For the caller to bring `span` up to date.
    #[inline]
    pub fn get_mut(&mut self, span: Span) -> &mut [u8] {
        assert!(span.start <= span.end && span.end <= self.layout.size() as u64);
        self.touch(span);
        self.stale.remove(span);
        // SAFETY: as in `get`.
        unsafe { std::slice::from_raw_parts_mut(self.bytes.as_ptr().add(span.start as usize), span.len() as usize) }
    }

    #[inline]
    pub fn touch(&mut self, span: Span) {
        self.touched = self.touched.hull(span);
    }

    pub fn fill(&mut self, span: Span, value: u8) {
        self.stale.remove(span);
        let differing = if value == 0 { span.clip(self.touched) } else { span };
        if !differing.is_empty() {
            self.get_mut(differing).fill(value);
        }
        if value == 0 && span.contains(self.touched) {
            self.touched = Span::NONE;
        }
    }

    #[inline]
    pub fn is_current(&self, span: Span) -> bool {
        self.stale.first_in(span).is_none()
    }

    #[inline]
    pub fn outdate(&mut self, span: Span) {
        self.ranges.outdate(span);
    }
}

impl Drop for HostCopy {
    fn drop(&mut self) {
        self.budget.give_back(self.layout.size() as u64);
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.bytes.as_ptr(), self.layout) };
    }
}
