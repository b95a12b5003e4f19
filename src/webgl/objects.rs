//! Buffer and vertex array objects, and their lifetimes.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU32, Ordering};

use super::attributes::ArrayState;
use super::{BufferUsage, Context, ErrorCode, Extension, Result};
use crate::{BufferId, Engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub slot: u32,
    owner: u32,
    generation: u64,
}

/// A `WebGLBuffer`. It stays safe to use after its object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer(pub(super) Name);

/// A `WebGLVertexArrayObject`. It stays safe to use after its object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VertexArray(pub(super) Name);

/// Objects in reusable slots.
pub(super) struct Objects<T> {
    slots: Vec<(u64, T)>,
    vacant: Vec<u32>,
    owner: u32,
}

impl<T> Default for Objects<T> {
    fn default() -> Self {
        static OWNERS: AtomicU32 = AtomicU32::new(0);
        Self { slots: Vec::new(), vacant: Vec::new(), owner: OWNERS.fetch_add(1, Ordering::Relaxed) }
    }
}

impl<T: Default> Objects<T> {
    #[inline]
    pub fn insert(&mut self, object: T) -> Name {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push((0, T::default()));
            self.slots.len() as u32 - 1
        });
        self[slot] = object;
        self.name(slot)
    }

    #[inline]
    pub fn name(&self, slot: u32) -> Name {
        Name { slot, owner: self.owner, generation: self.slots[slot as usize].0 }
    }

    /// `None` if it is gone, or is another context's.
    #[inline]
    pub fn get(&self, name: Name) -> Option<&T> {
        self.slots
            .get(name.slot as usize)
            .filter(|slot| slot.0 == name.generation && name.owner == self.owner)
            .map(|slot| &slot.1)
    }

    #[inline]
    fn remove(&mut self, slot: u32) -> T {
        self.vacant.push(slot);
        self.slots[slot as usize].0 += 1;
        std::mem::take(&mut self[slot])
    }

    #[inline]
    fn check_owner(&self, name: Name) -> Result<()> {
        ErrorCode::InvalidOperation.unless(name.owner == self.owner, "the object belongs to another context")
    }
}

impl<T> Index<u32> for Objects<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.slots[slot as usize].1
    }
}

impl<T> IndexMut<u32> for Objects<T> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.slots[slot as usize].1
    }
}

#[derive(Default)]
pub(super) struct BufferObject {
    /// `None` before the first `bufferData`.
    pub storage: Option<crate::Buffer>,
    pub size: u64,
    pub usage: Option<BufferUsage>,
    /// Whether it holds indices. Its first binding decides that for life.
    pub holds_indices: Option<bool>,
    pub deleted: bool,
    /// It has been on an indexed binding, so deletion must search those.
    pub was_indexed: bool,
    /// How many bindings of vertex arrays name it. They keep it alive after it is deleted.
    pub attachments: u32,
}

impl<E: Engine> Context<E> {
    /// `createBuffer`.
    #[inline]
    pub fn create_buffer(&mut self) -> Buffer {
        Buffer(self.buffers.insert(BufferObject::default()))
    }

    /// `isBuffer`: true from the first binding until deletion.
    pub fn is_buffer(&self, buffer: Buffer) -> bool {
        self.buffers.get(buffer.0).is_some_and(|object| object.holds_indices.is_some() && !object.deleted)
    }

    /// `deleteBuffer`. Vertex arrays other than the bound one keep it, and go on drawing from it.
    #[inline]
    pub fn delete_buffer(&mut self, buffer: Buffer) -> Result<()> {
        self.buffers.check_owner(buffer.0)?;
        if self.buffers.get(buffer.0).is_some_and(|object| !object.deleted) {
            self.unbind_everywhere(buffer.0.slot);
            self.buffers[buffer.0.slot].deleted = true;
            self.free_if_unreachable(buffer.0.slot);
        }
        Ok(())
    }

    /// Counts a vertex array's binding as moved from `old` to `new`.
    #[inline]
    pub(super) fn reattach(&mut self, old: Option<u32>, new: Option<u32>) {
        if let Some(new) = new {
            self.buffers[new].attachments += 1;
        }
        if let Some(old) = old {
            self.buffers[old].attachments -= 1;
            self.free_if_unreachable(old);
        }
    }

    #[inline]
    fn free_if_unreachable(&mut self, slot: u32) {
        if self.buffers[slot].deleted
            && self.buffers[slot].attachments == 0
            && let Some(storage) = self.buffers.remove(slot).storage
        {
            self.manager.destroy(storage);
        }
    }

    #[inline]
    pub(super) fn storage(&self, slot: u32) -> BufferId {
        self.buffers[slot].storage.as_ref().unwrap_or(&self.empty).id()
    }

    /// `createVertexArray`.
    pub fn create_vertex_array(&mut self) -> Result<VertexArray> {
        self.need(Extension::VertexArrayObject)?;
        Ok(VertexArray(self.arrays.insert(ArrayState::default())))
    }

    /// `isVertexArray`: true from the first binding until deletion.
    pub fn is_vertex_array(&self, array: VertexArray) -> bool {
        self.arrays.get(array.0).is_some_and(|state| state.was_bound)
    }

    /// `bindVertexArray`; `None` is the default one.
    #[inline]
    pub fn bind_vertex_array(&mut self, array: Option<VertexArray>) -> Result<()> {
        self.need(Extension::VertexArrayObject)?;
        let exists = array.is_none_or(|array| self.arrays.get(array.0).is_some());
        ErrorCode::InvalidOperation.unless(exists, "the vertex array is deleted, or is another context's")?;
        self.array = array.map_or(0, |array| array.0.slot);
        self.arrays[self.array].was_bound = true;
        Ok(())
    }

    /// `getParameter(VERTEX_ARRAY_BINDING)`.
    pub fn vertex_array_binding(&self) -> Result<Option<VertexArray>> {
        let known = self.extensions[Extension::VertexArrayObject as usize];
        ErrorCode::InvalidEnum.unless(known, "the query needs WebGL 2 or an extension")?;
        Ok((self.array != 0).then(|| VertexArray(self.arrays.name(self.array))))
    }

    /// `deleteVertexArray`.
    pub fn delete_vertex_array(&mut self, array: VertexArray) -> Result<()> {
        self.arrays.check_owner(array.0)?;
        if self.arrays.get(array.0).is_some() {
            if self.array == array.0.slot {
                self.array = 0;
            }
            self.arrays.remove(array.0.slot).buffers().for_each(|buffer| self.reattach(Some(buffer), None));
        }
        Ok(())
    }
}
