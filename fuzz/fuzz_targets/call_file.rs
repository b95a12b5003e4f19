//! Any bytes, as a call file: parsing may refuse them, and must not panic.
#![no_main]
#![allow(dead_code, reason = "only the replayer's parsing runs")]

#[path = "../../src/bin/stevedore/replay/d3d9.rs"]
mod d3d9;
#[path = "../../src/bin/stevedore/replay/d3d9_state.rs"]
mod d3d9_state;
#[path = "../../src/bin/stevedore/replay/file.rs"]
mod file;
#[path = "../../src/bin/stevedore/replay/player.rs"]
mod player;
#[path = "../../src/bin/stevedore/replay/stage3d.rs"]
mod stage3d;
#[path = "../../src/bin/stevedore/replay/webgl.rs"]
mod webgl;

use file::{Api, CallFile, Scope};

fn parse_all<P: player::Player>(mut file: CallFile) {
    let (mut scope, mut memory) = (Scope::default(), P::Memory::default());
    while let Ok(Some(call)) = file.next() {
        player::parse::<P>(&call, &mut scope, &mut memory).ok();
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match CallFile::new(std::io::Cursor::new(bytes.to_vec())) {
        Ok((Api::Webgl1 | Api::Webgl2, file)) => parse_all::<webgl::WebGl>(file),
        Ok((Api::Stage3d, file)) => parse_all::<stage3d::Stage3D>(file),
        Ok((Api::D3d9, file)) => parse_all::<d3d9::D3d9>(file),
        Err(_) => {}
    }
});
