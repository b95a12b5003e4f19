//! The engine's own instance and device.

use std::error::Error;

use ash::vk;
use stevedore::DeviceInfo;

/// A Vulkan 1.2 device.
pub struct Device {
    /// What stevedore is told.
    pub info: DeviceInfo,
    _entry: ash::Entry,
}

impl Device {
    /// Opens the first device that can draw.
    pub fn open() -> Result<Self, Box<dyn Error>> {
        // SAFETY: we trust the system's Vulkan library, and ask only for what Vulkan 1.2 guarantees.
        unsafe {
            let entry = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let draws = |family: &vk::QueueFamilyProperties| {
                family.queue_flags.contains(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE)
            };
            let family = |physical| {
                Some((
                    physical,
                    instance.get_physical_device_queue_family_properties(physical).iter().position(draws)? as u32,
                ))
            };
            let (physical, family) =
                instance.enumerate_physical_devices()?.into_iter().find_map(family).ok_or("no device can draw")?;
            let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let device =
                instance.create_device(physical, &vk::DeviceCreateInfo::default().queue_create_infos(&queues), None)?;
            Ok(Self { info: DeviceInfo::new(&instance, physical, &device, family), _entry: entry })
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: a renderer borrows the device, so it is gone by now.
        unsafe {
            self.info.device.destroy_device(None);
            self.info.instance.destroy_instance(None);
        }
    }
}
