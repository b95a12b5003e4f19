//! A draw's indices and topology: their range, and their conversion where the device lacks them.

use ash::vk::{self, PrimitiveTopology as Primitive};

use super::{Draw, Reach, Topology};
use crate::buffer::{BufferDesc, Demand, IndexType, Recipe, SlowPath, Store, Usage};
use crate::device::{Features, MAX_BUFFER_SIZE};
use crate::error::{Attempt, Error, at_most};
use crate::memory::Place;
use crate::span::Span;

/// A loop or fan is rewritten through a list of its indices, so it is limited to this many.
const MOST_REWRITTEN: u64 = 1 << 26;

/// How the device assembles a draw's primitives.
#[derive(Clone, Copy, Default)]
pub(super) struct Assembly {
    pub topology: Primitive,
    pub restart: bool,
    /// The buffer, bind offset and type.
    pub indices: Option<(vk::Buffer, u64, vk::IndexType)>,
    pub first_index: u32,
    pub count: u32,
    /// The first vertex, in a draw with no indices.
    pub vertex_offset: i64,
}

impl Topology {
    #[inline]
    fn is_list(self) -> bool {
        matches!(self, Self::Points | Self::Lines | Self::Triangles)
    }

    /// `None` if the device lacks it.
    #[inline]
    fn native(self, store: &Store) -> Option<Primitive> {
        Some(match self {
            Self::Points => Primitive::POINT_LIST,
            Self::Lines => Primitive::LINE_LIST,
            Self::LineStrip => Primitive::LINE_STRIP,
            Self::Triangles => Primitive::TRIANGLE_LIST,
            Self::TriangleStrip => Primitive::TRIANGLE_STRIP,
            Self::TriangleFan if !store.device.caps.has(Features::PORTABILITY_SUBSET) => Primitive::TRIANGLE_FAN,
            Self::TriangleFan | Self::LineLoop => return None,
        })
    }

    /// Appends one unbroken run of vertices as a list, keeping each primitive's first vertex first.
    fn list(self, run: &[u32], out: &mut Vec<u32>) -> Primitive {
        match self {
            Self::LineLoop if run.len() > 1 => {
                out.extend(run.windows(2).flatten().chain([&run[run.len() - 1], &run[0]]))
            }
            Self::TriangleFan if run.len() > 2 => out.extend(run[1..].windows(2).flat_map(|it| [it[0], it[1], run[0]])),
            Self::Points => out.extend(run),
            Self::Lines => out.extend(&run[..run.len() / 2 * 2]),
            Self::Triangles => out.extend(&run[..run.len() / 3 * 3]),
            _ => {}
        }
        match self {
            Self::Points => Primitive::POINT_LIST,
            Self::Lines | Self::LineLoop | Self::LineStrip => Primitive::LINE_LIST,
            _ => Primitive::TRIANGLE_LIST,
        }
    }
}

impl Assembly {
    /// `None` if there is nothing to draw; else the first and last vertex, where they can be known.
    #[inline(always)]
    pub fn prepare(&mut self, store: &mut Store, draw: &Draw, reach: Reach) -> Attempt<Option<Option<[i64; 2]>>> {
        let native = draw.topology.native(store);
        *self = Self { topology: native.unwrap_or_default(), count: draw.count, ..Self::default() };
        let Some((slice, kind)) = draw.indices.filter(|_| matches!(reach, Reach::Checked)) else {
            return self.prepare_without_bounds(store, draw, reach, native.is_some());
        };
        let part = Span::at(u64::from(draw.first) * kind.size(), u64::from(draw.count) * kind.size());
        let (index, span) = aligned(store.locate_part(slice, Usage::INDEX, part)?, kind)?;
        if draw.count == 0 || draw.instances == 0 {
            return Ok(None);
        }
        let bounds = store.index_bounds(index, span, kind)?;
        let restarts = draw.restart && bounds.max == kind.restart();
        let Some(max) = (if restarts { bounds.end_without_restarts.checked_sub(1) } else { Some(bounds.max) }) else {
            return Ok(None);
        };
        at_most("an index", max.into(), store.device.caps.max_index.into())?;
        let lacks_restart = restarts && draw.topology.is_list() && !store.device.caps.has(Features::LIST_RESTART);
        if native.is_none() || lacks_restart {
            self.rewrite(store, draw, index, span, kind)?;
        } else {
            // Strips always restart if asked, so that their pipeline does not depend on their data.
            self.restart = if draw.topology.is_list() { restarts } else { draw.restart };
            self.bind(store, index, span, kind, true)?;
        }
        self.vertex_offset = draw.base_vertex.into();
        Ok((self.count > 0).then_some(Some([bounds.min, max].map(|index| i64::from(index) + self.vertex_offset))))
    }

