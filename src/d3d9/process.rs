//! `ProcessVertices`: checking the call, and choosing where it runs.

use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::NoUninit;

use super::buffers::Resource;
use super::types::require;
use super::{ClipStatus, Device, Fvf, HResult, INSTANCE_DATA, Result, STREAMS, StreamSource, Usage, VertexBuffer};
use crate::process::{Input, Run, Work};
use crate::span::Span;
use crate::upload::{KERNEL_INPUTS, Kernel};
use crate::{BufferDesc, Engine};

/// Fewer vertices than this are done on the host before a dispatch could be recorded.
const FEWEST_FOR_DEVICE: u64 = 256;

/// Where [`Device::process_vertices`] runs. Both give the same result, to within rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum ProcessPath {
    /// On a GPU if the result stays there (`DEFAULT` and `WRITEONLY`) or the source is only there; else on the host.
    Automatic,
    /// On the host, with vector instructions, and with threads for large counts.
    Cpu,
    /// In a compute shader before the frame's draws. It reads at most four streams, and waits if the destination is in RAM.
    Compute,
}

/// A caller's own vertex program: a compute shader that keeps to the interface in `docs/direct3d9.md`.
#[derive(Clone, Debug)]
pub struct VertexProgram {
    id: u64,
    spirv: Vec<u8>,
}

impl VertexProgram {
    /// Its pipeline is made at its first use, and lasts as long as the manager.
    ///
    /// # Safety
    /// `spirv` is a valid module that keeps to the interface. With the streams and constants that it is given, it reads
    /// and writes only within its bindings.
    pub unsafe fn new(spirv: &[u8]) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(Kernel::FIRST_FREE_ID);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), spirv: spirv.to_vec() }
    }
}

impl Resource {
    /// `count` elements from `first`, which must lie within the buffer.
    fn run(&self, offset: u32, stride: u32, extent: u32, first: u32, count: u32) -> Result<Run> {
        let start = u64::from(offset) + u64::from(first) * u64::from(stride);
        let end = u128::from(start) + u128::from(count.max(1) - 1) * u128::from(stride) + u128::from(extent);
        require(
            count == 0 || end <= self.desc.size.into(),
            "the vertices pass the end of the source or the destination",
        )?;
        Ok(Run { buffer: self.storage.id(), offset: start, stride: stride.into(), extent: extent.into() })
    }
}

impl StreamSource {
    /// Instance data stands still.
    fn step(&self) -> u32 {
        if self.frequency & INSTANCE_DATA == 0 { self.stride } else { 0 }
    }

    fn run(&self, extent: u32, first: u32, count: u32, in_software: bool) -> Result<Run> {
        let resource =
            &self.buffer.as_ref().ok_or_else(|| HResult::InvalidCall.because("a stream that is read has no buffer"))?.0;
        resource.check_source(in_software)?;
        resource.run(self.offset, self.step(), extent, first, count)
    }
}

impl<E: Engine> Device<E> {
    /// `ProcessVertices` with the fixed function: `count` vertices from `source_start` of the current streams, to
    /// `destination_index` of `destination`, in its FVF. `copy_data` false is `D3DPV_DONOTCOPYDATA`.
    ///
    /// With clipping on, a vertex outside the frustum stays in projection space, and its clip code is kept with the
    /// destination. Draw the result with [`SCREEN_TO_CLIP`](super::SCREEN_TO_CLIP).
    pub fn process_vertices(
        &mut self,
        source_start: u32,
        destination_index: u32,
        count: u32,
        destination: &VertexBuffer,
        copy_data: bool,
    ) -> Result<()> {
        let (target, fvf) = (&*destination.0, destination.0.desc.fvf);
        require(
            fvf.position() == Fvf::XYZRHW && !fvf.contains(Fvf::NORMAL),
            "the destination's FVF needs XYZRHW, and no NORMAL",
        )?;
        let declaration = self
            .inputs
            .declaration
            .as_ref()
            .ok_or_else(|| HResult::InvalidCall.because("no declaration or FVF is set"))?;

        // Each stream that is read, with how many bytes of its elements, in the order of first use.
        let (mut used, mut used_count) = ([(0, 0); STREAMS], 0);
        self.fixed_function.describe(&mut self.job, fvf, copy_data, &self.viewport, &mut |usage, index| {
            let bound =
                |element: &super::VertexElement| self.inputs.streams[usize::from(element.stream)].buffer.is_some();
            let Some(element) = declaration.find(usage, index).filter(bound) else { return Input::default() };
            let stream = usize::from(element.stream);
            let at = used[..used_count].iter().position(|used| used.0 == stream).unwrap_or(used_count);
            (used[at], used_count) = ((stream, used[at].1.max(element.end())), used_count.max(at + 1));
            Input {
                stream: at as u32,
                offset: element.offset.into(),
                stride: self.inputs.streams[stream].step(),
                format: element.kind.format().code(),
            }
        });
        require(self.job.settings.position.exists(), "the source has no position")?;
        let stride = self.job.settings.stride;
        let output = target.run(0, stride, stride, destination_index, count)?;
        let mut sources = [output; STREAMS];
        for (source, &(stream, extent)) in sources.iter_mut().zip(&used[..used_count]) {
            *source = self.inputs.streams[stream].run(extent, source_start, count, self.in_software)?;
        }
        if count == 0 {
            return Ok(());
        }

        let codes = self.clip_codes(target, stride)?.map(|buffer| Run {
            buffer,
            offset: u64::from(destination_index) * 4,
            stride: 4,
            extent: 4,
        });
        let work = Work {
            count: count.into(),
            sources: &sources[..used_count],
            destination: output,
            codes: codes.filter(|_| self.fixed_function.clipping),
        };
        if self.runs_on_device(target, &work)? {
            self.processor.on_device(&mut self.manager, &self.job, &work)?;
        } else {
            self.processor.on_host(&mut self.manager, &self.job, &work)?;
        }
        if let Some(stale) = codes.filter(|_| work.codes.is_none()) {
            self.manager.fill(stale.slice(Span::new(0, work.count)), 0)?;
        }
        Ok(())
    }

