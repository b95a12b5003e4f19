//! Creating, uploading and disposing buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::ErrorClass::{self, ArgumentError, RangeError};
use super::{BufferUsage, Context3D, Result};
use crate::{BufferDesc, BufferId, Engine, Usage, Writer};

const MOST_VERTICES: i32 = 65_536;
const MOST_WORDS: i32 = 64;
const MOST_INDICES: i32 = 0xf_0000 - 1;

/// The buffers and bytes that a context holds, of vertices and of indices.
#[derive(Debug, Default)]
pub struct Ledger([[AtomicU64; 2]; 2]);

#[derive(Debug)]
pub struct Resource {
    pub(super) id: BufferId,
    pub(super) count: u32,
    pub(super) stride: u32,
    /// `instancesPerElement`, or 0.
    pub(super) divisor: u32,
    pub(super) disposed: AtomicBool,
    pub(super) ledger: Arc<Ledger>,
    storage: Mutex<Option<crate::Buffer>>,
}

impl Resource {
    /// No vertex is as short as an index.
    fn account(ledger: &Ledger, stride: u32) -> &[AtomicU64; 2] {
        &ledger.0[usize::from(stride == 2)]
    }

    fn close_account(&self) {
        let [buffers, bytes] = Self::account(&self.ledger, self.stride);
        buffers.fetch_sub(1, Relaxed);
        bytes.fetch_sub(u64::from(self.count * self.stride), Relaxed);
    }

    pub(super) fn free(&self) {
        if self.storage.lock().take().is_some() {
            self.close_account();
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        if self.storage.get_mut().is_some() {
            self.close_account();
        }
    }
}

mod sealed {
    pub trait Sealed {
        fn resource(&self) -> &super::Resource;
    }
}

/// What vertex and index buffers share.
pub trait Buffer3D: sealed::Sealed {
    /// What its `Vector` holds.
    type Element: Copy;

    #[doc(hidden)]
    fn store(elements: &[Self::Element], writer: &mut Writer);

