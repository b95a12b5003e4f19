//! Attributes that the device cannot fetch are widened by a kernel, into a buffer that follows their writes by range.

use super::indices::note_conversion;
use super::layout::Feed;
use super::prepare::Elements;
use super::{Draw, Format};
use crate::buffer::{BufferDesc, Output, Recipe, Store, Usage};
use crate::error::{Attempt, Error};
use crate::span::Span;
use crate::upload::{Kernel, WORKGROUP};

/// Converting in groups of this many elements keeps the output aligned for a descriptor on any device.
const GROUP: u64 = 64;
/// One dispatch reads or writes at most this, half of what a storage descriptor can always hold.
const DISPATCH_BYTES: u64 = 64 << 20;
/// After this many separate changes, the rest of a draw's span is converted at once.
const SEPARATE_PARTS: usize = 4;

struct Job {
    source: usize,
    derived: usize,
    format: Format,
    /// Where source element 0 is, and the bytes from one to the next.
    origin: u64,
    stride: u64,
    repeat: u64,
    /// Where output element 0 is.
    output: u64,
}

impl Job {
    /// Writes output elements `elements`.
    fn run(&self, store: &mut Store, elements: Span) -> Attempt<()> {
        let (size, wide) = (u64::from(self.format.size()), u64::from(self.format.widened().size()));
        let most = (DISPATCH_BYTES / self.stride.max(32)).max(1);
        for first in (elements.start..elements.end).step_by(most as usize) {
            let count = most.min(elements.end - first);
            let start_of = |element: u64| self.origin + element / self.repeat * self.stride;
            let aligned = start_of(first) & !(store.device.caps.descriptor_align - 1);
            let input = Span::new(aligned, start_of(first + count - 1) + size);
            let parameters =
                [self.format.code().into(), start_of(first) - aligned, self.stride, self.repeat, first, count];
            let output =
                Output { index: self.derived, span: Span::at(self.output + first * wide, count * wide), partly: false };
            let (groups, parameters) = ((count as u32).div_ceil(WORKGROUP), parameters.map(|number| number as u32));
            store.dispatch(
                Kernel::CONVERT,
                groups,
                bytemuck::cast_slice(&parameters),
                &[(self.source, input)],
                &[output],
            )?;
        }
        Ok(())
    }
}

/// The widened twin of `source`.
#[inline(never)]
pub(super) fn convert(
    store: &mut Store,
    draw: &Draw,
    feed: &Feed,
    format: Format,
    source: Elements,
    is_direct: bool,
) -> Attempt<Elements> {
    let (size, wide) = (u64::from(format.size()), u64::from(format.widened().size()));
    let (desc, code) = (BufferDesc::new(Usage::STORAGE), u64::from(format.code()));
    let Elements { index, span, first, .. } = source;
    store.take_lent(index, span);

    if feed.expands {
        if !is_direct {
            return Err(Error::Invalid("an indirect draw needs divisors that the device has").into());
        }
        let (instances, repeat) = (u64::from(draw.instances), u64::from(feed.divisor));
        let recipe = Recipe {
            kind: "expanded",
            numbers: [span.start, feed.stride << 32 | code, repeat, first << 32 | instances],
        };
        let derived = store.derive(index, recipe, &desc, (first + instances) * wide)?;
        if store.first_outdated(index, recipe, span).is_some() {
            let job = Job {
                source: index,
                derived,
                format,
                origin: span.start,
                stride: feed.stride,
                repeat,
                output: first * wide,
            };
            job.run(store, Span::new(0, instances))?;
            note_conversion(store, index, recipe, span);
        }
        return Ok(Elements { index: derived, span: Span::at(first * wide, instances * wide), first, stride: wide });
    }

    // Draws at any offset share one twin, so long as their elements fall on the same grid.
    let stride = if feed.stride == 0 { size } else { feed.stride };
    let origin = span.start % stride;
    let total = (store.records[index].size - origin - size) / stride + 1;
    let recipe = Recipe { kind: "converted", numbers: [origin, stride, code, 0] };
    let derived = store.derive(index, recipe, &desc, total * wide)?;
    let job = Job { source: index, derived, format, origin, stride, repeat: 1, output: 0 };
    let mut parts = 0;
    while let Some(mut part) = store.first_outdated(index, recipe, span) {
        parts += 1;
        if parts > SEPARATE_PARTS {
            part.end = span.end;
        }
        // Every element with a byte in the part, since elements may overlap.
        let touched = Span::new(
            (part.start + 1).saturating_sub(origin + size).div_ceil(stride),
            (part.end - origin).div_ceil(stride),
        );
        job.run(store, touched.outer(GROUP).clip(Span::new(0, total)))?;
        note_conversion(store, index, recipe, part);
    }
    let elements = Span::new(span.start / stride, (span.end - size) / stride + 1);
    let stride = if feed.stride == 0 { 0 } else { wide };
    Ok(Elements { index: derived, span: Span::new(elements.start * wide, elements.end * wide), first, stride })
}
