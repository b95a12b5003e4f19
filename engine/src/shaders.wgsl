struct Object { color: vec4f, offset: vec2f, scale: vec2f }

@group(0) @binding(0) var<uniform> object: Object;

@vertex
fn vertex(@location(0) position: vec2f, @location(1) place: vec2f) -> @builtin(position) vec4f {
    return vec4f(position * object.scale + object.offset + place, 0.0, 1.0);
}

@fragment
fn fragment() -> @location(0) vec4f {
    return object.color;
}

// Moves each instance a quarter of the picture down.
@group(0) @binding(1) var<storage, read_write> places: array<vec2f>;

@compute @workgroup_size(64)
fn fall(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&places) { places[id.x].y += 0.5; }
}
