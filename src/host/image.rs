//! Images that stay in the general layout for life, and textures made of them.

use ash::vk;

use crate::{Access, DeviceInfo, Engine, Error, Manager, Result, Usage};

/// Dropping it destroys it, so the device must be alive and done with it.
pub(crate) struct Image {
    device: ash::Device,
    pub raw: vk::Image,
    memory: vk::DeviceMemory,
    pub view: vk::ImageView,
    aspect: vk::ImageAspectFlags,
    pub size: [u32; 2],
}

pub(super) const COLOR: vk::Format = vk::Format::R8G8B8A8_UNORM;

impl Image {
    pub fn new(info: &DeviceInfo, size: [u32; 2], format: vk::Format, usage: vk::ImageUsageFlags) -> Result<Self> {
        let (instance, device) = (&info.instance, &info.device);
        // SAFETY: the handles are live.
        let longest = unsafe { instance.get_physical_device_properties(info.physical) }.limits.max_image_dimension2_d;
        crate::error::at_most("an image's side", size[0].max(size[1]).into(), longest.into())?;
        if size.contains(&0) {
            return Err(Error::Invalid("an image needs at least one pixel"));
        }
        let aspect = if format == COLOR { vk::ImageAspectFlags::COLOR } else { vk::ImageAspectFlags::DEPTH };
        let (raw, memory, view) = Default::default();
        let mut image = Self { device: device.clone(), raw, memory, view, aspect, size };
        let create = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(image.extent().into())
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(usage);
        // SAFETY: the size is within the device's limit, and the format has the usage.
        unsafe {
            image.raw = device.create_image(&create, None)?;
            let needs = device.get_image_memory_requirements(image.raw);
            let types = instance.get_physical_device_memory_properties(info.physical);
            let allowed =
                (0..).zip(types.memory_types_as_slice()).filter(|(index, _)| needs.memory_type_bits >> index & 1 == 1);
            let best =
                allowed.min_by_key(|(_, kind)| !kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL));
            let allocate = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(best.map_or(0, |best| best.0));
            image.memory = device.allocate_memory(&allocate, None)?;
            device.bind_image_memory(image.raw, image.memory, 0)?;
            let view = vk::ImageViewCreateInfo::default()
                .image(image.raw)
                .view_type(vk::ImageViewType::TYPE_2D)
                .format(format);
            image.view = device.create_image_view(&view.subresource_range(whole(aspect)), None)?;
        }
        Ok(image)
    }

    pub fn extent(&self) -> vk::Extent2D {
        vk::Extent2D { width: self.size[0], height: self.size[1] }
    }

    /// # Safety
    /// `commands` is recording, outside a pass.
    pub unsafe fn initialize(&self, commands: vk::CommandBuffer) {
        // SAFETY: the caller's duty.
        unsafe {
            transition(
                &self.device,
                commands,
                self.raw,
                self.aspect,
                [vk::ImageLayout::UNDEFINED, vk::ImageLayout::GENERAL],
            )
        };
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: see the type; null handles are ignored.
        unsafe {
            self.device.destroy_image_view(self.view, None);
            self.device.destroy_image(self.raw, None);
            self.device.free_memory(self.memory, None);
        }
    }
}

pub(super) fn whole(aspect: vk::ImageAspectFlags) -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(1).layer_count(1)
}

pub(super) fn color_layer() -> vk::ImageSubresourceLayers {
    vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1)
}

/// A rectangle of an image, packed tightly at `offset` of a buffer.
pub(super) fn region(offset: u64, [x, y]: [u32; 2], [width, height]: [u32; 2]) -> vk::BufferImageCopy {
    vk::BufferImageCopy::default()
        .buffer_offset(offset)
        .image_subresource(color_layer())
        .image_offset(vk::Offset3D { x: x as i32, y: y as i32, z: 0 })
        .image_extent(vk::Extent3D { width, height, depth: 1 })
}

