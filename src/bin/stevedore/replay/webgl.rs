//! Plays WebGL calls.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use stevedore::host::{Canvas, Headless, Shaders, compile_wgsl};
use stevedore::webgl::*;
use stevedore::{Builtins, Frames};

use super::file::{Api, Args, Bytes, MOST_BYTES};
use super::player::{
    Answer, FLIPPED, Failure, Named, Player, Step, enumerated, fixed_program, hex, step, unknown_call,
};

type Gl<T> = stevedore::webgl::Result<T>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.code.name())
    }
}

/// An enum argument, whose fault is reported when its call is played.
fn named<T: TryFrom<u32, Error = Error> + std::str::FromStr<Err = Error>>(args: &mut Args) -> Result<Checked<T>> {
    Ok(Checked(enumerated(args)?.ok()))
}

#[derive(Clone, Copy)]
struct Checked<T>(Option<T>);

impl<T> Checked<T> {
    fn get(self) -> Result<T, Failure> {
        self.0.ok_or(Failure::Refused(ErrorCode::InvalidEnum.name()))
    }
}

/// A shader that fetches some attributes and draws nothing.
pub struct Fetcher {
    number: usize,
    inputs: Vec<(u32, InputType)>,
    spirv: Vec<u8>,
}

pub struct WebGl {
    gl: Context<Frames<Canvas>>,
    is_2: bool,
    buffers: Named<Buffer>,
    arrays: Named<VertexArray>,
    fetcher: Option<Rc<Fetcher>>,
    /// The uniform bindings that have ever had a buffer.
    uniforms_seen: u32,
    /// The fetcher or the uniform bindings have changed since the last draw.
    outdated: bool,
    /// By fetcher: each set of uniform bindings that it has been used with.
    programs: Vec<Vec<(u32, Program)>>,
}

impl WebGl {
    pub fn new(mut manager: Headless, api: Api) -> Result<Self> {
        let program = fixed_program(&mut manager, "", "", FLIPPED)?;
        let is_2 = api == Api::Webgl2;
        let mut gl = Context::new(manager, if is_2 { Version::WebGl2 } else { Version::WebGl1 })?;
        gl.use_program(Some(&Program::new(program, &[(0, InputType::Float), (1, InputType::Float)], &[])?));
        let (buffers, arrays, programs) = Default::default();
        Ok(Self { gl, is_2, buffers, arrays, fetcher: None, uniforms_seen: 0, outdated: false, programs })
    }

    /// The context, ready to draw. A trace does not say which uniform blocks are read, so every bound one is.
    fn drawing(&mut self) -> Result<&mut Context<Frames<Canvas>>> {
        if let Some(fetcher) = self.fetcher.as_ref().filter(|_| self.outdated) {
            let bindings = (0..u32::BITS - self.uniforms_seen.leading_zeros())
                .filter(|index| self.uniforms_seen >> index & 1 == 1);
            let bound = bindings
                .filter(|index| self.gl.indexed_binding(Target::Uniform, *index).is_ok_and(|it| it.buffer.is_some()));
            let mask = bound.fold(0u32, |mask, index| mask | 1 << index);
            self.programs.resize_with(self.programs.len().max(fetcher.number + 1), Vec::new);
            let known = &mut self.programs[fetcher.number];
            let at = known.iter().position(|(known, _)| *known == mask).unwrap_or(known.len());
            if at == known.len() {
                let blocks =
                    Vec::from_iter((0..u32::BITS).filter(|index| mask >> index & 1 == 1).map(|index| (index, 0)));
                let shaders = Shaders {
                    uniforms: blocks.len() as u32,
                    discard: true,
                    ..Shaders::new(&fetcher.spirv, Builtins::empty())
                };
                // SAFETY: naga has validated it, it reads no range, and the context feeds each of its inputs.
                let program = unsafe { self.gl.manager().engine().add_program(&shaders) }?;
                known.push((mask, Program::new(program, &fetcher.inputs, &blocks)?));
            }
            self.gl.use_program(Some(&known[at].1));
        }
        self.outdated = false;
        Ok(&mut self.gl)
    }

    fn buffer_name(&self, buffer: Option<Buffer>) -> Value {
        json!(self.buffers.name_of(|known| Some(*known) == buffer))
    }

    fn parameter(&self, name: &str) -> Answer {
        Ok(Some(match name.strip_suffix("_BINDING").unwrap_or_default() {
            "VERTEX_ARRAY" => {
                let bound = self.gl.vertex_array_binding()?;
                json!(self.arrays.name_of(|known| Some(*known) == bound))
            }
            target => self.buffer_name(self.gl.buffer_binding(target.parse()?)?),
        }))
    }

