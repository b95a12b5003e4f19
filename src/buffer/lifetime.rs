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

impl BufferDesc<'_> {
    /// Checks the description, and makes the host copy of a buffer that always needs one.
    #[inline(always)]
    pub(super) fn admit(&self, size: u64, caps: &Caps, budget: &Arc<Budget>) -> Result<Option<Box<HostCopy>>> {
        at_most("the buffer's size", size, caps.max_buffer_size)?;
        let in_ram = matches!(self.pool, Pool::Managed | Pool::System);
        if matches!(self.pool, Pool::Staging | Pool::Windows) {
            return Err(Error::Invalid("buffers cannot be created in the staging and window pools"));
        } else if in_ram && self.pinned {
            return Err(Error::Invalid("managed and system buffers cannot be pinned"));
        }
        (in_ram || self.usage.contains(Usage::INDEX)).then(|| HostCopy::new(size, budget)).transpose()
    }
}

impl Usage {
    /// What a home, and any ring bytes that stand in for it, are aligned to.
    #[inline]
    pub(super) fn align(self, caps: &Caps) -> u64 {
        if self.intersects(Self::UNIFORM | Self::STORAGE) { caps.descriptor_align } else { 16 }
    }

    #[inline]
    fn request(self, pool: Pool, size: u64, caps: &Caps) -> Request<'static> {
        Request { pool, size, align: self.align(caps).max(UNIT), fleeting: false, moving: false, name: None }
    }
}

impl Record {
    #[inline]
    pub(super) fn request(&self, caps: &Caps) -> Request<'static> {
        self.usage.request(self.suited_pool, self.size, caps)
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
    pub fn create(&mut self, desc: &BufferDesc, size: u64, fleeting: bool) -> Attempt<usize> {
        let mut host = desc.admit(size, &self.device.caps, &self.host_budget)?;
        let request = Request { fleeting, name: desc.name, ..desc.usage.request(desc.pool, size, &self.device.caps) };
        let home = if desc.pool == Pool::System { None } else { Some(self.find_home(&request)?) };
        if let Some(home) = home.filter(|home| desc.readable && !home.readable && host.is_none()) {
            host = Some(HostCopy::new(size, &self.host_budget).inspect_err(|_| self.memory.free(home))?);
        }
        let id = self.vacant.pop().unwrap_or_else(|| self.inbox.fresh_id());
        Ok(self.install(id, desc, size, host, home))
    }

    #[inline(always)]
    fn install(
        &mut self,
        id: BufferId,
        desc: &BufferDesc,
        size: u64,
        host: Option<Box<HostCopy>>,
        home: Option<Home>,
    ) -> usize {
        let index = id.index as usize;
        if self.records.len() <= index {
            self.records.resize_with(index + 1, || Record::new(&BufferDesc::default(), 0));
        }
        let record = &mut self.records[index];
        // The slot's emptied map has capacity, which spares a steady frame an allocation.
        let (pieces, listed) = (std::mem::take(&mut record.pieces), record.listed);
        *record = Record { generation: id.generation, pieces, listed, host, ..Record::new(desc, size) };
        record.habit.batch = self.clock.open;
        match home {
            None => record.rely_on_host_copy(),
            Some(home) if desc.pinned => {
                self.memory.slot_mut(home.place.block).pinned = true;
                // The device may read a pinned buffer unannounced, so its zeros cannot stay lazy past this batch.
                self.list(index);
            }
            Some(_) => {}
        }
        self.rehome(index, home);
        index
    }

    /// Under pressure: spare blocks go first, then managed buffers, and then another memory type is tried.
    #[inline(always)]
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
    #[inline(always)]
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
        self.drop_all_derived(index);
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
        self.catch_up();
        if let Ok(index) = self.find(buffer.id) {
            buffer.inbox = None;
            self.destroy(index);
        }
    }

    /// Begins every call: finishes the last edit, and takes in what other threads have loaded and dropped.
    #[inline(always)]
    pub fn catch_up(&mut self) {
        self.finish_edit();
        if self.inbox.has_mail() {
            self.open_mail();
        }
    }

    #[inline(never)]
    fn open_mail(&mut self) {
        let mut mail = std::mem::take(&mut self.mail);
        self.inbox.collect(&mut mail);
        for Arrival { id, desc, name, size, host, storage } in mail.arrived.drain(..) {
            let home = storage.map(|(block, offset, len)| self.memory.adopt(block, desc.pool, offset, len));
            let index = self.install(id, &BufferDesc { name: name.as_deref(), ..desc }, size, host, home);
            (self.records[index].defined, self.records[index].from_loader) = (size, true);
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
