//! Compiles the engine's shaders.

#[path = "../src/host/wgsl.rs"]
mod wgsl;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let spirv = wgsl::compile_wgsl(include_str!("src/shaders.wgsl"))?;
    Ok(std::fs::write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("shaders.spv"), spirv)?)
}