    fn indexed_parameter(&self, name: &str, index: u32) -> Answer {
        let (target, part) = name.rsplit_once('_').unwrap_or_default();
        let part = Checked(["BINDING", "START", "SIZE"].iter().position(|known| *known == part)).get()?;
        let binding = self.gl.indexed_binding(target.parse()?, index)?;
        Ok(Some([self.buffer_name(binding.buffer), json!(binding.start), json!(binding.size)][part].take()))
    }

    fn attribute(&self, index: u32, name: &str) -> Answer {
        let attribute = self.gl.get_vertex_attrib(index)?;
        let answer = match (name.strip_prefix("VERTEX_ATTRIB_ARRAY_"), attribute.current) {
            (Some("BUFFER_BINDING"), _) => Some(self.buffer_name(attribute.buffer)),
            (Some("ENABLED"), _) => Some(json!(attribute.enabled)),
            (Some("SIZE"), _) => Some(json!(attribute.size)),
            (Some("STRIDE"), _) => Some(json!(attribute.stride)),
            (Some("TYPE"), _) => Some(json!(attribute.data_type.name())),
            (Some("NORMALIZED"), _) => Some(json!(attribute.normalized)),
            (Some("INTEGER"), _) if self.is_2 => Some(json!(attribute.integer)),
            (Some("DIVISOR"), _) if self.is_2 => Some(json!(attribute.divisor)),
            _ if name != "CURRENT_VERTEX_ATTRIB" => None,
            (_, Constant::Float(value)) => Some(hex(bytemuck::bytes_of(&value))),
            (_, Constant::Int(value)) => Some(hex(bytemuck::bytes_of(&value))),
            (_, Constant::Uint(value)) => Some(hex(bytemuck::bytes_of(&value))),
        };
        Checked(answer).get().map(Some)
    }

    fn parse_data(name: &str, args: &mut Args) -> Result<Step<Self>> {
        let target = named::<Target>(args)?;
        Ok(match name {
            "bufferData" if args.peek().is_some_and(Value::is_number) => {
                let (size, usage) = (args.take()?, named(args)?);
                step!(|it| it.gl.buffer_data_size(target.get()?, size, usage.get()?)?)
            }
            "bufferData" => {
                let (bytes, usage) = (args.optional_bytes()?, named(args)?);
                let Some(bytes) = bytes else {
                    return Ok(Box::new(|_| Err(Failure::Refused(ErrorCode::InvalidValue.name()))));
                };
                let part = part_of(&bytes, args)?;
                step!(|it| it.gl.buffer_data(target.get()?, &bytes[part.clone()?], usage.get()?)?)
            }
            "bufferSubData" => {
                let (offset, bytes) = (args.take()?, args.bytes()?);
                let part = part_of(&bytes, args)?;
                step!(|it| it.gl.buffer_sub_data(target.get()?, offset, &bytes[part.clone()?])?)
            }
            "copyBufferSubData" => {
                let (write, from, to, size) = (named(args)?, args.take()?, args.take()?, args.take()?);
                step!(|it| it.gl.copy_buffer_sub_data(target.get()?, write.get()?, from, to, size)?)
            }
            "getBufferSubData" => {
                let offset = args.take()?;
                let (given, len) = match args.peek() {
                    Some(Value::Number(_)) => (None, args.take()?),
                    _ => args.bytes().map(|bytes| (Some(bytes.clone()), bytes.len()))?,
                };
                ensure!(len <= MOST_BYTES, "{len} bytes pass the limit of {} MiB", MOST_BYTES >> 20);
                let part = given.as_ref().map_or(Ok(Ok(0..len)), |bytes| part_of(bytes, args))?;
                Box::new(move |it| {
                    let mut out = given.as_ref().map_or_else(|| vec![0; len], |bytes| bytes.to_vec());
                    it.gl.get_buffer_sub_data(target.get()?, offset, &mut out[part.clone()?])?;
                    Ok(Some(hex(&out)))
                })
            }
            _ => {
                let query = text(args)?;
                Box::new(move |it| {
                    let query =
                        Checked(["BUFFER_SIZE", "BUFFER_USAGE"].iter().position(|known| *known == query)).get()?;
                    let (size, usage) = it.gl.get_buffer_parameters(target.get()?)?;
                    Ok(Some([json!(size), json!(usage.name())][query].take()))
                })
            }
        })
    }

