//! Checks a draw, and finds the place of everything that it reads. Nothing is recorded here.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk;

use super::indices::Assembly;
use super::layout::{Feed, MOST_BINDINGS};
use super::{Builtins, Draw};
use crate::buffer::{Demand, Slice, Store, Usage};
use crate::engine::Resolved;
use crate::error::{Attempt, Error, at_most};
use crate::memory::Place;
use crate::span::Span;

/// How we know which vertices a draw fetches.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// From its indices.
    Checked,
    /// The caller vouches for the indices, so each stream is read whole.
    Trusted,
    /// The caller vouches for `count` commands, `stride` bytes apart.
    Indirect { commands: Slice, count: u32, stride: u32 },
}

/// A draw in Vulkan's terms. It is reused, and valid for the batch that it was prepared in.
#[derive(Default)]
pub(crate) struct Prepared {
    pub(super) assembly: Assembly,
    pub(super) buffers: [vk::Buffer; MOST_BINDINGS],
    pub(super) offsets: [u64; MOST_BINDINGS],
    pub(super) ranges: Vec<Resolved>,
    /// The buffer, offset, count and stride of an indirect draw.
    pub(super) indirect: Option<(vk::Buffer, u64, u32, u32)>,
    pub(super) label: Option<Arc<CStr>>,
}

/// A binding's bytes: element `first` starts `span`.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    pub index: usize,
    pub span: Span,
    pub first: u64,
    pub stride: u64,
}

impl Prepared {
    /// Says whether there is anything to draw.
    pub fn prepare(&mut self, store: &mut Store, draw: &Draw, reach: Reach) -> Attempt<bool> {
        if draw.layout.0.device != store.device.handle() {
            return Err(Error::Invalid("the layout was made for another device").into());
        }
        let Some(vertices) = self.assembly.prepare(store, draw, reach)? else { return Ok(false) };
        self.bind_streams(store, draw, reach, vertices)?;
        self.ranges.clear();
        if !(draw.uniforms.is_empty() && draw.storage.is_empty()) {
            self.resolve_ranges(store, draw)?;
        }
        self.indirect = match reach {
            Reach::Indirect { commands, count, stride } => Some(indirect(store, draw, commands, count, stride)?),
            _ => None,
        };
        if store.device.debug.is_some() {
            let first = draw.layout.0.feeds.first().and_then(|feed| store.find(draw.streams[feed.stream].buffer).ok());
            self.label = first.and_then(|index| store.records[index].name.clone());
        }
        Ok(true)
    }

    /// `vertices` are the first and last that the draw fetches, if they are known.
    #[inline(always)]
    fn bind_streams(
        &mut self,
        store: &mut Store,
        draw: &Draw,
        reach: Reach,
        vertices: Option<[i64; 2]>,
    ) -> Attempt<()> {
        let feeds = &draw.layout.0.feeds;
        let is_direct = !matches!(reach, Reach::Indirect { .. });
        // The bound keeps the steered vertex offset within an `i32`.
        let modest =
            |[_, last]: [i64; 2]| (last - self.assembly.vertex_offset).max(self.assembly.vertex_offset.abs()) < 1 << 30;
        let steering = !draw.program.reads.contains(Builtins::VERTEX_INDEX) && vertices.is_some_and(modest);
        let (mut shift, mut strides) = (i64::MAX, [0; MOST_BINDINGS]);
        for (binding, feed) in feeds.iter().enumerate() {
            let reached = match (feed.stride, feed.divisor) {
                (0, _) => Some([0, 0]),
                (_, 0) => vertices,
                (_, divisor) => is_direct.then(|| {
                    [0, (draw.instances - 1) / divisor].map(|n| i64::from(n) + i64::from(draw.first_instance))
                }),
            };
            let mut elements = fetched(store, draw, feed, reached)?;
            if let Some(format) = feed.converts {
                elements = super::convert::convert(store, draw, feed, format, elements, is_direct)?;
            }
            let steered = steering && feed.divisor == 0 && feed.stride > 0;
            // A bind offset cannot be negative, so unless the draw is steered there must be room for what it skips.
            let skipped = elements.first * elements.stride;
            let demand = Demand { align: feed.align, lowest: if steered { 0 } else { skipped } };
            let place = store.settle(elements.index, elements.span, demand)?;
            let origin = place.offset as i64 - skipped as i64;
            (self.buffers[binding], self.offsets[binding]) = (store.memory.handle(place.block), origin as u64);
            if steered {
                let stride = elements.stride;
                let whole = if stride.is_power_of_two() {
                    origin >> stride.trailing_zeros()
                } else {
                    origin.div_euclid(stride as i64)
                };
                (shift, strides[binding]) = (shift.min(whole), stride as u32);
            }
        }
        // Binding as near the start of the block as the stride allows lets the next draw keep the binding.
        if shift != i64::MAX {
            self.assembly.vertex_offset += shift;
            for (offset, stride) in self.offsets[..feeds.len()].iter_mut().zip(strides) {
                *offset = offset.wrapping_sub((shift * i64::from(stride)) as u64);
            }
        }
        Ok(())
    }

