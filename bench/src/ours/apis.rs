//! The workloads' calls in each interface's own words, with all checks on and default settings.

use stevedore::host::{Canvas, Headless};
use stevedore::{Attribute, Buffer, BufferDesc, Draw, Format, Frames, IndexType, Layout, Pool, Program, Stream, Usage};
use stevedore::{d3d9, stage3d, webgl};

use crate::work::{INDICES, VERTEX};

pub trait Api {
    const IDIOM: &str = "literal";
    const WORKLOADS: &[&str] = &["load", "static", "discard", "append", "scatter", "patch", "bulk", "readback"];
    type Vertices;
    type Indices;

    fn new(opened: (Headless, Program)) -> Self;
    fn manager(&mut self) -> &mut Headless;
    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> Self::Vertices;
    /// 0, 1, 2.
    fn indices(&mut self) -> Self::Indices;
    fn write(&mut self, buffer: &mut Self::Vertices, offset: usize, bytes: &[u8]);
    /// One triangle, whose first vertex is at byte `offset`.
    fn draw(&mut self, vertices: &Self::Vertices, indices: &Self::Indices, offset: usize);

    /// Gives up the old contents of a buffer of `size` bytes, and writes at its start.
    fn restart(&mut self, buffer: &mut Self::Vertices, _size: usize, bytes: &[u8]) {
        self.write(buffer, 0, bytes);
    }

    fn destroy(&mut self, buffer: Self::Vertices) {
        drop(buffer);
    }

    fn copy_and_read(&mut self, _from: &Self::Vertices, _to: &Self::Vertices, _out: &mut [u8]) {
        unreachable!("this interface has no copy");
    }
}

pub struct Core {
    pub manager: Headless,
    pub program: Program,
    pub layout: Layout,
}

impl Api for Core {
    type Vertices = Buffer;
    type Indices = Buffer;

    fn new((manager, program): (Headless, Program)) -> Self {
        let layout =
            manager.layout(&[Stream::vertices(VERTEX as u32, &[Attribute::new(0, Format::FLOAT4, 0)])]).unwrap();
        Self { manager, program, layout }
    }

    fn manager(&mut self) -> &mut Headless {
        &mut self.manager
    }

    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> Buffer {
        let pool = if dynamic { Pool::HostVisible } else { Pool::DeviceLocal };
        self.manager.create_with(&BufferDesc::new(Usage::VERTEX).pool(pool), bytes).unwrap()
    }

    fn indices(&mut self) -> Buffer {
        self.manager.create_with(&BufferDesc::new(Usage::INDEX), &INDICES).unwrap()
    }

    fn write(&mut self, buffer: &mut Buffer, offset: usize, bytes: &[u8]) {
        self.manager.write(&*buffer, offset as u64, bytes).unwrap();
    }

    fn restart(&mut self, buffer: &mut Buffer, size: usize, bytes: &[u8]) {
        if bytes.len() < size {
            self.manager.discard(&*buffer).unwrap();
        }
        self.write(buffer, 0, bytes);
    }

    fn draw(&mut self, vertices: &Buffer, indices: &Buffer, offset: usize) {
        let streams = [vertices.slice(..)];
        let draw = Draw::new(self.program, &self.layout, &streams).indexed(indices, IndexType::U16, 0..3);
        self.manager.draw(&draw.base_vertex((offset / VERTEX) as i32)).unwrap();
    }

    fn destroy(&mut self, buffer: Buffer) {
        self.manager.destroy(buffer);
    }

    fn copy_and_read(&mut self, from: &Buffer, to: &Buffer, out: &mut [u8]) {
        self.manager.copy(from, to, 0).unwrap();
        self.manager.read(to, 0, out).unwrap();
    }
}

pub struct WebGl(webgl::Context<Frames<Canvas>>);

impl WebGl {
    fn filled(&mut self, target: webgl::Target, bytes: &[u8], usage: webgl::BufferUsage) -> webgl::Buffer {
        let buffer = self.0.create_buffer();
        self.0.bind_buffer(target, Some(buffer)).unwrap();
        self.0.buffer_data(target, bytes, usage).unwrap();
        buffer
    }
}

