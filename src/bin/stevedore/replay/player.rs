//! What the three players share: steps, answers, named objects, and the calls that every API has.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use stevedore::host::{Headless, Shaders, compile_wgsl};
use stevedore::{Builtins, Program};

use super::file::{Args, Call, Name, Scope};

/// The target's width and height.
pub const SIDE: u32 = 64;
pub const BLACK: [f32; 4] = [0.0, 0.0, 0.0, 1.0];

/// Why a call has no result.
pub enum Failure {
    /// The API refused it, with this error.
    Refused(&'static str),
    /// The replay cannot go on.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<stevedore::Error> for Failure {
    fn from(error: stevedore::Error) -> Self {
        Self::Fatal(error.into())
    }
}

pub type Answer = Result<Option<Value>, Failure>;
/// A call with its arguments parsed.
pub type Step<P> = Box<dyn Fn(&mut P) -> Answer>;

/// A step that answers with no result, or with the value after `=>`.
macro_rules! step {
    (|$player:ident| => $result:expr) => {
        Box::new(move |$player: &mut Self| Ok(Some(serde_json::json!($result))))
    };
    (|$player:ident| $effect:expr) => {
        Box::new(move |$player: &mut Self| {
            $effect;
            Ok(None)
        })
    };
}
pub(super) use step;

pub trait Player: Sized + 'static {
    /// What parsing remembers, beyond names.
    type Memory: Default;

    fn parse(name: &str, args: &mut Args, memory: &mut Self::Memory) -> Result<Step<Self>>;

    fn manager(&mut self) -> Result<&mut Headless>;

    fn clear(&mut self) -> Result<()> {
        Ok(self.manager()?.engine().clear(BLACK)?)
    }

    fn end_frame(&mut self) -> Result<()> {
        Ok(self.manager()?.hand_in().map(drop)?)
    }
}

pub fn parse<P: Player>(call: &Call, scope: &mut Scope, memory: &mut P::Memory) -> Result<Step<P>> {
    let mut args = Args::new(call, scope);
    let step: Step<P> = match call.name.as_str() {
        "clear" => Box::new(|player| Ok(player.clear().map(|()| None)?)),
        "endFrame" => Box::new(|player| Ok(player.end_frame().map(|()| None)?)),
        "pixels" => {
            let places = call.args.iter().map(|_| args.take()).collect::<Result<Vec<[u32; 2]>>>()?;
            ensure!(
                places.as_flattened().iter().all(|at| *at < SIDE),
                "a pixel lies outside the {SIDE} by {SIDE} target"
            );
            Box::new(move |player| {
                let pixels = player.manager()?.pixels()?;
                Ok(Some(places.iter().map(|[x, y]| json!(pixels[(y * SIDE + x) as usize])).collect()))
            })
        }
        name => P::parse(name, &mut args, memory)?,
    };
    args.finish().map(|()| step)
}

pub fn unknown_call<T>() -> Result<T> {
    bail!("this API has no such call")
}

pub fn hex(bytes: &[u8]) -> Value {
    json!({ "hex": hex::encode(bytes) })
}

/// An enum by name or by number. The inner error is the API's, and is the call's answer.
pub fn enumerated<T, E>(args: &mut Args) -> Result<Result<T, E>>
where
    T: TryFrom<u32, Error = E> + std::str::FromStr<Err = E>,
{
    match args.peek() {
        Some(Value::String(_)) => Ok(args.take::<&str>()?.parse()),
        _ => Ok(T::try_from(args.take::<i64>()? as u32)),
    }
}

/// The objects of one kind, by name.
pub struct Named<T>(Vec<Option<(Rc<str>, T)>>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    pub fn set(&mut self, name: &Option<Name>, object: T) {
        if let Some(name) = name {
            self.0.resize_with(self.0.len().max(name.slot + 1), || None);
            self.0[name.slot] = Some((name.text.clone(), object));
        }
    }

    pub fn get(&self, name: &Name) -> Result<&T> {
        let found = self.0.get(name.slot).and_then(Option::as_ref);
        Ok(&found
            .with_context(|| format!("{:?} was refused, was released, or is another kind of object", name.text))?
            .1)
    }

    pub fn optional(&self, name: &Option<Name>) -> Result<Option<&T>> {
        name.as_ref().map(|name| self.get(name)).transpose()
    }

    pub fn remove(&mut self, name: &Name) -> Option<T> {
        Some(self.0.get_mut(name.slot)?.take()?.1)
    }

    pub fn name_of(&self, wanted: impl Fn(&T) -> bool) -> Option<&str> {
        self.0.iter().flatten().find(|(_, object)| wanted(object)).map(|(name, _)| &**name)
    }
}

/// The fixed shader pair. `place` is a WGSL expression in `position`, and in whatever `declarations` and `inputs` add.
pub fn fixed_program(manager: &mut Headless, declarations: &str, inputs: &str, place: &str) -> Result<Program> {
    let source = format!(
        "{declarations}
        struct Shaded {{ @builtin(position) place: vec4f, @location(0) color: vec4f }}
        @vertex fn vertex(@location(0) position: vec4f, @location(1) color: vec4f {inputs}) -> Shaded {{
            return Shaded({place}, color);
        }}
        @fragment fn fragment(shaded: Shaded) -> @location(0) vec4f {{ return shaded.color; }}"
    );
    let spirv = compile_wgsl(&source).map_err(|error| anyhow!(error))?;
    // SAFETY: naga has validated it, and each dialect feeds every input that its program names.
    Ok(unsafe { manager.engine().add_program(&Shaders::new(&spirv, Builtins::empty())) }?)
}

/// WebGL and Stage3D have y up.
pub const FLIPPED: &str = "position * vec4f(1.0, -1.0, 1.0, 1.0)";
