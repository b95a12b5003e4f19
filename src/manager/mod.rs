//! The public face of the core. It checks each call, hands it to the floors below, and brings in the engine where they
//! stop: to cut, to wait, or to hand a batch in.

mod buffers;
mod device_access;
mod draws;
mod fork;
mod reads;
mod report;

pub use device_access::{Access, Pinned};
pub use fork::{Fork, Recorder};
pub use reads::Ticket;
pub use report::{BlockReport, BufferReport, HeapReport, PoolReport, Report};

use crate::buffer::Store;
use crate::config::{Config, Cuts};
use crate::device::{Device, DeviceInfo, until_done};
use crate::draw::{Encoder, Prepared};
use crate::engine::{Batch, Engine};
use crate::error::{Attempt, CutReason, Error, Result, Stop};

/// No call needs more cuts than this, unless its own ranges conflict.
const MOST_CUTS_PER_CALL: u32 = 32;

/// Holds an engine's buffers, and records its draws.
///
/// Calls take effect in order: each draw, copy and read sees the bytes as they were at its call. The manager owns the
/// engine's side of the conversation, `E`, and lends it back through [`Self::engine`].
///
/// Dropping the manager waits for the batches in flight. [`Buffer`](crate::Buffer)s and [`Loader`](crate::Loader)s may
/// outlive it.
pub struct Manager<E: Engine> {
    // The store's Vulkan objects must go before the engine, which may own the device.
    pub(crate) store: Store,
    encoder: Encoder,
    prepared: Prepared,
    pub(crate) cuts: Cuts,
    ring_limits: [u64; 2],
    /// The cut that the caller was last asked for, and how many draws had been made by then.
    asked: Option<(CutReason, u64)>,
    engine: E,
}

/// Lets the encoder stage a run of draws.
pub(crate) fn stage(store: &mut Store, bytes: &[u8]) -> Option<(ash::vk::Buffer, u64)> {
    store.stage(bytes).ok().map(|place| (store.memory.handle(place.block), place.offset))
}

impl<E: Engine> Manager<E> {
    /// Reserves no memory yet.
    ///
    /// # Safety
    /// - `info` is truthful: its handles belong together, and its features are enabled.
    /// - The device outlives the manager. `engine` may own it.
    /// - `engine` serves this manager alone, and is not replaced through [`Self::engine`].
    pub unsafe fn new(info: DeviceInfo, config: Config, engine: E) -> Result<Self> {
        // SAFETY: the caller's duty.
        let mut store = Store::new(unsafe { Device::new(info) }?, &config)?;
        let ring_limits =
            if config.cuts == Cuts::Grow { [u64::MAX; 2] } else { [config.staging_limit, config.window_limit] };
        store.limit_rings(ring_limits);
        let (encoder, prepared) = (Encoder::new(store.device.clone()), Prepared::default());
        Ok(Self { store, encoder, prepared, cuts: config.cuts, ring_limits, asked: None, engine })
    }

    /// The engine, to set state or record its own commands. Draws that were held back for merging are recorded first.
    #[inline]
    pub fn engine(&mut self) -> &mut E {
        self.encoder.hand_back(&mut |bytes: &[u8]| stage(&mut self.store, bytes));
        &mut self.engine
    }

    /// The device that it was made with.
    pub fn device_info(&self) -> &DeviceInfo {
        &self.store.device.info
    }

    /// The serial that the open batch will have. Keep what it uses until [`Self::completed`] reaches that.
    pub fn serial(&self) -> u64 {
        self.store.clock.open
    }

    /// The serial of the last batch that is known to have finished.
    pub fn completed(&self) -> u64 {
        self.store.clock.completed
    }

    /// Ends the frame: calls [`Engine::submit`], and returns the batch's serial. Transient slices go stale.
    ///
    /// It then frees what finished batches held, and does a bounded share of compaction. If submitting fails, the batch
    /// stays open and no write is lost.
    pub fn hand_in(&mut self) -> Result<u64> {
        self.store.catch_up();
        self.store.note_waste();
        let serial = self.submit(None)?;
        self.store.end_transients();
        // The frame is in, and tidying can wait for the next; only a lost device is worth reporting.
        match self.store.tidy().map_err(|stop| *stop) {
            Err(Stop::Fail(Error::DeviceLost)) => Err(self.note(Error::DeviceLost)),
            _ => Ok(serial),
        }
    }

    /// Hands in the commands so far, in answer to [`Error::NeedsCut`]. The frame goes on.
    pub fn cut(&mut self) -> Result<u64> {
        let serial = self.submit(Some(self.asked.map_or(CutReason::Read, |asked| asked.0)))?;
        self.store.counters.cuts += 1;
        Ok(serial)
    }

    /// Blocks until every batch that has been handed in is finished.
    pub fn wait_idle(&mut self) -> Result<()> {
        self.wait(self.store.clock.open - 1)
    }

    /// Gives back all unused memory now. Otherwise that happens after about 60 frames.
    pub fn trim(&mut self) -> Result<()> {
        self.store.catch_up();
        self.poll()?;
        self.store.trim();
        self.report_retired_blocks();
        Ok(())
    }