impl Api for WebGl {
    type Vertices = webgl::Buffer;
    type Indices = webgl::Buffer;

    fn new((manager, program): (Headless, Program)) -> Self {
        let mut gl = webgl::Context::new(manager, webgl::Version::WebGl2).unwrap();
        gl.use_program(Some(&webgl::Program::new(program, &[(0, webgl::InputType::Float)], &[]).unwrap()));
        gl.enable_vertex_attrib_array(0).unwrap();
        Self(gl)
    }

    fn manager(&mut self) -> &mut Headless {
        self.0.manager()
    }

    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> webgl::Buffer {
        self.filled(
            webgl::Target::Array,
            bytes,
            if dynamic { webgl::BufferUsage::StreamDraw } else { webgl::BufferUsage::StaticDraw },
        )
    }

    fn indices(&mut self) -> webgl::Buffer {
        self.filled(webgl::Target::ElementArray, &INDICES, webgl::BufferUsage::StaticDraw)
    }

    fn write(&mut self, buffer: &mut webgl::Buffer, offset: usize, bytes: &[u8]) {
        self.0.bind_buffer(webgl::Target::Array, Some(*buffer)).unwrap();
        self.0.buffer_sub_data(webgl::Target::Array, offset as i64, bytes).unwrap();
    }

    fn restart(&mut self, buffer: &mut webgl::Buffer, size: usize, bytes: &[u8]) {
        self.0.bind_buffer(webgl::Target::Array, Some(*buffer)).unwrap();
        if bytes.len() == size {
            return self.0.buffer_data(webgl::Target::Array, bytes, webgl::BufferUsage::StreamDraw).unwrap();
        }
        self.0.buffer_data_size(webgl::Target::Array, size as i64, webgl::BufferUsage::StreamDraw).unwrap();
        self.write(buffer, 0, bytes);
    }

    fn draw(&mut self, vertices: &webgl::Buffer, indices: &webgl::Buffer, offset: usize) {
        self.0.bind_buffer(webgl::Target::Array, Some(*vertices)).unwrap();
        self.0.vertex_attrib_pointer(0, 4, webgl::DataType::Float, false, 0, offset as i64).unwrap();
        self.0.bind_buffer(webgl::Target::ElementArray, Some(*indices)).unwrap();
        self.0.draw_elements(webgl::Mode::Triangles, 3, webgl::DataType::UnsignedShort, 0).unwrap();
    }

    fn destroy(&mut self, buffer: webgl::Buffer) {
        self.0.delete_buffer(buffer).unwrap();
    }

    fn copy_and_read(&mut self, from: &webgl::Buffer, to: &webgl::Buffer, out: &mut [u8]) {
        use webgl::Target::{CopyRead, CopyWrite};
        self.0.bind_buffer(CopyRead, Some(*from)).unwrap();
        self.0.bind_buffer(CopyWrite, Some(*to)).unwrap();
        self.0.copy_buffer_sub_data(CopyRead, CopyWrite, 0, 0, out.len() as i64).unwrap();
        self.0.get_buffer_sub_data(CopyWrite, 0, out).unwrap();
    }
}

pub struct Stage3D(stage3d::Context3D<Frames<Canvas>>);

impl Api for Stage3D {
    const WORKLOADS: &[&str] = &["load", "static", "discard", "scatter"];
    type Vertices = stage3d::VertexBuffer3D;
    type Indices = stage3d::IndexBuffer3D;

    fn new((manager, program): (Headless, Program)) -> Self {
        let mut context = stage3d::Context3D::new(manager, stage3d::Profile::Standard);
        (context.limits, context.enable_error_checking) = (stage3d::Limits::NONE, true);
        context.set_program(Some(stage3d::Program3D { key: program.key, attributes: 1 }));
        context.clear();
        Self(context)
    }

    fn manager(&mut self) -> &mut Headless {
        self.0.manager()
    }

    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> Self::Vertices {
        let usage = if dynamic { stage3d::BufferUsage::DynamicDraw } else { stage3d::BufferUsage::StaticDraw };
        let mut buffer = self.0.create_vertex_buffer((bytes.len() / VERTEX) as i32, 4, usage).unwrap();
        self.write(&mut buffer, 0, bytes);
        buffer
    }

