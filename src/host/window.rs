//! Shows a canvas in a winit window.

use std::sync::Arc;

use ash::{khr, vk};
use winit::raw_window_handle::{HasDisplayHandle, HasWindowHandle};

use super::image::{color_layer, transition};
use super::{Gpu, Headless, HostError, Options};
use crate::upload::full_barrier;
use crate::{Pass, Scope};

/// A surface and its swapchain. The canvas follows the window's size.
pub struct Window {
    surfaces: khr::surface::Instance,
    swapchains: khr::swapchain::Device,
    surface: vk::SurfaceKHR,
    swapchain: vk::SwapchainKHR,
    /// Each image, with the semaphore that says it has been drawn.
    images: Vec<(vk::Image, vk::Semaphore)>,
    /// Each with the last batch that waited for it.
    acquired: Vec<(vk::Semaphore, u64)>,
    extent: vk::Extent2D,
    /// The window's size when the swapchain was made; `None` if it must be made again.
    made_for: Option<winit::dpi::PhysicalSize<u32>>,
    gpu: Arc<Gpu>,
    window: Arc<winit::window::Window>,
}

fn refused(error: impl ToString) -> HostError {
    HostError::Window(error.to_string())
}

impl Window {
    /// Opens the best device for `window`.
    ///
    /// # Safety
    /// As for [`headless`](super::headless). The two results are used only with each other, on one thread.
    pub unsafe fn open(window: Arc<winit::window::Window>, options: &Options) -> Result<(Self, Headless), HostError> {
        let (display, handle) =
            (window.display_handle().map_err(refused)?.as_raw(), window.window_handle().map_err(refused)?.as_raw());
        // SAFETY: the caller's duty; and we keep the window for as long as its surface.
        unsafe {
            let gpu = Gpu::new(options, ash_window::enumerate_required_extensions(display)?, &[khr::swapchain::NAME])?;
            let mut manager = super::open(gpu, options)?;
            let gpu = manager.engine().gpu().clone();
            let real = &gpu.real;
            let this = Self {
                surfaces: khr::surface::Instance::new(gpu.entry(), &real.instance),
                swapchains: khr::swapchain::Device::new(&real.instance, &real.device),
                surface: ash_window::create_surface(gpu.entry(), &real.instance, display, handle, None)?,
                swapchain: vk::SwapchainKHR::null(),
                images: Vec::new(),
                acquired: Vec::new(),
                extent: vk::Extent2D::default(),
                made_for: None,
                gpu: gpu.clone(),
                window,
            };
            if !this.surfaces.get_physical_device_surface_support(real.physical, real.queue_family, this.surface)? {
                return Err(refused("the device cannot present to it"));
            }
            Ok((this, manager))
        }
    }

    /// Call before drawing a frame: fits the canvas to the window. `false` means that it is minimised, so draw nothing.
    pub fn prepare(&mut self, manager: &mut Headless) -> Result<bool, HostError> {
        let size = self.window.inner_size();
        if size.width == 0 || size.height == 0 || self.window.is_minimized() == Some(true) {
            return Ok(false);
        }
        if self.made_for != Some(size) {
            manager.resize_canvas([size.width, size.height])?;
            self.create_swapchain(size)?;
        }
        Ok(self.made_for.is_some())
    }

