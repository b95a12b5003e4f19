//! The viewer in a window.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use stevedore::host::{self, Options};
use winit::application::ApplicationHandler;
use winit::event::{ElementState, MouseButton, MouseScrollDelta, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::keyboard::{Key, NamedKey};
use winit::window::{Window, WindowId};

use super::model::Model;
use super::scene::Loaded;
use super::{SIZE, ViewArgs, Viewer};
use crate::Launcher;

struct Open {
    viewer: Viewer,
    surface: host::Window,
    input: egui_winit::State,
    window: Arc<Window>,
    cursor: [f32; 2],
    dragging: bool,
    presented: u64,
    loading: Option<(ProgressBar, PathBuf, JoinHandle<Result<Loaded>>)>,
}

struct App<'a> {
    args: &'a ViewArgs,
    launcher: &'a mut Launcher,
    model: Option<Model>,
    open: Option<Open>,
    outcome: Result<()>,
}

pub fn run(args: &ViewArgs, model: Option<Model>, launcher: &mut Launcher) -> Result<()> {
    let events = EventLoop::new()
        .map_err(|_| anyhow!("there is no display to open a window on; --screenshot FILE.png needs none"))?;
    let mut app = App { args, launcher, model, open: None, outcome: Ok(()) };
    events.run_app(&mut app)?;
    app.outcome
}

fn title(path: Option<&PathBuf>) -> String {
    let name = path.and_then(|path| path.file_name()).map_or("harbour".into(), |name| name.to_string_lossy());
    format!("stevedore: {name} (I for the inspector)")
}

impl App<'_> {
    fn open(&mut self, events: &ActiveEventLoop) -> Result<Open> {
        let attributes = Window::default_attributes().with_title(title(self.args.model.as_ref()));
        let window =
            Arc::new(events.create_window(attributes.with_inner_size(winit::dpi::LogicalSize::new(SIZE[0], SIZE[1])))?);
        // SAFETY: the two stay together on this thread, and the engine stays in its manager.
        let (surface, mut manager) =
            unsafe { host::Window::open(window.clone(), &Options { depth: true, ..self.launcher.options.clone() }) }?;
        self.launcher.watch(&mut manager);
        let viewer = Viewer::new(manager, self.model.take(), self.args.inspect)?;
        let input =
            egui_winit::State::new(viewer.overlay.context.clone(), egui::ViewportId::ROOT, &window, None, None, None);
        window.request_redraw();
        Ok(Open { viewer, surface, input, window, cursor: [0.0; 2], dragging: false, presented: 0, loading: None })
    }

    fn fail(&mut self, events: &ActiveEventLoop, error: anyhow::Error) {
        self.outcome = Err(error);
        events.exit();
    }
}

impl Open {
    fn redraw(&mut self) -> Result<()> {
        if let Some((_, path, thread)) = self.loading.take_if(|(.., thread)| thread.is_finished()) {
            match thread.join().map_err(|_| anyhow!("the loading thread failed"))? {
                Ok(model) => self.viewer.show(model).map(|()| self.window.set_title(&title(Some(&path))))?,
                Err(error) => crate::say("error", self.viewer.overlay.message.insert(format!("{error:#}"))),
            }
        }
        let fraction =
            |(bar, ..): &(ProgressBar, _, _)| bar.position() as f32 / bar.length().unwrap_or(0).max(1) as f32;
        self.viewer.overlay.loading = self.loading.as_ref().map(fraction);
        if self.surface.prepare(&mut self.viewer.manager)? {
            let output = self.viewer.draw(self.input.take_egui_input(&self.window))?;
            self.input.handle_platform_output(&self.window, output);
            self.presented += u64::from(self.surface.present(&mut self.viewer.manager)?);
        } else {
            // Not every window system says when a window is restored, so look again soon.
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        self.window.request_redraw();
        Ok(())
    }

    fn open_file(&mut self, path: PathBuf) {
        let (progress, mut loader) = (ProgressBar::hidden(), self.viewer.manager.loader());
        let (bar, file) = (progress.clone(), path.clone());
        self.loading =
            Some((progress, path, std::thread::spawn(move || Loaded::new(Model::load(&file, &bar)?, &mut loader))));
        self.viewer.overlay.message = None;
    }

    /// Says whether the window should close.
    fn handle(&mut self, event: WindowEvent) -> Result<bool> {
        let taken = self.input.on_window_event(&self.window, &event).consumed;
        match event {
            WindowEvent::CloseRequested => return Ok(true),
            WindowEvent::RedrawRequested => self.redraw()?,
            WindowEvent::DroppedFile(path) if self.loading.is_none() => self.open_file(path),
            WindowEvent::KeyboardInput { event, .. } if event.state.is_pressed() && !event.repeat => {
                match event.logical_key.as_ref() {
                    Key::Named(NamedKey::Escape) => return Ok(true),
                    Key::Character("i" | "I") => self.viewer.overlay.inspecting ^= true,
                    _ => {}
                }
            }
            WindowEvent::MouseInput { button: MouseButton::Left, state, .. } => {
                self.dragging = state == ElementState::Pressed && !taken
            }
            WindowEvent::CursorMoved { position, .. } => {
                let [x, y] = std::mem::replace(&mut self.cursor, position.into());
                if self.dragging {
                    self.viewer.camera.orbit(self.cursor[0] - x, self.cursor[1] - y);
                }
            }
            WindowEvent::MouseWheel { delta, .. } if !taken => self.viewer.camera.zoom(match delta {
                MouseScrollDelta::LineDelta(_, lines) => lines,
                MouseScrollDelta::PixelDelta(pixels) => pixels.y as f32 / 40.0,
            }),
            _ => {}
        }
        Ok(false)
    }
}

impl ApplicationHandler for App<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        if self.open.is_none() {
            match self.open(events) {
                Ok(open) => self.open = Some(open),
                Err(error) => self.fail(events, error),
            }
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some(open) = self.open.as_mut().filter(|_| !events.exiting()) else { return };
        match open.handle(event) {
            Ok(close) if close || Some(open.presented) == self.args.frames => events.exit(),
            Ok(_) => {}
            Err(error) => self.fail(events, error),
        }
    }

    /// The surface must go while the display is still connected.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.open = None;
    }
}
