//! Creating, resizing and destroying buffers, and finding them homes.

use std::sync::Arc;

use super::host_copy::HostCopy;
use super::inbox::Arrival;
use super::record::{Record, Source};
use super::{Buffer, BufferDesc, BufferId, SlowPath, Store, Usage};
use crate::device::Caps;
use crate::error::{Attempt, Error, Result, at_most};
use crate::memory::{Budget, Home, Pool, Request, UNIT};
use crate::span::Span;

impl Record {
    /// A checked record with no home yet, and with a host copy if it will always need one.
    #[inline]
    pub(super) fn checked(desc: &BufferDesc, size: u64, caps: &Caps, budget: &Arc<Budget>) -> Result<Self> {
        at_most("the buffer's size", size, caps.max_buffer_size)?;
        let in_ram = matches!(desc.pool, Pool::Managed | Pool::System);
        if matches!(desc.pool, Pool::Staging | Pool::Windows) {
            return Err(Error::Invalid("buffers cannot be created in the staging and window pools"));
        } else if in_ram && desc.pinned {
            return Err(Error::Invalid("managed and system buffers cannot be pinned"));
        }
        let mut record = Self::new(desc, size);
        if in_ram || desc.usage.contains(Usage::INDEX) {
            record.host = Some(HostCopy::new(size, budget)?);
        }
        Ok(record)
    }

    /// What its home, and any ring bytes that stand in for it, are aligned to.
    #[inline]
    pub(super) fn align(&self, caps: &Caps) -> u64 {
        if self.usage.intersects(Usage::UNIFORM | Usage::STORAGE) { caps.descriptor_align } else { 16 }
    }

    #[inline]
    pub(super) fn request(&self, caps: &Caps) -> Request<'static> {
        let align = self.align(caps).max(UNIT);
        Request { pool: self.suited_pool, size: self.size, align, fleeting: false, moving: false, name: None }
    }

    /// With no home, every byte is the host copy's.
    pub(super) fn rely_on_host_copy(&mut self) {
        self.pieces.clear();
        self.defined = self.size;
        self.set_piece(self.whole(), Source::HostCopy);
    }
}

impl Store {
    #[inline]
    pub fn own(&self, index: usize) -> Buffer {
        Buffer { id: self.id(index), inbox: Some(self.inbox.clone()) }
    }

    /// `fleeting` buffers are ours, and are destroyed again within a few batches.
    #[inline]
    pub fn create(&mut self, desc: &BufferDesc, size: u64, fleeting: bool) -> Attempt<usize> {
        let mut record = Record::checked(desc, size, &self.device.caps, &self.host_budget)?;
        if desc.pool == Pool::System {
            record.rely_on_host_copy();
        } else {
            let home = self.find_home(&Request { fleeting, name: desc.name, ..record.request(&self.device.caps) })?;
            record.swap_home(Some(home));
            if desc.readable && !home.readable && record.host.is_none() {
                record.host = Some(HostCopy::new(size, &self.host_budget).inspect_err(|_| self.memory.free(home))?);
            }
        }
        let id = self.vacant.pop().unwrap_or_else(|| self.inbox.fresh_id());
        Ok(self.install(id, record))
    }

    #[inline]
    fn install(&mut self, id: BufferId, mut record: Record) -> usize {
        let index = id.index as usize;
        if self.records.len() <= index {
            self.records.resize_with(index + 1, || Record::new(&BufferDesc::default(), 0));
        }
        let slot = &mut self.records[index];
        if record.pieces.is_empty() {
            // The slot's emptied map has capacity, which spares a steady frame an allocation.
            std::mem::swap(&mut record.pieces, &mut slot.pieces);
        }
        (record.generation, record.listed, record.habit.batch) = (id.generation, slot.listed, self.clock.open);
        *slot = record;
        self.managed += usize::from(slot.pool == Pool::Managed && slot.home.is_some());
        if let (true, Some(home)) = (slot.pinned, slot.home) {
            self.memory.slot_mut(home.place.block).pinned = true;
            // The device may read a pinned buffer unannounced, so its zeros cannot stay lazy past this batch.
            self.list(index);
        }
        index
    }

    /// Under pressure: spare blocks go first, then managed buffers, and then another memory type is tried.
    #[inline]
    pub(super) fn find_home(&mut self, request: &Request) -> Result<Home> {
        if let Some(home) = self.memory.place_nearby(request) {
            return Ok(home);
        }
        for rank in 0..self.memory.heaps.types(request.pool).len() {
            let kind = self.memory.heaps.types(request.pool)[rank];
            loop {
                if let Some(home) = self.memory.place(request, kind)? {
                    if rank > 0 {
                        self.counters.fallbacks += 1;
                        self.advisor.note(SlowPath::Fallback, None, String::new);
                    }
                    return Ok(home);
                } else if !self.evict_one(kind) {
                    break;
                }
            }
        }
        Err(Error::OutOfMemory { what: "buffer memory", bytes: request.size })
    }

