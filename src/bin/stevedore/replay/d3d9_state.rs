//! Parses Direct3D's flags, and the calls that set fixed-function state.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use stevedore::d3d9::{FixedFunction, Fvf, Light, Material, Matrix, TexGen};

use super::file::Args;
use super::player::{enumerated, unknown_call};

pub type Change = Box<dyn Fn(&mut FixedFunction) -> stevedore::d3d9::Result<()>>;

/// A number, a name, or an array of both, ORed together.
pub fn flags(args: &mut Args, bits_of: impl Fn(&str) -> Option<u32>) -> Result<u32> {
    let value = args.value()?;
    let bits = |part: &Value| match part {
        Value::String(name) => bits_of(name).with_context(|| format!("there is no flag named {name:?}")),
        _ => Ok(u32::deserialize(part)?),
    };
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .try_fold(0, |all, part| Ok(all | bits(part)?))
}

pub fn fvf(args: &mut Args) -> Result<Fvf> {
    let sized = |name: &str| {
        let (floats, set) = name.strip_prefix("TEXCOORDSIZE")?.strip_suffix(')')?.split_once('(')?;
        Some(Fvf::tex_coord_size(
            floats.parse().ok().filter(|n| (1..=4).contains(n))?,
            set.parse().ok().filter(|n| *n < 8)?,
        ))
    };
    let counted = |name: &str| Some(Fvf::tex(name.strip_prefix("TEX")?.parse().ok().filter(|n| *n <= 8)?));
    flags(args, |name| Fvf::from_name(name).or(sized(name)).or(counted(name)).map(|fvf| fvf.bits()))
        .map(Fvf::from_bits_retain)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", deny_unknown_fields)]
struct Shading {
    r#type: String,
    diffuse: [f32; 4],
    ambient: [f32; 4],
    specular: [f32; 4],
    emissive: [f32; 4],
    power: f32,
    position: [f32; 3],
    direction: [f32; 3],
    range: f32,
    falloff: f32,
    attenuation0: f32,
    attenuation1: f32,
    attenuation2: f32,
    theta: f32,
    phi: f32,
}

/// Sets a field to a value.
macro_rules! set {
    (|$state:ident| $field:expr, enum $args:ident) => {{
        let value = enumerated($args)?;
        Box::new(move |$state: &mut FixedFunction| Result::clone(&value).map(|value| $field = value))
    }};
    (|$state:ident| $field:expr, $value:expr) => {{
        let value = $value;
        Box::new(move |$state: &mut FixedFunction| {
            $field = value;
            Ok(())
        })
    }};
}

fn boolean(args: &mut Args) -> Result<bool> {
    if args.peek().is_some_and(Value::is_number) { Ok(args.take::<u32>()? != 0) } else { args.take() }
}

fn render_state(args: &mut Args) -> Result<Change> {
    Ok(match args.take()? {
        "LIGHTING" => set!(|it| it.lighting, boolean(args)?),
        "CLIPPING" => set!(|it| it.clipping, boolean(args)?),
        "SPECULARENABLE" => set!(|it| it.specular_enable, boolean(args)?),
        "NORMALIZENORMALS" => set!(|it| it.normalize_normals, boolean(args)?),
        "LOCALVIEWER" => set!(|it| it.local_viewer, boolean(args)?),
        "COLORVERTEX" => set!(|it| it.color_vertex, boolean(args)?),
        "FOGENABLE" => set!(|it| it.fog_enable, boolean(args)?),
        "RANGEFOGENABLE" => set!(|it| it.range_fog_enable, boolean(args)?),
        "INDEXEDVERTEXBLENDENABLE" => set!(|it| it.indexed_vertex_blend_enable, boolean(args)?),
        "AMBIENT" => set!(|it| it.ambient, args.take()?),
        "CLIPPLANEENABLE" => set!(|it| it.clip_plane_enable, args.take()?),
        "FOGSTART" => set!(|it| it.fog_start, args.take()?),
        "FOGEND" => set!(|it| it.fog_end, args.take()?),
        "FOGDENSITY" => set!(|it| it.fog_density, args.take()?),
        "FOGVERTEXMODE" => set!(|it| it.fog_vertex_mode, enum args),
        "VERTEXBLEND" => set!(|it| it.vertex_blend, enum args),
        "DIFFUSEMATERIALSOURCE" => set!(|it| it.diffuse_material_source, enum args),
        "SPECULARMATERIALSOURCE" => set!(|it| it.specular_material_source, enum args),
        "AMBIENTMATERIALSOURCE" => set!(|it| it.ambient_material_source, enum args),
        "EMISSIVEMATERIALSOURCE" => set!(|it| it.emissive_material_source, enum args),
        other => bail!("there is no render state named {other:?}"),
    })
}

fn transform(name: &str, matrix: Matrix) -> Result<Change> {
    let numbered = |prefix, limit| name.strip_prefix(prefix)?.parse::<usize>().ok().filter(|number| *number < limit);
    Ok(match (name, numbered("WORLD", 256), numbered("TEXTURE", 8)) {
        ("VIEW", ..) => set!(|it| it.view, matrix),
        ("PROJECTION", ..) => set!(|it| it.projection, matrix),
        ("WORLD", ..) => set!(|it| it.world[0], matrix),
        (_, Some(number), _) => Box::new(move |it| {
            it.world.resize(it.world.len().max(number + 1), glam::Mat4::IDENTITY.to_cols_array());
            it.world[number] = matrix;
            Ok(())
        }),
        (_, _, Some(stage)) => set!(|it| it.stages[stage].matrix, matrix),
        _ => bail!("there is no transform named {name:?}"),
    })
}

fn stage_state(args: &mut Args) -> Result<Change> {
    let stage: usize = args.take()?;
    ensure!(stage < 8, "there are 8 texture stages");
    Ok(match args.take()? {
        "TEXTURETRANSFORMFLAGS" => set!(|it| it.stages[stage].transform, enum args),
        "TEXCOORDINDEX" => {
            let bits = flags(args, |name| name.parse::<TexGen>().ok().map(|generation| generation as u32))?;
            Box::new(move |it| {
                (it.stages[stage].generation, it.stages[stage].source) = ((bits & !0xffff).try_into()?, bits as u8);
                Ok(())
            })
        }
        other => bail!("there is no stage state named {other:?}"),
    })
}

pub fn parse(name: &str, args: &mut Args) -> Result<Change> {
    Ok(match name {
        "SetRenderState" => render_state(args)?,
        "SetTextureStageState" => stage_state(args)?,
        "SetTransform" => transform(args.take()?, args.take()?)?,
        "SetClipPlane" => {
            let index: usize = args.take()?;
            ensure!(index < 6, "there are 6 clip planes");
            set!(|it| it.clip_planes[index], args.take()?)
        }
        "SetMaterial" => {
            let Shading { diffuse, ambient, specular, emissive, power, .. } = args.take()?;
            set!(|it| it.material, Material { diffuse, ambient, specular, emissive, power })
        }
        "SetLight" => {
            let (index, given): (u32, Shading) = (args.take()?, args.take()?);
            let Shading { diffuse, ambient, specular, position, direction, range, falloff, theta, phi, .. } = given;
            let attenuation = [given.attenuation0, given.attenuation1, given.attenuation2];
            Box::new(move |it| {
                let kind = given.r#type.parse()?;
                it.set_light(
                    index,
                    Light {
                        kind,
                        diffuse,
                        specular,
                        ambient,
                        position,
                        direction,
                        range,
                        falloff,
                        attenuation,
                        theta,
                        phi,
                    },
                );
                Ok(())
            })
        }
        "LightEnable" => {
            let (index, on) = (args.take()?, boolean(args)?);
            Box::new(move |it| it.light_enable(index, on))
        }
        _ => return unknown_call(),
    })
}
