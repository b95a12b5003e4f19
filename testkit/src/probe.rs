//! Shows what draws really fetch. Each vertex is drawn as one point, whose place and colour are a hash of its inputs,
//! and the same picture is computed on the host. One wrong byte moves a point.

use stevedore::host::{Headless, Shaders, compile_wgsl};
use stevedore::{Attribute, Builtins, Component, Draw, Format, Layout, Program, Result, Slice, Stream, Topology};

/// The picture's width and height.
pub const SIDE: u32 = 128;

/// What a probe's vertex shader hashes, beside attribute 0 and the salt in its push constants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    /// Attribute 0 is four floats, taken as their bits, rather than four integers.
    pub floats: bool,
    /// Attribute 1, one integer.
    pub second: bool,
    /// The first 16 bytes of one uniform range.
    pub uniform: bool,
    /// The vertex index.
    pub vertex_index: bool,
}

/// Adds the program that hashes `inputs`.
pub fn program(manager: &mut Headless, inputs: Inputs) -> Result<Program> {
    let only = |wanted, text| if wanted { text } else { "" };
    let source = format!(
        "var<immediate> salt: u32;
        {}
        struct Point {{ @builtin(position) place: vec4f, @location(0) @interpolate(flat) color: vec4f }}
        fn mix_in(hash: u32, word: u32) -> u32 {{ let mixed = (hash ^ word) * 0x9e3779b1u; return mixed ^ (mixed >> 15u); }}
        fn mix_in4(hash: u32, words: vec4u) -> u32 {{ return mix_in(mix_in(mix_in(mix_in(hash, words.x), words.y), words.z), words.w); }}
        @vertex fn vertex(@location(0) first: vec4<{}> {} {}) -> Point {{
            var hash = mix_in4(salt + 1u, bitcast<vec4u>(first));
            {} {} {}
            let pixel = vec2f(vec2u(hash >> 8u, hash >> 20u) % {SIDE}u) + 0.5;
            return Point(vec4f(pixel / {SIDE}.0 * 2.0 - 1.0, 0.0, 1.0), unpack4x8unorm(hash));
        }}
        @fragment fn fragment(point: Point) -> @location(0) vec4f {{ return point.color; }}",
        only(inputs.uniform, "@group(1) @binding(0) var<uniform> shared_words: vec4u;"),
        if inputs.floats { "f32" } else { "u32" },
        only(inputs.second, ", @location(1) second: u32"),
        only(inputs.vertex_index, ", @builtin(vertex_index) index: u32"),
        only(inputs.second, "hash = mix_in(hash, second);"),
        only(inputs.uniform, "hash = mix_in4(hash, shared_words);"),
        only(inputs.vertex_index, "hash = mix_in(hash, index);"),
    );
    let spirv = compile_wgsl(&source).unwrap();
    let reads = if inputs.vertex_index { Builtins::VERTEX_INDEX } else { Builtins::empty() };
    // SAFETY: naga has validated the module, and its users supply the inputs that they asked for.
    unsafe {
        manager.engine().add_program(&Shaders {
            uniforms: inputs.uniform.into(),
            points: true,
            ..Shaders::new(&spirv, reads)
        })
    }
}

/// The picture that the draws so far should have made.
#[derive(Clone)]
pub struct Picture {
    pixels: Vec<[u8; 4]>,
    /// What the canvas's push constants hold.
    pub salt: u32,
}

impl Default for Picture {
    fn default() -> Self {
        Self { pixels: vec![[0, 0, 0, 255]; (SIDE * SIDE) as usize], salt: 0 }
    }
}

impl Picture {
    /// One vertex, whose inputs are `words` in the order of [`Inputs`].
    pub fn plot(&mut self, words: impl IntoIterator<Item = u32>) {
        let hash = words.into_iter().fold(self.salt.wrapping_add(1), |hash, word| {
            let mixed = (hash ^ word).wrapping_mul(0x9e37_79b1);
            mixed ^ (mixed >> 15)
        });
        self.pixels[((hash >> 20) % SIDE * SIDE + (hash >> 8) % SIDE) as usize] = hash.to_le_bytes();
    }

    /// Vertices of 16 bytes each.
    pub fn plot_bytes(&mut self, vertices: &[u8]) {
        vertices.chunks_exact(16).for_each(|vertex| self.plot(bytemuck::pod_read_unaligned::<[u32; 4]>(vertex)));
    }

    /// How many pixels of the canvas differ. It cuts the frame and waits.
    pub fn differences(&self, manager: &mut Headless) -> usize {
        manager.pixels().unwrap().iter().zip(&self.pixels).filter(|(drawn, expected)| drawn != expected).count()
    }

    /// Fails unless the canvas is this picture.
    #[track_caller]
    pub fn check(&self, manager: &mut Headless) {
        assert_eq!(self.differences(manager), 0, "pixels differ, so some draw fetched the wrong bytes");
    }
}

/// The simplest use: vertices of 16 bytes in one stream.
pub struct Probe {
    /// Hashes attribute 0.
    pub program: Program,
    /// Four integers a vertex.
    pub layout: Layout,
    /// What has been expected so far.
    pub picture: Picture,
}

impl Probe {
    /// Adds its program to the canvas.
    pub fn new(manager: &mut Headless) -> Self {
        let attributes = [Attribute::new(0, Format::integer(Component::U32, 4), 0)];
        let layout = manager.layout(&[Stream::vertices(16, &attributes)]).unwrap();
        Self { program: program(manager, Inputs::default()).unwrap(), layout, picture: Picture::default() }
    }

    /// A draw of points from `stream`, with no range yet.
    pub fn points<'a>(&'a self, stream: &'a [Slice]) -> Draw<'a> {
        Draw::new(self.program, &self.layout, stream).topology(Topology::Points)
    }

    /// Draws the vertices at the start of `stream`, which should be `expected`.
    #[track_caller]
    pub fn draw(&mut self, manager: &mut Headless, stream: impl Into<Slice>, expected: &[u8]) {
        manager.draw(&self.points(&[stream.into()]).vertices(0..expected.len() as u32 / 16)).unwrap();
        self.picture.plot_bytes(expected);
    }
}
