//! Copies on the host.

use std::num::NonZero;
use std::sync::LazyLock;

/// Past this a copy would only flush the caches, so it bypasses them.
const STREAM_FROM: usize = 1 << 20;
/// Past this a copy takes long enough to repay waking other threads.
const SHARE_FROM: usize = 4 << 20;
/// More threads than this would only queue for the memory bus.
const MOST_WORKERS: usize = 4;

/// Threads for large jobs, started by the first one. Our own, so that no write waits behind an engine's rayon jobs.
pub(crate) fn workers() -> Option<&'static rayon::ThreadPool> {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_WORKERS);
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("stevedore-{n}"));
        (threads > 1).then(|| builder.build().ok()).flatten()
    });
    POOL.as_ref()
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline]
pub(crate) unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's duty.
    unsafe { if len < STREAM_FROM { to.copy_from_nonoverlapping(from, len) } else { copy_large(from, to, len) } }
}

/// As [`copy_bytes`], to memory that the host will not read again soon and probably has not cached.
///
/// # Safety
/// `to` has room for `bytes`, and does not overlap them.
#[inline(always)]
pub(crate) unsafe fn copy_to_device(bytes: &[u8], to: *mut u8) {
    // SAFETY: the caller's duty; a prefetch touches nothing.
    unsafe {
        // Stores miss the cache one after another, while prefetches miss side by side.
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(to.cast());
        let (from, len) = (bytes.as_ptr(), bytes.len());
        if (32..=64).contains(&len) {
            // A few vertices or a matrix: two overlapping moves cost less than a call.
            to.copy_from_nonoverlapping(from, 32);
            to.add(len - 32).copy_from_nonoverlapping(from.add(len - 32), 32);
        } else {
            copy_bytes(from, to, len);
        }
    }
}

#[inline(never)]
unsafe fn copy_large(from: *const u8, to: *mut u8, len: usize) {
    let Some(pool) = (len >= SHARE_FROM).then(workers).flatten() else {
        // SAFETY: the caller's duty.
        return unsafe { stream(from, to, len) };
    };
    use rayon::prelude::*;
    let (from, to) = (from.expose_provenance(), to.expose_provenance());
    let copy_part = |part: usize| {
        let at = part * STREAM_FROM;
        let (from, to) = (std::ptr::with_exposed_provenance(from + at), std::ptr::with_exposed_provenance_mut(to + at));
        // SAFETY: the parts are disjoint, lie within the caller's ranges, and end before `install` returns.
        unsafe { stream(from, to, STREAM_FROM.min(len - at)) }
    };
    pool.install(|| (0..len.div_ceil(STREAM_FROM)).into_par_iter().for_each(copy_part));
}

/// Copies past the caches, on the calling thread alone.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub(crate) unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has AVX; the rest is the caller's duty.
        return unsafe { stream_avx(from, to, len) };
    }
    // SAFETY: the caller's duty.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn stream_avx(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    let head = to.align_offset(64).min(len);
    let tail = head + (len - head) / 64 * 64;
    // SAFETY: all three parts lie within `len`, the streamed part is aligned, and the fence orders its stores.
    unsafe {
        to.copy_from_nonoverlapping(from, head);
        for at in (head..tail).step_by(32) {
            _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
        }
        _mm_sfence();
        to.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
    }
}
