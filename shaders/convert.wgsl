// Widens one attribute to 32 bits a component, which every device can fetch.

struct Parameters {
    format: u32,
    offset: u32,
    stride: u32,
    // Each source element is written this many times, for a device with no divisors.
    repeat: u32,
    // Elements of the output that come before this dispatch.
    skipped: u32,
    count: u32,
}

@group(0) @binding(0) var<storage, read> parameters: Parameters;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(4) var<storage, read> input: array<u32>;

fn load_word(stream: u32, word: u32) -> u32 { return input[word]; }

//include decode

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= parameters.count { return; }
    let element = (parameters.skipped + id.x) / parameters.repeat - parameters.skipped / parameters.repeat;
    let components = (parameters.format >> 4u) & 15u;
    for (var n = 0u; n < components; n++) {
        output[id.x * components + n] = decode_component(0u, parameters.offset + element * parameters.stride, parameters.format, n);
    }
}