    fn resolve_ranges(&mut self, store: &mut Store, draw: &Draw) -> Attempt<()> {
        let caps = &store.device.caps;
        let demand = Demand::aligned(caps.descriptor_align);
        let uniforms = (draw.uniforms, Usage::UNIFORM, caps.max_uniform_range);
        for (slices, usage, longest) in [uniforms, (draw.storage, Usage::STORAGE, caps.max_storage_range)] {
            for &slice in slices {
                let (index, span) = store.locate_for(slice, usage)?;
                if span.is_empty() {
                    return Err(store.unsuitable(index, "is bound as a range of no bytes").into());
                }
                at_most("a uniform or storage range", span.len(), longest)?;
                let place = store.settle(index, span, demand)?;
                self.ranges.push(Resolved::new(&store.memory, place, span.len()));
            }
        }
        Ok(())
    }
}

/// The bytes of elements `reached` of a feed, or of all its elements. This is the check that keeps buffers apart.
#[inline(always)]
fn fetched(store: &Store, draw: &Draw, feed: &Feed, reached: Option<[i64; 2]>) -> Attempt<Elements> {
    let slice = draw.streams.get(feed.stream);
    let Some(slice) = slice else { return Err(Error::Invalid("the draw has fewer streams than its layout").into()) };
    let (index, stream) = store.locate_for(*slice, Usage::VERTEX)?;
    let held = || stream.len().checked_sub(feed.offset + feed.extent).map_or(0, |room| room / feed.stride.max(1) + 1);
    let [first, last] = reached.unwrap_or_else(|| [0, held().max(1) as i64 - 1]);
    let start_of = |element: i64| stream.start + feed.offset + element as u64 * feed.stride;
    if first < 0 || start_of(last) + feed.extent > stream.end {
        let element = if first < 0 { first } else { last };
        return Err(Error::VertexOutOfRange {
            buffer: store.label(index),
            stream: feed.stream,
            element,
            elements: held(),
        }
        .into());
    }
    let span = Span::new(start_of(first), start_of(last) + feed.extent);
    Ok(Elements { index, span, first: first as u64, stride: feed.stride })
}

fn indirect(
    store: &mut Store,
    draw: &Draw,
    commands: Slice,
    count: u32,
    stride: u32,
) -> Attempt<(vk::Buffer, u64, u32, u32)> {
    let size = match draw.indices {
        Some(_) => size_of::<vk::DrawIndexedIndirectCommand>(),
        None => size_of::<vk::DrawIndirectCommand>(),
    };
    if !stride.is_multiple_of(4) || (stride as usize) < size {
        return Err(Error::Invalid("the stride of indirect commands must hold one, and be a multiple of 4").into());
    } else if count > store.device.caps.max_indirect_draws && draw.program.reads.contains(Builtins::DRAW_INDEX) {
        return Err(Error::Invalid("a shader that reads the draw index needs all commands in one indirect draw").into());
    }
    let needed = u64::from(count.saturating_sub(1)) * u64::from(stride) + size as u64;
    let (index, span) = store.locate_part(commands, Usage::INDIRECT, Span::new(0, needed))?;
    let Place { block, offset } = store.settle(index, span, Demand::aligned(4))?;
    Ok((store.memory.handle(block), offset, count, stride))
}
