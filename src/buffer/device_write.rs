//! Writes that the device makes: our copies and kernels in the prologue, and the engine's own commands.

use super::Store;
use super::record::{Source, Touched};
use super::settle::{Demand, Spot};
use crate::error::{Attempt, CutReason, Error};
use crate::memory::{Place, Pool};
use crate::span::Span;
use crate::upload::{Dispatch, KERNEL_INPUTS, KERNEL_OUTPUTS, Kernel, Transfer};

/// Up to this size the host copies sooner than the device could be asked to, and the result stays known to the host.
const HOST_COPY: u64 = 16 << 10;

/// Bytes that a kernel writes.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub index: usize,
    pub span: Span,
    /// The kernel leaves some of them as they were.
    pub partly: bool,
}

/// Where an output will go. Until it is committed the buffer's contents are unchanged.
#[derive(Clone, Copy)]
struct Target {
    spot: Spot,
    at_home: bool,
}

impl Store {
    /// The source and the destination do not overlap.
    pub fn copy(&mut self, from: usize, source: Span, to: usize, offset: u64) -> Attempt<()> {
        let span = Span::at(offset, source.len());
        if span.is_empty() {
            return Ok(());
        }
        let writable = self.hold_for_device_write(to)?;
        let record = &self.records[to];
        let host_is_better = record.host.is_some() || record.readable || span.len() <= HOST_COPY;
        if (host_is_better || self.device.caps.is_software)
            && from != to
            && let Some(bytes) = self.view_home(from, source)
        {
            // SAFETY: the view lasts until its own buffer is changed or moved, and a write does that only to its target.
            return self.write(to, offset, unsafe { std::slice::from_raw_parts(bytes, span.len() as usize) });
        }
        if !writable || (host_is_better && self.host_can_read(from, source)) {
            return self.with_scratch(|store, bytes| {
                bytes.resize(span.len() as usize, 0);
                store.read(from, source, bytes)?;
                store.write(to, offset, bytes)
            });
        }
        self.copy_on_device(from, source, to, offset)
    }

    fn copy_on_device(&mut self, from: usize, source: Span, to: usize, offset: u64) -> Attempt<()> {
        let output = Output { index: to, span: Span::at(offset, source.len()), partly: false };
        // A pinned destination is judged first, since settling the source may freeze the bytes between the two.
        let pinned = if self.records[to].pinned { Some(self.aim(output, 1)?) } else { None };
        let from = self.settle_early(from, source, Demand::ANY)?;
        let target = pinned.map_or_else(|| self.aim(output, 1), Ok)?;
        self.queue.level(from.ready).transfer(Transfer {
            from: from.place,
            to: target.spot.place,
            len: source.len(),
            slack: 0,
        });
        self.commit(output, target, from.ready + 1);
        Ok(())
    }

    /// Copies `span` to the start of `to`, a readback buffer that only the host will read.
    pub fn copy_for_host(&mut self, from: usize, span: Span, to: usize) -> Attempt<()> {
        let (whole, clock) = (Span::new(0, span.len()), self.clock);
        if span.is_empty() || (span.len() <= HOST_COPY && self.host_can_read(from, span)) {
            return self.copy(from, span, to, 0);
        }
        let late =
            self.records[from].engine_wrote.in_open_batch(span, clock) && !self.records[to].is_frozen(whole, clock);
        let Some(home) = self.records[to].home.filter(|_| late) else { return self.copy_on_device(from, span, to, 0) };
        // The epilogue can see what the engine wrote, so this needs no cut.
        let place = self.settle(from, span, Demand::ANY)?;
        self.queue.late_reads.transfer(Transfer { from: place, to: home.place, len: span.len(), slack: 0 });
        self.records[from].read_late_in = clock.open;
        self.replace(to, whole, None);
        self.records[to].note_device_write(whole, 0, clock);
        Ok(())
    }

    /// Whether it has device memory, and no borrower who would miss the change. If so, it keeps them for this batch.
    pub fn hold_for_device_write(&mut self, index: usize) -> Attempt<bool> {
        self.restore(index)?;
        let record = &mut self.records[index];
        if record.pool == Pool::Managed {
            record.keep_home(self.clock);
        }
        Ok(record.home.is_some() && !record.lent)
    }

    fn need_device_write(&mut self, index: usize) -> Attempt<()> {
        let writable = self.hold_for_device_write(index)?;
        let record = &self.records[index];
        match (writable, record.pool, record.lent) {
            (true, ..) => Ok(()),
            (_, Pool::Managed, false) => Err(Error::OutOfMemory { what: "buffer memory", bytes: record.size }.into()),
            _ => Err(self.unsuitable(index, "is in the system pool or lent, so the device cannot write it").into()),
        }
    }

