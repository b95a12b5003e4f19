//! Records prepared draws into the engine's command buffer, skipping repeated state and merging runs.

use std::sync::Arc;

use ash::vk;

use super::layout::MOST_BINDINGS;
use super::{Builtins, Draw, InputState, Prepared};
use crate::counters::Counters;
use crate::device::Device;
use crate::engine::{Pass, Resolved, Scope};

/// A shorter run is cheaper as plain draws than as an indirect one.
const SHORTEST_INDIRECT_RUN: usize = 8;

/// Puts bytes where the open batch can read them; `None` if it has no room.
pub(crate) trait Stage: FnMut(&[u8]) -> Option<(vk::Buffer, u64)> {}
impl<F: FnMut(&[u8]) -> Option<(vk::Buffer, u64)>> Stage for F {}

/// What the draws of one run share, beyond their bindings.
#[derive(Clone, Copy, Default, PartialEq)]
struct RunKind {
    indexed: bool,
    instances: u32,
    first_instance: u32,
}

pub(crate) struct Encoder {
    device: Arc<Device>,
    pub counters: Counters,
    commands: vk::CommandBuffer,
    /// The engine has not had its command buffer back since it said that this is inside a pass.
    in_pass: bool,
    pipeline: Option<(u64, InputState, vk::Pipeline)>,
    /// The program that `ranges` were bound for.
    ranges_program: Option<u64>,
    ranges: Vec<Resolved>,
    buffers: [vk::Buffer; MOST_BINDINGS],
    offsets: [u64; MOST_BINDINGS],
    indices: Option<(vk::Buffer, u64, vk::IndexType)>,
    /// Draws not yet recorded. Without indices, `first_index` is the first vertex.
    run: Vec<vk::MultiDrawIndexedInfoEXT>,
    kind: RunKind,
    indirect: Vec<[u32; 5]>,
}

impl Encoder {
    pub fn new(device: Arc<Device>) -> Self {
        let (counters, commands, ranges, buffers, offsets, run, kind, indirect) = Default::default();
        let (pipeline, ranges_program, indices) = (None, None, None);
        Self {
            device,
            counters,
            commands,
            in_pass: false,
            pipeline,
            ranges_program,
            ranges,
            buffers,
            offsets,
            indices,
            run,
            kind,
            indirect,
        }
    }

    /// Records the pending run, because the engine is about to use its command buffer.
    #[inline]
    pub fn hand_back(&mut self, stage: &mut impl Stage) {
        self.flush(stage);
        self.in_pass = false;
    }

    /// Assumes nothing about what the command buffer has bound.
    pub fn forget(&mut self) {
        (self.pipeline, self.ranges_program, self.indices) = (None, None, None);
        self.buffers = Default::default();
    }

    #[inline]
    pub fn record(
        &mut self,
        pass: &mut impl Pass,
        draw: &Draw,
        prepared: &Prepared,
        stage: &mut impl Stage,
    ) -> Result<(), vk::Result> {
        if !self.in_pass {
            let commands = pass.commands(Scope::InsidePass)?;
            if std::mem::replace(&mut self.commands, commands) != commands {
                self.forget();
            }
            self.in_pass = true;
        }
        let (key, assembly) = (draw.program.key, &prepared.assembly);
        let current = |(known, input, _): &(u64, InputState, _)| {
            *known == key && input.is(&draw.layout.0, assembly.topology, assembly.restart)
        };
        if !self.pipeline.as_ref().is_some_and(current) {
            self.flush(stage);
            self.bind_pipeline(
                pass,
                key,
                InputState { plan: draw.layout.0.clone(), topology: assembly.topology, restart: assembly.restart },
            )?;
        }
        if self.ranges_program != Some(key) || self.ranges != prepared.ranges {
            self.flush(stage);
            self.ranges_program = None;
            pass.bind_ranges(self.commands, key, &prepared.ranges)?;
            self.ranges.clone_from(&prepared.ranges);
            self.ranges_program = Some(key);
        }
        self.bind_buffers(draw.layout.0.feeds.len(), prepared, stage);
        if let (Some(label), Some(debug)) = (&prepared.label, &self.device.debug) {
            // SAFETY: the command buffer is recording.
            unsafe {
                debug.cmd_insert_debug_utils_label(self.commands, &vk::DebugUtilsLabelEXT::default().label_name(label))
            };
        }

        self.counters.draws += 1;
        let kind = RunKind {
            indexed: assembly.indices.is_some(),
            instances: draw.instances,
            first_instance: draw.first_instance,
        };
        if kind != self.kind || draw.program.reads.contains(Builtins::DRAW_INDEX) || prepared.indirect.is_some() {
            self.flush(stage);
            self.kind = kind;
        }
        if let Some((buffer, offset, count, stride)) = prepared.indirect {
            self.draw_indirect(buffer, offset, count, stride);
        } else {
            let first_index = if kind.indexed { assembly.first_index } else { assembly.vertex_offset as u32 };
            let vertex_offset = assembly.vertex_offset as i32;
            self.run.push(vk::MultiDrawIndexedInfoEXT { first_index, index_count: assembly.count, vertex_offset });
        }
        Ok(())
    }

