//! A small engine back end: meshes, per-draw uniforms, instances, immediate-mode geometry, a loader thread and a compute
//! pass. It owns its device, queue, passes and pipelines, and has no buffer, staging or barrier code.

mod backend;
mod device;
mod programs;
mod target;

use std::marker::PhantomData;

use ash::vk;
use backend::Backend;
pub use device::Device;
use stevedore::{
    Access, Attribute, Buffer, BufferDesc, Builtins, Config, DeviceInfo, Draw, Format, IndexType, Layout, Loader,
    Manager, Pool, Program, Result, Slice, Stream, Usage,
};

const PROGRAM: Program = Program::new(0, Builtins::empty());

/// A point on the picture, from −1 to 1, with y down.
pub type Point = [f32; 2];

/// The uniforms of one draw.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Object {
    /// Red, green, blue and alpha.
    pub color: [f32; 4],
    /// Added to each position,
    pub offset: Point,
    /// once it has been multiplied by this.
    pub scale: Point,
}

/// Indexed triangles.
pub struct Mesh {
    vertices: Buffer,
    indices: Buffer,
    count: u32,
}

impl Mesh {
    /// Works on any thread.
    pub fn load(loader: &mut Loader, vertices: &[Point], indices: &[u16]) -> Result<Self> {
        let vertices = loader.load(&BufferDesc::new(Usage::VERTEX), vertices)?;
        Ok(Self {
            vertices,
            indices: loader.load(&BufferDesc::new(Usage::INDEX), indices)?,
            count: indices.len() as u32,
        })
    }
}

/// Places to draw a mesh at.
pub struct Instances {
    places: Buffer,
    count: u32,
}

/// Draws into a picture of 64 by 64 pixels.
pub struct Renderer<'a> {
    manager: Manager<Backend>,
    layout: Layout,
    object: Buffer,
    once: Buffer,
    device: PhantomData<&'a Device>,
}

impl<'a> Renderer<'a> {
    /// On the engine's own device.
    pub fn new(device: &'a Device) -> Result<Self> {
        // SAFETY: the borrow keeps the device alive.
        unsafe { Self::on(&device.info, &device.info) }
    }

    /// On a device that may imitate another, whose own tables are in `real`.
    ///
    /// # Safety
    /// Both are truthful, and their handles live as long as they are borrowed.
    pub unsafe fn on(info: &'a DeviceInfo, real: &'a DeviceInfo) -> Result<Self> {
        // SAFETY: the caller's duty.
        let mut manager = unsafe { Manager::new(info.clone(), Config::default(), Backend::new(info, real)?) }?;
        let (position, place) = ([Attribute::new(0, Format::FLOAT2, 0)], [Attribute::new(1, Format::FLOAT2, 0)]);
        let layout = manager.layout(&[Stream::vertices(8, &position), Stream::instances(8, &place)])?;
        let object = manager.create(
            &BufferDesc::new(Usage::UNIFORM).pool(Pool::HostVisible).name("object"),
            size_of::<Object>() as u64,
        )?;
        let once = manager.create(&BufferDesc::new(Usage::VERTEX).name("one instance"), 8)?;
        Ok(Self { manager, layout, object, once, device: PhantomData })
    }

    /// For [`Mesh::load`].
    pub fn loader(&mut self) -> Loader {
        self.manager.loader()
    }

    /// At least one place.
    pub fn instances(&mut self, places: &[Point]) -> Result<Instances> {
        let buffer = self.manager.create_with(&BufferDesc::new(Usage::VERTEX | Usage::STORAGE), places)?;
        Ok(Instances { places: buffer, count: places.len() as u32 })
    }

    /// Draws a mesh once, or at each of `instances`.
    pub fn draw(&mut self, mesh: &Mesh, object: Object, instances: Option<&Instances>) -> Result<()> {
        let (places, count) = instances.map_or((self.once.slice(..), 1), |it| (it.places.slice(..), it.count));
        self.submit(object, [mesh.vertices.slice(..), places], |draw| {
            draw.indexed(&mesh.indices, IndexType::U16, 0..mesh.count).instances(0..count)
        })
    }

    /// Draws triangles that exist only for this call.
    pub fn draw_immediate(&mut self, corners: &[Point], object: Object) -> Result<()> {
        let vertices = self.manager.transient(Usage::VERTEX, corners)?;
        self.submit(object, [vertices, self.once.slice(..)], |draw| draw.vertices(0..corners.len() as u32))
    }

    /// One uniform buffer serves every draw, as each sees it as it was at its call.
    fn submit(&mut self, object: Object, streams: [Slice; 2], choose: impl FnOnce(Draw) -> Draw) -> Result<()> {
        self.manager.write(&self.object, 0, &[object])?;
        self.manager.draw(&choose(Draw::new(PROGRAM, &self.layout, &streams).uniforms(&[self.object.slice(..)])))
    }

    /// Moves the instances down, in a compute pass.
    pub fn fall(&mut self, instances: &Instances) -> Result<()> {
        // SAFETY: the manager gives a command buffer outside a pass, and the shader keeps within the range.
        Ok(self.manager.on_device(
            [Access::Write(instances.places.slice(..))],
            |backend, commands, [places]| unsafe {
                backend.device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, backend.programs.compute);
                let bound = backend.programs.bind(&backend.device, commands, vk::PipelineBindPoint::COMPUTE, places);
                bound.map(|()| backend.device.cmd_dispatch(commands, instances.count.div_ceil(64), 1, 1))
            },
        )??)
    }

    /// Ends the frame, and returns a ticket for its picture.
    pub fn finish(&mut self) -> Result<stevedore::Ticket> {
        // A frame with no draw must still clear.
        stevedore::Pass::commands(self.manager.engine(), stevedore::Scope::InsidePass)?;
        let pixels = self.manager.create(
            &BufferDesc::default().pool(Pool::Readback),
            u64::from(target::SIZE.width * target::SIZE.height) * 4,
        )?;
        let color = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1);
        // SAFETY: the manager gives a command buffer outside a pass, and a range that holds the picture.
        self.manager.on_device([Access::Write(pixels.slice(..))], |backend, commands, [to]| unsafe {
            let whole = vk::BufferImageCopy::default()
                .buffer_offset(to.offset)
                .image_subresource(color)
                .image_extent(target::SIZE.into());
            backend.device.cmd_copy_image_to_buffer(
                commands,
                backend.target.image,
                vk::ImageLayout::GENERAL,
                to.buffer,
                &[whole],
            );
        })?;
        let ticket = self.manager.read_later(&pixels)?;
        self.manager.hand_in().map(|_| ticket)
    }

    /// A finished frame's pixels, row by row.
    pub fn picture(&mut self, ticket: &stevedore::Ticket) -> Result<Vec<[u8; 4]>> {
        let mut pixels = vec![[0; 4]; ticket.size() as usize / 4];
        self.manager.redeem(ticket, &mut pixels).map(|()| pixels)
    }

    /// What stevedore has done so far.
    pub fn counters(&self) -> stevedore::Counters {
        self.manager.counters()
    }
}
