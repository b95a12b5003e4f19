//! Bytes for one frame, with no owner. They are appended to buffers of ours, whose ids go stale when the frame ends.

use super::{BufferDesc, Slice, Store, Usage};
use crate::error::Attempt;
use crate::memory::{Pool, SPARE_BATCHES};
use crate::span::Span;

const SMALLEST_SHEET: u64 = 64 << 10;
const LARGEST_SHEET: u64 = 4 << 20;

struct Sheet {
    index: usize,
    used: u64,
    idle_frames: u64,
}

/// Indices have sheets of their own, as only they need a host copy.
#[derive(Default)]
pub(super) struct Transients {
    sheets: [Vec<Sheet>; 2],
    /// For each list, the first sheet that may have room.
    open: [usize; 2],
}

impl Store {
    pub fn is_sheet(&self, index: usize) -> bool {
        self.transients.sheets.iter().flatten().any(|sheet| sheet.index == index)
    }

    pub fn transient(&mut self, usage: Usage, bytes: &[u8]) -> Attempt<Slice> {
        let list = usize::from(usage.contains(Usage::INDEX));
        let descriptor = usage.intersects(Usage::UNIFORM | Usage::STORAGE);
        let align = if descriptor { self.device.caps.descriptor_align } else { 16 };
        let len = bytes.len() as u64;
        let (sheets, open) = (&self.transients.sheets[list], self.transients.open[list]);
        let fits = |sheet: &Sheet| sheet.used.next_multiple_of(align) + len <= self.records[sheet.index].size;
        let at = match sheets[open..].iter().position(fits) {
            Some(skipped) => open + skipped,
            None => {
                let held: u64 = sheets.iter().map(|sheet| self.records[sheet.index].size).sum();
                let size = held.clamp(SMALLEST_SHEET, LARGEST_SHEET).max(len + len / 8);
                let usage = if list == 1 { Usage::all() } else { Usage::all() - Usage::INDEX };
                let desc = BufferDesc::new(usage).pool(Pool::HostVisible).name("transient");
                let index = self.create(&desc, size.min(self.device.caps.max_buffer_size).max(len), false)?;
                self.transients.sheets[list].push(Sheet { index, used: 0, idle_frames: 0 });
                self.transients.sheets[list].len() - 1
            }
        };
        let Sheet { index, used, .. } = self.transients.sheets[list][at];
        let offset = used.next_multiple_of(align);
        // The padding is written too, so that the sheet's bytes stay one run.
        self.write(index, used, &[0; 256][..(offset - used) as usize])?;
        self.write(index, offset, bytes)?;
        self.transients.sheets[list][at].used = Span::at(offset, len).end.max(used + 1).min(self.records[index].size);
        if len < SMALLEST_SHEET {
            self.transients.open[list] = at;
        }
        Ok(Slice { buffer: self.id(index), offset, len })
    }

    /// A cut does not come here: transient slices outlive it.
    pub fn end_transients(&mut self) {
        let mut transients = std::mem::take(&mut self.transients);
        for sheets in &mut transients.sheets {
            sheets.retain_mut(|sheet| {
                let used = std::mem::take(&mut sheet.used) > 0;
                sheet.idle_frames = if used { 0 } else { sheet.idle_frames + 1 };
                let generation = &mut self.records[sheet.index].generation;
                let mut keep = sheet.idle_frames < SPARE_BATCHES && *generation < u32::MAX - 2;
                if keep && used {
                    *generation += 2;
                    keep = self.discard(sheet.index).is_ok();
                }
                if !keep {
                    self.destroy(sheet.index);
                }
                keep
            });
        }
        self.transients = Transients { open: [0; 2], ..transients };
    }
}
