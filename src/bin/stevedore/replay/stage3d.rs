//! Plays Stage3D calls.

use anyhow::{Context, Result};
use stevedore::Frames;
use stevedore::host::{Canvas, Headless};
use stevedore::stage3d::{
    Buffer3D, Context3D, Error, ErrorClass, IndexBuffer3D, Profile, Program3D, VertexBuffer3D, VertexFormat,
};

use super::file::Args;
use super::player::{BLACK, FLIPPED, Failure, Named, Player, Step, fixed_program, step, unknown_call};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(match error.class {
            ErrorClass::Error => "Error",
            ErrorClass::ArgumentError => "ArgumentError",
            ErrorClass::RangeError => "RangeError",
            ErrorClass::TypeError => "TypeError",
        })
    }
}

pub struct Stage3D {
    context: Context3D<Frames<Canvas>>,
    program: Program3D,
    vertices: Named<VertexBuffer3D>,
    indices: Named<IndexBuffer3D>,
}

/// Does the same with a buffer of either kind.
macro_rules! either {
    ($player:ident, $name:ident, |$buffer:ident| $body:expr) => {
        match $player.vertices.get(&$name) {
            Ok($buffer) => $body,
            Err(_) => {
                let $buffer = $player.indices.get(&$name)?;
                $body
            }
        }
    };
}

/// A string constant. The inner error is the call's answer.
fn constant<T: std::str::FromStr<Err = Error>>(args: &mut Args, default: &'static str) -> Result<Result<T, Error>> {
    Ok(args.take_or(Some(default))?.ok_or_else(Error::null_argument).and_then(str::parse))
}

impl Stage3D {
    pub fn new(mut manager: Headless) -> Result<Self> {
        let program = Program3D { key: fixed_program(&mut manager, "", "", FLIPPED)?.key, attributes: 0b11 };
        let mut context = Context3D::new(manager, Profile::StandardExtended);
        context.set_program(Some(program));
        Ok(Self { context, program, vertices: Named::default(), indices: Named::default() })
    }
}

impl Player for Stage3D {
    type Memory = ();

    fn manager(&mut self) -> Result<&mut Headless> {
        Ok(self.context.manager())
    }

    fn clear(&mut self) -> Result<()> {
        self.context.clear();
        Ok(self.context.manager().engine().clear(BLACK)?)
    }

    fn end_frame(&mut self) -> Result<()> {
        Ok(self.context.present()?)
    }

    fn parse(name: &str, args: &mut Args, (): &mut ()) -> Result<Step<Self>> {
        Ok(match name {
            "createVertexBuffer" | "createVertexBufferForInstances" => {
                let (created, count, words) = (args.created(), args.take()?, args.take()?);
                let divisor = if name == "createVertexBuffer" { None } else { Some(args.take()?) };
                let usage = constant(args, "staticDraw")?;
                step!(|it| {
                    let buffer = match divisor {
                        Some(divisor) => {
                            it.context.create_vertex_buffer_for_instances(count, words, divisor, usage.clone()?)?
                        }
                        None => it.context.create_vertex_buffer(count, words, usage.clone()?)?,
                    };
                    created.iter().for_each(|name| drop(it.indices.remove(name)));
                    it.vertices.set(&created, buffer)
                })
            }
            "createIndexBuffer" => {
                let (created, count, usage) = (args.created(), args.take()?, constant(args, "staticDraw")?);
                step!(|it| {
                    let buffer = it.context.create_index_buffer(count, usage.clone()?)?;
                    created.iter().for_each(|name| drop(it.vertices.remove(name)));
                    it.indices.set(&created, buffer)
                })
            }
            "uploadFromVector" => {
                let (name, numbers, start, count) =
                    (args.object()?, args.take::<Option<Vec<f64>>>()?, args.take()?, args.take()?);
                let indices: Vec<u32> = numbers.iter().flatten().map(|number| *number as i64 as u32).collect();
                step!(|it| {
                    let numbers = numbers.as_ref().ok_or_else(Error::null_argument)?;
                    match it.vertices.get(&name) {
                        Ok(buffer) => it.context.upload_from_vector(buffer, numbers, start, count)?,
                        Err(_) => it.context.upload_from_vector(it.indices.get(&name)?, &indices, start, count)?,
                    }
                })
            }
            "uploadFromByteArray" => {
                let (name, bytes, offset, start, count) =
                    (args.object()?, args.optional_bytes()?, args.take()?, args.take()?, args.take()?);
                step!(|it| {
                    let bytes = bytes.as_ref().ok_or_else(Error::null_argument)?;
                    either!(it, name, |buffer| it
                        .context
                        .upload_from_byte_array(buffer, bytes, offset, start, count)?)
                })
            }
            "dispose" => {
                let name = args.object()?;
                step!(|it| either!(it, name, |buffer| buffer.dispose()))
            }
            "setVertexBufferAt" => {
                let (index, name, offset, format) =
                    (args.take()?, args.optional_object()?, args.take_or(0)?, constant(args, "float4")?);
                let format = if name.is_some() { format } else { Ok(VertexFormat::Float4) };
                step!(|it| it.context.set_vertex_buffer_at(
                    index,
                    it.vertices.optional(&name)?,
                    offset,
                    format.clone()?
                )?)
            }
            "drawTriangles" | "drawTrianglesInstanced" => {
                let (indices, instances) =
                    (args.optional_object()?, if name == "drawTriangles" { None } else { Some(args.take()?) });
                let (first, triangles) = (args.take_or(0)?, args.take_or(-1)?);
                step!(|it| {
                    let indices = it.indices.optional(&indices)?.ok_or_else(Error::null_argument)?;
                    match instances {
                        Some(instances) => it.context.draw_triangles_instanced(indices, instances, first, triangles)?,
                        None => it.context.draw_triangles(indices, first, triangles)?,
                    }
                })
            }
            "enableErrorChecking" => {
                let on = args.take()?;
                step!(|it| it.context.enable_error_checking = on)
            }
            "background" => {
                let on = args.take()?;
                step!(|it| it.context.in_background = on)
            }
            "Context3D.dispose" => step!(|it| it.context.dispose()),
            "requestContext3D" => {
                args.value()?;
                let profile = args.take::<&str>()?.parse().context("the profile is unknown")?;
                step!(|it| {
                    it.context.recreate(profile);
                    it.context.set_program(Some(it.program))
                })
            }
            _ => return unknown_call(),
        })
    }
}