    fn parse_draw(name: &str, args: &mut Args) -> Result<Step<Self>> {
        let mode = named::<Mode>(args)?;
        Ok(match name {
            "drawArrays" => {
                let (first, count) = (args.take()?, args.take()?);
                step!(|it| it.drawing()?.draw_arrays(mode.get()?, first, count)?)
            }
            "drawArraysInstanced" => {
                let (first, count, instances) = (args.take()?, args.take()?, args.take()?);
                step!(|it| it.drawing()?.draw_arrays_instanced(mode.get()?, first, count, instances)?)
            }
            "drawElements" => {
                let (count, kind, offset) = (args.take()?, named(args)?, args.take()?);
                step!(|it| it.drawing()?.draw_elements(mode.get()?, count, kind.get()?, offset)?)
            }
            "drawElementsInstanced" => {
                let (count, kind, offset, instances) = (args.take()?, named(args)?, args.take()?, args.take()?);
                step!(|it| it.drawing()?.draw_elements_instanced(mode.get()?, count, kind.get()?, offset, instances)?)
            }
            _ => {
                let (start, end, count, kind, offset) =
                    (args.take()?, args.take()?, args.take()?, named(args)?, args.take()?);
                step!(|it| it.drawing()?.draw_range_elements(mode.get()?, start, end, count, kind.get()?, offset)?)
            }
        })
    }

    fn parse_attribute(name: &str, args: &mut Args) -> Result<Step<Self>> {
        let index = args.take()?;
        Ok(match name {
            "vertexAttribPointer" => {
                let (size, kind, normalized, stride, offset) =
                    (args.take()?, named(args)?, args.take()?, args.take()?, args.take()?);
                step!(|it| it.gl.vertex_attrib_pointer(index, size, kind.get()?, normalized, stride, offset)?)
            }
            "vertexAttribIPointer" => {
                let (size, kind, stride, offset) = (args.take()?, named(args)?, args.take()?, args.take()?);
                step!(|it| it.gl.vertex_attrib_i_pointer(index, size, kind.get()?, stride, offset)?)
            }
            "enableVertexAttribArray" => step!(|it| it.gl.enable_vertex_attrib_array(index)?),
            "disableVertexAttribArray" => step!(|it| it.gl.disable_vertex_attrib_array(index)?),
            "vertexAttribDivisor" => {
                let divisor = args.take()?;
                step!(|it| it.gl.vertex_attrib_divisor(index, divisor)?)
            }
            "vertexAttrib4f" | "vertexAttribI4i" | "vertexAttribI4ui" => {
                let value = match name {
                    "vertexAttrib4f" => Constant::Float([args.take()?, args.take()?, args.take()?, args.take()?]),
                    "vertexAttribI4i" => Constant::Int([args.take()?, args.take()?, args.take()?, args.take()?]),
                    _ => Constant::Uint([args.take()?, args.take()?, args.take()?, args.take()?]),
                };
                step!(|it| it.gl.vertex_attrib(index, value)?)
            }
            "getVertexAttrib" => {
                let query = text(args)?;
                Box::new(move |it| it.attribute(index, &query))
            }
            "getVertexAttribOffset" => {
                let known = Checked((text(args)? == "VERTEX_ATTRIB_ARRAY_POINTER").then_some(()));
                step!(|it| => { known.get()?; it.gl.get_vertex_attrib(index)?.offset })
            }
            _ => return unknown_call(),
        })
    }
}

/// A query's name. A raw number names none.
fn text(args: &mut Args) -> Result<String> {
    Ok(args.value()?.as_str().unwrap_or_default().into())
}

/// The bytes that an optional offset and length, in elements, select.
fn part_of(bytes: &Bytes, args: &mut Args) -> Result<Gl<std::ops::Range<usize>>> {
    let elements = element_range(bytes.len() / bytes.element, args.take_or(0)?, args.take_or(0)?);
    Ok(elements.map(|elements| elements.start * bytes.element..elements.end * bytes.element))
}

