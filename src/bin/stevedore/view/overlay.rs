//! What is drawn over the picture: the inspector, a load's progress, and a failed load's message.

use anyhow::Result;
use stevedore::egui::{Inspector, Painter, Target};
use stevedore::host::Headless;

pub struct Overlay {
    pub context: egui::Context,
    pub inspecting: bool,
    pub loading: Option<f32>,
    pub message: Option<String>,
    inspector: Inspector,
    painter: Painter,
}

impl Overlay {
    /// # Safety
    /// It is used with this manager alone, and is dropped once that is idle, and before it.
    pub unsafe fn new(manager: &mut Headless, inspecting: bool) -> Result<Self> {
        let (gpu, target) = (manager.engine().gpu().clone(), Target::RenderPass(manager.engine().render_pass()));
        // SAFETY: the caller's duty.
        let painter = unsafe { Painter::new(manager, gpu.real(), target) }?;
        Ok(Self {
            context: egui::Context::default(),
            inspecting,
            loading: None,
            message: None,
            inspector: Inspector::default(),
            painter,
        })
    }

    pub fn draw(&mut self, manager: &mut Headless, input: egui::RawInput) -> Result<egui::PlatformOutput> {
        if self.inspecting {
            self.inspector.observe(manager);
        }
        let mut output = self.context.run_ui(input, |ui| {
            let height = ui.max_rect().height() - 60.0;
            let window = egui::Window::new("stevedore")
                .open(&mut self.inspecting)
                .default_pos([8.0, 8.0])
                .default_size([400.0, height]);
            window.vscroll(true).show(ui.ctx(), |ui| self.inspector.ui(ui));
            let notice = |title| {
                egui::Window::new(title)
                    .anchor(egui::Align2::CENTER_CENTER, [0.0, 0.0])
                    .collapsible(false)
                    .resizable(false)
            };
            if let Some(fraction) = self.loading {
                notice("Loading")
                    .show(ui.ctx(), |ui| ui.add(egui::ProgressBar::new(fraction).show_percentage().animate(true)));
            }
            let mut open = true;
            if let Some(message) = &self.message {
                notice("The file did not open").open(&mut open).show(ui.ctx(), |ui| ui.label(message));
            }
            self.message.take_if(|_| !open);
        });
        let (primitives, size) =
            (self.context.tessellate(output.shapes, output.pixels_per_point), manager.engine().size());
        // SAFETY: the size is the canvas's, and its state is restored next.
        unsafe { self.painter.paint(manager, size, output.pixels_per_point, &primitives, &mut output.textures_delta) }?;
        manager.engine().restore_state();
        Ok(output.platform_output)
    }
}