    fn indices(&mut self) -> Self::Indices {
        let buffer = self.0.create_index_buffer(3, stage3d::BufferUsage::StaticDraw).unwrap();
        self.0.upload_from_vector(&buffer, &[0, 1, 2], 0, 3).unwrap();
        buffer
    }

    fn write(&mut self, buffer: &mut Self::Vertices, offset: usize, bytes: &[u8]) {
        self.0
            .upload_from_byte_array(buffer, bytes, 0, (offset / VERTEX) as i32, (bytes.len() / VERTEX) as i32)
            .unwrap();
    }

    fn draw(&mut self, vertices: &Self::Vertices, indices: &Self::Indices, offset: usize) {
        assert_eq!(offset, 0, "Stage3D has no base vertex");
        self.0.set_vertex_buffer_at(0, Some(vertices), 0, stage3d::VertexFormat::Float4).unwrap();
        self.0.draw_triangles(indices, 0, 1).unwrap();
    }
}

/// `LOCK` writes through a pointer lock, rather than with the one call. Only `restart` passes a flag.
pub struct D3d9<const LOCK: bool>(pub d3d9::Device<Frames<Canvas>>);

impl<const LOCK: bool> D3d9<LOCK> {
    pub fn put(&mut self, buffer: &impl d3d9::Buffer, offset: usize, bytes: &[u8], flags: d3d9::LockFlags) {
        if LOCK {
            self.0.lock(buffer, offset as u32, bytes.len() as u32, flags).unwrap().copy_from_slice(bytes);
        } else {
            self.0.write(buffer, offset as u32, bytes, flags).unwrap();
        }
    }
}

impl<const LOCK: bool> Api for D3d9<LOCK> {
    const IDIOM: &str = if LOCK { "lock" } else { "write" };
    const WORKLOADS: &[&str] = &["load", "static", "discard", "append", "scatter", "patch", "bulk"];
    type Vertices = d3d9::VertexBuffer;
    type Indices = d3d9::IndexBuffer;

    fn new((manager, program): (Headless, Program)) -> Self {
        let mut device =
            d3d9::Device::new(manager, d3d9::VertexProcessing::Hardware, [crate::work::TARGET; 2]).unwrap();
        device.set_program(&d3d9::Program::new(program.key, &[(0, d3d9::DeclUsage::Position, 0)]));
        device.set_fvf(d3d9::Fvf::XYZW);
        Self(device)
    }

    fn manager(&mut self) -> &mut Headless {
        self.0.manager()
    }

    fn vertices(&mut self, bytes: &[u8], dynamic: bool) -> Self::Vertices {
        let usage = if dynamic { d3d9::Usage::WRITEONLY | d3d9::Usage::DYNAMIC } else { d3d9::Usage::WRITEONLY };
        let mut buffer =
            self.0.create_vertex_buffer(bytes.len() as u32, usage, d3d9::Fvf::XYZW, d3d9::Pool::Default).unwrap();
        self.write(&mut buffer, 0, bytes);
        buffer
    }

    fn indices(&mut self) -> Self::Indices {
        let buffer =
            self.0.create_index_buffer(8, d3d9::Usage::WRITEONLY, d3d9::Format::Index16, d3d9::Pool::Default).unwrap();
        self.put(&buffer, 0, &INDICES, d3d9::LockFlags::empty());
        buffer
    }

    fn write(&mut self, buffer: &mut Self::Vertices, offset: usize, bytes: &[u8]) {
        self.put(buffer, offset, bytes, d3d9::LockFlags::empty());
    }

    fn restart(&mut self, buffer: &mut Self::Vertices, _: usize, bytes: &[u8]) {
        self.put(buffer, 0, bytes, d3d9::LockFlags::DISCARD);
    }

    fn draw(&mut self, vertices: &Self::Vertices, indices: &Self::Indices, offset: usize) {
        self.0.set_stream_source(0, Some(vertices), 0, VERTEX as u32).unwrap();
        self.0.set_indices(Some(indices));
        self.0.draw_indexed_primitive(d3d9::PrimitiveType::TriangleList, (offset / VERTEX) as i32, 0, 1).unwrap();
    }
}
