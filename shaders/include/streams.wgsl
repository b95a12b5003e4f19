// The four inputs of a kernel, chosen by number.

@group(0) @binding(4) var<storage, read> stream0: array<u32>;
@group(0) @binding(5) var<storage, read> stream1: array<u32>;
@group(0) @binding(6) var<storage, read> stream2: array<u32>;
@group(0) @binding(7) var<storage, read> stream3: array<u32>;

fn load_word(stream: u32, word: u32) -> u32 {
    switch stream {
        case 0u: { return stream0[word]; }
        case 1u: { return stream1[word]; }
        case 2u: { return stream2[word]; }
        default: { return stream3[word]; }
    }
}