    /// The destination's hidden buffer, which is made if clipping is on.
    fn clip_codes(&mut self, target: &Resource, stride: u32) -> Result<Option<crate::BufferId>> {
        if self.fixed_function.clipping && target.clip_codes.get().is_none() {
            let desc =
                BufferDesc::new(crate::Usage::VERTEX | crate::Usage::STORAGE).pool(target.core_pool).name("clip codes");
            let codes = self.manager.create(&desc.readable(), u64::from(target.desc.size.div_ceil(stride)) * 4)?;
            target.clip_codes.get_or_init(|| codes);
        }
        Ok(target.clip_codes.get().map(crate::Buffer::id))
    }

    fn runs_on_device(&mut self, target: &Resource, work: &Work) -> Result<bool> {
        if self.process_path != ProcessPath::Automatic {
            return Ok(self.process_path == ProcessPath::Compute);
        }
        let in_video_memory = matches!(target.core_pool, crate::Pool::DeviceLocal | crate::Pool::HostVisible);
        if self.in_software || !in_video_memory || target.locks.lock().is_held() || work.sources.len() > KERNEL_INPUTS {
            return Ok(false);
        }
        let store = &self.manager.store;
        let stays = target.desc.usage.contains(Usage::WRITEONLY)
            && work.count >= FEWEST_FOR_DEVICE
            && !store.device.caps.is_software;
        // The host would have to wait for bytes that the device has written.
        let kept = self.job.settings.keeps_bytes().then_some(&work.destination);
        let on_host = |run: &Run| {
            store
                .locate(run.slice(Span::new(0, work.count)))
                .is_ok_and(|(index, span)| store.host_can_read(index, span))
        };
        Ok(stays || !work.sources.iter().chain(kept).chain(&work.codes).all(on_host))
    }

    /// `ProcessVertices` with the caller's own program, over streams 0 to 3, into `destination`'s FVF.
    ///
    /// Bytes that the program does not write keep their values. It runs on the device before the frame's draws.
    pub fn process_vertices_with<T: NoUninit>(
        &mut self,
        program: &VertexProgram,
        constants: &[T],
        source_start: u32,
        destination_index: u32,
        count: u32,
        destination: &VertexBuffer,
    ) -> Result<()> {
        let (target, stride) = (&*destination.0, destination.0.desc.fvf.size());
        require(stride > 0, "the destination has no FVF")?;
        let declaration = self
            .inputs
            .declaration
            .as_ref()
            .ok_or_else(|| HResult::InvalidCall.because("no declaration or FVF is set"))?;
        let mut extents = [0; STREAMS];
        for element in declaration.elements() {
            extents[usize::from(element.stream)] = extents[usize::from(element.stream)].max(element.end());
        }
        let used = extents.iter().take_while(|extent| **extent > 0).count();
        require(
            used <= KERNEL_INPUTS && extents[used..].iter().all(|extent| *extent == 0),
            "a vertex program reads up to four streams, from 0 with no gap",
        )?;
        let output = target.run(0, stride, stride, destination_index, count)?;
        let mut sources = [output; KERNEL_INPUTS];
        for ((source, stream), extent) in sources.iter_mut().zip(&self.inputs.streams).zip(&extents[..used]) {
            require(stream.stride.is_multiple_of(4), "a vertex program needs strides of whole words")?;
            *source = stream.run(*extent, source_start, count, self.in_software)?;
        }
        if count > 0 {
            let (kernel, work) = (
                Kernel { id: program.id, spirv: &program.spirv },
                Work { count: count.into(), sources: &sources[..used], destination: output, codes: None },
            );
            self.processor.with_kernel(&mut self.manager, kernel, bytemuck::cast_slice(constants), &work)?;
            if let Some(codes) = target.clip_codes.get() {
                self.manager.fill(
                    codes.slice(u64::from(destination_index) * 4..(u64::from(destination_index) + work.count) * 4),
                    0,
                )?;
            }
        }
        Ok(())
    }

    /// `SetClipStatus`
    pub fn set_clip_status(&mut self, status: ClipStatus) {
        self.processor.set_status(status);
    }

    /// `GetClipStatus`. It waits for vertices that the device is still to process.
    pub fn clip_status(&mut self) -> Result<ClipStatus> {
        Ok(self.processor.status(&mut self.manager, true)?)
    }
}