fn fetcher(args: &mut Args, known: &mut HashMap<Vec<(u32, InputType)>, Rc<Fetcher>>) -> Result<Rc<Fetcher>> {
    let (mut inputs, mut parameters, mut sum) = (Vec::new(), String::new(), String::from("vec4f()"));
    while args.peek().is_some() {
        let (location, kind): (u32, &str) = args.take()?;
        let (kind, scalar) = match kind {
            "float" => (InputType::Float, 'f'),
            "int" => (InputType::Int, 'i'),
            "uint" => (InputType::Uint, 'u'),
            _ => bail!("an attribute's type is \"float\", \"int\" or \"uint\", not {kind:?}"),
        };
        let is_new = inputs.iter().all(|(known, _)| *known != location);
        ensure!(location < MAX_VERTEX_ATTRIBS && is_new, "location {location} is too high, or is listed twice");
        inputs.push((location, kind));
        parameters += &format!("@location({location}) a{location}: vec4{scalar},");
        sum += &format!(" + vec4f(a{location})");
    }
    if !known.contains_key(&inputs) {
        let source = format!("@vertex fn vertex({parameters}) -> @builtin(position) vec4f {{ return {sum}; }}");
        let spirv = compile_wgsl(&source).map_err(|error| anyhow!(error))?;
        known.insert(inputs.clone(), Rc::new(Fetcher { number: known.len(), inputs: inputs.clone(), spirv }));
    }
    Ok(known[&inputs].clone())
}

impl Player for WebGl {
    type Memory = HashMap<Vec<(u32, InputType)>, Rc<Fetcher>>;

    fn manager(&mut self) -> Result<&mut Headless> {
        Ok(self.gl.manager())
    }

    fn parse(name: &str, args: &mut Args, fetchers: &mut Self::Memory) -> Result<Step<Self>> {
        Ok(match name {
            "createBuffer" => {
                let name = args.created();
                step!(|it| it.buffers.set(&name, it.gl.create_buffer()))
            }
            "createVertexArray" => {
                let name = args.created();
                step!(|it| it.arrays.set(&name, it.gl.create_vertex_array()?))
            }
            "deleteBuffer" => {
                let name = args.optional_object()?;
                step!(|it| {
                    it.outdated = true;
                    it.buffers.optional(&name)?.map_or(Ok(()), |buffer| it.gl.delete_buffer(*buffer))?
                })
            }
            "deleteVertexArray" => {
                let name = args.optional_object()?;
                step!(|it| it.arrays.optional(&name)?.map_or(Ok(()), |array| it.gl.delete_vertex_array(*array))?)
            }
            "isBuffer" => {
                let name = args.optional_object()?;
                step!(|it| => it.buffers.optional(&name)?.is_some_and(|buffer| it.gl.is_buffer(*buffer)))
            }
            "isVertexArray" => {
                let name = args.optional_object()?;
                step!(|it| => it.arrays.optional(&name)?.is_some_and(|array| it.gl.is_vertex_array(*array)))
            }
            "bindVertexArray" => {
                let name = args.optional_object()?;
                step!(|it| it.gl.bind_vertex_array(it.arrays.optional(&name)?.copied())?)
            }
            "bindBuffer" => {
                let (target, name) = (named(args)?, args.optional_object()?);
                step!(|it| it.gl.bind_buffer(target.get()?, it.buffers.optional(&name)?.copied())?)
            }
            "bindBufferBase" | "bindBufferRange" => {
                let (target, index, buffer) = (named(args)?, args.take()?, args.optional_object()?);
                let range = if name == "bindBufferRange" { Some((args.take()?, args.take()?)) } else { None };
                step!(|it| {
                    let buffer = it.buffers.optional(&buffer)?.copied();
                    match range {
                        Some((offset, size)) => it.gl.bind_buffer_range(target.get()?, index, buffer, offset, size)?,
                        None => it.gl.bind_buffer_base(target.get()?, index, buffer)?,
                    }
                    (it.uniforms_seen, it.outdated) = (it.uniforms_seen | 1 << index, true);
                })
            }
            "getParameter" => {
                let query = text(args)?;
                Box::new(move |it| it.parameter(&query))
            }
            "getIndexedParameter" => {
                let (query, index) = (text(args)?, args.take()?);
                Box::new(move |it| it.indexed_parameter(&query, index))
            }
            "useAttributes" => {
                let fetcher = fetcher(args, fetchers)?;
                step!(|it| (it.fetcher, it.outdated) = (Some(fetcher.clone()), true))
            }
            "bufferData" | "bufferSubData" | "copyBufferSubData" | "getBufferSubData" | "getBufferParameter" => {
                Self::parse_data(name, args)?
            }
            "drawArrays" | "drawArraysInstanced" | "drawElements" | "drawElementsInstanced" | "drawRangeElements" => {
                Self::parse_draw(name, args)?
            }
            _ if name.contains("ertexAttrib") => Self::parse_attribute(name, args)?,
            _ => return unknown_call(),
        })
    }
}