    /// `dispose`: frees it now, though handles remain. Later uploads do nothing, and draws fail.
    fn dispose(&self) {
        self.resource().disposed.store(true, Relaxed);
        self.resource().free();
    }
}

macro_rules! buffers {
    ($($(#[$doc:meta])* $name:ident: $element:ty => $stored:ty;)*) => {$(
        $(#[$doc])*
        ///
        /// Clones and the context's bindings share it, and the last of them frees it.
        #[derive(Clone, Debug)]
        pub struct $name(pub(super) Arc<Resource>);

        impl sealed::Sealed for $name {
            #[inline]
            fn resource(&self) -> &Resource {
                &self.0
            }
        }

        impl Buffer3D for $name {
            type Element = $element;

            fn store(elements: &[$element], writer: &mut Writer) {
                // Converted in cache and written in bursts, as mapped memory prefers.
                let mut converted = [<$stored>::default(); 256];
                for chunk in elements.chunks(converted.len()) {
                    converted.iter_mut().zip(chunk).for_each(|(to, from)| *to = *from as $stored);
                    writer.extend(&converted[..chunk.len()]);
                }
            }
        }
    )*};
}

buffers! {
    /// Vertices of 1 to 64 words. Each number of a `Vector` is rounded to an `f32`.
    VertexBuffer3D: f64 => f32;
    /// 16-bit indices. Each number of a `Vector` gives its low 16 bits.
    IndexBuffer3D: u32 => u16;
}

impl<E: Engine> Context3D<E> {
    /// `createVertexBuffer`. Vertices that are never uploaded read as zero.
    #[inline]
    pub fn create_vertex_buffer(&mut self, vertices: i32, words: i32, usage: BufferUsage) -> Result<VertexBuffer3D> {
        self.create_vertices(vertices, words, 0, usage)
    }

    /// `createVertexBufferForInstances`.
    pub fn create_vertex_buffer_for_instances(
        &mut self,
        vertices: i32,
        words: i32,
        instances_per_element: i32,
        usage: BufferUsage,
    ) -> Result<VertexBuffer3D> {
        self.live()?;
        self.need_instancing()?;
        ErrorClass::Error.unless(instances_per_element >= 1, 3784, "an element serves at least one instance")?;
        self.create_vertices(vertices, words, instances_per_element as u32, usage)
    }

    #[inline]
    fn create_vertices(
        &mut self,
        vertices: i32,
        words: i32,
        divisor: u32,
        usage: BufferUsage,
    ) -> Result<VertexBuffer3D> {
        self.live()?;
        self.need_foreground()?;
        ErrorClass::Error.unless(words >= 0, 2004, "the number of words is negative")?;
        ArgumentError.unless(
            (0..=MOST_VERTICES).contains(&vertices) && words <= MOST_WORDS,
            3670,
            "the buffer is too big",
        )?;
        let desc = BufferDesc::new(Usage::VERTEX).pool(usage.pool());
        self.create(&desc, vertices as u32, words as u32 * 4, divisor, self.limits.vertex_bytes).map(VertexBuffer3D)
    }

    /// `createIndexBuffer`.
    pub fn create_index_buffer(&mut self, indices: i32, usage: BufferUsage) -> Result<IndexBuffer3D> {
        self.live()?;
        self.need_foreground()?;
        ArgumentError.unless((0..=MOST_INDICES).contains(&indices), 3670, "the buffer is too big")?;
        let desc = BufferDesc::new(Usage::INDEX).pool(usage.pool());
        self.create(&desc, indices as u32, 2, 0, self.limits.index_bytes).map(IndexBuffer3D)
    }

    #[inline]
    fn create(
        &mut self,
        desc: &BufferDesc,
        count: u32,
        stride: u32,
        divisor: u32,
        most_bytes: u64,
    ) -> Result<Arc<Resource>> {
        let (ledger, size) = (self.live()?.clone(), u64::from(count * stride));
        ArgumentError.unless(size > 0, 3671, "the buffer has no bytes")?;
        let [buffers, bytes] = Resource::account(&ledger, stride);
        let fits = buffers.load(Relaxed) < self.limits.buffers && bytes.load(Relaxed) + size <= most_bytes;
        ErrorClass::Error.unless(fits, 3691, "the limit for this kind of resource is reached")?;
        let storage = self.manager.create(desc, size)?;
        buffers.fetch_add(1, Relaxed);
        bytes.fetch_add(size, Relaxed);
        let (id, storage) = (storage.id(), Mutex::new(Some(storage)));
        let resource = Arc::new(Resource { id, count, stride, divisor, disposed: false.into(), ledger, storage });
        if self.created.len() == self.created.capacity() {
            // Leaving half the list free keeps the cost of pruning constant for each buffer.
            self.created.retain(|resource| resource.strong_count() > 0);
            self.created.reserve(self.created.len());
        }
        self.created.push(Arc::downgrade(&resource));
        Ok(resource)
    }

    /// `uploadFromVector`: `count` vertices or indices from the start of `data`, to place `start` of the buffer.
    pub fn upload_from_vector<B: Buffer3D>(
        &mut self,
        buffer: &B,
        data: &[B::Element],
        start: i32,
        count: i32,
    ) -> Result<()> {
        let resource = buffer.resource();
        let element = resource.stride.min(4) as usize;
        if let Some((offset, len)) = self.check_upload(resource, Some(data.len() * element), start, count)? {
            self.manager.write_with(resource.id.slice(offset..offset + len as u64), |writer| {
                B::store(&data[..len / element], writer)
            })?;
        }
        Ok(())
    }

    /// `uploadFromByteArray`: the same from little-endian bytes, beginning at byte `offset` of `data`.
    #[inline(always)]
    pub fn upload_from_byte_array(
        &mut self,
        buffer: &impl Buffer3D,
        data: &[u8],
        offset: i32,
        start: i32,
        count: i32,
    ) -> Result<()> {
        let data = usize::try_from(offset).ok().and_then(|offset| data.get(offset..)).filter(|rest| !rest.is_empty());
        if let (Some((offset, len)), Some(data)) =
            (self.check_upload(buffer.resource(), data.map(<[u8]>::len), start, count)?, data)
        {
            self.manager.write(buffer.resource().id, offset, &data[..len])?;
        }
        Ok(())
    }

    /// The offset and length in bytes; `None` if the upload is to be ignored.
    #[inline(always)]
    fn check_upload(
        &self,
        resource: &Resource,
        available: Option<usize>,
        start: i32,
        count: i32,
    ) -> Result<Option<(u64, usize)>> {
        if resource.disposed.load(Relaxed) {
            return Ok(None);
        }
        ErrorClass::Error.unless(
            Arc::ptr_eq(self.live()?, &resource.ledger),
            3694,
            "the buffer's context is gone, or is another",
        )?;
        self.need_foreground()?;
        let inside = start >= 0 && count >= 0 && start as u32 + count as u32 <= resource.count;
        let len = if inside { count as usize * resource.stride as usize } else { 0 };
        RangeError.unless(
            inside && available.is_some_and(|available| len <= available),
            3669,
            "the range passes the end of the buffer or of the data",
        )?;
        Ok(Some((start as u64 * u64::from(resource.stride), len)))
    }
}
