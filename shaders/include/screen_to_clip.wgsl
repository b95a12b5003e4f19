struct ScreenTransform { scale: vec4f, offset: vec4f }

// A vertex with a clip code is still in projection space. Any other is x, y, z on the screen, and 1 / w.
fn screen_to_clip(position: vec4f, clip_code: u32, transform: ScreenTransform) -> vec4f {
    let w = select(1.0 / position.w, 1.0, position.w == 0.0);
    let unprojected = vec4f((position.xyz * transform.scale.xyz + transform.offset.xyz) * w, w);
    return select(unprojected, position, clip_code != 0u);
}
