//! Blocks of Vulkan memory, one `VkBuffer` each, and the budgets that they count against. Shared with loaders.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc};
use gpu_allocator::{AllocationError, MemoryLocation};
use parking_lot::Mutex;

use super::pool::{Pool, rank};
use crate::config::Config;
use crate::device::{Device, Features};
use crate::error::{Error, Result};
use crate::span::Span;

/// Names one `VkBuffer` of ours, and is never reused. Cache descriptor sets by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct BlockId(u64);

/// Buffers leave an eighth of a budget, up to this, so that a full heap can still be written and read.
const HEADROOM: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct Budget {
    pub limit: AtomicU64,
    pub reserved: AtomicU64,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { limit: limit.into(), reserved: 0.into() }
    }

    pub fn take(&self, bytes: u64, use_headroom: bool) -> bool {
        let limit = self.limit.load(Relaxed);
        let limit = if use_headroom { limit } else { limit - HEADROOM.min(limit / 8) };
        self.reserved.fetch_update(Relaxed, Relaxed, |held| held.checked_add(bytes).filter(|sum| *sum <= limit)).is_ok()
    }

    pub fn give_back(&self, bytes: u64) {
        self.reserved.fetch_sub(bytes, Relaxed);
    }
}

pub(crate) struct Heaps {
    pub device: Arc<Device>,
    pub properties: vk::PhysicalDeviceMemoryProperties,
    pub budgets: Vec<Budget>,
    pub total: Budget,
    /// The most that `total` has held.
    pub peak: AtomicU64,
    chosen_budgets: Vec<(u32, u64)>,
    types: [Vec<u32>; Pool::ALL.len()],
    families: Vec<u32>,
    allocator: Mutex<Allocator>,
}

