// Copies many short regions; one invocation takes one.

struct Region { source: u32, destination: u32, words: u32 }

@group(0) @binding(0) var<storage, read> regions: array<Region>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;
@group(0) @binding(4) var<storage, read> source: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&regions) { return; }
    let region = regions[id.x];
    for (var word = 0u; word < region.words; word++) {
        destination[region.destination + word] = source[region.source + word];
    }
}
