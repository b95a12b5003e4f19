//! Recording several command buffers at once.

use bytemuck::NoUninit;
use parking_lot::Mutex;

use super::{Manager, stage};
use crate::buffer::{Slice, Store, Usage};
use crate::draw::{Draw, Encoder, Prepared, Reach};
use crate::engine::{Engine, Pass};
use crate::error::{Attempt, CutReason, Error, Result, Stop};

/// Hands out [`Recorder`]s, to any threads. While it lasts no buffer can be written, so all see the same bytes.
pub struct Fork<'a> {
    store: Mutex<&'a mut Store>,
}

/// Records draws into one command buffer of the engine's. Dropping it records the draws that it still holds.
pub struct Recorder<'a, 'b, P: Pass> {
    fork: &'a Fork<'b>,
    encoder: Encoder,
    prepared: Prepared,
    pass: P,
}

impl<E: Engine> Manager<E> {
    /// Runs `record`, which may draw from several threads. The engine executes or submits their command buffers in the
    /// open batch.
    ///
    /// A fork cannot cut or wait, so its memory grows up to the budget. A draw that would still have to returns
    /// [`Error::NeedsCut`]: call [`Self::cut`] and [`Self::wait_idle`], and fork again.
    pub fn fork<T>(&mut self, record: impl FnOnce(&Fork) -> T) -> T {
        self.forget_bindings();
        self.store.catch_up();
        self.store.limit_rings([u64::MAX; 2]);
        let result = record(&Fork { store: Mutex::new(&mut self.store) });
        self.store.limit_rings(self.ring_limits);
        result
    }
}

impl<'b> Fork<'b> {
    /// A recorder that draws into `pass`.
    pub fn recorder<P: Pass>(&self, pass: P) -> Recorder<'_, 'b, P> {
        let encoder = Encoder::new(self.store.lock().device.clone());
        Recorder { fork: self, encoder, prepared: Prepared::default(), pass }
    }

    /// As [`Manager::transient`].
    pub fn transient<T: NoUninit>(&self, usage: Usage, data: &[T]) -> Result<Slice> {
        self.run(|store| store.transient(usage, bytemuck::cast_slice(data)))
    }

    /// The lock covers finding the bytes. The driver's and the engine's work, which is most of a draw, is outside it.
    fn run<T>(&self, attempt: impl FnOnce(&mut Store) -> Attempt<T>) -> Result<T> {
        let mut store = self.store.lock();
        if store.lost {
            return Err(Error::DeviceLost);
        }
        attempt(&mut store).map_err(|stop| match *stop {
            Stop::Full(_) if store.batch_holds_memory() => Error::NeedsCut(CutReason::Memory),
            stop => stop.into_error(),
        })
    }
}

impl<P: Pass> Recorder<'_, '_, P> {
    /// As [`Manager::draw`].
    pub fn draw(&mut self, draw: &Draw) -> Result<()> {
        if self.fork.run(|store| self.prepared.prepare(store, draw, Reach::Checked))? {
            let stage = &mut |bytes: &[u8]| stage(&mut self.fork.store.lock(), bytes);
            self.encoder.record(&mut self.pass, draw, &self.prepared, stage)?;
        }
        Ok(())
    }

    /// As [`Manager::engine`].
    pub fn pass(&mut self) -> &mut P {
        self.encoder.hand_back(&mut |bytes: &[u8]| stage(&mut self.fork.store.lock(), bytes));
        &mut self.pass
    }

    /// As [`Manager::forget_bindings`].
    pub fn forget_bindings(&mut self) {
        self.pass();
        self.encoder.forget();
    }
}

impl<P: Pass> Drop for Recorder<'_, '_, P> {
    fn drop(&mut self) {
        self.pass();
        let mut store = self.fork.store.lock();
        store.counters = store.counters + self.encoder.counters;
    }
}
