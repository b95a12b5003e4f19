//! An instance, a device and a queue, with every optional feature that we can use.

use std::ffi::{CStr, c_char};

use ash::{ext, khr, vk};

use super::{HostError, Options, Validation};
use crate::{DeviceInfo, Features, Result};

const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// Destroys the instance, also if no device could be made.
struct Instance {
    entry: ash::Entry,
    raw: ash::Instance,
    messenger: Option<vk::DebugUtilsMessengerEXT>,
    validation: Validation,
}

/// The host's Vulkan objects.
pub struct Gpu {
    info: DeviceInfo,
    queue: vk::Queue,
    #[cfg(feature = "profiles")]
    imitation: Option<super::Imitation>,
    /// The driver's own tables, which `info`'s may only imitate.
    pub(super) real: DeviceInfo,
    instance: Instance,
}

fn offers(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

impl Instance {
    unsafe fn new(validate: bool, wanted: &[*const c_char]) -> Result<Self, HostError> {
        // SAFETY: the caller trusts the system's library.
        let entry = unsafe { ash::Entry::load() }.map_err(|error| HostError::NoLoader(error.to_string()))?;
        // SAFETY: these need no instance.
        let (offered, layers) = unsafe {
            (entry.enumerate_instance_extension_properties(None)?, entry.enumerate_instance_layer_properties()?)
        };
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2).engine_name(c"stevedore");
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let mut extensions = wanted.to_vec();
        if offers(&offered, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info.flags |= vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        }
        let (validation, layer) = (Validation::default(), [LAYER.as_ptr()]);
        let synchronization = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&synchronization);
        if validate {
            if !layers.iter().any(|layer| layer.layer_name_as_c_str() == Ok(LAYER)) {
                return Err(HostError::NoValidationLayer);
            }
            extensions.extend([ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()]);
            info = info.enabled_layer_names(&layer).push_next(&mut checks);
        }
        // SAFETY: every name is a C string that outlives the call.
        let raw =
            unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) }.map_err(|result| {
                match result {
                    vk::Result::ERROR_INCOMPATIBLE_DRIVER | vk::Result::ERROR_EXTENSION_NOT_PRESENT => {
                        HostError::NoDevice
                    }
                    vk::Result::ERROR_LAYER_NOT_PRESENT => HostError::NoValidationLayer,
                    result => result.into(),
                }
            })?;
        let mut instance = Self { entry, raw, messenger: None, validation };
        if validate {
            let debug = ext::debug_utils::Instance::new(&instance.entry, &instance.raw);
            // SAFETY: the extension is enabled, and the instance keeps `validation` alive.
            instance.messenger =
                Some(unsafe { debug.create_debug_utils_messenger(&instance.validation.messenger(), None) }?);
        }
        Ok(instance)
    }

    /// The most capable device, its graphics family, and its transfer-only family if it has one.
    fn choose(&self) -> Option<(vk::PhysicalDevice, u32, Option<u32>)> {
        use vk::{PhysicalDeviceType as Type, QueueFlags as Queue};
        // SAFETY: the instance is live.
        let devices = unsafe { self.raw.enumerate_physical_devices() }.ok()?;
        let usable = devices.into_iter().filter_map(|physical| {
            // SAFETY: the instance has just listed it.
            let (properties, families) = unsafe {
                (
                    self.raw.get_physical_device_properties(physical),
                    self.raw.get_physical_device_queue_family_properties(physical),
                )
            };
            let family = |with: Queue, without: Queue| {
                let fits = |family: &vk::QueueFamilyProperties| family.queue_flags & (with | without) == with;
                families.iter().position(fits).map(|index| index as u32)
            };
            let rank = [Type::CPU, Type::VIRTUAL_GPU, Type::INTEGRATED_GPU, Type::DISCRETE_GPU]
                .iter()
                .position(|it| *it == properties.device_type);
            let general = Queue::GRAPHICS | Queue::COMPUTE;
            let graphics = family(general, Queue::empty()).filter(|_| properties.api_version >= vk::API_VERSION_1_2)?;
            Some((rank, (physical, graphics, family(Queue::TRANSFER, general))))
        });
        usable.min_by_key(|(rank, _)| std::cmp::Reverse(*rank)).map(|(_, chosen)| chosen)
    }

    fn create_device(&self, hidden: Features, wanted: &[&CStr]) -> Result<DeviceInfo, HostError> {
        let (physical, family, transfer_family) = self.choose().ok_or(HostError::NoDevice)?;
        // SAFETY: the device is the instance's.
        let offered = unsafe { self.raw.enumerate_device_extension_properties(physical) }?;
        let mut names = Vec::from_iter(wanted.iter().map(|name| name.as_ptr()));
        let mut enable = |feature, name: &CStr| {
            // A portability subset cannot be left out, only pretended.
            let enabled =
                offers(&offered, name) && (!hidden.contains(feature) || feature == Features::PORTABILITY_SUBSET);
            names.extend(enabled.then_some(name.as_ptr()));
            enabled
        };
        let mut multi_draw = vk::PhysicalDeviceMultiDrawFeaturesEXT::default();
        let mut bytes = vk::PhysicalDeviceIndexTypeUint8FeaturesEXT::default();
        let mut restart = vk::PhysicalDevicePrimitiveTopologyListRestartFeaturesEXT::default();
        let mut divisor = vk::PhysicalDeviceVertexAttributeDivisorFeaturesEXT::default();
        let mut address = vk::PhysicalDeviceBufferDeviceAddressFeatures::default();
        let mut portability = vk::PhysicalDevicePortabilitySubsetFeaturesKHR::default();
        let mut chain = vk::PhysicalDeviceFeatures2::default().push_next(&mut address);
        if enable(Features::MULTI_DRAW, ext::multi_draw::NAME) {
            chain = chain.push_next(&mut multi_draw);
        }
        if enable(Features::INDEX_U8, ext::index_type_uint8::NAME) {
            chain = chain.push_next(&mut bytes);
        }
        if enable(Features::LIST_RESTART, ext::primitive_topology_list_restart::NAME) {
            chain = chain.push_next(&mut restart);
        }
        if enable(Features::DIVISOR, ext::vertex_attribute_divisor::NAME) {
            chain = chain.push_next(&mut divisor);
        }
        let subset = enable(Features::PORTABILITY_SUBSET, khr::portability_subset::NAME);
        if subset {
            chain = chain.push_next(&mut portability);
        }
        let budget = enable(Features::MEMORY_BUDGET, ext::memory_budget::NAME);
        // SAFETY: the chain holds only structures of extensions that the device offers.
        unsafe { self.raw.get_physical_device_features2(physical, &mut chain) };
        let core = vk::PhysicalDeviceFeatures {
            multi_draw_indirect: chain.features.multi_draw_indirect
                & u32::from(!hidden.contains(Features::MULTI_DRAW_INDIRECT)),
            full_draw_index_uint32: chain.features.full_draw_index_uint32,
            ..Default::default()
        };
        chain.features = core;

        let queue = |family| vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0]);
        let queues = Vec::from_iter([family].into_iter().chain(transfer_family).map(queue));
        let create = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        // SAFETY: it enables only what the device has just reported.
        let device = unsafe { self.raw.create_device(physical, &create.push_next(&mut chain), None) }?;
        let mut info = DeviceInfo::new(&self.raw, physical, &device, family);
        // SAFETY: the device was created with that queue.
        info.transfer_queue = transfer_family.map(|family| (unsafe { device.get_device_queue(family, 0) }, family));
        for (feature, enabled) in [
            (Features::MULTI_DRAW, multi_draw.multi_draw),
            (Features::MULTI_DRAW_INDIRECT, core.multi_draw_indirect),
            (Features::FULL_INDEX_RANGE, core.full_draw_index_uint32),
            (Features::INDEX_U8, bytes.index_type_uint8),
            (Features::LIST_RESTART, restart.primitive_topology_list_restart),
            (Features::DIVISOR, divisor.vertex_attribute_instance_rate_divisor),
            (Features::DEVICE_ADDRESS, address.buffer_device_address),
            (Features::MEMORY_BUDGET, budget.into()),
            (Features::DEBUG_UTILS, self.messenger.is_some().into()),
        ] {
            info.features.set(feature, enabled == vk::TRUE && !hidden.contains(feature));
        }
        info.features.set(Features::PORTABILITY_SUBSET, subset || hidden.contains(Features::PORTABILITY_SUBSET));
        Ok(info)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: its device and surface are gone.
        unsafe {
            if let Some(messenger) = self.messenger {
                ext::debug_utils::Instance::new(&self.entry, &self.raw).destroy_debug_utils_messenger(messenger, None);
            }
            self.raw.destroy_instance(None);
        }
    }
}

