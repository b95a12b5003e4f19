//! Write-only access to bytes that may be slow to read, and may still hold another buffer's data.

use std::marker::PhantomData;

use bytemuck::NoUninit;

use crate::memory::copy_bytes;

/// Fills a range from its start. Whatever is left unwritten becomes zero.
pub struct Writer<'a> {
    next: *mut u8,
    remaining: usize,
    bytes: PhantomData<&'a mut [u8]>,
}

impl Writer<'_> {
    /// # Safety
    /// `len` bytes at `start` are valid for writing, and nothing else uses them while the writer lives.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { next: start, remaining: len, bytes: PhantomData }
    }

    /// Bytes not yet written.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// Appends one value, and says whether it fitted. If not, nothing is written.
    #[inline]
    pub fn push<T: NoUninit>(&mut self, value: T) -> bool {
        self.extend(&[value])
    }

    /// Appends values, and says whether they fitted. If not, nothing is written.
    #[inline]
    pub fn extend<T: NoUninit>(&mut self, values: &[T]) -> bool {
        let len = size_of_val(values);
        let fits = len <= self.remaining;
        if fits {
            // SAFETY: there is room, and the values have no padding.
            unsafe { copy_bytes(values.as_ptr().cast(), self.next, len) };
            (self.next, self.remaining) = (self.next.wrapping_add(len), self.remaining - len);
        }
        fits
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.remaining > 0 {
            // SAFETY: these are the range's last bytes.
            unsafe { self.next.write_bytes(0, self.remaining) };
        }
    }
}
