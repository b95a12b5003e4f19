//! `stevedore replay`

mod d3d9;
mod d3d9_state;
mod file;
mod player;
mod stage3d;
mod timing;
mod webgl;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use stevedore::d3d9::ProcessPath;

use crate::Launcher;
use file::{Api, Call, CallFile, Scope};
use player::{Failure, Player, SIDE, Step};

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// JSON Lines, gzipped if its name ends in .gz.
    file: PathBuf,
    /// Prints one object with the frame times and counters, in place of the answers.
    #[arg(long)]
    time: bool,
    /// Where Direct3D's ProcessVertices runs.
    #[arg(long, value_name = "PATH", default_value = "automatic")]
    process: ProcessPath,
}

pub fn run(args: &ReplayArgs, launcher: &mut Launcher) -> Result<()> {
    let name = || args.file.display().to_string();
    let (api, file) = CallFile::open(&args.file).with_context(name)?;
    let manager = launcher.headless([SIDE; 2], false)?;
    match api {
        Api::Webgl1 | Api::Webgl2 => play(webgl::WebGl::new(manager, api)?, file, args.time),
        Api::Stage3d => play(stage3d::Stage3D::new(manager)?, file, args.time),
        Api::D3d9 => play(d3d9::D3d9::new(manager, args.process), file, args.time),
    }
    .with_context(name)
}

/// A step, and where it came from.
struct Line<P> {
    number: usize,
    call: String,
    step: Step<P>,
}

fn lines<P: Player>(mut file: CallFile) -> impl Iterator<Item = Result<Line<P>>> {
    let (mut scope, mut memory) = (Scope::default(), P::Memory::default());
    std::iter::from_fn(move || {
        Some(file.next::<Call>().transpose()?.and_then(|call| {
            let step = player::parse(&call, &mut scope, &mut memory)
                .with_context(|| format!("line {}: {}", file.line, call.name))?;
            Ok(Line { number: file.line, call: call.name, step })
        }))
    })
}

impl<P> Line<P> {
    fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        error.context(format!("line {}: {}", self.number, self.call))
    }
}

fn play<P: Player>(mut player: P, file: CallFile, time: bool) -> Result<()> {
    let mut out = std::io::stdout().lock();
    if time {
        let report = timing::measure(&mut player, &lines(file).collect::<Result<Vec<_>>>()?)?;
        return Ok(writeln!(out, "{report}")?);
    }
    for line in lines(file) {
        let line = line?;
        let answer = match (line.step)(&mut player) {
            Ok(None) => json!({}),
            Ok(Some(result)) => json!({ "result": result }),
            Err(Failure::Refused(error)) => json!({ "error": error }),
            Err(Failure::Fatal(error)) => return Err(line.blame(error)),
        };
        writeln!(out, "{answer}")?;
    }
    // The last calls must reach the device too, or the validation layer would not see them.
    player.manager().map_or(Ok(()), |manager| Ok(manager.hand_in().map(drop)?))
}
