//! What the examples share: a canvas with one program, and a way to show it.

use std::error::Error;

use stevedore::host::{self, Headless, Options, Shaders, compile_wgsl};
use stevedore::{Builtins, Program};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SIZE: [u32; 2] = [48, 20];
const SHADER: &str = "
    struct Shaded { @builtin(position) place: vec4f, @location(0) color: vec4f }
    @vertex fn vertex(@location(0) position: vec4f, @location(1) color: vec4f) -> Shaded {
        return Shaded(position * vec4f(1.0, -1.0, 1.0, 1.0), color);
    }
    @fragment fn fragment(shaded: Shaded) -> @location(0) vec4f { return shaded.color; }";

/// The program takes a position, with y up, at location 0 and a colour at location 1.
pub fn open() -> Result<(Headless, Program)> {
    // SAFETY: the engine stays in its manager; naga has validated the shader, and each example feeds both inputs.
    unsafe {
        let mut manager = host::headless(&Options { size: SIZE, ..Options::default() })?;
        let program = manager.engine().add_program(&Shaders::new(&compile_wgsl(SHADER)?, Builtins::empty()))?;
        Ok((manager, program))
    }
}

/// Prints each pixel as the letter of its strongest channel.
pub fn print(manager: &mut Headless) -> Result {
    let letter = |&[r, g, b, _]: &[u8; 4]| {
        [(r, 'r'), (g, 'g'), (b, 'b'), (1, ' ')].into_iter().max().map_or(' ', |strongest| strongest.1)
    };
    for row in manager.pixels()?.chunks(SIZE[0] as usize) {
        println!("{}", String::from_iter(row.iter().map(letter)).trim_end());
    }
    Ok(())
}
