//! The engine's device, and what it can do, decided once into a plain value.

use ash::{ext, vk};

use crate::error::{Error, Result};

/// The largest buffer, in bytes, where the device allows allocations that large.
///
/// Up to here, any vertex in a `VkBuffer` can be reached by a draw's signed 32-bit vertex offset.
pub const MAX_BUFFER_SIZE: u64 = 1 << 31;

/// The Vulkan objects that an engine lends us.
#[derive(Clone)]
pub struct DeviceInfo {
    /// Created for Vulkan 1.2 or later.
    pub instance: ash::Instance,
    /// The physical device of `device`.
    pub physical: vk::PhysicalDevice,
    /// We call Vulkan only through this table and `instance`'s.
    pub device: ash::Device,
    /// The family of the queue that runs our batches. It must do graphics and compute.
    pub queue_family: u32,
    /// Other families that use our buffers, such as an async compute queue's.
    pub other_families: Vec<u32>,
    /// A queue for [`Loader`](crate::Loader)s, with its family. From now on only we may submit to it.
    pub transfer_queue: Option<(vk::Queue, u32)>,
    /// What `device` was created with.
    pub features: Features,
    /// Added to every `VkBuffer` of ours, such as `TRANSFORM_FEEDBACK_BUFFER_EXT`.
    pub extra_usage: vk::BufferUsageFlags,
}

impl DeviceInfo {
    /// A device with one queue and no optional feature.
    pub fn new(instance: &ash::Instance, physical: vk::PhysicalDevice, device: &ash::Device, family: u32) -> Self {
        Self {
            instance: instance.clone(),
            physical,
            device: device.clone(),
            queue_family: family,
            other_families: Vec::new(),
            transfer_queue: None,
            features: Features::empty(),
            extra_usage: vk::BufferUsageFlags::empty(),
        }
    }
}

bitflags::bitflags! {
    /// What the engine enabled; Vulkan cannot be asked. None is required, and no picture depends on them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Features: u32 {
        /// `VK_EXT_multi_draw`: runs of draws become one command.
        const MULTI_DRAW = 1;
        /// `multiDrawIndirect`: the same, through an indirect command.
        const MULTI_DRAW_INDIRECT = 1 << 1;
        /// `fullDrawIndexUint32`: indices may pass 2²⁴ − 1.
        const FULL_INDEX_RANGE = 1 << 2;
        /// `VK_EXT_index_type_uint8`: byte indices are not widened.
        const INDEX_U8 = 1 << 3;
        /// `primitiveTopologyListRestart`: lists with restart indices are not rewritten.
        const LIST_RESTART = 1 << 4;
        /// `VK_EXT_vertex_attribute_divisor`: instance data with a divisor is not expanded.
        const DIVISOR = 1 << 5;
        /// `VK_EXT_memory_budget`: budgets follow the driver's figures.
        const MEMORY_BUDGET = 1 << 6;
        /// `bufferDeviceAddress`: pinned buffers have an address.
        const DEVICE_ADDRESS = 1 << 7;
        /// `VK_EXT_debug_utils`: blocks get names, and draws get their buffers' names as labels.
        const DEBUG_UTILS = 1 << 8;
        /// `VK_KHR_portability_subset`: we avoid fans, odd strides, and attributes that pass their stride.
        const PORTABILITY_SUBSET = 1 << 9;
    }
}

/// The limits that planning needs.
#[derive(Clone, Debug)]
pub(crate) struct Caps {
    pub features: Features,
    /// The device is the host's own processor, so it does nothing faster than the host could.
    pub is_software: bool,
    /// Indirect draws ignore the offset that indices are bound at. Seen on lavapipe 22.3, and not on 26.2.
    pub ignores_index_offset: bool,
    pub max_buffer_size: u64,
    /// Satisfies both uniform and storage descriptors.
    pub descriptor_align: u64,
    pub atom: u64,
    pub max_uniform_range: u64,
    pub max_storage_range: u64,
    pub max_attributes: u32,
    pub max_attribute_offset: u32,
    pub max_stride: u32,
    pub stride_align: u32,
    pub max_divisor: u32,
    pub max_index: u32,
    pub max_multi_draw: usize,
    pub max_indirect_draws: u32,
    /// Bit n: the core format with raw value n can feed an attribute.
    vertex_formats: u128,
}