impl Heaps {
    pub fn new(device: Arc<Device>, config: &Config) -> Result<Self> {
        let info = &device.info;
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: info.instance.clone(),
            device: info.device.clone(),
            physical_device: info.physical,
            debug_settings: Default::default(),
            buffer_device_address: device.caps.has(Features::DEVICE_ADDRESS),
            allocation_sizes: Default::default(),
        });
        let mut families = info.other_families.clone();
        families.extend(info.transfer_queue.map(|(_, family)| family).into_iter().chain([info.queue_family]));
        families.sort_unstable();
        families.dedup();
        // SAFETY: a `Device` holds live handles.
        let properties = unsafe { info.instance.get_physical_device_memory_properties(info.physical) };
        let mut heaps = Self {
            budgets: properties.memory_heaps_as_slice().iter().map(|_| Budget::default()).collect(),
            total: Budget::new(config.budget),
            peak: 0.into(),
            chosen_budgets: config.heap_budgets.clone(),
            types: Default::default(),
            allocator: Mutex::new(allocator.map_err(|_| Error::Invalid("the physical device is null"))?),
            families,
            properties,
            device,
        };
        // Buffers with the same usage accept the same memory types, whatever their size.
        let (probe, needs) = heaps.create_buffer(1)?;
        // SAFETY: nothing has used it.
        unsafe { heaps.device.destroy_buffer(probe, None) };
        heaps.types = Pool::ALL.map(|pool| rank(pool, &properties, needs.memory_type_bits));
        heaps.refresh_budgets();
        Ok(heaps)
    }

    pub fn types(&self, pool: Pool) -> &[u32] {
        &self.types[pool as usize]
    }

    pub fn flags(&self, kind: u32) -> Flags {
        self.properties.memory_types[kind as usize].property_flags
    }

    pub fn heap_of(&self, kind: u32) -> usize {
        self.properties.memory_types[kind as usize].heap_index as usize
    }

    pub fn refresh_budgets(&self) {
        let mut reported = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        if self.device.caps.has(Features::MEMORY_BUDGET) {
            let info = &self.device.info;
            let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut reported);
            // SAFETY: the handles are live, and the extension is enabled.
            unsafe { info.instance.get_physical_device_memory_properties2(info.physical, &mut chain) };
        }
        for (heap, budget) in self.budgets.iter().enumerate() {
            let others = reported.heap_usage[heap].saturating_sub(budget.reserved.load(Relaxed));
            let limit = match self.chosen_budgets.iter().find(|chosen| chosen.0 as usize == heap) {
                Some(&(_, bytes)) => bytes,
                None if reported.heap_budget[heap] > 0 => reported.heap_budget[heap].saturating_sub(others),
                None => self.properties.memory_heaps[heap].size / 5 * 4,
            };
            budget.limit.store(limit, Relaxed);
        }
    }

    fn create_buffer(&self, size: u64) -> Result<(vk::Buffer, vk::MemoryRequirements)> {
        let mut usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST | self.device.info.extra_usage;
        usage |= Usage::VERTEX_BUFFER | Usage::INDEX_BUFFER | Usage::INDIRECT_BUFFER;
        usage |= Usage::UNIFORM_BUFFER | Usage::STORAGE_BUFFER;
        if self.device.caps.has(Features::DEVICE_ADDRESS) {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        let mut info = vk::BufferCreateInfo::default().size(size).usage(usage);
        if self.families.len() > 1 {
            info = info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(&self.families);
        }
        // SAFETY: the size is above zero, the families are distinct, and the usage needs only enabled features.
        unsafe {
            let buffer = self.device.create_buffer(&info, None)?;
            Ok((buffer, self.device.get_buffer_memory_requirements(buffer)))
        }
    }

    /// `None` if a budget or the driver has no room.
    pub fn block(self: &Arc<Self>, kind: u32, size: u64, use_headroom: bool, name: &str) -> Result<Option<Block>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        if !self.total.take(size, use_headroom) {
            return Ok(None);
        }
        if !self.budgets[self.heap_of(kind)].take(size, use_headroom) {
            self.total.give_back(size);
            return Ok(None);
        }
        let mut block = Block {
            id: BlockId(NEXT_ID.fetch_add(1, Relaxed)),
            buffer: vk::Buffer::null(),
            mapped: std::ptr::null_mut(),
            coherent: self.flags(kind).contains(Flags::HOST_COHERENT),
            cached: self.flags(kind).contains(Flags::HOST_CACHED),
            size,
            kind,
            allocation: None,
            heaps: self.clone(),
        };
        match block.allocate(name) {
            Ok(()) => {
                self.peak.fetch_max(self.total.reserved.load(Relaxed), Relaxed);
                Ok(Some(block))
            }
            Err(Error::Vulkan(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Dropping a block frees it, so its owner must know that the device is done with it.
pub(crate) struct Block {
    pub id: BlockId,
    pub buffer: vk::Buffer,
    /// Null unless the memory is host-visible.
    pub mapped: *mut u8,
    pub coherent: bool,
    pub cached: bool,
    /// A multiple of the non-coherent atom.
    pub size: u64,
    /// The memory type.
    pub kind: u32,
    allocation: Option<Allocation>,
    heaps: Arc<Heaps>,
}

// SAFETY: `mapped` is valid on every thread, and each range of it has one owner.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn allocate(&mut self, name: &str) -> Result<()> {
        let (buffer, needs) = self.heaps.create_buffer(self.size)?;
        self.buffer = buffer;
        // `Unknown` with a single bit is the only way to make gpu-allocator take the type that we chose.
        let allocation = self.heaps.allocator.lock().allocate(&AllocationCreateDesc {
            name,
            requirements: needs.memory_type_bits(1 << self.kind),
            location: MemoryLocation::Unknown,
            linear: true,
            allocation_scheme: AllocationScheme::DedicatedBuffer(buffer),
        });
        let allocation = self.allocation.insert(allocation.map_err(|error| match error {
            AllocationError::OutOfMemory => vk::Result::ERROR_OUT_OF_DEVICE_MEMORY,
            // It reports host exhaustion and failed mappings only as text.
            _ => vk::Result::ERROR_OUT_OF_HOST_MEMORY,
        })?);
        self.mapped = allocation.mapped_ptr().map_or(std::ptr::null_mut(), |pointer| pointer.as_ptr().cast());
        let device = &self.heaps.device;
        // SAFETY: the memory was allocated for this buffer alone, and is freed only after it.
        unsafe { device.bind_buffer_memory(buffer, allocation.memory(), 0) }?;
        if let (Some(debug), Ok(name)) = (&device.debug, CString::new(format!("stevedore {name}"))) {
            let info = vk::DebugUtilsObjectNameInfoEXT::default().object_handle(buffer).object_name(&name);
            // SAFETY: no other thread knows the buffer yet.
            unsafe { debug.set_debug_utils_object_name(&info) }?;
        }
        Ok(())
    }

    /// The whole atoms around `span`, for a flush or an invalidation.
    pub fn atoms(&self, span: Span) -> vk::MappedMemoryRange<'static> {
        let span = span.outer(self.heaps.device.caps.atom);
        // SAFETY: the handle is only flushed and invalidated, never freed or mapped again.
        let memory = self.allocation.as_ref().map(|allocation| unsafe { allocation.memory() });
        vk::MappedMemoryRange::default().memory(memory.unwrap_or_default()).offset(span.start).size(span.len())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the device is done with it (see the type); a null buffer is ignored.
        unsafe { self.heaps.device.destroy_buffer(self.buffer, None) };
        if let Some(Err(error)) = self.allocation.take().map(|allocation| self.heaps.allocator.lock().free(allocation))
        {
            log::error!("freeing a block failed: {error}");
        }
        self.heaps.total.give_back(self.size);
        self.heaps.budgets[self.heaps.heap_of(self.kind)].give_back(self.size);
    }
}
