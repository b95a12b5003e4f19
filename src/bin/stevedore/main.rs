//! The `stevedore` command: a model viewer, a call-file replayer and a device report. It uses the public API only.

mod info;
mod replay;
mod view;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use stevedore::Features;
use stevedore::host::{self, Headless, Options, Profile, Validation};

/// The buffer layer for Vulkan engines.
#[derive(Parser)]
#[command(name = "stevedore", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    device: DeviceArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Shows a glTF, GLB or OBJ model, or a built-in scene.
    View(view::ViewArgs),
    /// Plays a file of WebGL, Stage3D or Direct3D 9 calls, and prints one answer a call.
    Replay(replay::ReplayArgs),
    /// Prints the device's heaps, and where each pool lands.
    Info,
}

#[derive(Args)]
struct DeviceArgs {
    /// Turns on the Khronos validation layer, and fails on any of its errors.
    #[arg(long, global = true)]
    validate: bool,
    /// Imitates the memory of another kind of device.
    #[arg(long, global = true, value_name = "PROFILE")]
    memory: Option<Profile>,
    /// Hides every optional Vulkan feature and vertex format.
    #[arg(long, global = true, requires = "memory")]
    bare: bool,
}

/// Opens hosts, and remembers their validation errors until the command ends.
struct Launcher {
    options: Options,
    validation: Option<Validation>,
}

impl Launcher {
    fn headless(&mut self, size: [u32; 2], depth: bool) -> Result<Headless> {
        // SAFETY: no command moves the engine out of its manager.
        let mut manager = unsafe { host::headless(&Options { size, depth, ..self.options.clone() }) }?;
        self.watch(&mut manager);
        Ok(manager)
    }

    fn watch(&mut self, manager: &mut Headless) {
        self.validation = Some(manager.engine().gpu().validation());
    }
}

fn run(Cli { command, device }: Cli) -> Result<()> {
    let hidden = if device.bare { Features::all() } else { Features::empty() };
    let options = Options {
        validate: device.validate,
        profile: device.memory,
        hidden,
        required_formats_only: device.bare,
        ..Options::default()
    };
    let mut launcher = Launcher { options, validation: None };
    match command {
        Command::View(args) => view::run(&args, &mut launcher),
        Command::Replay(args) => replay::run(&args, &mut launcher),
        Command::Info => info::run(&mut launcher),
    }?;
    let errors = launcher.validation.iter().flat_map(Validation::take_errors).collect::<Vec<_>>();
    if !errors.is_empty() {
        bail!("the validation layer reported:\n{}", errors.join("\n"));
    }
    Ok(())
}

/// Names from files reach messages, and must not steer the terminal.
fn say(kind: &str, message: impl std::fmt::Display) {
    let printable = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.to_string() };
    eprintln!("{kind}: {}", format!("{message:#}").chars().map(printable).collect::<String>());
}

fn main() -> ExitCode {
    let is_closed_pipe = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    match run(Cli::parse()) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            say("error", error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
