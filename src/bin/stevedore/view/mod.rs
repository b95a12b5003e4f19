//! `stevedore view`

mod camera;
mod gltf;
mod harbour;
mod model;
mod obj;
mod overlay;
mod scene;
mod window;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use stevedore::host::Headless;

use crate::Launcher;
use camera::Camera;
use harbour::Harbour;
use model::Model;
use overlay::Overlay;
use scene::{Loaded, Renderer};

const SIZE: [u32; 2] = [1024, 720];
/// A smaller file opens before anyone could read a progress bar.
const LONG_LOAD: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "In the window: drag to orbit, scroll to zoom, press I for the inspector, or drop a file to open it."
)]
pub struct ViewArgs {
    /// A .gltf, .glb or .obj file.
    model: Option<PathBuf>,
    /// Renders to a PNG file, with no display.
    #[arg(long, value_name = "FILE.png")]
    screenshot: Option<PathBuf>,
    /// Exits after this many frames.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Starts with the inspector open.
    #[arg(long)]
    inspect: bool,
}

enum Subject {
    Harbour(Harbour),
    Model(Loaded),
}

/// Everything but the window.
struct Viewer {
    subject: Subject,
    camera: Camera,
    renderer: Renderer,
    frame: u64,
    // Before the manager, as it must be dropped first.
    overlay: Overlay,
    manager: Headless,
}

impl Viewer {
    fn new(mut manager: Headless, model: Option<Model>, inspect: bool) -> Result<Self> {
        let (renderer, subject) = (Renderer::new(&mut manager)?, Subject::Harbour(Harbour::new(&mut manager)?));
        // SAFETY: dropping the viewer waits for the manager, and then drops the overlay first.
        let overlay = unsafe { Overlay::new(&mut manager, inspect) }?;
        let mut viewer =
            Self { subject, camera: Camera::framing(harbour::BOUNDS), renderer, frame: 0, overlay, manager };
        if let Some(model) = model {
            let loaded = Loaded::new(model, &mut viewer.manager.loader())?;
            viewer.show(loaded)?;
        }
        Ok(viewer)
    }

    fn show(&mut self, mut model: Loaded) -> Result<()> {
        self.renderer.take_textures(&mut self.manager, &mut model)?;
        (self.camera, self.subject) = (Camera::framing(model.bounds), Subject::Model(model));
        Ok(())
    }

    fn draw(&mut self, input: egui::RawInput) -> Result<egui::PlatformOutput> {
        let camera = self.camera.matrices(self.manager.engine().size());
        self.renderer.begin(&mut self.manager, camera)?;
        match &mut self.subject {
            Subject::Harbour(harbour) => {
                harbour.draw(&mut self.manager, &mut self.renderer, self.frame as f32 / 60.0)?
            }
            Subject::Model(model) => model.draw(&mut self.manager, &mut self.renderer)?,
        }
        self.frame += 1;
        self.overlay.draw(&mut self.manager, input)
    }

    fn screenshot(mut self, frames: u64, path: &Path) -> Result<()> {
        let screen = egui::Rect::from_min_size(egui::Pos2::ZERO, egui::vec2(SIZE[0] as f32, SIZE[1] as f32));
        for frame in 0..frames {
            self.draw(egui::RawInput { screen_rect: Some(screen), time: Some(frame as f64), ..Default::default() })?;
            self.manager.hand_in()?;
        }
        let (pixels, rgba) = (self.manager.pixels()?, image::ExtendedColorType::Rgba8);
        let saved = image::save_buffer_with_format(
            path,
            pixels.as_flattened(),
            SIZE[0],
            SIZE[1],
            rgba,
            image::ImageFormat::Png,
        );
        saved.map_err(|error| anyhow::anyhow!("{error}")).with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if let Err(error) = self.manager.wait_idle() {
            crate::say("warning", error);
        }
    }
}

fn load(path: &Path) -> Result<Model> {
    let mut progress = ProgressBar::hidden();
    if let Some(size) = path.metadata().ok().map(|file| file.len()).filter(|size| *size >= LONG_LOAD) {
        crate::say("loading", format_args!("{} ({})", path.display(), indicatif::HumanBytes(size)));
        progress = ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {percent}%")?);
    }
    Model::load(path, &progress)
}

pub fn run(args: &ViewArgs, launcher: &mut Launcher) -> Result<()> {
    let model = args.model.as_deref().map(load).transpose()?;
    // The inspector needs a few frames to lay itself out, and to have something to plot.
    let frames = args.frames.unwrap_or(if args.inspect { 20 } else { 1 });
    match &args.screenshot {
        Some(path) => Viewer::new(launcher.headless(SIZE, true)?, model, args.inspect)?.screenshot(frames, path),
        None => window::run(args, model, launcher),
    }
}
