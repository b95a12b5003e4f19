//! The one table that turns a pool into memory types.

use ash::vk::{self, MemoryPropertyFlags as Flags};

/// Where a buffer first lives. It is a hint: every call works in every pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Pool {
    /// Video memory, for bytes that seldom change.
    #[default]
    DeviceLocal,
    /// Video memory with a master copy in RAM: it can be evicted, and survives device loss.
    Managed,
    /// Mapped memory, for bytes that change every frame.
    HostVisible,
    /// Cached host memory, for bytes that the device writes and the host reads.
    Readback,
    /// Plain RAM. A draw stages the bytes that it reads.
    System,
    /// Ours: writes on their way to the device. No buffer can be created here.
    Staging,
    /// Ours: spans that the device assembles for a draw. No buffer can be created here.
    Windows,
}

impl Pool {
    /// Every pool, in the order of reports.
    pub const ALL: [Self; 7] = [
        Self::DeviceLocal,
        Self::Managed,
        Self::HostVisible,
        Self::Readback,
        Self::System,
        Self::Staging,
        Self::Windows,
    ];
}

/// A heap below this could not hold a few blocks, so it is a last resort.
const TINY_HEAP: u64 = 64 << 20;

/// The memory types among `allowed` that can serve `pool`, best first.
pub(crate) fn rank(pool: Pool, memory: &vk::PhysicalDeviceMemoryProperties, allowed: u32) -> Vec<u32> {
    let ordinary = Flags::DEVICE_LOCAL | Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
    let video_heaps =
        memory.memory_heaps_as_slice().iter().filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let video_size = video_heaps.map(|heap| heap.size).max().unwrap_or(0);
    let faults = |index: u32| {
        let kind = memory.memory_types[index as usize];
        let heap_size = memory.memory_heaps[kind.heap_index as usize].size;
        let [local, mapped, coherent, cached] =
            [Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE, Flags::HOST_COHERENT, Flags::HOST_CACHED]
                .map(|flag| kind.property_flags.contains(flag));
        // Without resizable BAR only a small window on video memory is mappable. Dynamic buffers need it most.
        let bar = local && mapped && heap_size < video_size;
        let tiny = heap_size < TINY_HEAP;
        let faults = match pool {
            Pool::DeviceLocal | Pool::Managed => [tiny, bar, !local, !mapped, !coherent, !cached],
            Pool::Windows => [tiny, bar, !local, mapped, false, false],
            Pool::HostVisible if mapped => [tiny, !local, !coherent, !cached, false, false],
            Pool::Readback if mapped => [tiny, !cached, local, !coherent, false, false],
            Pool::Staging if mapped => [tiny, local, !coherent, cached, false, false],
            _ => return None,
        };
        (allowed >> index & 1 == 1 && ordinary.contains(kind.property_flags)).then_some((faults, index))
    };
    let mut types: Vec<_> = (0..memory.memory_type_count).filter_map(faults).collect();
    types.sort_unstable();
    types.into_iter().map(|(_, index)| index).collect()
}