    fn create_swapchain(&mut self, size: winit::dpi::PhysicalSize<u32>) -> Result<(), HostError> {
        self.destroy_swapchain();
        let (physical, device) = (self.gpu.real.physical, &self.gpu.real.device);
        // SAFETY: the surface is live, and the description keeps within what it has just reported.
        unsafe {
            let limits = self.surfaces.get_physical_device_surface_capabilities(physical, self.surface)?;
            let formats = self.surfaces.get_physical_device_surface_formats(physical, self.surface)?;
            // The canvas holds display values already, so an sRGB format would encode them twice.
            let plain = |it: &&vk::SurfaceFormatKHR| {
                matches!(it.format, vk::Format::B8G8R8A8_UNORM | vk::Format::R8G8B8A8_UNORM)
            };
            let format = formats.iter().find(plain).ok_or_else(|| refused("it has no 8-bit format"))?;
            let (least, most) = (limits.min_image_extent, limits.max_image_extent);
            self.extent = vk::Extent2D {
                width: size.width.max(least.width).min(most.width),
                height: size.height.max(least.height).min(most.height),
            };
            if self.extent.width == 0 || self.extent.height == 0 {
                return Ok(());
            }
            let first_alpha = 1 << limits.supported_composite_alpha.as_raw().trailing_zeros();
            let info = vk::SwapchainCreateInfoKHR::default()
                .surface(self.surface)
                .min_image_count(limits.min_image_count)
                .image_format(format.format)
                .image_color_space(format.color_space)
                .image_extent(self.extent)
                .image_array_layers(1)
                .image_usage(vk::ImageUsageFlags::TRANSFER_DST | vk::ImageUsageFlags::COLOR_ATTACHMENT)
                .pre_transform(limits.current_transform)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::from_raw(first_alpha))
                .present_mode(vk::PresentModeKHR::FIFO)
                .clipped(true);
            self.swapchain = self.swapchains.create_swapchain(&info, None)?;
            for image in self.swapchains.get_swapchain_images(self.swapchain)? {
                self.images.push((image, device.create_semaphore(&Default::default(), None)?));
            }
        }
        self.made_for = Some(size);
        Ok(())
    }

    fn destroy_swapchain(&mut self) {
        let device = &self.gpu.info().device;
        // SAFETY: once the queue is idle, or lost, nothing uses them; a null swapchain is ignored.
        unsafe {
            if let Err(result) = device.queue_wait_idle(self.gpu.queue()) {
                log::warn!(target: "stevedore", "waiting for the window's frames failed with {result:?}");
            }
            self.swapchains.destroy_swapchain(std::mem::take(&mut self.swapchain), None);
            self.images.drain(..).for_each(|(_, drawn)| device.destroy_semaphore(drawn, None));
            self.acquired.drain(..).for_each(|(acquired, _)| device.destroy_semaphore(acquired, None));
        }
        self.made_for = None;
    }

    /// Ends the frame, and shows the canvas. `false` means that the window had changed, so the frame was not shown.
    pub fn present(&mut self, manager: &mut Headless) -> Result<bool, HostError> {
        let Some((index, acquired)) = self.acquire(manager.serial(), manager.completed())? else {
            manager.hand_in()?;
            return Ok(false);
        };
        let ((image, drawn), device) = (self.images[index as usize], &self.gpu.info().device);
        let commands = manager.engine().commands(Scope::OutsidePass)?;
        let canvas = &manager.engine().images[0];
        let corners = |extent: vk::Extent2D| {
            [vk::Offset3D::default(), vk::Offset3D { x: extent.width as i32, y: extent.height as i32, z: 1 }]
        };
        let blit = vk::ImageBlit {
            src_subresource: color_layer(),
            src_offsets: corners(canvas.extent()),
            dst_subresource: color_layer(),
            dst_offsets: corners(self.extent),
        };
        let (color, general) = (vk::ImageAspectFlags::COLOR, vk::ImageLayout::GENERAL);
        // SAFETY: the command buffer is outside a pass, and its batch waits for the image and signals `drawn`.
        let presented = unsafe {
            full_barrier(device, commands);
            transition(device, commands, image, color, [vk::ImageLayout::UNDEFINED, general]);
            device.cmd_blit_image(commands, canvas.raw, general, image, general, &[blit], vk::Filter::NEAREST);
            transition(device, commands, image, color, [general, vk::ImageLayout::PRESENT_SRC_KHR]);
            manager.engine().present_with(acquired, drawn);
            manager.hand_in()?;
            self.window.pre_present_notify();
            let (drawn, swapchains, indices) = ([drawn], [self.swapchain], [index]);
            let info =
                vk::PresentInfoKHR::default().wait_semaphores(&drawn).swapchains(&swapchains).image_indices(&indices);
            self.gpu.with_queue(|queue| self.swapchains.queue_present(queue, &info))
        };
        if presented != Ok(false) {
            self.made_for = None;
        }
        match presented {
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    fn acquire(&mut self, open: u64, completed: u64) -> Result<Option<(u32, vk::Semaphore)>, HostError> {
        if self.made_for.is_none() {
            return Ok(None);
        }
        let free = match self.acquired.iter().position(|(_, batch)| *batch <= completed) {
            Some(free) => free,
            None => {
                // SAFETY: the device is live.
                self.acquired.push((unsafe { self.gpu.real.device.create_semaphore(&Default::default(), None) }?, 0));
                self.acquired.len() - 1
            }
        };
        let (semaphore, batch) = &mut self.acquired[free];
        *batch = open;
        // SAFETY: the last wait on the semaphore has completed, and we hold no other image.
        match unsafe { self.swapchains.acquire_next_image(self.swapchain, u64::MAX, *semaphore, vk::Fence::null()) } {
            Ok((index, _)) => Ok(Some((index, *semaphore))),
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => {
                self.made_for = None;
                Ok(None)
            }
            Err(result) => Err(result.into()),
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.destroy_swapchain();
        // SAFETY: its swapchain is gone, and we still hold the instance.
        unsafe { self.surfaces.destroy_surface(self.surface, None) };
    }
}