impl Caps {
    /// # Safety
    /// `info` holds live handles that belong together.
    pub unsafe fn query(info: &DeviceInfo) -> Result<Self> {
        let (instance, physical, features) = (&info.instance, info.physical, info.features);
        // SAFETY: the handles are live, and these queries are in Vulkan 1.0.
        let (basic, families) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.get_physical_device_queue_family_properties(physical),
            )
        };
        if basic.api_version < vk::API_VERSION_1_2 {
            return Err(Error::Invalid("the device is older than Vulkan 1.2"));
        }
        let needed = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        if !families.get(info.queue_family as usize).is_some_and(|family| family.queue_flags.contains(needed)) {
            return Err(Error::Invalid("the queue family must do graphics and compute"));
        }

        let mut allocation = vk::PhysicalDeviceMaintenance3Properties::default();
        let mut multi_draw = vk::PhysicalDeviceMultiDrawPropertiesEXT::default();
        let mut divisor = vk::PhysicalDeviceVertexAttributeDivisorPropertiesEXT::default();
        let mut portability = vk::PhysicalDevicePortabilitySubsetPropertiesKHR::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut allocation).push_next(&mut driver);
        if features.contains(Features::MULTI_DRAW) {
            all = all.push_next(&mut multi_draw);
        }
        if features.contains(Features::DIVISOR) {
            all = all.push_next(&mut divisor);
        }
        if features.contains(Features::PORTABILITY_SUBSET) {
            all = all.push_next(&mut portability);
        }
        // SAFETY: the chain holds only structures of Vulkan 1.2 and of enabled extensions.
        unsafe { instance.get_physical_device_properties2(physical, &mut all) };
        let limits = all.properties.limits;

        let feeds_vertices = |raw: &i32| {
            // SAFETY: every value from 1 to 127 is a format of Vulkan 1.0.
            let format =
                unsafe { instance.get_physical_device_format_properties(physical, vk::Format::from_raw(*raw)) };
            format.buffer_features.contains(vk::FormatFeatureFlags::VERTEX_BUFFER)
        };
        let descriptor_align =
            limits.min_uniform_buffer_offset_alignment.max(limits.min_storage_buffer_offset_alignment);
        let if_enabled = |feature, limit, otherwise| if features.contains(feature) { limit } else { otherwise };
        Ok(Self {
            features,
            is_software: basic.device_type == vk::PhysicalDeviceType::CPU,
            ignores_index_offset: driver.driver_id == vk::DriverId::MESA_LLVMPIPE
                && basic.api_version < vk::make_api_version(0, 1, 4, 0),
            max_buffer_size: allocation.max_memory_allocation_size.min(MAX_BUFFER_SIZE),
            descriptor_align: descriptor_align.max(16),
            atom: limits.non_coherent_atom_size,
            max_uniform_range: limits.max_uniform_buffer_range.into(),
            max_storage_range: limits.max_storage_buffer_range.into(),
            max_attributes: limits.max_vertex_input_attributes,
            max_attribute_offset: limits.max_vertex_input_attribute_offset,
            max_stride: limits.max_vertex_input_binding_stride,
            stride_align: portability.min_vertex_input_binding_stride_alignment.max(1),
            max_divisor: divisor.max_vertex_attrib_divisor.max(1),
            max_index: if_enabled(Features::FULL_INDEX_RANGE, limits.max_draw_indexed_index_value, (1 << 24) - 1),
            max_multi_draw: multi_draw.max_multi_draw_count as usize,
            max_indirect_draws: if_enabled(Features::MULTI_DRAW_INDIRECT, limits.max_draw_indirect_count, 1),
            vertex_formats: (1..128).filter(feeds_vertices).fold(0, |bits, raw| bits | 1 << raw),
        })
    }

    pub fn fetches(&self, format: vk::Format) -> bool {
        self.vertex_formats >> format.as_raw() & 1 == 1
    }

    #[inline]
    pub fn has(&self, feature: Features) -> bool {
        self.features.contains(feature)
    }
}

/// The function tables and limits that every floor shares.
pub(crate) struct Device {
    pub info: DeviceInfo,
    pub caps: Caps,
    pub multi_draw: Option<ext::multi_draw::Device>,
    pub debug: Option<ext::debug_utils::Device>,
}

impl Device {
    /// # Safety
    /// `info` is truthful, and its handles stay live for as long as Vulkan is called through the result.
    pub unsafe fn new(info: DeviceInfo) -> Result<Self> {
        // SAFETY: the caller's duty.
        let caps = unsafe { Caps::query(&info) }?;
        let (instance, device) = (&info.instance, &info.device);
        let multi_draw = caps.has(Features::MULTI_DRAW).then(|| ext::multi_draw::Device::new(instance, device));
        let debug = caps.has(Features::DEBUG_UTILS).then(|| ext::debug_utils::Device::new(instance, device));
        Ok(Self { info, caps, multi_draw, debug })
    }
}

impl std::ops::Deref for Device {
    type Target = ash::Device;

    #[inline]
    fn deref(&self) -> &ash::Device {
        &self.info.device
    }
}

/// Repeats a wait that fails for want of memory: what it waits for must not be freed while the device still uses it.
pub(crate) fn until_done(mut wait: impl FnMut() -> ash::prelude::VkResult<()>) -> ash::prelude::VkResult<()> {
    const TRIES: usize = 1000;
    for _ in 1..TRIES {
        match wait() {
            Err(vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY) => {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            done => return done,
        }
    }
    wait()
}