    #[inline(never)]
    fn prepare_without_bounds(
        &mut self,
        store: &mut Store,
        draw: &Draw,
        reach: Reach,
        native: bool,
    ) -> Attempt<Option<Option<[i64; 2]>>> {
        let indirect = if let Reach::Indirect { count, .. } = reach { Some(count) } else { None };
        let list_restart = draw.restart && draw.topology.is_list() && !store.device.caps.has(Features::LIST_RESTART);
        if indirect.map_or(draw.count == 0 || draw.instances == 0, |count| count == 0) {
            return Ok(None);
        } else if (!native || (list_restart && draw.indices.is_some()))
            && (indirect.is_some() || draw.indices.is_some())
        {
            return Err(Error::Invalid(
                "an indirect or unchecked draw needs a topology and restart that the device has",
            )
            .into());
        }
        if let Some((slice, kind)) = draw.indices {
            let part = Span::at(u64::from(draw.first) * kind.size(), u64::from(draw.count) * kind.size());
            let located = if indirect.is_some() {
                store.locate_for(slice, Usage::INDEX)
            } else {
                store.locate_part(slice, Usage::INDEX, part)
            };
            let (index, span) = aligned(located?, kind)?;
            if span.is_empty() {
                return Ok(None);
            }
            (self.restart, self.vertex_offset) = (draw.restart, draw.base_vertex.into());
            self.bind(store, index, span, kind, indirect.is_none())?;
            return Ok(Some(None));
        }
        self.vertex_offset = draw.first.into();
        if !native {
            at_most("a loop's or fan's vertex count", draw.count.into(), MOST_REWRITTEN)?;
            at_most("a loop's or fan's first vertex", draw.first.into(), i32::MAX as u64)?;
            let place = with_list(|run, list| {
                run.extend(0..draw.count);
                self.topology = draw.topology.list(run, list);
                self.count = list.len() as u32;
                (!list.is_empty()).then(|| store.stage(bytemuck::cast_slice(list))).transpose()
            })?;
            let Some(place) = place else { return Ok(None) };
            store.counters.conversions += 1;
            self.bind_place(store, place, IndexType::U32, true);
        }
        Ok(Some(indirect.is_none().then(|| [0, draw.count - 1].map(|n| i64::from(draw.first) + i64::from(n)))))
    }

    /// `steered` binds the whole block, so that the next draw can keep the binding.
    #[inline(always)]
    fn bind(&mut self, store: &mut Store, index: usize, span: Span, kind: IndexType, steered: bool) -> Attempt<()> {
        let (index, span, kind) = if kind == IndexType::U8 && !store.device.caps.has(Features::INDEX_U8) {
            (widen(store, index, span, self.restart)?, Span::new(span.start * 2, span.end * 2), IndexType::U16)
        } else {
            (index, span, kind)
        };
        // Only offset 0 is aligned to the largest size.
        let align = if !steered && store.device.caps.ignores_index_offset { MAX_BUFFER_SIZE } else { kind.size() };
        let place = store.settle(index, span, Demand::aligned(align))?;
        self.bind_place(store, place, kind, steered);
        Ok(())
    }

