//! A camera that circles a sphere.

use glam::{Mat4, Quat, Vec3};

const FIELD_OF_VIEW: f32 = 0.7;

pub struct Camera {
    centre: Vec3,
    radius: f32,
    yaw: f32,
    pitch: f32,
    /// 1 just fits the sphere.
    zoom: f32,
}

impl Camera {
    pub fn framing((centre, radius): (Vec3, f32)) -> Self {
        Self { centre, radius: if radius > 0.0 { radius } else { 1.0 }, yaw: 0.6, pitch: 0.45, zoom: 1.0 }
    }

    /// By a drag of this many pixels.
    pub fn orbit(&mut self, right: f32, down: f32) {
        self.yaw -= right * 0.01;
        self.pitch = (self.pitch + down * 0.01).clamp(-1.5, 1.5);
    }

    pub fn zoom(&mut self, steps: f32) {
        self.zoom = (self.zoom * 0.9f32.powf(steps)).clamp(0.02, 50.0);
    }

    /// The view and the projection. Camera space is scaled so that the sphere's radius is 1, whatever the model's units.
    pub fn matrices(&self, [width, height]: [u32; 2]) -> [Mat4; 2] {
        let aspect = width as f32 / height as f32;
        let narrower = ((FIELD_OF_VIEW / 2.0).tan() * aspect.min(1.0)).atan();
        let distance = self.zoom / narrower.sin();
        let turn = Quat::from_rotation_x(self.pitch) * Quat::from_rotation_y(-self.yaw);
        let place = Mat4::from_scale_rotation_translation(Vec3::splat(1.0 / self.radius), turn, Vec3::NEG_Z * distance);
        let near = (distance - 1.1).max(distance / 100.0);
        [
            place * Mat4::from_translation(-self.centre),
            glam::camera::rh::proj::vulkan::perspective(FIELD_OF_VIEW, aspect, near, distance + 1.1),
        ]
    }
}
