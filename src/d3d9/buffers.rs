//! Creating buffers, and their pools.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::locks::RawLocks;
use super::types::require;
use super::{Device, Format, Fvf, Pool, Result, Usage, VertexProcessing};
use crate::{BufferDesc, BufferId, Engine};

/// `D3DVERTEXBUFFER_DESC` and `D3DINDEXBUFFER_DESC`, as they were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are Direct3D's")]
pub struct Desc {
    pub format: Format,
    pub usage: Usage,
    pub pool: Pool,
    pub size: u32,
    pub fvf: Fvf,
}

/// The fields that a lock or draw needs come first, to share a cache line with the reference count.
#[derive(Debug)]
#[repr(C)]
pub struct Resource {
    pub(super) storage: crate::Buffer,
    pub(super) desc: Desc,
    pub(super) core_pool: crate::Pool,
    /// A word for each vertex of its FVF, made by the first `process_vertices` that clips into it.
    pub(super) clip_codes: OnceLock<crate::Buffer>,
    pub(super) locks: Mutex<RawLocks>,
    priority: AtomicU32,
    _counted: Option<Arc<()>>,
}

mod sealed {
    pub trait Sealed {
        fn resource(&self) -> &super::Resource;
        fn wrap(resource: super::Resource) -> Self;
    }
}
pub(super) use sealed::Sealed;

/// What vertex and index buffers share.
pub trait Buffer: Sealed {
    /// `GetDesc`
    fn desc(&self) -> Desc {
        self.resource().desc
    }

    /// `GetPriority`
    fn priority(&self) -> u32 {
        self.resource().priority.load(Relaxed)
    }

    /// The core's buffer, for the engine's own use.
    fn id(&self) -> BufferId {
        self.resource().storage.id()
    }
}

macro_rules! buffers {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// Clones and the device's bindings share it, and the last of them frees it.
        #[derive(Clone, Debug)]
        pub struct $name(pub(super) Arc<Resource>);

        impl Sealed for $name {
            #[inline]
            fn resource(&self) -> &Resource {
                &self.0
            }

            #[inline]
            fn wrap(resource: Resource) -> Self {
                Self(Arc::new(resource))
            }
        }

        impl Buffer for $name {}

        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }
        }

        impl Eq for $name {}
    )*};
}

buffers! {
    /// `IDirect3DVertexBuffer9`
    VertexBuffer;
    /// `IDirect3DIndexBuffer9`
    IndexBuffer;
}

impl<E: Engine> Device<E> {
    /// `CreateVertexBuffer`. It starts as zeros.
    #[inline]
    pub fn create_vertex_buffer(&mut self, size: u32, usage: Usage, fvf: Fvf, pool: Pool) -> Result<VertexBuffer> {
        // A destination of `process_vertices` is aligned for the kernel.
        let uses = if fvf.position() == Fvf::XYZRHW {
            crate::Usage::VERTEX | crate::Usage::STORAGE
        } else {
            crate::Usage::VERTEX
        };
        self.create(Desc { format: Format::VertexData, usage, pool, size, fvf }, uses)
    }

    /// `CreateIndexBuffer`. It starts as zeros.
    pub fn create_index_buffer(&mut self, size: u32, usage: Usage, format: Format, pool: Pool) -> Result<IndexBuffer> {
        require(format != Format::VertexData, "the format is not one for indices")?;
        self.create(Desc { format, usage, pool, size, fvf: Fvf::empty() }, crate::Usage::INDEX)
    }

    #[inline]
    fn create<B: Buffer>(&mut self, desc: Desc, uses: crate::Usage) -> Result<B> {
        let (dynamic, software) = (desc.usage.contains(Usage::DYNAMIC), desc.usage.contains(Usage::SOFTWAREPROCESSING));
        require(desc.size > 0, "a buffer needs at least one byte")?;
        require(desc.pool != Pool::Scratch, "buffers cannot be in the SCRATCH pool")?;
        require(!(dynamic && desc.pool == Pool::Managed), "a MANAGED buffer cannot be DYNAMIC")?;
        require(
            !desc.usage.intersects(Usage::RENDERTARGET | Usage::DEPTHSTENCIL | Usage::AUTOGENMIPMAP),
            "the usage is one for textures",
        )?;
        require(
            !software || self.processing != VertexProcessing::Hardware,
            "a hardware device has no SOFTWAREPROCESSING",
        )?;
        let core_pool = match desc.pool {
            _ if software || self.processing == VertexProcessing::Software => crate::Pool::System,
            Pool::SystemMem | Pool::Scratch => crate::Pool::System,
            Pool::Managed => crate::Pool::Managed,
            Pool::Default if dynamic => crate::Pool::HostVisible,
            Pool::Default => crate::Pool::DeviceLocal,
        };
        // Even a WRITEONLY lock must keep the bytes that the program leaves alone, and must not wait for them.
        let storage = self.manager.create(&BufferDesc::new(uses).pool(core_pool).readable(), desc.size.into())?;
        Ok(self.wrap(storage, desc, core_pool))
    }

    #[inline]
    fn wrap<B: Buffer>(&self, storage: crate::Buffer, desc: Desc, core_pool: crate::Pool) -> B {
        let (clip_codes, locks, priority) = Default::default();
        let _counted = (desc.pool == Pool::Default).then(|| self.default_buffers.clone());
        B::wrap(Resource { storage, desc, core_pool, clip_codes, locks, priority, _counted })
    }

    /// `SetPriority`, which returns the old one. Only a `MANAGED` buffer's can change.
    pub fn set_priority(&mut self, buffer: &impl Buffer, priority: u32) -> Result<u32> {
        if buffer.desc().pool != Pool::Managed {
            return Ok(0);
        }
        self.manager.set_priority(buffer.id(), priority)?;
        Ok(buffer.resource().priority.swap(priority, Relaxed))
    }

    /// `PreLoad`
    pub fn preload(&mut self, buffer: &impl Buffer) -> Result<()> {
        if buffer.desc().pool == Pool::Managed {
            self.manager.preload(buffer.id())?;
        }
        Ok(())
    }

    /// Recreates here a `MANAGED` or `SYSTEMMEM` buffer of `old`, whose Vulkan device was lost.
    pub fn carry<B: Buffer>(&mut self, old: &mut Device<impl Engine>, buffer: &B) -> Result<B> {
        let resource = buffer.resource();
        let storage = self.manager.carry(&mut old.manager, &resource.storage)?;
        let codes = resource.clip_codes.get().map(|codes| self.manager.carry(&mut old.manager, codes)).transpose()?;
        let carried: B = self.wrap(storage, resource.desc, resource.core_pool);
        carried.resource().priority.store(buffer.priority(), Relaxed);
        if let Some(codes) = codes {
            carried.resource().clip_codes.get_or_init(|| codes);
        }
        Ok(carried)
    }
}
