//! Runs vertices through a program and into a buffer: the fixed function on the host or the device, or a caller's kernel.

mod cpu;
mod job;
mod lanes;

use std::collections::VecDeque;
use std::mem::MaybeUninit;

pub(crate) use job::{CLIP_PLANES, Coordinates, Input, Job, Light, MOST_LIGHTS, TEXTURE_SETS, Transform, flag};

use crate::buffer::{Output, Store};
use crate::error::{Attempt, Error, Result, at_most};
use crate::span::Span;
use crate::upload::{KERNEL_INPUTS, Kernel, WORKGROUP};
use crate::{Buffer, BufferDesc, BufferId, Cuts, Engine, Manager, Pool, Slice, Usage};

pub(crate) const MOST_STREAMS: usize = 16;
/// One dispatch reads or writes at most this of a buffer, half of what a storage descriptor can always hold.
const DISPATCH_BYTES: u64 = 64 << 20;

/// The OR and the AND of some vertices' clip codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClipStatus {
    /// `ClipUnion`
    pub union: u32,
    /// `ClipIntersection`
    pub intersection: u32,
}

impl Default for ClipStatus {
    /// That of no vertices.
    fn default() -> Self {
        Self { union: 0, intersection: u32::MAX }
    }
}

impl ClipStatus {
    fn join(self, other: Self) -> Self {
        Self { union: self.union | other.union, intersection: self.intersection & other.intersection }
    }
}

/// Elements of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub buffer: BufferId,
    pub offset: u64,
    pub stride: u64,
    /// Bytes used of each element.
    pub extent: u64,
}

impl Run {
    /// `elements` is not empty.
    pub fn slice(&self, elements: Span) -> Slice {
        let len = (elements.len() - 1) * self.stride + self.extent;
        Slice { buffer: self.buffer, offset: self.offset + elements.start * self.stride, len }
    }
}

/// The buffers of one call, with at least one vertex. The caller has checked their ranges.
pub(crate) struct Work<'a> {
    pub count: u64,
    pub sources: &'a [Run],
    pub destination: Run,
    /// Where clip codes go, if the job makes them.
    pub codes: Option<Run>,
}

#[derive(Default)]
pub(crate) struct Processor {
    status: ClipStatus,
    /// A dispatch's share of the status, for each that the host has not read yet.
    unread: VecDeque<Buffer>,
    parameters: Vec<u8>,
}

impl Processor {
    pub fn set_status(&mut self, status: ClipStatus) {
        self.unread.clear();
        self.status = status;
    }

    /// Without `wait`, only what has already arrived is taken in.
    pub fn status(&mut self, manager: &mut Manager<impl Engine>, wait: bool) -> Result<ClipStatus> {
        while let Some(share) = self.unread.front() {
            if !wait && !manager.run(|store| Ok(store.host_can_read(store.find(share.id())?, Span::new(0, 8))))? {
                break;
            }
            let mut words = [0u32; 2];
            manager.read(share, 0, &mut words)?;
            self.status = self.status.join(ClipStatus { union: words[0], intersection: !words[1] });
            self.unread.pop_front();
        }
        Ok(self.status)
    }

    pub fn on_host(&mut self, manager: &mut Manager<impl Engine>, job: &Job, work: &Work) -> Result<()> {
        let status =
            manager.run(|store| store.with_scratch(|store, scratch| process_on_host(store, scratch, job, work)))?;
        self.status = self.status.join(status);
        Ok(())
    }

    pub fn on_device(&mut self, manager: &mut Manager<impl Engine>, job: &Job, work: &Work) -> Result<()> {
        self.status(manager, false)?;
        self.parameters.clear();
        self.parameters.extend_from_slice(bytemuck::bytes_of(&job.settings));
        self.parameters.extend_from_slice(bytemuck::cast_slice(&job.transforms));
        self.dispatch(manager, Kernel::PROCESS, work, job.settings.keeps_bytes())
    }

    /// `docs/direct3d9.md` has the interface that `kernel` keeps to.
    pub fn with_kernel(
        &mut self,
        manager: &mut Manager<impl Engine>,
        kernel: Kernel,
        constants: &[u8],
        work: &Work,
    ) -> Result<()> {
        let mut header = [0, work.destination.stride as u32, 0, 0, 0, 0, 0, 0];
        header[4..].iter_mut().zip(work.sources).for_each(|(stride, source)| *stride = source.stride as u32);
        self.parameters.clear();
        self.parameters.extend_from_slice(bytemuck::cast_slice(&header));
        self.parameters.extend_from_slice(constants);
        at_most("a vertex program's constants", constants.len() as u64, DISPATCH_BYTES)?;
        self.dispatch(manager, kernel, work, true)
    }

