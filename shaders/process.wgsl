// Fixed-function vertex processing; one invocation takes one vertex. `src/process/job.rs` explains the structures.

struct Input { stream: u32, offset: u32, stride: u32, format: u32 }
struct Coordinates { input: Input, offset: u32, count: u32, generation: u32, transformed: u32, matrix: mat4x4f }
struct Light { diffuse: vec4f, specular: vec4f, ambient: vec4f, position: vec4f, backward: vec4f, attenuation: vec4f, cone: vec4f }
struct Transform { to_clip: mat4x4f, to_camera: mat4x4f, normal: mat4x4f }

struct Job {
    count: u32, stride: u32, flags: u32, blended: u32,
    position: Input, normal: Input, weights: Input, matrix_indices: Input,
    colors: array<Input, 2>, color_offsets: array<u32, 2>, color_masks: array<u32, 2>,
    plane_mask: u32, light_count: u32, coordinate_count: u32, fog_mode: u32,
    fog: vec4f, viewport_scale: vec4f, viewport_offset: vec4f, ambient: vec4f,
    material: array<vec4f, 4>, material_sources: array<u32, 4>,
    planes: array<vec4f, 6>, coordinates: array<Coordinates, 9>, lights: array<Light, 16>,
    transforms: array<Transform>,
}

const CLIP = 1u;
const LIGHT_DIFFUSE = 2u;
const LIGHT_SPECULAR = 4u;
const NORMALIZE = 8u;
const LOCAL_VIEWER = 16u;
const RANGE_FOG = 32u;

@group(0) @binding(0) var<storage, read> job: Job;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(2) var<storage, read_write> codes: array<u32>;
// The bits that some vertex has in its code, and those that some vertex lacks.
@group(0) @binding(3) var<storage, read_write> status: array<atomic<u32>, 2>;

//include streams
//include decode

var<private> vertex: u32;
// In camera space.
var<private> position: vec3f;
var<private> normal: vec3f;

fn has(flag: u32) -> bool { return (job.flags & flag) != 0u; }
fn count_of(input: Input) -> u32 { return (input.format >> 4u) & 15u; }
fn unit(vector: vec3f) -> vec3f { return vector / sqrt(max(dot(vector, vector), 1e-30)); }
fn power(base: f32, exponent: f32) -> f32 { return select(0.0, pow(base, exponent), base > 0.0); }
fn toward_eye() -> vec3f { return select(vec3f(0.0, 0.0, -1.0), -unit(position), has(LOCAL_VIEWER)); }
fn word_at(offset: u32) -> u32 { return (vertex * job.stride + offset) / 4u; }

fn load(input: Input) -> vec4f {
    var value = vec4f(0.0, 0.0, 0.0, f32(input.format != 0u));
    for (var n = 0u; n < count_of(input); n++) {
        value[n] = bitcast<f32>(decode_component(input.stream, input.offset + vertex * input.stride, input.format, n));
    }
    return value;
}

fn store(offset: u32, value: vec4f, count: u32) {
    for (var n = 0u; n < count; n++) { output[word_at(offset) + n] = bitcast<u32>(value[n]); }
}

// Returns the clip-space position, and sets the camera-space position and normal.
fn transform() -> vec4f {
    let point = vec4f(load(job.position).xyz, 1.0);
    let direction = vec4f(load(job.normal).xyz, 0.0);
    let weights = load(job.weights);
    let indices = vec4u(round(load(job.matrix_indices)));
    var clip = vec4f();
    var remaining = 1.0;
    for (var n = 0u; n < job.blended; n++) {
        let weight = select(weights[n], remaining, n + 1u == job.blended);
        let matrix = min(select(n, indices[n], job.matrix_indices.format != 0u), arrayLength(&job.transforms) - 1u);
        remaining -= weight;
        clip += job.transforms[matrix].to_clip * point * weight;
        position += (job.transforms[matrix].to_camera * point).xyz * weight;
        normal += (job.transforms[matrix].normal * direction).xyz * weight;
    }
    if has(NORMALIZE) { normal = unit(normal); }
    return clip;
}

