//! Plays Direct3D 9 calls.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use stevedore::d3d9::*;
use stevedore::host::{Canvas, Headless};
use stevedore::{BufferId, Frames};

use super::d3d9_state::{self, flags, fvf};
use super::file::{Args, Name};
use super::player::{BLACK, Failure, Named, Player, SIDE, Step, enumerated, fixed_program, hex, step};

const DO_NOT_COPY_DATA: u32 = 1;

type D3d<T> = stevedore::d3d9::Result<T>;
type Direct3D = Device<Frames<Canvas>>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.code.name())
    }
}

enum Object {
    Vertices(VertexBuffer),
    Indices(IndexBuffer),
    Declaration(VertexDeclaration),
    Pointer { buffer: BufferId, offset: u32, size: u32, address: *mut u8 },
}

/// Does the same with a buffer of either kind.
macro_rules! either {
    ($player:ident, $name:ident, |$buffer:ident| $body:expr) => {
        match $player.objects.get(&$name)? {
            Object::Vertices($buffer) => $body,
            Object::Indices($buffer) => $body,
            _ => return Err(anyhow::anyhow!("{:?} is not a buffer", $name.text).into()),
        }
    };
}

/// The object, if it is of this kind; `None` for null.
macro_rules! only {
    ($player:ident, $name:ident, $kind:ident) => {
        match $player.objects.optional(&$name)? {
            Some(Object::$kind(object)) => Some(object),
            Some(_) => return Err(anyhow::anyhow!("the object is of the wrong kind").into()),
            None => None,
        }
    };
}

pub struct D3d9 {
    /// The manager waits here for `CreateDevice`.
    unused: Option<Headless>,
    device: Opened,
    path: ProcessPath,
    /// For ordinary positions, and for pretransformed ones.
    programs: Vec<Program>,
    objects: Named<Object>,
    /// A bound buffer is reported by name even after its release.
    names: HashMap<BufferId, Rc<str>>,
    locks: HashMap<BufferId, u32>,
}

struct Opened(Option<Direct3D>);

