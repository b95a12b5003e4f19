// One light at the eye and one above, on a base colour that comes from the material, the vertex and a texture.

struct Object { to_clip: mat4x4f, to_camera: mat4x4f, normal: mat4x4f, color: vec4f, cutoff: vec4f }

@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(1) var sampling: sampler;
@group(1) @binding(0) var<uniform> object: Object;

struct Shaded {
    @builtin(position) place: vec4f,
    @location(0) position: vec3f,
    @location(1) normal: vec3f,
    @location(2) uv: vec2f,
    @location(3) color: vec4f,
}

@vertex
fn vertex(@location(0) position: vec3f, @location(1) normal: vec3f, @location(2) uv: vec2f, @location(3) color: vec4f) -> Shaded {
    let point = vec4f(position, 1.0);
    return Shaded(object.to_clip * point, (object.to_camera * point).xyz, (object.normal * vec4f(normal, 0.0)).xyz, uv, color * object.color);
}

@fragment
fn fragment(shaded: Shaded) -> @location(0) vec4f {
    let texel = textureSample(picture, sampling, shaded.uv);
    // A mesh with no normals is shaded by its faces, and points and lines face the eye.
    let face = cross(normalize(dpdy(shaded.position)), normalize(dpdx(shaded.position)));
    let fallback = select(-shaded.position, face, dot(face, face) > 1e-12);
    let normal = normalize(select(fallback, shaded.normal, dot(shaded.normal, shaded.normal) > 0.0));
    let facing = faceForward(normal, shaded.position, normal);
    let light = 0.12 + 0.3 * dot(facing, -normalize(shaded.position)) + 0.65 * max(dot(facing, normalize(vec3f(-0.4, 0.8, 0.5))), 0.0);
    if texel.a * shaded.color.a < object.cutoff.x { discard; }
    return vec4f(texel.rgb * pow(shaded.color.rgb * light, vec3f(1.0 / 2.2)), 1.0);
}
