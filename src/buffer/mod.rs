//! Buffers, and their bytes over time.
//!
//! A buffer's bytes are in its *home*, except for its *pieces*, which are newer. One rule keeps draws in order: once the
//! open batch has used a byte of a home, that byte is frozen until the epilogue. [`write`] puts bytes wherever that rule
//! allows, and [`settle`] finds or makes one place that holds a span for the device to read.

mod advice;
mod batch;
mod derived;
mod device_write;
mod handle;
mod host_copy;
mod inbox;
mod index_range;
mod lend;
mod lifetime;
mod loader;
mod read;
mod record;
mod settle;
mod tidy;
mod transient;
mod write;
mod writer;

use std::collections::VecDeque;
use std::sync::Arc;

pub use advice::{Advice, SlowPath};
pub(crate) use derived::Recipe;
pub(crate) use device_write::Output;
pub use handle::{Buffer, BufferDesc, BufferId, Slice, Usage};
pub use index_range::IndexType;
pub(crate) use index_range::greatest_index;
pub use loader::Loader;
pub(crate) use record::{Clock, Record};
pub(crate) use settle::Demand;
pub use writer::Writer;

use crate::config::Config;
use crate::counters::Counters;
use crate::device::Device;
use crate::error::{Attempt, Error, Result};
use crate::memory::{Budget, Heaps, Home, Memory, Place, Pool, Ring};
use crate::span::Span;
use crate::upload::{Commands, Kernels, Queue};

/// Every buffer of one manager. It never calls the engine: where it would have to, an attempt stops and says why.
///
/// Most methods take a record's index and a span that [`Self::locate`] has checked.
pub(crate) struct Store {
    pub records: Vec<Record>,
    pub clock: Clock,
    pub counters: Counters,
    pub device: Arc<Device>,
    pub memory: Memory,
    pub host_budget: Arc<Budget>,
    pub advisor: advice::Advisor,
    /// Set once the device is lost.
    pub lost: bool,
    manager: u32,
    inbox: Arc<inbox::Inbox>,
    mail: inbox::Mail,
    vacant: Vec<BufferId>,
    /// Homes that batches still use, with the batch to wait for.
    retiring: VecDeque<(u64, Home)>,
    retiring_bytes: u64,
    /// How many managed buffers have a home, and so might be evicted.
    managed: usize,
    /// Buffers with pieces or windows in the open batch's memory.
    listed: Vec<u32>,
    /// The engine's own commands write a buffer in the open batch.
    engine_wrote: bool,
    edit: Option<lend::Edit>,
    staging: Ring,
    windows: Ring,
    queue: Queue,
    commands: Vec<Commands>,
    kernels: Kernels,
    transients: transient::Transients,
    tidying: tidy::Tidying,
    loaders: loader::Loaders,
    /// Reused by calls that need bytes for a moment.
    scratch: Vec<u8>,
    scatter_regions: Vec<[u32; 3]>,
}

// SAFETY: the pointers in its homes are valid on every thread, and only the store uses them.
unsafe impl Send for Store {}

impl Store {
    pub fn new(device: Device, config: &Config) -> Result<Self> {
        let (device, inbox) = (Arc::new(device), Arc::new(inbox::Inbox::new()));
        Ok(Self {
            records: Vec::new(),
            clock: Clock { open: 1, completed: 0 },
            counters: Counters::default(),
            memory: Memory::new(Arc::new(Heaps::new(device.clone(), config)?)),
            host_budget: Arc::new(Budget::new(config.host_budget)),
            advisor: Default::default(),
            lost: false,
            manager: inbox.manager,
            inbox,
            mail: Default::default(),
            vacant: Vec::new(),
            retiring: VecDeque::new(),
            retiring_bytes: 0,
            managed: 0,
            listed: Vec::new(),
            engine_wrote: false,
            edit: None,
            staging: Ring::new(Pool::Staging, config.staging_limit),
            windows: Ring::new(Pool::Windows, config.window_limit),
            queue: Queue::default(),
            commands: Vec::new(),
            kernels: Kernels::new(device.clone()),
            transients: Default::default(),
            tidying: Default::default(),
            loaders: Default::default(),
            scratch: Vec::new(),
            scatter_regions: Vec::new(),
            device,
        })
    }

    #[inline(always)]
    pub fn find(&self, id: BufferId) -> Attempt<usize> {
        match self.records.get(id.index as usize) {
            Some(record) if record.generation == id.generation && id.manager == self.manager => Ok(id.index as usize),
            _ => Err(self.unknown(id).into()),
        }
    }