impl Gpu {
    /// Opens the best device, for a program that brings its own [`Engine`](crate::Engine).
    ///
    /// # Safety
    /// This loads the system's Vulkan library. `instance_extensions` point to C strings. Everything made from the
    /// device must be destroyed before the result is dropped.
    pub unsafe fn new(
        options: &Options,
        instance_extensions: &[*const c_char],
        device_extensions: &[&CStr],
    ) -> Result<Self, HostError> {
        // SAFETY: the caller's duty.
        let instance = unsafe { Instance::new(options.validate, instance_extensions) }?;
        let real = instance.create_device(options.hidden, device_extensions)?;
        // SAFETY: the device was created with that queue.
        let queue = unsafe { real.device.get_device_queue(real.queue_family, 0) };
        #[cfg_attr(not(feature = "profiles"), expect(unused_mut))]
        let mut info = real.clone();
        Ok(Self {
            #[cfg(feature = "profiles")]
            imitation: options.profile.map(|profile| {
                // SAFETY: the imitation is dropped with the device, and all our submissions go through `info`.
                let imitation = unsafe { super::Imitation::new(&mut info, profile) };
                imitation.set_required_formats_only(options.required_formats_only);
                imitation
            }),
            info,
            queue,
            real,
            instance,
        })
    }

    /// What to give [`Manager::new`](crate::Manager::new).
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The same with the driver's own tables, whatever the profile. Allocate images through these.
    pub fn real(&self) -> &DeviceInfo {
        &self.real
    }

