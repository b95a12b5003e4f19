//! Creating and filling buffers on other threads.

use std::sync::{Arc, Weak};

use ash::vk;
use bytemuck::NoUninit;
use parking_lot::Mutex;

use super::host_copy::HostCopy;
use super::inbox::{Arrival, Inbox};
use super::{Buffer, BufferDesc, BufferId, Store};
use crate::error::{Error, Result};
use crate::memory::{Block, Budget, Heaps, LARGEST_BLOCK, Pool, UNIT, stream};
use crate::span::Span;

/// The size of a loader's staging block.
const STAGING: u64 = 8 << 20;
/// A smaller buffer is not worth a trip through the transfer queue; the manager moves it with others.
const TRANSFER_FROM: u64 = 64 << 10;
const FIRST_BLOCK: u64 = 1 << 20;

/// Creates filled buffers on any thread, while the manager's thread draws. Give each thread its own.
///
/// All copying and allocating is done by the calling thread. The manager only takes the result in, at its next call.
pub struct Loader {
    inbox: Arc<Inbox>,
    /// Emptied when the manager is dropped.
    state: Arc<Mutex<Option<State>>>,
}

/// The manager's side.
#[derive(Default)]
pub(super) struct Loaders {
    states: Vec<Weak<Mutex<Option<State>>>>,
    queue: Arc<Mutex<()>>,
    /// Slots that loaded buffers have left.
    pub vacated: Vec<BufferId>,
}

impl Loaders {
    pub fn close(&mut self) {
        self.states.drain(..).filter_map(|state| state.upgrade()).for_each(|state| *state.lock() = None);
    }

    pub fn return_slots(&mut self, inbox: &Inbox) {
        if !self.vacated.is_empty()
            && let Some(mut vacant) = inbox.vacant.try_lock()
        {
            vacant.append(&mut self.vacated);
        }
    }
}

impl Store {
    pub fn loader(&mut self) -> Loader {
        let state = Arc::new(Mutex::new(Some(State {
            heaps: self.memory.heaps.clone(),
            host_budget: self.host_budget.clone(),
            queue: self.loaders.queue.clone(),
            filling: Vec::new(),
            transfer: None,
        })));
        self.loaders.states.retain(|state| state.strong_count() > 0);
        self.loaders.states.push(Arc::downgrade(&state));
        Loader { inbox: self.inbox.clone(), state }
    }
}

impl Loader {
    /// Creates a buffer that holds `data`. It can be drawn as soon as this returns.
    ///
    /// Mappable memory is written directly. Other memory is filled through the transfer queue, which this call waits
    /// for. With no such queue, and for small buffers, the bytes start in host memory and the manager moves them over
    /// the next frames; [`Manager::is_ready`](crate::Manager::is_ready) says when it has.
    pub fn load<T: NoUninit>(&mut self, desc: &BufferDesc, data: &[T]) -> Result<Buffer> {
        let mut state = self.state.lock();
        let state = state.as_mut().ok_or(Error::ManagerDropped)?;
        let (host, storage) = state.load(desc, bytemuck::cast_slice(data))?;
        let id = self.inbox.vacant.lock().pop().unwrap_or_else(|| self.inbox.fresh_id());
        let (name, size, desc) =
            (desc.name.map(str::to_owned), size_of_val(data) as u64, BufferDesc { name: None, ..*desc });
        // Posting under the state's lock means that a closing manager sees this mail.
        self.inbox.post(|mail| mail.arrived.push(Arrival { id, desc, name, size, host, storage }));
        Ok(Buffer { id, inbox: Some(self.inbox.clone()) })
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        // Under the lock, so that a manager being dropped waits for these Vulkan calls.
        *self.state.lock() = None;
    }
}

/// A block that is being filled from its start.
struct Filling {
    block: Arc<Block>,
    pool: Pool,
    used: u64,
}

struct State {
    heaps: Arc<Heaps>,
    host_budget: Arc<Budget>,
    queue: Arc<Mutex<()>>,
    filling: Vec<Filling>,
    transfer: Option<TransferLane>,
}

type Storage = (Arc<Block>, u64, u64);

impl State {
    fn load(&mut self, desc: &BufferDesc, bytes: &[u8]) -> Result<(Option<Box<HostCopy>>, Option<Storage>)> {
        let whole = Span::new(0, bytes.len() as u64);
        let mut host = desc.admit(whole.end, &self.heaps.device.caps, &self.host_budget)?;
        if desc.readable && host.is_none() {
            host = Some(HostCopy::new(whole.end, &self.host_budget)?);
        }
        if let Some(host) = &mut host {
            host.get_mut(whole).copy_from_slice(bytes);
        }
        if desc.pool == Pool::System {
            return Ok((host, None));
        }
        let (block, offset, len) = self.place(desc, whole.end)?;
        if block.mapped.is_null() {
            self.transfer(&block, offset, bytes)?;
        } else {
            // SAFETY: the range was set aside just now, and no one else knows of it.
            unsafe { write_mapped(&self.heaps, &block, offset, bytes) }?;
        }
        Ok((host, Some((block, offset, len))))
    }