    /// The record and the bytes that `slice` names.
    #[inline(always)]
    pub fn locate(&self, slice: Slice) -> Attempt<(usize, Span)> {
        let index = self.find(slice.buffer)?;
        let size = self.records[index].size;
        match size.checked_sub(slice.offset) {
            Some(rest) if slice.len <= rest => Ok((index, Span::at(slice.offset, slice.len))),
            Some(_) if slice.len == Slice::REST => Ok((index, Span::new(slice.offset, size))),
            _ => Err(self.out_of_range(index, slice).into()),
        }
    }

    /// As [`Self::locate`], for a buffer that must have `usage`.
    #[inline(always)]
    pub fn locate_for(&self, slice: Slice, usage: Usage) -> Attempt<(usize, Span)> {
        let (index, span) = self.locate(slice)?;
        if self.records[index].usage.contains(usage) { Ok((index, span)) } else { Err(self.lacks(index, usage).into()) }
    }

    /// As [`Self::locate_for`], for `part` of the slice.
    #[inline(always)]
    pub fn locate_part(&self, slice: Slice, usage: Usage, part: Span) -> Attempt<(usize, Span)> {
        let (index, span) = self.locate_for(slice, usage)?;
        if part.end > span.len() {
            let (offset, len) = (span.start + part.start, part.len());
            return Err(Error::OutOfRange { buffer: self.label(index), offset, len, size: span.end }.into());
        }
        Ok((index, Span::new(span.start + part.start, span.start + part.end)))
    }

    #[cold]
    fn unknown(&self, id: BufferId) -> Error {
        if id.manager != self.manager {
            return Error::ForeignBuffer { buffer: id.to_string() };
        }
        // A slot keeps its last buffer's name until it is used again.
        let last =
            self.records.get(id.index as usize).filter(|record| record.generation == id.generation.wrapping_add(1));
        Error::StaleBuffer { buffer: last.map_or_else(|| id.to_string(), |record| record.label(id)) }
    }

    #[cold]
    fn out_of_range(&self, index: usize, Slice { offset, len, .. }: Slice) -> Error {
        let len = if len == Slice::REST { 0 } else { len };
        Error::OutOfRange { buffer: self.label(index), offset, len, size: self.records[index].size }
    }

    #[cold]
    fn lacks(&self, index: usize, usage: Usage) -> Error {
        Error::MissingUsage { buffer: self.label(index), needed: usage.iter_names().next().map_or("", |name| name.0) }
    }

    #[cold]
    pub fn unsuitable(&self, index: usize, why: &'static str) -> Error {
        Error::Unsuitable { buffer: self.label(index), why }
    }

    #[inline]
    pub fn id(&self, index: usize) -> BufferId {
        BufferId { index: index as u32, generation: self.records[index].generation, manager: self.manager }
    }

    pub fn label(&self, index: usize) -> String {
        self.records[index].label(self.id(index))
    }

    /// Ring memory for the open batch, at an offset equal to `phase` modulo `align`, and no lower than `lowest`.
    #[inline]
    fn take_ring(&mut self, pool: Pool, len: u64, align: u64, phase: u64, lowest: u64) -> Result<Place> {
        let ring = if pool == Pool::Staging { &mut self.staging } else { &mut self.windows };
        loop {
            if let Some(place) = ring.bump(len, align, phase, lowest) {
                return Ok(place);
            }
            let least = lowest + (phase.wrapping_sub(lowest) & (align - 1)) + len;
            ring.refill(&mut self.memory, least, self.clock.open, self.clock.completed)?;
        }
    }

    /// Puts `bytes` where the open batch can read them, as any kind of descriptor.
    pub fn stage(&mut self, bytes: &[u8]) -> Result<Place> {
        let place = self.take_ring(Pool::Staging, bytes.len() as u64, self.device.caps.descriptor_align, 0, 0)?;
        // SAFETY: the ring has just given us this many mapped bytes.
        unsafe { self.memory.pointer(place).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.counters.bytes_staged += bytes.len() as u64;
        Ok(place)
    }

    /// Lends the scratch vector, empty. A large one is not kept.
    pub fn with_scratch<T>(&mut self, work: impl FnOnce(&mut Self, &mut Vec<u8>) -> T) -> T {
        const KEPT: usize = 1 << 20;
        let mut scratch = std::mem::take(&mut self.scratch);
        let result = work(self, &mut scratch);
        scratch.clear();
        scratch.shrink_to(KEPT);
        self.scratch = scratch;
        result
    }

    /// Remembers to visit the buffer when the batch ends.
    #[inline]
    fn list(&mut self, index: usize) {
        if !std::mem::replace(&mut self.records[index].listed, true) {
            self.listed.push(index as u32);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Loaders and unopened mail hold blocks, and must let them go while the device still lives.
        self.loaders.close();
        self.inbox.collect(&mut self.mail);
    }
}
