// egui's meshes: positions in points, and premultiplied colours that are blended as they are stored.

var<immediate> points: vec2f;
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var sampling: sampler;

struct Shaded { @builtin(position) place: vec4f, @location(0) uv: vec2f, @location(1) color: vec4f }

@vertex
fn vertex(@location(0) position: vec2f, @location(1) uv: vec2f, @location(2) color: vec4f) -> Shaded {
    return Shaded(vec4f(position / points * 2.0 - 1.0, 0.0, 1.0), uv, color);
}

@fragment
fn fragment(shaded: Shaded) -> @location(0) vec4f {
    return shaded.color * textureSample(picture, sampling, shaded.uv);
}