    #[inline(never)]
    fn bind_pipeline(&mut self, pass: &mut impl Pass, key: u64, input: InputState) -> Result<(), vk::Result> {
        self.counters.pipeline_requests += 1;
        let pipeline = pass.pipeline(key, &input)?;
        if self.pipeline.replace((key, input, pipeline)).is_none_or(|old| old.2 != pipeline) {
            // SAFETY: the engine vouches for the command buffer and the pipeline.
            unsafe { self.device.cmd_bind_pipeline(self.commands, vk::PipelineBindPoint::GRAPHICS, pipeline) };
        }
        Ok(())
    }

    #[inline]
    fn bind_buffers(&mut self, bindings: usize, prepared: &Prepared, stage: &mut impl Stage) {
        let differs =
            |at: &usize| (self.buffers[*at], self.offsets[*at]) != (prepared.buffers[*at], prepared.offsets[*at]);
        if let Some(first) = (0..bindings).find(differs) {
            let changed = first..(first..bindings).rfind(differs).unwrap_or(first) + 1;
            self.flush(stage);
            self.counters.binds += 1;
            for at in changed.clone() {
                (self.buffers[at], self.offsets[at]) = (prepared.buffers[at], prepared.offsets[at]);
            }
            let (buffers, offsets) = (&self.buffers[changed.clone()], &self.offsets[changed]);
            // SAFETY: the command buffer is recording, and the offsets lie in live blocks.
            unsafe { self.device.cmd_bind_vertex_buffers(self.commands, first as u32, buffers, offsets) };
        }
        if let Some(indices) = prepared.assembly.indices.filter(|indices| Some(*indices) != self.indices) {
            self.flush(stage);
            self.counters.binds += 1;
            self.indices = Some(indices);
            // SAFETY: as above, and the offset is a multiple of the index size.
            unsafe { self.device.cmd_bind_index_buffer(self.commands, indices.0, indices.1, indices.2) };
        }
    }

    #[inline]
    fn flush(&mut self, stage: &mut impl Stage) {
        match self.run[..] {
            [] => return,
            [only] => self.draw(only),
            _ => self.draw_run(stage),
        }
        self.run.clear();
    }

    #[inline]
    fn draw(&self, draw: vk::MultiDrawIndexedInfoEXT) {
        let RunKind { indexed, instances, first_instance } = self.kind;
        let vk::MultiDrawIndexedInfoEXT { first_index: first, index_count: count, vertex_offset } = draw;
        // SAFETY: the engine vouches for the pass and the pipeline, and `Prepared` has checked what is fetched.
        unsafe {
            if indexed {
                self.device.cmd_draw_indexed(self.commands, count, instances, first, vertex_offset, first_instance);
            } else {
                self.device.cmd_draw(self.commands, count, instances, first, first_instance);
            }
        }
    }

    #[inline(never)]
    fn draw_run(&mut self, stage: &mut impl Stage) {
        let RunKind { indexed, instances, first_instance } = self.kind;
        if let Some(extension) = &self.device.multi_draw {
            let (calls, stride) = (extension.fp(), size_of::<vk::MultiDrawIndexedInfoEXT>() as u32);
            for part in self.run.chunks(self.device.caps.max_multi_draw) {
                let (commands, count, draws) = (self.commands, part.len() as u32, part.as_ptr());
                self.counters.merged_draws += u64::from(count) - 1;
                // SAFETY: as in `draw`. A `MultiDrawInfoEXT` is the first two fields of the indexed structure.
                unsafe {
                    if indexed {
                        (calls.cmd_draw_multi_indexed_ext)(
                            commands,
                            count,
                            draws,
                            instances,
                            first_instance,
                            stride,
                            std::ptr::null(),
                        );
                    } else {
                        (calls.cmd_draw_multi_ext)(commands, count, draws.cast(), instances, first_instance, stride);
                    }
                }
            }
            return;
        }
        // A first instance would need one more feature.
        if self.run.len() >= SHORTEST_INDIRECT_RUN && self.device.caps.max_indirect_draws > 1 && first_instance == 0 {
            self.indirect.clear();
            self.indirect.extend(self.run.iter().map(|draw| {
                [draw.index_count, instances, draw.first_index, if indexed { draw.vertex_offset as u32 } else { 0 }, 0]
            }));
            if let Some((buffer, offset)) = stage(bytemuck::cast_slice(&self.indirect)) {
                self.counters.merged_draws += self.run.len() as u64 - 1;
                return self.draw_indirect(buffer, offset, self.run.len() as u32, size_of::<[u32; 5]>() as u32);
            }
        }
        self.run.iter().for_each(|draw| self.draw(*draw));
    }

    fn draw_indirect(&self, buffer: vk::Buffer, offset: u64, count: u32, stride: u32) {
        let most = self.device.caps.max_indirect_draws;
        for first in (0..count).step_by(most as usize) {
            let (offset, count) = (offset + u64::from(first) * u64::from(stride), most.min(count - first));
            // SAFETY: as in `draw`; the commands are ours, or the caller has vouched for them.
            unsafe {
                if self.kind.indexed {
                    self.device.cmd_draw_indexed_indirect(self.commands, buffer, offset, count, stride);
                } else {
                    self.device.cmd_draw_indirect(self.commands, buffer, offset, count, stride);
                }
            }
        }
    }
}
