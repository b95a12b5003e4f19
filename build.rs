//! Compiles `shaders/*.wgsl` to SPIR-V in `OUT_DIR`, so that users need no Vulkan SDK.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "src/host/wgsl.rs"]
mod wgsl;

/// WGSL has no imports, so a line `//include NAME` stands for `shaders/include/NAME.wgsl`.
fn expand(path: &Path) -> Result<String, Box<dyn Error>> {
    let expand_line = |line: &str| match line.strip_prefix("//include ") {
        Some(name) => expand(Path::new(&format!("shaders/include/{name}.wgsl"))),
        None => Ok(format!("{line}\n")),
    };
    fs::read_to_string(path)?.lines().map(expand_line).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=shaders");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for entry in fs::read_dir("shaders")? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "wgsl") {
            let bytes =
                wgsl::compile_wgsl(&expand(&entry.path())?).unwrap_or_else(|error| panic!("{entry:?}: {error}"));
            fs::write(out.join(entry.file_name()).with_extension("spv"), bytes)?;
        }
    }
    Ok(())
}
