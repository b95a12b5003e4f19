//! Our buffers in the engine's own commands.

use ash::vk;

use super::Manager;
use crate::buffer::{BufferId, Demand, Slice};
use crate::device::Features;
use crate::engine::{Engine, Resolved, Scope};
use crate::error::Result;
use crate::memory::Place;
use crate::span::Span;
use crate::upload::full_barrier;

/// What the engine's commands do with a range. It must not be empty.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// They only read it.
    Read(Slice),
    /// They write some or all of it, and may read it. For a descriptor, start it at a multiple of the device's
    /// storage alignment, in a buffer with [`Usage::STORAGE`](crate::Usage::STORAGE).
    Write(Slice),
}

/// Where a pinned buffer is, for its whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// Its `VkBuffer`, offset and size.
    pub range: Resolved,
    /// `None` without [`Features::DEVICE_ADDRESS`].
    pub address: Option<vk::DeviceAddress>,
}

impl<E: Engine> Manager<E> {
    /// Where the ranges are, for commands that the engine records **before its next call on the manager**. Resolve all
    /// that one command needs together, as any call may cut.
    ///
    /// The engine orders its writes against its other commands, our draws among them, with its own barriers.
    /// [`Self::on_device`] does that too.
    pub fn resolve<const N: usize>(&mut self, accesses: [Access; N]) -> Result<[Resolved; N]> {
        self.status()?;
        self.run(|store| {
            let mut places = [(0, Span::NONE, Place::default()); N];
            for (access, found) in accesses.iter().zip(&mut places) {
                let (Access::Read(slice) | Access::Write(slice)) = *access;
                let (index, span) = store.locate(slice)?;
                if span.is_empty() {
                    return Err(store.unsuitable(index, "cannot be resolved to a range of no bytes").into());
                }
                let place = match access {
                    Access::Read(_) => {
                        store.settle(index, span, Demand::aligned(store.device.caps.descriptor_align))?
                    }
                    Access::Write(_) => store.settle_for_engine_write(index, span)?,
                };
                *found = (index, span, place);
            }
            for (_, &(index, span, _)) in accesses.iter().zip(&places).filter(|it| matches!(it.0, Access::Write(_))) {
                store.engine_writes(index, span);
            }
            Ok(places.map(|(_, span, place)| Resolved::new(&store.memory, place, span.len())))
        })
    }

    /// Lets the engine record compute or transfer work on our buffers, outside a pass and between two barriers. It is
    /// in order with every write, copy, draw and read.
    pub fn on_device<const N: usize, T>(
        &mut self,
        accesses: [Access; N],
        record: impl FnOnce(&mut E, vk::CommandBuffer, [Resolved; N]) -> T,
    ) -> Result<T> {
        self.status()?;
        // Asked twice, so that a failure to begin comes before any range counts as written.
        self.engine().commands(Scope::OutsidePass).map_err(|result| self.note(result.into()))?;
        let ranges = self.resolve(accesses)?;
        let commands = self.engine().commands(Scope::OutsidePass).map_err(|result| self.note(result.into()))?;
        self.store.counters.barriers += 2;
        // SAFETY: the engine vouches that it is recording, outside a pass.
        unsafe { full_barrier(&self.store.device, commands) };
        let result = record(&mut self.engine, commands, ranges);
        let commands = self.engine.commands(Scope::OutsidePass).map_err(|result| self.note(result.into()))?;
        // SAFETY: as above.
        unsafe { full_barrier(&self.store.device, commands) };
        Ok(result)
    }

    /// The fixed place of a [pinned](crate::BufferDesc::pinned) buffer.
    ///
    /// A command that reads it unannounced sees all of its batch's writes. To see them in call order, or to write it,
    /// announce the use with [`Self::resolve`].
    pub fn pinned(&mut self, buffer: impl Into<BufferId>) -> Result<Pinned> {
        let id = buffer.into();
        self.run(|store| {
            let index = store.find(id)?;
            let range = Resolved::new(&store.memory, store.pinned_place(index)?, store.records[index].size);
            let info = vk::BufferDeviceAddressInfo::default().buffer(range.buffer);
            // SAFETY: with the feature, every block has the usage and the memory flag that an address needs.
            let address = || unsafe { store.device.get_buffer_device_address(&info) } + range.offset;
            Ok(Pinned { range, address: store.device.caps.has(Features::DEVICE_ADDRESS).then(address) })
        })
    }
}