    /// Queues one dispatch in the prologue. The outputs are in different buffers, and no span is empty.
    pub fn dispatch(
        &mut self,
        kernel: Kernel,
        groups: u32,
        parameters: &[u8],
        inputs: &[(usize, Span)],
        outputs: &[Output],
    ) -> Attempt<()> {
        let align = self.device.caps.descriptor_align;
        let mut dispatch = Dispatch {
            pipeline: self.kernels.pipeline(kernel)?,
            groups,
            parameters: (self.stage(parameters)?, parameters.len() as u64),
            outputs: [None; KERNEL_OUTPUTS],
            inputs: [None; KERNEL_INPUTS],
        };
        outputs.iter().try_for_each(|output| self.need_device_write(output.index))?;
        let mut after = 0;
        for (binding, &(index, span)) in dispatch.inputs.iter_mut().zip(inputs) {
            // A kernel loads whole words.
            let span = Span::at(span.start, span.len().next_multiple_of(4)).clip(self.records[index].whole());
            let spot = self.settle_early(index, span, Demand::aligned(align))?;
            *binding = Some((spot.place, span.len().next_multiple_of(4)));
            after = after.max(spot.ready);
        }
        let mut targets = [None; KERNEL_OUTPUTS];
        for ((binding, target), &output) in dispatch.outputs.iter_mut().zip(&mut targets).zip(outputs) {
            let Target { spot, .. } = *target.insert(self.aim(output, align)?);
            *binding = Some((spot.place, output.span.len()));
            after = after.max(spot.ready);
        }
        self.queue.level(after).dispatches.push(dispatch);
        for (&output, target) in outputs.iter().zip(targets.into_iter().flatten()) {
            self.commit(output, target, after + 1);
        }
        Ok(())
    }

    /// The home, if the open batch has not used it there; else window memory. Old bytes are put there if needed.
    fn aim(&mut self, Output { index, span, partly }: Output, align: u64) -> Attempt<Target> {
        if self.records[index].pinned {
            self.commit_pinned(index, span)?;
        }
        let record = &self.records[index];
        let home = record.home.filter(|_| !record.is_frozen(span, self.clock)).map(|home| home.place.plus(span.start));
        let home = home.filter(|place| place.offset.is_multiple_of(align));
        let old = if partly { Some(self.settle_early(index, span, Demand::ANY)?) } else { None };
        if let Some(place) = home.filter(|place| old.is_none_or(|old| old.place == *place)) {
            return Ok(Target { spot: Spot { place, ready: old.map_or(0, |old| old.ready) }, at_home: true });
        }
        let phase = if align == 1 { span.start } else { 0 };
        let place = self.take_ring(Pool::Windows, span.len().next_multiple_of(4), align.max(16), phase, 0)?;
        let ready = old.map_or(0, |old| {
            self.queue.level(old.ready).transfer(Transfer { from: old.place, to: place, len: span.len(), slack: 0 });
            old.ready + 1
        });
        Ok(Target { spot: Spot { place, ready }, at_home: false })
    }

    /// Sends a pinned buffer's pending bytes home, so that none is caught inside what the caller freezes next.
    pub(super) fn commit_pinned(&mut self, index: usize, about_to_write: Span) -> Attempt<()> {
        self.store_lazy(index, Span::NONE)?;
        self.bring_home(index, Span::NONE);
        self.refuse_if_pinned_and_used(index, about_to_write)
    }

    fn commit(&mut self, Output { index, span, .. }: Output, target: Target, ready: u32) {
        let piece = Source::Computed { origin: target.spot.place.minus(span.start), ready };
        self.replace(index, span, (!target.at_home).then_some(piece));
        let record = &mut self.records[index];
        if target.at_home {
            record.note_device_write(span, ready, self.clock);
        }
        record.outdate_host(span);
    }

    /// Brings `span` home, for the engine's commands to write there. [`Self::engine_writes`] must follow.
    pub fn settle_for_engine_write(&mut self, index: usize, span: Span) -> Attempt<Place> {
        self.need_device_write(index)?;
        let read_late = self.records[index].read_late_in == self.clock.open;
        self.store_lazy(index, span)?;
        match self.bring_home(index, span) {
            Some(spot) if !read_late => Ok(spot.place),
            _ => Err(self.cut(index, CutReason::DeviceWrite)),
        }
    }

    pub fn engine_writes(&mut self, index: usize, span: Span) {
        let (record, clock) = (&mut self.records[index], self.clock);
        record.outdate(span);
        record.note_device_write(span, 0, clock);
        let earlier = if record.engine_wrote.batch == clock.open { record.engine_wrote.span } else { Span::NONE };
        record.engine_wrote = Touched { span: earlier.hull(span), batch: clock.open };
        record.outdate_host(span);
        self.engine_wrote = true;
    }

    /// The fixed place of a pinned buffer.
    pub fn pinned_place(&self, index: usize) -> Attempt<Place> {
        let home = self.records[index].home.filter(|_| self.records[index].pinned);
        Ok(home.ok_or_else(|| self.unsuitable(index, "is not pinned"))?.place)
    }
}
