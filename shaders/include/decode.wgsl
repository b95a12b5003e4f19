// Reads a vertex attribute of any format at any byte offset. The including file defines `load_word(stream, word)`.
// A format is `Format::code`: component | count << 4 | reading << 8.

const F16 = 6u;
const F32 = 7u;
const U10 = 8u;
const I10 = 9u;
const BGRA8 = 10u;
const NORMALIZED = 1u;
const INTEGER = 2u;

fn load_bytes(stream: u32, at: u32, count: u32) -> u32 {
    let shift = at % 4u * 8u;
    var word = load_word(stream, at / 4u) >> shift;
    if at % 4u + count > 4u { word |= load_word(stream, at / 4u + 1u) << (32u - shift); }
    return word;
}

// The bits of component `n`, as the shader must see it.
fn decode_component(stream: u32, at: u32, format: u32, n: u32) -> u32 {
    let component = format & 15u;
    let reading = format >> 8u;
    var width: u32;
    var word: u32;
    if component == U10 || component == I10 {
        width = select(10u, 2u, n == 3u);
        word = load_bytes(stream, at, 4u) >> (n * 10u);
    } else if component == BGRA8 {
        width = 8u;
        word = load_bytes(stream, at + select(2u - n, 3u, n == 3u), 1u);
    } else {
        let size = select(select(1u << (component / 2u), 2u, component == F16), 4u, component == F32);
        width = size * 8u;
        word = load_bytes(stream, at + n * size, size);
    }
    if component == F32 { return word; }
    if component == F16 { return bitcast<u32>(unpack2x16float(word).x); }

    let is_signed = component % 2u == 1u;
    let unused = 32u - width;
    let signed_value = bitcast<i32>(word << unused) >> unused;
    let unsigned_value = (word << unused) >> unused;
    if reading == INTEGER { return select(unsigned_value, bitcast<u32>(signed_value), is_signed); }
    let value = select(f32(unsigned_value), f32(signed_value), is_signed);
    let largest = f32((0xffffffffu >> unused) >> u32(is_signed));
    return bitcast<u32>(select(value, max(value / largest, -1.0), reading == NORMALIZED));
}
