//! A ready device, render target and frame loop, for programs with no engine and for tests.
//!
//! ```
//! use stevedore::host::{self, Options};
//!
//! // SAFETY: the engine stays in its manager.
//! let mut manager = unsafe { host::headless(&Options::default()) }?;
//! manager.engine().clear([1.0, 0.0, 0.0, 1.0])?;
//! assert_eq!(manager.pixels()?[0], [255, 0, 0, 255]);
//! # Ok::<(), host::HostError>(())
//! ```

mod canvas;
mod descriptors;
mod gpu;
mod image;
#[cfg(feature = "profiles")]
mod imitation;
mod pipeline;
#[cfg(feature = "profiles")]
mod profile;
mod validation;
#[cfg(feature = "wgsl")]
mod wgsl;
#[cfg(feature = "window")]
mod window;

pub use canvas::{Canvas, TextureId};
pub use gpu::Gpu;
pub(crate) use image::Texture;
#[cfg(feature = "profiles")]
pub use imitation::Imitation;
pub(crate) use pipeline::Pipelines;
pub use pipeline::Shaders;
#[cfg(feature = "profiles")]
pub use profile::Profile;
pub use validation::Validation;
#[cfg(feature = "wgsl")]
pub use wgsl::compile_wgsl;
#[cfg(feature = "window")]
pub use window::Window;

use crate::{Config, Error, Features, Frames, Manager};

/// A manager whose engine draws into a [`Canvas`].
pub type Headless = Manager<Frames<Canvas>>;

/// What kind of host to open.
#[derive(Clone, Debug)]
pub struct Options {
    /// The canvas's width and height. Default: 64 by 64.
    pub size: [u32; 2],
    /// Whether the canvas has a depth buffer.
    pub depth: bool,
    /// Turns on the Khronos layer, with synchronization validation. [`Gpu::validation`] has its errors.
    pub validate: bool,
    /// Features to leave disabled, though the device has them. Naming `PORTABILITY_SUBSET` pretends that it is on.
    pub hidden: Features,
    /// Makes the device look like another kind.
    #[cfg(feature = "profiles")]
    pub profile: Option<Profile>,
    /// With a profile, also hides every vertex format that Vulkan does not require.
    #[cfg(feature = "profiles")]
    pub required_formats_only: bool,
    /// The manager's.
    pub config: Config,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            size: [64, 64],
            depth: false,
            validate: false,
            hidden: Features::empty(),
            #[cfg(feature = "profiles")]
            profile: None,
            #[cfg(feature = "profiles")]
            required_formats_only: false,
            config: Config::default(),
        }
    }
}

/// Why a host could not be opened, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The Vulkan library is missing.
    #[error("Vulkan is not installed ({0})")]
    NoLoader(String),
    /// No driver offers a suitable device.
    #[error("no Vulkan 1.2 driver was found; install your GPU's, or Mesa's lavapipe")]
    NoDevice,
    /// Validation was asked for.
    #[error("the Khronos validation layer is not installed")]
    NoValidationLayer,
    /// The window system refused.
    #[error("cannot draw to the window: {0}")]
    Window(String),
    /// The manager or Vulkan failed.
    #[error(transparent)]
    Core(#[from] Error),
}

impl From<ash::vk::Result> for HostError {
    fn from(result: ash::vk::Result) -> Self {
        Self::Core(result.into())
    }
}

/// Opens the best device, with a canvas that starts black.
///
/// # Safety
/// This loads the system's Vulkan library. As for [`Manager::new`], the engine and its canvas must stay in the manager.
pub unsafe fn headless(options: &Options) -> Result<Headless, HostError> {
    // SAFETY: the caller's duty.
    unsafe { open(Gpu::new(options, &[], &[])?, options) }
}

/// # Safety
/// As for [`headless`].
unsafe fn open(gpu: Gpu, options: &Options) -> Result<Headless, HostError> {
    let (info, queue) = (gpu.info().clone(), gpu.queue());
    let canvas = Canvas::new(std::sync::Arc::new(gpu), options)?;
    // SAFETY: the canvas keeps the device alive, and both the frames and the manager drop their own objects first.
    unsafe {
        let frames = Frames::new(&info.device, queue, info.queue_family, canvas);
        Ok(Manager::new(info, options.config.clone(), frames)?)
    }
}
