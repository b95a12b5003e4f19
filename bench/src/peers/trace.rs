//! Plays a trace on ANGLE, measured as `stevedore replay --time` measures it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::time::Instant;

use glow::HasContext;
use serde_json::{Value, json};
use stevedore::webgl::{BufferUsage, DataType, Mode, Target};

use super::gl::{link, with_angle};
use crate::harness::median;

/// Objects by the number of their name; 0 is none.
struct State {
    buffers: Vec<Option<glow::Buffer>>,
    arrays: Vec<Option<glow::VertexArray>>,
    programs: Vec<Option<glow::Program>>,
    any: Vec<u8>,
}

type Step = Box<dyn Fn(&glow::Context, &mut State)>;

#[derive(Default)]
struct Parser {
    names: HashMap<String, usize>,
    attributes: Vec<Value>,
    /// Each uniform binding's buffer.
    uniforms: [usize; 32],
    shaders: HashMap<String, usize>,
    current: Option<usize>,
    longest: usize,
}

fn constant(name: &Value) -> u32 {
    let name = name.as_str().unwrap();
    let buffers = name.parse::<Target>().map(|it| it as u32).or(name.parse::<BufferUsage>().map(|it| it as u32));
    buffers.or(name.parse::<DataType>().map(|it| it as u32)).or(name.parse::<Mode>().map(|it| it as u32)).unwrap()
}

impl Parser {
    fn object(&mut self, name: &Value) -> usize {
        let next = self.names.len() + 1;
        name.as_str().map_or(0, |name| *self.names.entry(name.into()).or_insert(next))
    }

    /// The bytes, or else how many of `any` to take.
    fn bytes(&mut self, value: &Value) -> Result<Vec<u8>, usize> {
        let (kind, data) = value.as_object().unwrap().iter().next().unwrap();
        let numbers = || data.as_array().unwrap().iter().map(|number| number.as_u64().unwrap());
        match kind.as_str() {
            "u16" => Ok(numbers().flat_map(|index| (index as u16).to_le_bytes()).collect()),
            "u32" => Ok(numbers().flat_map(|index| (index as u32).to_le_bytes()).collect()),
            "zeros" => Ok(vec![0; data.as_u64().unwrap() as usize]),
            "hex" => Ok(hex::decode(data.as_str().unwrap()).unwrap()),
            "base64" => Ok(base64::Engine::decode(&base64::prelude::BASE64_STANDARD, data.as_str().unwrap()).unwrap()),
            _ => {
                self.longest = self.longest.max(data.as_u64().unwrap() as usize);
                Err(data.as_u64().unwrap() as usize)
            }
        }
    }

    /// A step that switches to the program for the attributes in use and every bound uniform block, if that is new.
    unsafe fn program(&mut self) -> Option<Step> {
        let blocks = Vec::from_iter((0..32).filter(|binding| self.uniforms[*binding as usize] != 0));
        let (mut source, mut sum) = (String::new(), String::from("vec4(0)"));
        for attribute in &self.attributes {
            let (location, kind) = (&attribute[0], attribute[1].as_str().unwrap());
            source += &format!("layout(location = {location}) in {}vec4 a{location};", kind[..1].replace('f', ""));
            sum += &format!(" + vec4(a{location})");
        }
        // A std140 block is active whether or not it is read.
        blocks
            .iter()
            .for_each(|binding| source += &format!("layout(std140) uniform B{binding} {{ float u{binding}; }};"));
        source += &format!("void main() {{ gl_PointSize = 1.0; gl_Position = {sum}; }}");
        let next = self.shaders.len();
        let number = *self.shaders.entry(source.clone()).or_insert(next);
        (self.current.replace(number) != Some(number)).then(|| -> Step {
            Box::new(move |gl, state| {
                let program = *state.programs[number].get_or_insert_with(|| {
                    let program = link(gl, &source);
                    for &binding in &blocks {
                        gl.uniform_block_binding(
                            program,
                            gl.get_uniform_block_index(program, &format!("B{binding}")).unwrap(),
                            binding,
                        );
                    }
                    program
                });
                gl.use_program(Some(program));
            })
        })
    }