    /// The graphics queue.
    pub fn queue(&self) -> vk::Queue {
        self.queue
    }

    /// The loaded Vulkan library.
    pub fn entry(&self) -> &ash::Entry {
        &self.instance.entry
    }

    /// The device's name, and its driver's version.
    pub fn name(&self) -> String {
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
        // SAFETY: the handles are live, and the structure is in Vulkan 1.2.
        unsafe { self.real.instance.get_physical_device_properties2(self.real.physical, &mut all) };
        let device = all.properties;
        let [device, driver] = [device.device_name_as_c_str(), driver.driver_info_as_c_str()]
            .map(|text| text.unwrap_or_default().to_string_lossy());
        format!("{device}, {driver}")
    }

    /// The layer's errors. There are none without [`Options::validate`].
    pub fn validation(&self) -> Validation {
        self.instance.validation.clone()
    }

    /// The imitation of [`Options::profile`], through which calls can be made to fail.
    #[cfg(feature = "profiles")]
    pub fn imitation(&self) -> Option<&super::Imitation> {
        self.imitation.as_ref()
    }

    /// Keeps loaders off the queue, where an imitation has given it to them as their own.
    #[cfg(feature = "window")]
    pub(super) fn with_queue<T>(&self, work: impl FnOnce(vk::Queue) -> T) -> T {
        #[cfg(feature = "profiles")]
        let _lock = self.imitation.as_ref().map(super::Imitation::lock_queue);
        work(self.queue)
    }

    /// Records commands, runs them and waits.
    pub(super) fn run_once(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let device = &self.info.device;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.info.queue_family);
        // SAFETY: the pool is ours alone, and is destroyed only once the queue is idle.
        unsafe {
            let pool = device.create_command_pool(&info, None)?;
            let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let ran = device.allocate_command_buffers(&one).and_then(|commands| {
                device.begin_command_buffer(commands[0], &Default::default())?;
                record(commands[0]);
                device.end_command_buffer(commands[0])?;
                device.queue_submit(
                    self.queue,
                    &[vk::SubmitInfo::default().command_buffers(&commands)],
                    vk::Fence::null(),
                )?;
                crate::device::until_done(|| device.queue_wait_idle(self.queue))
            });
            device.destroy_command_pool(pool, None);
            Ok(ran?)
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        #[cfg(feature = "profiles")]
        for fault in self.imitation.take().iter().flat_map(super::Imitation::faults) {
            self.instance.validation.raise(fault);
        }
        // SAFETY: whoever made objects from it has destroyed them.
        unsafe { self.real.device.destroy_device(None) };
    }
}