    fn place(&mut self, desc: &BufferDesc, bytes: u64) -> Result<Storage> {
        let (heaps, caps) = (&self.heaps, &self.heaps.device.caps);
        let align = desc.usage.align(caps).max(UNIT).max(caps.atom);
        let len = bytes.max(1).next_multiple_of(align);
        let transfers = heaps.device.info.transfer_queue.is_some() && (len >= TRANSFER_FROM || desc.pinned);
        let fillable = |kind: &&u32| transfers || heaps.flags(**kind).contains(vk::MemoryPropertyFlags::HOST_VISIBLE);
        for &kind in heaps.types(desc.pool).iter().filter(fillable) {
            let ours = |filling: &Filling| (filling.pool, filling.block.kind) == (desc.pool, kind);
            let open = self.filling.iter_mut().find(|filling| ours(filling));
            let last_size = open.as_ref().map_or(0, |open| open.block.size);
            if let Some(open) = open.filter(|open| open.used.next_multiple_of(align) + len <= open.block.size) {
                open.used = open.used.next_multiple_of(align) + len;
                return Ok((open.block.clone(), open.used - len, len));
            }
            let shared = (last_size * 2).clamp(FIRST_BLOCK, LARGEST_BLOCK).max(len.next_power_of_two());
            for size in [shared, len].into_iter().skip(usize::from(len > LARGEST_BLOCK / 4)) {
                if let Some(block) = heaps.block(kind, size, false, "loaded")?.map(Arc::new) {
                    if size > len {
                        self.filling.retain(|filling| !ours(filling));
                        self.filling.push(Filling { block: block.clone(), pool: desc.pool, used: len });
                    }
                    return Ok((block, 0, len));
                }
            }
        }
        Err(Error::OutOfMemory { what: "buffer memory", bytes })
    }

    fn transfer(&mut self, block: &Block, offset: u64, bytes: &[u8]) -> Result<()> {
        let lane = match &mut self.transfer {
            Some(lane) => lane,
            empty => empty.insert(TransferLane::new(&self.heaps)?),
        };
        let mut parts = (offset..).step_by(STAGING as usize).zip(bytes.chunks(STAGING as usize));
        parts.try_for_each(|(offset, part)| lane.send(&self.queue, block, offset, part))
    }
}

/// # Safety
/// The block is mapped, and nothing else uses the atoms that `bytes` will cover.
unsafe fn write_mapped(heaps: &Heaps, block: &Block, offset: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the caller's duty.
    unsafe {
        stream(bytes.as_ptr(), block.mapped.add(offset as usize), bytes.len());
        if !block.coherent && !bytes.is_empty() {
            heaps.device.flush_mapped_memory_ranges(&[block.atoms(Span::at(offset, bytes.len() as u64))])?;
        }
    }
    Ok(())
}

/// One loader's way onto the transfer queue.
struct TransferLane {
    heaps: Arc<Heaps>,
    staging: Block,
    queue: vk::Queue,
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
}

impl TransferLane {
    fn new(heaps: &Arc<Heaps>) -> Result<Self> {
        let (queue, family) = heaps.device.info.transfer_queue.unwrap_or_default();
        let staging = heaps.block(heaps.types(Pool::Staging)[0], STAGING, true, "loader staging")?;
        let staging = staging.ok_or(Error::OutOfMemory { what: "staging memory", bytes: STAGING })?;
        let (pool, commands, fence) = Default::default();
        let mut lane = Self { heaps: heaps.clone(), staging, queue, pool, commands, fence };
        let device = &heaps.device;
        // SAFETY: the manager lives, so the device does.
        unsafe {
            lane.pool =
                device.create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None)?;
            let one = vk::CommandBufferAllocateInfo::default().command_pool(lane.pool).command_buffer_count(1);
            lane.commands = device.allocate_command_buffers(&one)?[0];
            lane.fence = device.create_fence(&Default::default(), None)?;
        }
        Ok(lane)
    }

    /// Returns once the bytes are in `block`. The fence makes them available, and any later submission sees them.
    fn send(&mut self, queue_lock: &Mutex<()>, block: &Block, offset: u64, bytes: &[u8]) -> Result<()> {
        let (device, commands) = (&self.heaps.device, self.commands);
        let region = vk::BufferCopy { src_offset: 0, dst_offset: offset, size: bytes.len() as u64 };
        // SAFETY: the last submission has finished, so the staging block, pool and fence are idle. The destination is
        // set aside for this buffer, and the lock keeps other loaders off the queue.
        unsafe {
            write_mapped(&self.heaps, &self.staging, 0, bytes)?;
            device.reset_command_pool(self.pool, Default::default())?;
            device.begin_command_buffer(commands, &Default::default())?;
            device.cmd_copy_buffer(commands, self.staging.buffer, block.buffer, &[region]);
            device.end_command_buffer(commands)?;
            device.reset_fences(&[self.fence])?;
            let queue = queue_lock.lock();
            device.queue_submit(self.queue, &[vk::SubmitInfo::default().command_buffers(&[commands])], self.fence)?;
            drop(queue);
            Ok(crate::device::until_done(|| device.wait_for_fences(&[self.fence], true, u64::MAX))?)
        }
    }
}

impl Drop for TransferLane {
    fn drop(&mut self) {
        // SAFETY: `send` leaves nothing pending; null handles are ignored.
        unsafe {
            self.heaps.device.destroy_fence(self.fence, None);
            self.heaps.device.destroy_command_pool(self.pool, None);
        }
    }
}