    /// Gives the buffer `home`, and frees the old one as soon as the device is done with it.
    #[inline]
    pub(super) fn rehome(&mut self, index: usize, home: Option<Home>) {
        let record = &mut self.records[index];
        if record.pool == Pool::Managed {
            self.managed = self.managed + usize::from(home.is_some()) - usize::from(record.home.is_some());
        }
        match record.swap_home(home) {
            Some((old, last_use)) if last_use <= self.clock.completed => self.memory.free(old),
            Some((old, last_use)) => {
                // Keeping the queue sorted can only delay a home by a batch or two.
                let batch = self.retiring.back().map_or(0, |last| last.0).max(last_use);
                self.retiring.push_back((batch, old));
                self.retiring_bytes += u64::from(old.len);
            }
            None => {}
        }
    }

    pub fn destroy(&mut self, index: usize) {
        self.drop_derived(index);
        if self.records[index].pinned {
            // The open batch may be reading it through its address, and is owed the writes made so far.
            self.records[index].keep_home(self.clock);
            if let Err(stop) = self.commit_pinned(index, Span::NONE) {
                log::warn!(target: "stevedore", "a dropped pinned buffer missed its last writes: {}", stop.into_error());
            }
        }
        self.rehome(index, None);
        let record = &mut self.records[index];
        record.pieces.clear();
        (record.host, record.copies, record.pinned) = (None, None, false);
        record.generation = record.generation.wrapping_add(1);
        // A slot whose generations have run out is never used again.
        if record.generation != 0 {
            let next = BufferId { index: index as u32, generation: record.generation + 1, manager: self.manager };
            if record.from_loader { self.loaders.vacated.push(next) } else { self.vacant.push(next) }
        }
    }

    /// Destroys a buffer without the trip through the inbox. Another manager's is simply dropped.
    #[inline]
    pub fn destroy_owned(&mut self, mut buffer: Buffer) {
        if let Ok(index) = self.find(buffer.id) {
            buffer.inbox = None;
            self.destroy(index);
        }
    }

    /// Takes in what other threads have loaded and dropped.
    #[inline]
    pub fn check_mail(&mut self) {
        if self.inbox.has_mail() {
            self.open_mail();
        }
    }

    #[inline(never)]
    fn open_mail(&mut self) {
        let mut mail = std::mem::take(&mut self.mail);
        self.inbox.collect(&mut mail);
        for Arrival { id, mut record, storage } in mail.arrived.drain(..) {
            record.swap_home(storage.map(|(block, offset, len)| self.memory.adopt(block, record.pool, offset, len)));
            let index = self.install(id, record);
            self.tidy_soon(index);
        }
        for id in mail.dropped.drain(..) {
            if let Ok(index) = self.find(id) {
                self.destroy(index);
            }
        }
        self.mail = mail;
    }

    /// Builds the resized buffer beside the old one, so that a failure leaves that whole.
    pub fn resize(&mut self, index: usize, size: u64) -> Attempt<()> {
        let old = &self.records[index];
        if old.size == size {
            return Ok(());
        } else if old.pinned || old.lent {
            return Err(self.unsuitable(index, "cannot be resized while it is pinned or lent").into());
        }
        let (desc, kept) = (old.desc(), Span::new(0, old.defined.min(size)));
        let spare = self.create(&desc, size, false)?;
        let copied = self.copy(index, kept, spare, 0);
        if copied.is_ok()
            && let Ok([old, new]) = self.records.get_disjoint_mut([index, spare])
        {
            std::mem::swap(old, new);
            // What belongs to the id or the slot stays where it was.
            (old.generation, new.generation) = (new.generation, old.generation);
            (old.listed, new.listed) = (new.listed, old.listed);
            (old.from_loader, new.from_loader) = (new.from_loader, false);
            (old.name, old.priority) = (new.name.take(), new.priority);
            self.list(index);
        }
        self.destroy(spare);
        copied
    }

    /// A copy, in this store, of a buffer whose bytes `old` has on the host.
    pub fn carry(&mut self, old: &Store, id: BufferId) -> Attempt<usize> {
        let from = old.find(id)?;
        let record = &old.records[from];
        let Some(host) = record.host.as_ref().filter(|host| host.is_current(record.whole())) else {
            return Err(old.unsuitable(from, "has no current host copy to carry over").into());
        };
        let index = self.create_with(&record.desc(), host.get(record.whole()))?;
        (self.records[index].name, self.records[index].priority) = (record.name.clone(), record.priority);
        Ok(index)
    }

    #[inline]
    pub fn create_with(&mut self, desc: &BufferDesc, bytes: &[u8]) -> Attempt<usize> {
        let index = self.create(desc, bytes.len() as u64, false)?;
        self.write(index, 0, bytes).map(|()| index).inspect_err(|_| self.destroy(index))
    }
}
