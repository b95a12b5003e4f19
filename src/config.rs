//! The engine's choices.

/// Limits and policies. The defaults suit most engines.
#[derive(Clone, Debug)]
pub struct Config {
    /// What happens when a call needs the commands so far to be handed in.
    pub cuts: Cuts,
    /// The most Vulkan memory that we reserve, over all heaps.
    pub budget: u64,
    /// `(heap index, bytes)`. A heap that is not listed follows `VK_EXT_memory_budget` if that is enabled, and else
    /// gets 80% of its size.
    pub heap_budgets: Vec<(u32, u64)>,
    /// The most RAM that host copies and system buffers take.
    pub host_budget: u64,
    /// The staging memory in flight beyond which we cut rather than grow. Default: 1 GiB.
    pub staging_limit: u64,
    /// The same for windows, which hold draws' mixes of old and new bytes. Default: 256 MiB.
    pub window_limit: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cuts: Cuts::Automatic,
            budget: u64::MAX,
            heap_budgets: Vec::new(),
            host_budget: 8 << 30,
            staging_limit: 1 << 30,
            window_limit: 256 << 20,
        }
    }
}

/// Who makes a cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cuts {
    /// We call [`Engine::submit`](crate::Engine::submit) in mid-frame and go on.
    Automatic,
    /// The call returns [`Error::NeedsCut`](crate::Error::NeedsCut).
    Report,
    /// As `Report`, but staging and windows ignore their limits and grow up to the budget first.
    Grow,
}