fn clip_code(clip: vec4f) -> u32 {
    var code = u32(clip.x < -clip.w) | (u32(clip.w < clip.x) << 1u) | (u32(clip.w < clip.y) << 2u) | (u32(clip.y < -clip.w) << 3u);
    code |= (u32(clip.z < 0.0) << 4u) | (u32(clip.w < clip.z) << 5u);
    for (var n = 0u; (job.plane_mask >> n) != 0u; n++) {
        code |= (u32(dot(vec4f(position, 1.0), job.planes[n]) < 0.0) & (job.plane_mask >> n)) << (6u + n);
    }
    codes[vertex] = code;
    // Looking first spares nearly every invocation the contended write.
    if (code & ~atomicLoad(&status[0])) != 0u { atomicOr(&status[0], code); }
    if (~code & ~atomicLoad(&status[1])) != 0u { atomicOr(&status[1], ~code); }
    return code;
}

// The ambient, diffuse and specular light that reaches the vertex.
fn gather_light() -> mat3x3f {
    var sums = mat3x3f(job.ambient.xyz, vec3f(), vec3f());
    for (var n = 0u; n < job.light_count; n++) {
        let light = job.lights[n];
        var toward = light.backward.xyz;
        var strength = 1.0;
        if light.backward.w != 3.0 {
            let offset = light.position.xyz - position;
            let squared = max(dot(offset, offset), 1e-30);
            let fading = dot(light.attenuation.xyz, vec3f(1.0, sqrt(squared), squared));
            toward = unit(offset);
            strength = select(1.0 / max(fading, 1e-30), 0.0, light.position.w < sqrt(squared));
        }
        if light.backward.w == 2.0 {
            strength *= power(saturate((dot(toward, light.backward.xyz) - light.cone.x) * light.cone.y), light.attenuation.w);
        }
        let facing = dot(normal, toward);
        sums[0] += light.ambient.xyz * strength;
        sums[1] += light.diffuse.xyz * strength * max(facing, 0.0);
        if has(LIGHT_SPECULAR) && facing > 0.0 {
            sums[2] += light.specular.xyz * strength * power(dot(normal, unit(toward + toward_eye())), job.ambient.w);
        }
    }
    return sums;
}

fn material(part: u32, given: mat2x4f) -> vec4f {
    let source = job.material_sources[part];
    return select(select(given[0], given[1], source == 2u), job.material[part], source == 0u);
}

fn write_colors() {
    let given = mat2x4f(load(job.colors[0]), load(job.colors[1]));
    var colors = given;
    let light = gather_light();
    if has(LIGHT_DIFFUSE) {
        let diffuse = material(0u, given);
        colors[0] = vec4f(material(3u, given).rgb + material(2u, given).rgb * light[0] + diffuse.rgb * light[1], diffuse.a);
    }
    if has(LIGHT_SPECULAR) { colors[1] = vec4f(material(1u, given).rgb * light[2], given[1].a); }
    let distance = select(abs(position.z), length(position), has(RANGE_FOG));
    let thickness = distance * job.fog.z;
    switch job.fog_mode {
        case 0u: {}
        case 1u: { colors[1].a = exp(-thickness); }
        case 2u: { colors[1].a = exp(-thickness * thickness); }
        default: { colors[1].a = (job.fog.x - distance) * job.fog.y; }
    }
    for (var n = 0u; n < 2u; n++) {
        let mask = job.color_masks[n];
        let word = word_at(job.color_offsets[n]);
        if mask != 0u { output[word] = (pack4x8unorm(colors[n].bgra) & mask) | (output[word] & ~mask); }
    }
}

fn write_coordinates(coordinates: Coordinates) {
    var value: vec4f;
    var count = 3u;
    switch coordinates.generation {
        case 0u: { value = load(coordinates.input); count = count_of(coordinates.input); }
        case 1u: { value = vec4f(normal, 0.0); }
        case 2u: { value = vec4f(position, 0.0); }
        default: { value = vec4f(normal * (2.0 * dot(toward_eye(), normal)) - toward_eye(), 0.0); }
    }
    if coordinates.transformed != 0u {
        for (var n = count; n < 4u; n++) { value[n] = f32(n == count); }
        value = coordinates.matrix * value;
    }
    store(coordinates.offset, value, coordinates.count);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    vertex = id.x;
    if vertex >= job.count { return; }
    let clip = transform();
    var stored = vec4f(clip.xyz / clip.w * job.viewport_scale.xyz + job.viewport_offset.xyz, 1.0 / clip.w);
    if has(CLIP) && clip_code(clip) != 0u { stored = clip; }
    store(0u, stored, 4u);
    write_colors();
    for (var n = 0u; n < job.coordinate_count; n++) { write_coordinates(job.coordinates[n]); }
}
