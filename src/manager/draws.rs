//! Drawing.

use super::{Manager, stage};
use crate::buffer::Slice;
use crate::draw::{Draw, Layout, Reach, Stream};
use crate::engine::Engine;
use crate::error::{Error, Result};

impl<E: Engine> Manager<E> {
    /// Plans how this device fetches `streams`. It allocates, so keep the result.
    pub fn layout(&self, streams: &[Stream]) -> Result<Layout> {
        Layout::new(streams, &self.store.device.caps, self.store.device.handle())
    }

    /// Draws the bytes as they are now. A draw that would fetch outside its slices is refused.
    ///
    /// Indices that the device wrote must be read back for that check, which waits; see [`Self::draw_unchecked`].
    #[inline]
    pub fn draw(&mut self, draw: &Draw) -> Result<()> {
        self.record(draw, Reach::Checked)
    }

    /// Draws without looking at the indices, for those that the device wrote. Each stream counts as read whole.
    ///
    /// # Safety
    /// Every index, plus the base vertex, names an element of each vertex stream.
    pub unsafe fn draw_unchecked(&mut self, draw: &Draw) -> Result<()> {
        self.record(draw, Reach::Trusted)
    }

    /// Draws `count` commands that lie `stride` bytes apart in `commands`. The draw's own ranges and base vertex are
    /// not used, and each of its slices counts as read whole.
    ///
    /// # Safety
    /// Each command is valid for Vulkan, and reads only indices, vertices and instances within the draw's slices.
    pub unsafe fn draw_indirect(
        &mut self,
        draw: &Draw,
        commands: impl Into<Slice>,
        count: u32,
        stride: u32,
    ) -> Result<()> {
        self.record(draw, Reach::Indirect { commands: commands.into(), count, stride })
    }

    /// Call after changing what the command buffer has bound; [`Pass`](crate::Pass) lists when.
    pub fn forget_bindings(&mut self) {
        self.engine();
        self.encoder.forget();
    }

    #[inline(always)]
    fn record(&mut self, draw: &Draw, reach: Reach) -> Result<()> {
        if self.store.lost {
            return Err(Error::DeviceLost);
        }
        if self.run_with_draw(
            #[inline(always)]
            |store, prepared| prepared.prepare(store, draw, reach),
        )? {
            let stage = &mut |bytes: &[u8]| stage(&mut self.store, bytes);
            self.encoder
                .record(&mut self.engine, draw, &self.prepared, stage)
                .map_err(|result| self.note(result.into()))?;
        }
        Ok(())
    }
}