    /// The parameters' first word is set to each dispatch's count.
    fn dispatch(
        &mut self,
        manager: &mut Manager<impl Engine>,
        kernel: Kernel,
        work: &Work,
        partly: bool,
    ) -> Result<()> {
        at_most(
            "the number of streams that the device processes at once",
            work.sources.len() as u64,
            KERNEL_INPUTS as u64,
        )?;
        let widest = work.sources.iter().chain([&work.destination]).map(|run| run.stride).fold(32, u64::max);
        let most = (DISPATCH_BYTES / widest).max(1);
        for first in (0..work.count).step_by(most as usize) {
            let elements = Span::new(first, work.count.min(first + most));
            self.parameters[..4].copy_from_slice(&(elements.len() as u32).to_ne_bytes());
            let share = work
                .codes
                .map(|_| manager.create(&BufferDesc::new(Usage::STORAGE).pool(Pool::Readback), 8))
                .transpose()?;
            let targets = [
                Some(Target::new(manager, work.destination.slice(elements), partly)?),
                work.codes.map(|codes| Target::new(manager, codes.slice(elements), false)).transpose()?,
                share.as_ref().map(|share| Target::new(manager, share.slice(..), true)).transpose()?,
            ];
            manager.run(|store| {
                let (mut inputs, mut outputs) =
                    ([(0, Span::NONE); KERNEL_INPUTS], [Output { index: 0, span: Span::NONE, partly }; 3]);
                for (input, source) in inputs.iter_mut().zip(work.sources) {
                    *input = store.locate(source.slice(elements))?;
                }
                for (output, target) in outputs.iter_mut().zip(targets.iter().flatten()) {
                    let (index, span) = store.locate(target.stand_in.as_ref().map_or(target.slice, Slice::from))?;
                    *output = Output { index, span, partly: target.partly };
                }
                let (groups, outputs) =
                    ((elements.len() as u32).div_ceil(WORKGROUP), &outputs[..targets.iter().flatten().count()]);
                store.dispatch(kernel, groups, &self.parameters, &inputs[..work.sources.len()], outputs)
            })?;
            self.unread.extend(share);
            targets.into_iter().flatten().try_for_each(|target| target.finish(manager))?;
        }
        Ok(())
    }
}

/// A range for a kernel to write, through a stand-in if it is in RAM.
struct Target {
    slice: Slice,
    partly: bool,
    stand_in: Option<Buffer>,
}

impl Target {
    fn new(manager: &mut Manager<impl Engine>, slice: Slice, partly: bool) -> Result<Self> {
        let writable =
            manager.run(|store| store.find(slice.buffer).and_then(|index| store.hold_for_device_write(index)))?;
        if !writable && manager.cuts != Cuts::Automatic {
            return Err(Error::Invalid("the device can process into RAM or a locked buffer only with automatic cuts"));
        }
        let stand_in = (!writable)
            .then(|| manager.create(&BufferDesc::new(Usage::STORAGE).pool(Pool::Readback), slice.len))
            .transpose()?;
        if let Some(stand_in) = stand_in.as_ref().filter(|_| partly) {
            manager.copy(slice, stand_in, 0)?;
        }
        Ok(Self { slice, partly, stand_in })
    }

    fn finish(self, manager: &mut Manager<impl Engine>) -> Result<()> {
        self.stand_in.map_or(Ok(()), |stand_in| manager.copy(&stand_in, self.slice.buffer, self.slice.offset))
    }
}

fn process_on_host(store: &mut Store, scratch: &mut Vec<u8>, job: &Job, work: &Work) -> Attempt<ClipStatus> {
    let all = Span::new(0, work.count);
    let (target, written) = store.locate(work.destination.slice(all))?;
    let mut streams = [&[][..]; MOST_STREAMS];
    let overwritten = |source: &Run| source.buffer == work.destination.buffer;
    // A source that is also the destination is read from a copy. The capacity keeps those from moving.
    let copied =
        work.sources.iter().filter(|source| overwritten(source)).map(|source| source.slice(all).len).sum::<u64>();
    scratch.try_reserve(copied as usize).map_err(|_| Error::OutOfMemory { what: "RAM", bytes: copied })?;
    for (stream, source) in streams.iter_mut().zip(work.sources) {
        let (index, span) = store.locate(source.slice(all))?;
        // SAFETY: a view lasts until its own buffer is changed or moved, and only the destination and codes are.
        *stream = unsafe { std::slice::from_raw_parts(store.view(index, span)?, span.len() as usize) };
        if overwritten(source) {
            scratch.extend_from_slice(stream);
            // SAFETY: these are the bytes just appended, which stay where they are until this function returns.
            *stream =
                unsafe { std::slice::from_raw_parts(scratch.as_ptr().add(scratch.len() - stream.len()), stream.len()) };
        }
    }
    // Each of the two can fail, and a failure must leave both whole: so the first keeps its old bytes.
    let codes = work.codes.map(|codes| store.locate(codes.slice(all))).transpose()?;
    let codes =
        codes.map(|(index, span)| store.edit(index, span, false).map(|bytes| (bytes, span.len()))).transpose()?;
    let out = if job.settings.keeps_bytes() {
        store.edit(target, written, false)?
    } else {
        store.overwrite(target, written)?
    };
    let [out, codes] = [(out, written.len()), codes.unwrap_or((std::ptr::dangling_mut(), 0))].map(|(bytes, len)| {
        // SAFETY: the store has set these bytes aside for us to write, in two different buffers.
        unsafe { std::slice::from_raw_parts_mut(bytes.cast::<MaybeUninit<u8>>(), len as usize) }
    });
    Ok(cpu::run(job, &streams, out, codes))
}
