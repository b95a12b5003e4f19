//! Turns many small copy regions into one compute dispatch.

use super::{Dispatch, Level, Transfer, WORKGROUP};
use crate::memory::Place;

/// Fewer regions than this cost less than a dispatch and its barrier.
const FEWEST_REGIONS: usize = 128;
/// One invocation copies a whole region, so regions must be short.
const LONGEST_REGION: u64 = 256;
/// The least that Vulkan guarantees in one dispatch.
const MOST_REGIONS: usize = 65_535 * WORKGROUP as usize;
/// Source word, destination word, words.
type Region = [u32; 3];

fn suits(transfer: &Transfer) -> bool {
    transfer.len <= LONGEST_REGION && (transfer.from.offset | transfer.to.offset | transfer.len).is_multiple_of(4)
}

/// What scattering needs from the owner of the memory.
pub(crate) trait Stager {
    /// `None` if the block is too large for one descriptor.
    fn block_size(&self, block: u32) -> Option<u64>;
    /// Puts the list where the kernel can read it, and gives the kernel. `None` leaves the transfers as they are.
    fn stage_list(&mut self, list: &[u8]) -> Option<(ash::vk::Pipeline, Place)>;
}

impl Level {
    pub fn scatter(&mut self, stager: &mut impl Stager, regions: &mut Vec<Region>) {
        self.sort();
        let groups = self.transfers.chunk_by_mut(|a, b| (a.from.block, a.to.block) == (b.from.block, b.to.block));
        for group in groups.filter(|group| group.len() >= FEWEST_REGIONS) {
            let whole = |place: Place| Some((Place { offset: 0, ..place }, stager.block_size(place.block)?));
            let (Some(from), Some(to)) = (whole(group[0].from), whole(group[0].to)) else { continue };
            let words = |it: &Transfer| [it.from.offset, it.to.offset, it.len].map(|bytes| (bytes / 4) as u32);
            regions.clear();
            regions.extend(group.iter().filter(|transfer| suits(transfer)).map(words));
            let list: &[u8] = bytemuck::cast_slice(regions);
            if (FEWEST_REGIONS..=MOST_REGIONS).contains(&regions.len())
                && let Some((pipeline, place)) = stager.stage_list(list)
            {
                self.scatters.push(Dispatch {
                    pipeline,
                    groups: (regions.len() as u32).div_ceil(WORKGROUP),
                    parameters: (place, list.len() as u64),
                    outputs: [Some(to), None, None],
                    inputs: [Some(from), None, None, None],
                });
                group.iter_mut().filter(|transfer| suits(transfer)).for_each(|transfer| transfer.len = 0);
            }
        }
        self.transfers.retain(|transfer| transfer.len > 0);
    }
}
