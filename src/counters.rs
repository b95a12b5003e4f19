//! Running totals of work done and slow paths taken.

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Totals since the manager was created. Subtract two readings to get a frame's.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl std::ops::Sub for Counters {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($name: self.$name - earlier.$name,)* }
            }
        }

        impl std::ops::Add for Counters {
            type Output = Self;

            fn add(self, more: Self) -> Self {
                Self { $($name: self.$name + more.$name,)* }
            }
        }
    };
}

counters! {
    /// Batches handed in, cuts included.
    batches,
    /// Draws recorded.
    draws,
    /// Draws that shared a command with the one before.
    merged_draws,
    /// Vertex and index bind commands.
    binds,
    /// Times that the engine was asked for a pipeline.
    pipeline_requests,
    /// Bytes that callers wrote.
    bytes_written,
    /// Bytes that the host put in the staging ring.
    bytes_staged,
    /// Bytes that the device copied or filled for us.
    bytes_copied,
    /// Regions of copy and fill commands.
    copy_regions,
    /// Compute dispatches: scattered writes, conversions and vertex processing.
    dispatches,
    /// Pipeline barriers.
    barriers,
    /// Writes over bytes that the open batch had used.
    overlays,
    /// Spans assembled because they mixed old and new bytes, or lay where they could not be bound.
    windows,
    /// Bytes in those spans.
    window_bytes,
    /// Times that a buffer took new storage because the device was still using the old.
    renames,
    /// Ranges of vertices or indices converted for a device that lacks their form.
    conversions,
    /// Frames handed in early.
    cuts,
    /// Times that we waited for the device.
    waits,
    /// Blocks of Vulkan memory allocated by the manager.
    blocks_created,
    /// Blocks given back.
    blocks_freed,
    /// Buffers placed outside their pool's first choice of memory.
    fallbacks,
    /// Managed buffers that lost their device copy.
    evictions,
    /// Buffers moved by compaction, or to memory that suits them better.
    moves,
}
