//! A panel that shows what a manager's buffers are doing.

use std::collections::VecDeque;

use egui::{Color32, Rect, Sense, Stroke, Ui, pos2, vec2};

use crate::{BufferReport, Counters, Engine, Manager, Pool, Report};

const FRAMES: usize = 120;
/// A report looks at every buffer, so it is taken less often than the counters.
const FRAMES_PER_REPORT: u64 = 15;
/// One for each pool; the plots use the first few. They stay apart for colour-blind readers.
const COLORS: [Color32; 7] = [
    Color32::from_rgb(86, 180, 233),
    Color32::from_rgb(230, 159, 0),
    Color32::from_rgb(0, 158, 115),
    Color32::from_rgb(204, 121, 167),
    Color32::from_rgb(160, 160, 160),
    Color32::from_rgb(240, 228, 66),
    Color32::from_rgb(213, 94, 0),
];

type Series = (&'static str, fn(&Counters) -> u64);

/// Call [`Self::observe`] once a frame, and [`Self::ui`] wherever the panel should be.
#[derive(Default)]
pub struct Inspector {
    frames: VecDeque<Counters>,
    totals: Option<Counters>,
    report: Option<Report>,
    observed: u64,
}

fn bytes(count: u64) -> String {
    match count {
        0..1024 => format!("{count} B"),
        _ => {
            let unit = (count.ilog2() / 10).min(4);
            format!("{:.1} {}iB", count as f64 / (1u64 << (10 * unit)) as f64, ["K", "M", "G", "T"][unit as usize - 1])
        }
    }
}

impl Inspector {
    /// Notes the work done since the last call.
    pub fn observe(&mut self, manager: &mut Manager<impl Engine>) {
        let totals = manager.counters();
        self.frames.extend(self.totals.replace(totals).map(|earlier| totals - earlier));
        self.frames.drain(..self.frames.len().saturating_sub(FRAMES));
        if self.observed.is_multiple_of(FRAMES_PER_REPORT) || self.observed < 3 {
            self.report = Some(manager.report());
        }
        self.observed += 1;
    }

    /// Adds the panel to `ui`.
    pub fn ui(&self, ui: &mut Ui) {
        let Some(report) = &self.report else { return };
        let section = |title: &str| egui::CollapsingHeader::new(title).default_open(true);
        section("Memory").show(ui, |ui| memory(ui, report));
        section("Each frame").show(ui, |ui| {
            self.plot(
                ui,
                bytes,
                &[
                    ("written", |it| it.bytes_written),
                    ("staged", |it| it.bytes_staged),
                    ("copied", |it| it.bytes_copied),
                ],
            );
            self.plot(ui, |count| count.to_string(), &[("draws", |it| it.draws), ("merged", |it| it.merged_draws)]);
            self.plot(ui, |count| count.to_string(), &[("cuts", |it| it.cuts), ("waits", |it| it.waits)]);
        });
        section("Advice").show(ui, |ui| {
            if report.advice.is_empty() {
                ui.weak("No slow path has been taken.");
            }
            report.advice.iter().for_each(|advice| drop(ui.label(format!("{}× {advice}", advice.count))));
        });
        section(&format!("Buffers ({})", report.buffers)).id_salt("buffers").show(ui, |ui| {
            ui.columns_const(|[left, right]| {
                buffers(left, "Largest", &report.largest, |buffer| buffer.size);
                buffers(right, "Most written", &report.busiest, |buffer| buffer.written);
            });
        });
    }

    fn plot(&self, ui: &mut Ui, format: fn(u64) -> String, series: &[Series]) {
        let most = series.iter().flat_map(|(_, value)| self.frames.iter().map(value)).max().unwrap_or(0);
        ui.horizontal(|ui| {
            for ((name, value), color) in series.iter().zip(COLORS) {
                ui.colored_label(color, format!("{name} {}", format(self.frames.back().map_or(0, value))));
            }
            ui.weak(format!("peak {}", format(most)));
        });
        let (response, painter) = ui.allocate_painter(vec2(ui.available_width(), 32.0), Sense::hover());
        painter.rect_filled(response.rect, 2.0, ui.visuals().extreme_bg_color);
        let area = response.rect.shrink(2.0);
        for ((_, value), color) in series.iter().zip(COLORS) {
            let point = |(frame, counters)| {
                area.lerp_inside(vec2(frame as f32 / FRAMES as f32, 1.0 - value(counters) as f32 / most.max(1) as f32))
            };
            painter.line(self.frames.iter().enumerate().map(point).collect(), Stroke::new(1.5, color));
        }
    }
}

/// Each heap is a bar of its blocks, and the bright part of a block is in use.
fn memory(ui: &mut Ui, report: &Report) {
    for (index, heap) in report.heaps.iter().enumerate() {
        let kind = if heap.device_local { "device" } else { "host" };
        ui.label(format!(
            "Heap {index} ({kind}): {} used, {} reserved, budget {}",
            bytes(heap.used),
            bytes(heap.reserved),
            bytes(heap.budget)
        ));
        let (response, painter) = ui.allocate_painter(vec2(ui.available_width(), 14.0), Sense::hover());
        let (bar, mut left) = (response.rect, response.rect.left());
        painter.rect_filled(bar, 2.0, ui.visuals().extreme_bg_color);
        for block in report.blocks.iter().filter(|block| block.heap == index) {
            let width = |size: u64| bar.width() * size as f32 / heap.reserved as f32;
            let part =
                |size| Rect::from_min_size(pos2(left, bar.top()), vec2((width(size) - 1.0).max(1.0), bar.height()));
            painter.rect_filled(part(block.reserved), 0.0, COLORS[block.pool as usize].gamma_multiply(0.3));
            painter.rect_filled(part(block.used), 0.0, COLORS[block.pool as usize]);
            if response.hover_pos().is_some_and(|pointer| part(block.reserved).contains(pointer)) {
                response.clone().on_hover_text_at_pointer(format!(
                    "{:?}: {} of {}",
                    block.pool,
                    bytes(block.used),
                    bytes(block.reserved)
                ));
            }
            left += width(block.reserved);
        }
    }
    egui::Grid::new("pools").spacing(vec2(16.0, 0.0)).min_row_height(0.0).show(ui, |ui| {
        for pool in Pool::ALL.map(|pool| report.pool(pool)).into_iter().filter(|pool| pool.reserved > 0) {
            ui.colored_label(COLORS[pool.pool as usize], format!("{:?}", pool.pool));
            ui.label(format!("{} used", bytes(pool.used)));
            ui.label(format!("{} reserved", bytes(pool.reserved)));
            ui.end_row();
        }
    });
    ui.label(format!("Host copies: {}", bytes(report.host_bytes)));
}

fn buffers(ui: &mut Ui, title: &str, list: &[BufferReport], measure: fn(&BufferReport) -> u64) {
    ui.strong(title);
    for buffer in list.iter().take(5) {
        let text = egui::RichText::new(format!("{}  {}", bytes(measure(buffer)), buffer.name))
            .color(COLORS[buffer.pool as usize]);
        ui.add(egui::Label::new(text).truncate());
    }
}