impl Opened {
    fn get(&mut self) -> Result<&mut Direct3D> {
        self.0.as_mut().context("CreateDevice must come first")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ViewportArg {
    x: u32,
    y: u32,
    width: u32,
    height: u32,
    min_z: f32,
    max_z: f32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ClipStatusArg {
    clip_union: u32,
    clip_intersection: u32,
}

fn lock_flags(args: &mut Args) -> Result<u32> {
    flags(args, |name| {
        LockFlags::from_name(name).map(|flag| flag.bits()).or((name == "DONOTCOPYDATA").then_some(DO_NOT_COPY_DATA))
    })
}

fn usage(args: &mut Args) -> Result<Usage> {
    flags(args, |name| Usage::from_name(name).map(|flag| flag.bits())).map(Usage::from_bits_retain)
}

fn elements(args: &mut Args) -> Result<D3d<Vec<VertexElement>>> {
    let rows: Vec<(u16, u16, &str, &str, &str, u8)> = args.take()?;
    let element = |(stream, offset, kind, method, usage, usage_index): (_, _, &str, &str, &str, _)| {
        Ok(VertexElement {
            stream,
            offset,
            kind: kind.parse()?,
            method: method.parse()?,
            usage: usage.parse()?,
            usage_index,
        })
    };
    Ok(rows.into_iter().map(element).collect())
}

fn describe(desc: Desc) -> Value {
    let is_vertices = desc.format == Format::VertexData;
    let mut result = json!({
        "Format": desc.format.name(), "Type": if is_vertices { "VERTEXBUFFER" } else { "INDEXBUFFER" },
        "Usage": Vec::from_iter(desc.usage.iter_names().map(|(name, _)| name)), "Pool": desc.pool.name(), "Size": desc.size,
    });
    if is_vertices {
        result["FVF"] = desc.fvf.bits().into();
    }
    result
}

impl D3d9 {
    pub fn new(manager: Headless, path: ProcessPath) -> Self {
        let (programs, objects, names, locks) = Default::default();
        Self { unused: Some(manager), device: Opened(None), path, programs, objects, names, locks }
    }

    fn create_device(&mut self, processing: VertexProcessing) -> Result<()> {
        let mut manager = self.unused.take().context("there is a device already")?;
        let inputs = [(0, DeclUsage::Position, 0), (1, DeclUsage::Color, 0)];
        let declarations = format!("{SCREEN_TO_CLIP} var<immediate> screen: ScreenTransform;");
        let screen = fixed_program(
            &mut manager,
            &declarations,
            ", @location(2) code: u32",
            "screen_to_clip(position, code, screen)",
        )?;
        self.programs = vec![
            Program::new(fixed_program(&mut manager, "", "", "position")?.key, &inputs),
            Program::new(screen.key, &inputs).with_clip_code(2),
        ];
        self.device.0.insert(Device::new(manager, processing, [SIDE; 2])?).process_path = self.path;
        self.apply_viewport()
    }

    /// Tells the engine what the device's viewport is now.
    fn apply_viewport(&mut self) -> Result<()> {
        let device = self.device.get()?;
        let (viewport, (vulkan, scissor)) = (device.viewport(), device.viewport().to_vulkan());
        device.manager().engine().set_constants(&viewport.screen_transform());
        // An empty viewport is valid, and shows nothing; in Vulkan the scissor does that.
        Ok(device.manager().engine().set_viewport(vulkan.width(vulkan.width.max(1.0)), scissor)?)
    }

    fn drawing(&mut self) -> Result<&mut Direct3D> {
        let device = self.device.get()?;
        device.set_program(
            &self.programs[usize::from(device.vertex_declaration().is_some_and(VertexDeclaration::is_pretransformed))],
        );
        Ok(device)
    }

    fn add_buffer(&mut self, name: &Option<Name>, id: BufferId, object: Object) {
        self.names.extend(name.iter().map(|name| (id, name.text.clone())));
        self.objects.set(name, object);
    }

    fn address(&self, name: &Name) -> Result<usize> {
        let Object::Pointer { address, .. } = self.objects.get(name)? else {
            anyhow::bail!("{:?} is not a pointer", name.text)
        };
        Ok(address.addr())
    }

    /// The bytes at `at` from a pointer, once it is certain that they may be used.
    fn locked(&mut self, name: &Name, at: i64, len: usize) -> Result<&mut [u8]> {
        let &Object::Pointer { buffer, offset, size, address } = self.objects.get(name)? else {
            anyhow::bail!("{:?} is not a pointer", name.text)
        };
        let exists = self.device.get()?.manager().size(buffer).is_ok();
        ensure!(
            exists && self.locks.get(&buffer).is_some_and(|count| *count > 0),
            "the pointer's buffer is no longer locked"
        );
        let start = i128::from(offset) + i128::from(at);
        ensure!(start >= 0 && start + len as i128 <= size.into(), "the bytes lie outside the pointer's buffer");
        // SAFETY: the buffer lives and is locked, the bytes are within it, and the borrow of `self` keeps calls away.
        Ok(unsafe { std::slice::from_raw_parts_mut(address.wrapping_offset(at as isize), len) })
    }

    fn parse_buffer_call(name: &str, args: &mut Args) -> Result<Step<Self>> {
        let object = args.object()?;
        Ok(match name {
            "Release" => step!(|it| it.objects.remove(&object).context("the object has been released already")?),
            "GetDesc" => step!(|it| => either!(it, object, |buffer| describe(buffer.desc()))),
            "GetPriority" => step!(|it| => either!(it, object, |buffer| buffer.priority())),
            "PreLoad" => step!(|it| either!(it, object, |buffer| it.device.get()?.preload(buffer)?)),
            "SetPriority" => {
                let priority = args.take()?;
                step!(|it| => either!(it, object, |buffer| it.device.get()?.set_priority(buffer, priority)?))
            }
            "Lock" => {
                let (created, offset, size, flags) =
                    (args.created(), args.take()?, args.take()?, LockFlags::from_bits_retain(lock_flags(args)?));
                step!(|it| {
                    let (buffer, size, address) = either!(it, object, |buffer| {
                        // SAFETY: only `locked` uses the pointer, and it checks each duty.
                        (buffer.id(), buffer.desc().size, unsafe {
                            it.device.get()?.lock_raw(buffer, offset, size, flags)
                        }?)
                    });
                    *it.locks.entry(buffer).or_default() += 1;
                    it.objects.set(&created, Object::Pointer { buffer, offset, size, address })
                })
            }
            "Unlock" => step!(|it| either!(it, object, |buffer| {
                it.device.get()?.unlock(buffer)?;
                it.locks.entry(buffer.id()).and_modify(|count| *count = count.saturating_sub(1));
            })),
            "write" => {
                let (at, bytes) = (args.take()?, args.bytes()?);
                step!(|it| it.locked(&object, at, bytes.len())?.copy_from_slice(&bytes))
            }
            "read" => {
                let (at, len) = (args.take()?, args.take()?);
                step!(|it| => hex(it.locked(&object, at, len)?))
            }
            "readColors" => {
                let (at, stride, count): (i32, u16, u16) = (args.take()?, args.take()?, args.take()?);
                let color = |bytes: &mut [u8]| json!({ "r": bytes[2], "g": bytes[1], "b": bytes[0], "a": bytes[3] });
                let places = (0..i64::from(count)).map(move |n| i64::from(at) + n * i64::from(stride));
                step!(|it| => places.clone().map(|at| it.locked(&object, at, 4).map(color)).collect::<Result<Vec<_>>>()?)
            }
            "pointerAligned" => {
                let multiple = args.take()?;
                step!(|it| => it.address(&object)?.is_multiple_of(multiple))
            }
            _ => {
                let second = args.object()?;
                step!(|it| => it.address(&second)?.wrapping_sub(it.address(&object)?) as isize)
            }
        })
    }

    fn parse_draw(name: &str, args: &mut Args) -> Result<Step<Self>> {
        let kind: D3d<PrimitiveType> = enumerated(args)?;
        Ok(match name {
            "DrawPrimitive" => {
                let (start, count) = (args.take()?, args.take()?);
                step!(|it| it.drawing()?.draw_primitive(kind.clone()?, start, count)?)
            }
            "DrawIndexedPrimitive" => {
                let (base, _, _, start, count): (_, u32, u32, _, _) =
                    (args.take()?, args.take()?, args.take()?, args.take()?, args.take()?);
                step!(|it| it.drawing()?.draw_indexed_primitive(kind.clone()?, base, start, count)?)
            }
            "DrawPrimitiveUP" => {
                let (count, vertices, stride) = (args.take()?, args.bytes()?, args.take()?);
                step!(|it| it.drawing()?.draw_primitive_up(kind.clone()?, count, &vertices, stride)?)
            }
            _ => {
                let (_, _, count): (u32, u32, _) = (args.take()?, args.take()?, args.take()?);
                let (indices, format, vertices, stride) =
                    (args.bytes()?, enumerated::<Format, _>(args)?, args.bytes()?, args.take()?);
                step!(|it| it.drawing()?.draw_indexed_primitive_up(
                    kind.clone()?,
                    count,
                    &indices,
                    format.clone()?,
                    &vertices,
                    stride
                )?)
            }
        })
    }

    fn parse_input(name: &str, args: &mut Args) -> Result<Option<Step<Self>>> {
        Ok(Some(match name {
            "SetFVF" => {
                let fvf = fvf(args)?;
                step!(|it| it.device.get()?.set_fvf(fvf))
            }
            "GetFVF" => step!(|it| => it.device.get()?.fvf().bits()),
            "CreateVertexDeclaration" => {
                let (created, elements) = (args.created(), elements(args)?);
                step!(|it| it.objects.set(&created, Object::Declaration(VertexDeclaration::new(&elements.clone()?)?)))
            }
            "SetVertexDeclaration" => {
                let name = args.optional_object()?;
                step!(|it| it.device.get()?.set_vertex_declaration(only!(it, name, Declaration)))
            }
            "GetVertexDeclaration" => {
                let row = |it: &VertexElement| {
                    json!([it.stream, it.offset, it.kind.name(), it.method.name(), it.usage.name(), it.usage_index])
                };
                step!(|it| => it.device.get()?.vertex_declaration().map(|declaration| Vec::from_iter(declaration.elements().iter().map(row))))
            }
            "SetStreamSource" => {
                let (stream, name, offset, stride) =
                    (args.take()?, args.optional_object()?, args.take()?, args.take()?);
                step!(|it| it.device.get()?.set_stream_source(stream, only!(it, name, Vertices), offset, stride)?)
            }
            "GetStreamSource" => {
                let stream = args.take()?;
                Box::new(move |it| {
                    let source = it.device.get()?.stream_source(stream)?;
                    let name = source.buffer.as_ref().and_then(|buffer| it.names.get(&buffer.id())).map(|name| &**name);
                    Ok(Some(json!({ "buffer": name, "offset": source.offset, "stride": source.stride })))
                })
            }
            "SetStreamSourceFreq" => {
                let named = |name: &str| {
                    [("INDEXEDDATA", INDEXED_DATA), ("INSTANCEDATA", INSTANCE_DATA)]
                        .into_iter()
                        .find(|it| it.0 == name)
                        .map(|it| it.1)
                };
                let (stream, frequency) = (args.take()?, flags(args, named)?);
                step!(|it| it.device.get()?.set_stream_source_freq(stream, frequency)?)
            }
            "GetStreamSourceFreq" => {
                let stream = args.take()?;
                step!(|it| => it.device.get()?.stream_source(stream)?.frequency)
            }
            "SetIndices" => {
                let name = args.optional_object()?;
                step!(|it| it.device.get()?.set_indices(only!(it, name, Indices)))
            }
            "GetIndices" => {
                step!(|it| => json!({ "buffer": it.device.get()?.indices().and_then(|buffer| it.names.get(&buffer.id())).map(|name| &**name) }))
            }
            _ => return Ok(None),
        }))
    }
}

impl Player for D3d9 {
    type Memory = ();

    fn manager(&mut self) -> Result<&mut Headless> {
        Ok(self.device.get()?.manager())
    }

    fn parse(name: &str, args: &mut Args, (): &mut ()) -> Result<Step<Self>> {
        Ok(match name {
            "CreateDevice" => {
                let processing: D3d<VertexProcessing> = enumerated(args)?;
                step!(|it| it.create_device(processing.clone()?)?)
            }
            "SetSoftwareVertexProcessing" => {
                let software = args.take()?;
                step!(|it| it.device.get()?.set_software_vertex_processing(software)?)
            }
            "GetSoftwareVertexProcessing" => step!(|it| => it.device.get()?.software_vertex_processing()),
            "TestCooperativeLevel" => step!(|it| it.device.get()?.test_cooperative_level()?),
            "EvictManagedResources" => step!(|it| it.device.get()?.evict_managed_resources()),
            "Reset" => step!(|it| {
                let reset = it.device.get()?.reset([SIDE; 2]);
                it.apply_viewport()?;
                reset?;
                it.manager()?.engine().clear(BLACK)?
            }),
            "CreateVertexBuffer" => {
                let (created, size, usage, fvf, pool) =
                    (args.created(), args.take()?, usage(args)?, fvf(args)?, enumerated::<Pool, _>(args)?);
                step!(|it| {
                    let buffer = it.device.get()?.create_vertex_buffer(size, usage, fvf, pool.clone()?)?;
                    it.add_buffer(&created, buffer.id(), Object::Vertices(buffer))
                })
            }
            "CreateIndexBuffer" => {
                let (created, size, usage) = (args.created(), args.take()?, usage(args)?);
                let (format, pool) = (enumerated::<Format, _>(args)?, enumerated::<Pool, _>(args)?);
                step!(|it| {
                    let buffer = it.device.get()?.create_index_buffer(size, usage, format.clone()?, pool.clone()?)?;
                    it.add_buffer(&created, buffer.id(), Object::Indices(buffer))
                })
            }
            "SetViewport" => {
                let ViewportArg { x, y, width, height, min_z, max_z } = args.take()?;
                step!(|it| {
                    it.device.get()?.set_viewport(Viewport { x, y, width, height, min_z, max_z });
                    // One that Vulkan cannot draw to still serves ProcessVertices.
                    it.apply_viewport().ok()
                })
            }
            "SetClipStatus" => {
                let ClipStatusArg { clip_union: union, clip_intersection: intersection } = args.take()?;
                step!(|it| it.device.get()?.set_clip_status(ClipStatus { union, intersection }))
            }
            "GetClipStatus" => Box::new(|it| {
                let status = it.device.get()?.clip_status()?;
                Ok(Some(json!({ "ClipUnion": status.union, "ClipIntersection": status.intersection })))
            }),
            "ProcessVertices" => {
                let (start, index, count, name, ()) =
                    (args.take()?, args.take()?, args.take()?, args.optional_object()?, args.take()?);
                let copy_data = lock_flags(args)? & DO_NOT_COPY_DATA == 0;
                step!(|it| {
                    let destination = only!(it, name, Vertices).ok_or(Failure::Refused(HResult::InvalidCall.name()))?;
                    it.device.get()?.process_vertices(start, index, count, destination, copy_data)?
                })
            }
            "DrawPrimitive" | "DrawIndexedPrimitive" | "DrawPrimitiveUP" | "DrawIndexedPrimitiveUP" => {
                Self::parse_draw(name, args)?
            }
            "Release" | "GetDesc" | "PreLoad" | "GetPriority" | "SetPriority" | "Lock" | "Unlock" | "write"
            | "read" | "readColors" | "pointerAligned" | "pointerDistance" => Self::parse_buffer_call(name, args)?,
            _ => match Self::parse_input(name, args)? {
                Some(step) => step,
                None => {
                    let change = d3d9_state::parse(name, args)?;
                    step!(|it| change(&mut it.device.get()?.fixed_function)?)
                }
            },
        })
    }
}