    fn submit(&mut self, cut: Option<CutReason>) -> Result<u64> {
        self.store.catch_up();
        self.engine();
        if self.store.lost {
            return Err(Error::DeviceLost);
        }
        // Ending a batch must not need another cut, so its own few bytes are exempt from the limit.
        self.store.limit_rings([u64::MAX; 2]);
        let mut recorded = self.store.record_batch();
        if recorded.as_ref().is_err_and(|stop| matches!(**stop, Stop::Full(_))) && self.wait_idle().is_ok() {
            self.store.trim();
            recorded = self.store.record_batch();
        }
        self.store.limit_rings(self.ring_limits);
        let [prologue, epilogue] = recorded.map_err(|stop| self.note(stop.into_error()))?;
        let serial = self.store.clock.open;
        let submitted = self.engine.submit(Batch { serial, prologue, epilogue, cut });
        self.encoder.forget();
        submitted.map_err(|result| self.note(result.into()))?;
        self.store.end_batch();
        // The batch is in. Short of a lost device, a failure to poll only delays frees.
        if self.poll() == Err(Error::DeviceLost) {
            return Err(Error::DeviceLost);
        }
        self.report_retired_blocks();
        Ok(serial)
    }

    fn report_retired_blocks(&mut self) {
        while let Some(block) = self.store.memory.retired.pop() {
            self.engine().retire_block(block);
        }
    }

    /// Asks the engine which batches have finished, and frees what they held. Every hand-in does this; call it too
    /// after waiting for a frame yourself, so that more of the next frame's writes can go straight home.
    pub fn poll(&mut self) -> Result<()> {
        let completed = self.engine().completed().map_err(|result| self.note(result.into()))?;
        self.store.complete(completed);
        Ok(())
    }

    fn wait(&mut self, serial: u64) -> Result<()> {
        self.poll()?;
        if self.store.clock.completed < serial {
            self.store.counters.waits += 1;
            self.engine().wait(serial).map_err(|result| self.note(result.into()))?;
            self.store.complete(serial);
        }
        Ok(())
    }

    /// Remembers a lost device.
    #[cold]
    fn note(&mut self, error: Error) -> Error {
        self.store.lost |= error == Error::DeviceLost;
        error
    }

    /// Runs `attempt` until it succeeds or fails for good.
    #[inline(always)]
    pub(crate) fn run<T>(&mut self, mut attempt: impl FnMut(&mut Store) -> Attempt<T>) -> Result<T> {
        self.run_with_draw(
            #[inline(always)]
            |store, _| attempt(store),
        )
    }

    #[inline(always)]
    fn run_with_draw<T>(&mut self, mut attempt: impl FnMut(&mut Store, &mut Prepared) -> Attempt<T>) -> Result<T> {
        self.store.catch_up();
        let mut progress = Progress::default();
        loop {
            match attempt(&mut self.store, &mut self.prepared) {
                Ok(value) => {
                    if progress.unlimited {
                        self.store.limit_rings(self.ring_limits);
                    }
                    return Ok(value);
                }
                Err(stop) => self
                    .clear_the_way(*stop, &mut progress)
                    .inspect_err(|_| self.store.limit_rings(self.ring_limits))?,
            }
        }
    }

    #[cold]
    fn clear_the_way(&mut self, stop: Stop, progress: &mut Progress) -> Result<()> {
        let last_submitted = self.store.clock.open - 1;
        match stop {
            Stop::Fail(error) => Err(self.note(error)),
            _ if self.store.lost => Err(Error::DeviceLost),
            Stop::Wait(serial) => self.wait(serial),
            Stop::Cut(reason) => self.cut_for(reason, progress),
            Stop::Full(_) if self.store.clock.completed < last_submitted => self.wait(self.store.clock.completed + 1),
            Stop::Full(error) if progress.unlimited => Err(error),
            Stop::Full(_) => {
                // A cut that has just been made, with no draw since, may have been for this very call.
                let just_cut =
                    progress.cuts > 0 || self.asked == Some((CutReason::Memory, self.encoder.counters.draws));
                if self.store.batch_holds_memory() && !just_cut {
                    return self.cut_for(CutReason::Memory, progress);
                }
                // All that is left is what this call needs, so only the budget limits it.
                (progress.unlimited, self.asked) = (true, None);
                self.store.trim();
                self.store.limit_rings([u64::MAX; 2]);
                Ok(())
            }
        }
    }

    fn cut_for(&mut self, reason: CutReason, progress: &mut Progress) -> Result<()> {
        self.asked = Some((reason, self.encoder.counters.draws));
        (progress.cuts, progress.unlimited) = (progress.cuts + 1, false);
        if self.cuts != Cuts::Automatic {
            return Err(Error::NeedsCut(reason));
        } else if progress.cuts > MOST_CUTS_PER_CALL {
            return Err(Error::Invalid("the call's own ranges conflict with each other"));
        }
        self.cut().map(drop)
    }
}

/// What one call has tried so far.
#[derive(Default)]
struct Progress {
    cuts: u32,
    unlimited: bool,
}

impl<E: Engine> Drop for Manager<E> {
    fn drop(&mut self) {
        let last = self.store.clock.open - 1;
        if self.store.clock.completed < last
            && let Err(result) = until_done(|| self.engine.wait(last))
            && result != ash::vk::Result::ERROR_DEVICE_LOST
        {
            log::error!(target: "stevedore", "waiting for the last batch failed with {result:?}");
        }
    }
}
