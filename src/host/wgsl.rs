//! WGSL to SPIR-V. The build script uses this file too.

use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// Compiles WGSL for Vulkan's own coordinates (y down), or says what is wrong with it.
pub fn compile_wgsl(source: &str) -> Result<Vec<u8>, String> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
    let info = validator.validate(&module).map_err(|error| error.emit_to_string(source))?;
    // The default flags would flip y, and add names in debug builds only.
    let flags = spv::WriterFlags::FORCE_POINT_SIZE;
    let options = spv::Options { flags, force_loop_bounding: false, ..Default::default() };
    let words = spv::write_vec(&module, &info, &options, None).map_err(|error| error.to_string())?;
    Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
}