    #[inline(always)]
    fn bind_place(&mut self, store: &Store, place: Place, kind: IndexType, steered: bool) {
        let vulkan = match kind {
            IndexType::U8 => vk::IndexType::UINT8_EXT,
            IndexType::U16 => vk::IndexType::UINT16,
            IndexType::U32 => vk::IndexType::UINT32,
        };
        self.indices = Some((store.memory.handle(place.block), if steered { 0 } else { place.offset }, vulkan));
        self.first_index = (place.offset >> (kind.size() / 2)) as u32;
    }

    /// Draws a list of 32-bit indices that is kept until the source's are written.
    #[inline(never)]
    fn rewrite(&mut self, store: &mut Store, draw: &Draw, index: usize, span: Span, kind: IndexType) -> Attempt<()> {
        at_most("a rewritten draw's index count", draw.count.into(), MOST_REWRITTEN)?;
        let form = draw.topology as u64 | u64::from(draw.restart) << 8;
        let recipe = Recipe { kind: "list", numbers: [span.start, span.end, kind.size(), form] };
        let most = u64::from(draw.count) * if draw.topology.is_list() { 4 } else { 12 };
        let derived = store.derive(index, recipe, &BufferDesc::default(), most)?;
        if store.first_outdated(index, recipe, span).is_some() {
            with_list(|indices, list| {
                let wide = |bytes: &[u8]| match *bytes {
                    [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
                    [a, b] => u16::from_ne_bytes([a, b]).into(),
                    _ => bytes[0].into(),
                };
                indices.extend(store.host_bytes(index, span)?.chunks_exact(kind as usize).map(wide));
                for run in indices.split(|index| draw.restart && *index == kind.restart()) {
                    draw.topology.list(run, list);
                }
                store.discard(derived)?;
                store.write(derived, 0, bytemuck::cast_slice(list))
            })?;
            note_conversion(store, index, recipe, span);
        }
        self.topology = draw.topology.list(&[], &mut Vec::new());
        let list = Span::new(0, store.records[derived].defined);
        self.count = (list.len() / 4) as u32;
        if list.is_empty() { Ok(()) } else { self.bind(store, derived, list, IndexType::U32, true) }
    }
}

#[inline(always)]
fn aligned((index, span): (usize, Span), kind: IndexType) -> Attempt<(usize, Span)> {
    if span.start & (kind.size() - 1) != 0 {
        return Err(Error::Invalid("indices must start at a multiple of their size").into());
    }
    Ok((index, span))
}

/// Lends two empty vectors, which keep a modest capacity between draws.
fn with_list<T>(work: impl FnOnce(&mut Vec<u32>, &mut Vec<u32>) -> T) -> T {
    thread_local!(static LISTS: std::cell::RefCell<[Vec<u32>; 2]> = const { std::cell::RefCell::new([Vec::new(), Vec::new()]) });
    LISTS.with_borrow_mut(|[first, second]| {
        let result = work(first, second);
        for list in [first, second] {
            list.clear();
            list.shrink_to(1 << 18);
        }
        result
    })
}

pub(super) fn note_conversion(store: &mut Store, source: usize, recipe: Recipe, span: Span) {
    store.mark_derived(source, recipe, span);
    store.counters.conversions += 1;
    store.advise(source, SlowPath::Conversion);
}

/// The 16-bit twin of a buffer of byte indices, up to date in `span`.
#[inline(never)]
fn widen(store: &mut Store, index: usize, span: Span, restart: bool) -> Attempt<usize> {
    let recipe = Recipe { kind: "widened", numbers: [restart.into(), 0, 0, 0] };
    let derived = store.derive(index, recipe, &BufferDesc::default(), store.records[index].size * 2)?;
    store.take_lent(index, span);
    while let Some(part) = store.first_outdated(index, recipe, span) {
        store.with_scratch(|store, wide| {
            let widened = |byte: &u8| if restart && *byte == u8::MAX { u16::MAX } else { (*byte).into() };
            wide.extend(store.host_bytes(index, part)?.iter().map(widened).flat_map(u16::to_ne_bytes));
            store.write(derived, part.start * 2, wide)
        })?;
        note_conversion(store, index, recipe, part);
    }
    Ok(derived)
}