    unsafe fn step(&mut self, call: &Value) -> Step {
        let args = &call["args"];
        let [a, b, c, d, e, f] =
            std::array::from_fn(|n| if args[n].is_string() { 0 } else { args[n].as_i64().unwrap_or(0) as i32 });
        let named = |n: usize| constant(&args[n]);
        macro_rules! step {
            ($($name:ident = $value:expr),*; |$gl:ident, $state:pat_param| $body:expr) => {{
                $(let $name = $value;)*
                Box::new(move |$gl, $state| $body)
            }};
        }
        match call["call"].as_str().unwrap() {
            "createBuffer" => step!(n = self.object(&call["as"]); |gl, it| it.buffers[n] = gl.create_buffer().ok()),
            "createVertexArray" => {
                step!(n = self.object(&call["as"]); |gl, it| it.arrays[n] = gl.create_vertex_array().ok())
            }
            "deleteBuffer" => {
                let n = self.object(&args[0]);
                self.uniforms.iter_mut().filter(|bound| **bound == n).for_each(|bound| *bound = 0);
                step!(; |gl, it| it.buffers[n].into_iter().for_each(|buffer| gl.delete_buffer(buffer)))
            }
            "deleteVertexArray" => {
                step!(n = self.object(&args[0]); |gl, it| it.arrays[n].into_iter().for_each(|array| gl.delete_vertex_array(array)))
            }
            "bindVertexArray" => step!(n = self.object(&args[0]); |gl, it| gl.bind_vertex_array(it.arrays[n])),
            "bindBuffer" => {
                step!(target = named(0), n = self.object(&args[1]); |gl, it| gl.bind_buffer(target, it.buffers[n]))
            }
            name @ ("bindBufferBase" | "bindBufferRange") => {
                self.uniforms[b as usize] = self.object(&args[2]);
                step!(target = named(0), n = self.uniforms[b as usize], whole = name == "bindBufferBase"; |gl, it| match whole {
                    true => gl.bind_buffer_base(target, b as u32, it.buffers[n]),
                    false => gl.bind_buffer_range(target, b as u32, it.buffers[n], d, e),
                })
            }
            "bufferData" if args[1].is_number() => {
                step!(target = named(0), usage = named(2); |gl, _| gl.buffer_data_size(target, b, usage))
            }
            "bufferData" => step!(target = named(0), bytes = self.bytes(&args[1]), usage = named(2);
                |gl, it| gl.buffer_data_u8_slice(target, bytes.as_deref().unwrap_or_else(|len| &it.any[..*len]), usage)),
            "bufferSubData" => step!(target = named(0), bytes = self.bytes(&args[2]);
                |gl, it| gl.buffer_sub_data_u8_slice(target, b, bytes.as_deref().unwrap_or_else(|len| &it.any[..*len]))),
            "enableVertexAttribArray" => step!(; |gl, _| gl.enable_vertex_attrib_array(a as u32)),
            "disableVertexAttribArray" => step!(; |gl, _| gl.disable_vertex_attrib_array(a as u32)),
            "vertexAttribDivisor" => step!(; |gl, _| gl.vertex_attrib_divisor(a as u32, b as u32)),
            "vertexAttribPointer" => {
                step!(kind = named(2), normalized = args[3] == true; |gl, _| gl.vertex_attrib_pointer_f32(a as u32, b, kind, normalized, e, f))
            }
            "vertexAttribIPointer" => {
                step!(kind = named(2); |gl, _| gl.vertex_attrib_pointer_i32(a as u32, b, kind, d, e))
            }
            "vertexAttrib4f" => {
                step!(v = [1, 2, 3, 4].map(|n| args[n].as_f64().unwrap() as f32); |gl, _| gl.vertex_attrib_4_f32_slice(a as u32, &v))
            }
            "drawArrays" => step!(mode = named(0); |gl, _| gl.draw_arrays(mode, b, c)),
            "drawArraysInstanced" => step!(mode = named(0); |gl, _| gl.draw_arrays_instanced(mode, b, c, d)),
            "drawElements" => step!(mode = named(0), kind = named(2); |gl, _| gl.draw_elements(mode, b, kind, d)),
            "drawElementsInstanced" => {
                step!(mode = named(0), kind = named(2); |gl, _| gl.draw_elements_instanced(mode, b, kind, d, e))
            }
            other => panic!("no trace has had the call {other}"),
        }
    }
}

pub unsafe fn run(path: &str) {
    let (mut parser, mut frames, mut steps) = (Parser::default(), Vec::new(), Vec::new());
    for line in BufReader::new(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())).lines().skip(1) {
        let call: Value = serde_json::from_str(&line.unwrap()).unwrap();
        match call["call"].as_str().unwrap() {
            "endFrame" => frames.push(std::mem::take(&mut steps)),
            "useAttributes" => parser.attributes = call["args"].as_array().cloned().unwrap_or_default(),
            name => {
                steps.extend(name.starts_with("draw").then(|| parser.program()).flatten());
                steps.push(parser.step(&call));
            }
        }
    }
    let (objects, any) = (parser.names.len() + 1, (0..parser.longest).map(|at| 0x38 + (at % 7) as u8).collect());
    let mut state = State {
        buffers: vec![None; objects],
        arrays: vec![None; objects],
        programs: vec![None; parser.shaders.len()],
        any,
    };
    with_angle(|peer| {
        peer.gl.bind_vertex_array(None);
        peer.gl.enable(glow::RASTERIZER_DISCARD);
        let (mut walls, mut cpus) = (Vec::new(), Vec::new());
        for frame in &frames {
            let (wall, cpu) = (Instant::now(), cpu_time::ThreadTime::now());
            peer.frame(|| frame.iter().for_each(|step| step(&peer.gl, &mut state)));
            cpus.push(cpu.elapsed().as_secs_f64() * 1e3);
            walls.push(wall.elapsed().as_secs_f64() * 1e3);
        }
        assert_eq!(peer.gl.get_error(), glow::NO_ERROR);
        println!(
            "{}",
            json!({ "frames": frames.len() - 1, "median_wall_ms": median(walls.split_off(1)), "median_cpu_ms": median(cpus.split_off(1)) })
        );
    });
}
