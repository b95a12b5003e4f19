//! The kinds of device that an [`Imitation`](super::Imitation) can pretend to be.

use ash::vk::{self, MemoryPropertyFlags as Flags};

/// A layout of memory heaps and types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Profile {
    /// An integrated GPU: one heap, all of it mapped and cached.
    Unified,
    /// A discrete card whose video memory is all mappable, and slow to read.
    Rebar,
    /// A discrete card with a 256 MiB mappable window, and a transfer queue.
    Discrete,
    /// Mapped memory that needs flushing. Bytes that were not flushed or invalidated really are stale.
    Noncoherent,
}

impl Profile {
    /// Every profile.
    pub const ALL: [Self; 4] = [Self::Unified, Self::Rebar, Self::Discrete, Self::Noncoherent];

    /// The strictest that Vulkan allows, for atoms and for descriptors' offsets.
    pub(super) const STRICT_ALIGNMENT: u64 = 256;

    pub(super) fn memory(self) -> vk::PhysicalDeviceMemoryProperties {
        const GIB: u64 = 1 << 30;
        let (local, mapped, cached) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE, Flags::HOST_CACHED);
        let coherent = mapped | Flags::HOST_COHERENT;
        let card = |window| [(0, local), (1, coherent), (1, coherent | cached), (window, local | coherent)];
        let (heaps, types): (&[u64], &[(u32, Flags)]) = match self {
            Self::Unified => (&[8 * GIB], &[(0, local | coherent | cached)]),
            Self::Rebar => (&[4 * GIB, 8 * GIB], &card(0)),
            Self::Discrete => (&[4 * GIB, 8 * GIB, GIB / 4], &card(2)),
            // Vulkan demands one coherent type. It is kept too small to be chosen.
            Self::Noncoherent => {
                (&[4 * GIB, 8 * GIB, 1 << 20], &[(1, mapped | cached), (0, local | mapped | cached), (2, coherent)])
            }
        };
        let mut memory = vk::PhysicalDeviceMemoryProperties {
            memory_heap_count: heaps.len() as u32,
            memory_type_count: types.len() as u32,
            ..Default::default()
        };
        memory.memory_heaps.iter_mut().zip(heaps).for_each(|(heap, size)| heap.size = *size);
        for (kind, &(heap_index, property_flags)) in memory.memory_types.iter_mut().zip(types) {
            *kind = vk::MemoryType { heap_index, property_flags };
            if property_flags.contains(local) {
                memory.memory_heaps[heap_index as usize].flags = vk::MemoryHeapFlags::DEVICE_LOCAL;
            }
        }
        memory
    }
}

/// Whether every Vulkan device can fetch vertices in `format`.
pub(super) fn is_required_vertex_format(format: vk::Format) -> bool {
    let name = format!("{format:?}");
    let (layout, kind) = name.split_once('_').unwrap_or_default();
    match layout {
        "R8" | "R8G8" | "R8G8B8A8" | "A8B8G8R8" | "R16" | "R16G16" | "R16G16B16A16" => {
            !kind.contains("SCALED") && !kind.contains("SRGB")
        }
        "B8G8R8A8" | "A2B10G10R10" => kind.starts_with("UNORM"),
        _ => layout.starts_with("R32"),
    }
}
