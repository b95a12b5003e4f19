//! How other threads reach the manager: they leave mail and raise a flag, which is all that its hot path reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::Mutex;

use super::host_copy::HostCopy;
use super::{BufferDesc, BufferId};
use crate::memory::Block;

/// A buffer that a loader has filled.
pub(super) struct Arrival {
    pub id: BufferId,
    pub desc: BufferDesc<'static>,
    pub name: Option<String>,
    pub size: u64,
    pub host: Option<Box<HostCopy>>,
    /// Its block, offset and length.
    pub storage: Option<(Arc<Block>, u64, u64)>,
}

#[derive(Default)]
pub(super) struct Mail {
    pub arrived: Vec<Arrival>,
    pub dropped: Vec<BufferId>,
}

pub(super) struct Inbox {
    pub manager: u32,
    /// The first slot that no buffer has had.
    next_index: AtomicU32,
    /// Slots that loaders' buffers have left, ready for loaders to use again.
    pub vacant: Mutex<Vec<BufferId>>,
    has_mail: AtomicBool,
    mail: Mutex<Mail>,
}

impl Inbox {
    pub fn new() -> Self {
        static MANAGERS: AtomicU32 = AtomicU32::new(0);
        Self {
            manager: MANAGERS.fetch_add(1, Ordering::Relaxed),
            next_index: 0.into(),
            vacant: Mutex::default(),
            has_mail: false.into(),
            mail: Mutex::default(),
        }
    }

    /// Generations are odd while a slot is in use.
    pub fn fresh_id(&self) -> BufferId {
        BufferId { index: self.next_index.fetch_add(1, Ordering::Relaxed), generation: 1, manager: self.manager }
    }

    #[inline]
    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail.lock();
        write(&mut mail);
        self.has_mail.store(true, Ordering::Relaxed);
    }

    /// Relaxed is enough: whatever handed the manager an id also ordered the post before it.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Relaxed)
    }

    /// Swaps the mail for `empty`, so that both keep their capacity.
    pub fn collect(&self, empty: &mut Mail) {
        let mut mail = self.mail.lock();
        self.has_mail.store(false, Ordering::Relaxed);
        std::mem::swap(&mut *mail, empty);
    }
}