/// # Safety
/// `commands` is recording, outside a pass, and the image is in the first layout.
pub(super) unsafe fn transition(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    image: vk::Image,
    aspect: vk::ImageAspectFlags,
    [from, to]: [vk::ImageLayout; 2],
) {
    let barrier = vk::ImageMemoryBarrier::default()
        .image(image)
        .subresource_range(whole(aspect))
        .old_layout(from)
        .new_layout(to)
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
    let all = vk::PipelineStageFlags::ALL_COMMANDS;
    // SAFETY: the caller's duty.
    unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &[barrier]) };
}

/// An RGBA image and a sampler, as bindings 0 and 1 of a descriptor set. It is dropped like an [`Image`].
pub(crate) struct Texture {
    image: Image,
    sampler: vk::Sampler,
    pool: vk::DescriptorPool,
    pub set: vk::DescriptorSet,
    initialized: bool,
}

impl Texture {
    pub const BINDINGS: [vk::DescriptorType; 2] = [vk::DescriptorType::SAMPLED_IMAGE, vk::DescriptorType::SAMPLER];

    pub fn new(
        info: &DeviceInfo,
        layout: vk::DescriptorSetLayout,
        size: [u32; 2],
        filter: vk::Filter,
        wrap: vk::SamplerAddressMode,
    ) -> Result<Self> {
        let image = Image::new(info, size, COLOR, vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::TRANSFER_DST)?;
        let (sampler, pool, set) = Default::default();
        let (mut texture, device) = (Self { image, sampler, pool, set, initialized: false }, &info.device);
        let sampler = vk::SamplerCreateInfo::default()
            .mag_filter(filter)
            .min_filter(filter)
            .address_mode_u(wrap)
            .address_mode_v(wrap);
        let sizes = Self::BINDINGS.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        // SAFETY: the device is live, and `layout` has these bindings.
        unsafe {
            texture.sampler = device.create_sampler(&sampler, None)?;
            texture.pool = device.create_descriptor_pool(
                &vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes),
                None,
            )?;
            let layouts = [layout];
            let one = vk::DescriptorSetAllocateInfo::default().descriptor_pool(texture.pool).set_layouts(&layouts);
            texture.set = device.allocate_descriptor_sets(&one)?[0];
            let both = [vk::DescriptorImageInfo {
                sampler: texture.sampler,
                image_view: texture.image.view,
                image_layout: vk::ImageLayout::GENERAL,
            }];
            let write = |binding: usize| {
                vk::WriteDescriptorSet::default()
                    .dst_set(texture.set)
                    .dst_binding(binding as u32)
                    .descriptor_type(Self::BINDINGS[binding])
            };
            device.update_descriptor_sets(&[write(0).image_info(&both), write(1).image_info(&both)], &[]);
        }
        Ok(texture)
    }

    /// Replaces a rectangle, in order with the manager's draws. It ends the open pass.
    pub fn write(
        &mut self,
        manager: &mut Manager<impl Engine>,
        at: [u32; 2],
        size: [u32; 2],
        pixels: &[[u8; 4]],
    ) -> Result<()> {
        let inside = (0..2).all(|axis| u64::from(at[axis]) + u64::from(size[axis]) <= self.image.size[axis].into());
        if !inside || pixels.len() as u64 != u64::from(size[0]) * u64::from(size[1]) {
            return Err(Error::Invalid("the pixels do not match their rectangle, or it passes the texture's edge"));
        }
        // Aligned for a descriptor, so that resolving it copies nothing.
        let source = manager.transient(Usage::STORAGE, pixels)?;
        manager.on_device([Access::Read(source)], |_, commands, [source]| {
            // SAFETY: the manager gives a command buffer outside a pass, and the rectangle lies within both sides.
            unsafe {
                if !std::mem::replace(&mut self.initialized, true) {
                    self.image.initialize(commands);
                }
                let region = region(source.offset, at, size);
                self.image.device.cmd_copy_buffer_to_image(
                    commands,
                    source.buffer,
                    self.image.raw,
                    vk::ImageLayout::GENERAL,
                    &[region],
                );
            }
        })
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: see the type; null handles are ignored.
        unsafe {
            self.image.device.destroy_descriptor_pool(self.pool, None);
            self.image.device.destroy_sampler(self.sampler, None);
        }
    }
}
