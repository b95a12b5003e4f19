//! The picture and its render pass.

use ash::prelude::VkResult;
use ash::vk;
use stevedore::DeviceInfo;

pub const SIZE: vk::Extent2D = vk::Extent2D { width: 64, height: 64 };
const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;

#[derive(Default)]
pub struct Target {
    pub image: vk::Image,
    memory: vk::DeviceMemory,
    view: vk::ImageView,
    /// One that clears, and one that goes on after a cut or a compute pass.
    pub passes: [vk::RenderPass; 2],
    pub framebuffer: vk::Framebuffer,
}

impl Target {
    /// # Safety
    /// The handles are live. Call [`Self::destroy`] even if this fails.
    pub unsafe fn create(&mut self, DeviceInfo { instance, physical, device, .. }: &DeviceInfo) -> VkResult<()> {
        let usage = vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC;
        let image = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(FORMAT)
            .extent(SIZE.into())
            .usage(usage);
        let color =
            vk::ImageSubresourceRange::default().aspect_mask(vk::ImageAspectFlags::COLOR).level_count(1).layer_count(1);
        let general = vk::ImageLayout::GENERAL;
        // SAFETY: the caller's duty.
        unsafe {
            self.image = device
                .create_image(&image.mip_levels(1).array_layers(1).samples(vk::SampleCountFlags::TYPE_1), None)?;
            let (needs, types) = (
                device.get_image_memory_requirements(self.image),
                instance.get_physical_device_memory_properties(*physical),
            );
            let local = |kind: &u32| {
                needs.memory_type_bits >> kind & 1 == 1
                    && types.memory_types[*kind as usize].property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)
            };
            let kind = (0..types.memory_type_count).find(local).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
            self.memory = device.allocate_memory(
                &vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind),
                None,
            )?;
            device.bind_image_memory(self.image, self.memory, 0)?;
            let view = vk::ImageViewCreateInfo::default()
                .image(self.image)
                .view_type(vk::ImageViewType::TYPE_2D)
                .format(FORMAT);
            self.view = device.create_image_view(&view.subresource_range(color), None)?;

            let starts =
                [(vk::AttachmentLoadOp::CLEAR, vk::ImageLayout::UNDEFINED), (vk::AttachmentLoadOp::LOAD, general)];
            for (pass, (load, layout)) in self.passes.iter_mut().zip(starts) {
                let attachment =
                    vk::AttachmentDescription::default().format(FORMAT).samples(vk::SampleCountFlags::TYPE_1);
                let attachments = [attachment.load_op(load).initial_layout(layout).final_layout(general)];
                let colors = [vk::AttachmentReference { attachment: 0, layout: general }];
                let subpasses = [vk::SubpassDescription::default().color_attachments(&colors)];
                let after_everything = [vk::SubpassDependency::default()
                    .src_subpass(vk::SUBPASS_EXTERNAL)
                    .src_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT | vk::PipelineStageFlags::TRANSFER)
                    .dst_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
                    .src_access_mask(vk::AccessFlags::COLOR_ATTACHMENT_WRITE)
                    .dst_access_mask(vk::AccessFlags::COLOR_ATTACHMENT_READ | vk::AccessFlags::COLOR_ATTACHMENT_WRITE)];
                let info = vk::RenderPassCreateInfo::default().attachments(&attachments).subpasses(&subpasses);
                *pass = device.create_render_pass(&info.dependencies(&after_everything), None)?;
            }
            let views = [self.view];
            let framebuffer = vk::FramebufferCreateInfo::default().render_pass(self.passes[0]).attachments(&views);
            self.framebuffer =
                device.create_framebuffer(&framebuffer.width(SIZE.width).height(SIZE.height).layers(1), None)?;
        }
        Ok(())
    }

    /// # Safety
    /// The device is done with it.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller's duty; null handles are ignored.
        unsafe {
            device.destroy_framebuffer(self.framebuffer, None);
            self.passes.iter().for_each(|pass| device.destroy_render_pass(*pass, None));
            device.destroy_image_view(self.view, None);
            device.destroy_image(self.image, None);
            device.free_memory(self.memory, None);
        }
    }
}
