use std::process::Output;

use base64::Engine;
use image::RgbaImage;
use serde_json::{Value, json};

use crate::{refused, stevedore, succeeded, text};

const QUAD: [[f32; 3]; 4] = [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 1.0, 0.0]];
const OBJ: &str = "mtllib my look.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0.5 0.5\nf 1/1 2/1 3/1 4/1\n";

/// Views the first of `files`.
fn view(files: &[(&str, &[u8])], options: &[&str]) -> (Output, Option<RgbaImage>) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = stevedore();
    command
        .current_dir(&folder)
        .args(["view", "--validate", "--screenshot", "shot.png"])
        .args(options)
        .args(files.first().map(|file| file.0));
    (command.output().unwrap(), image::open(folder.path().join("shot.png")).ok().map(|image| image.into_rgba8()))
}

#[track_caller]
fn picture(files: &[(&str, &[u8])]) -> RgbaImage {
    let (output, picture) = view(files, &[]);
    assert_eq!(text(&succeeded(output).stderr), "");
    picture.unwrap()
}

/// The strongest channel at the centre.
fn hue(picture: &RgbaImage) -> char {
    let [r, g, b, _] = picture.get_pixel(picture.width() / 2, picture.height() / 2).0;
    [(r, 'r'), (g, 'g'), (b, 'b')]
        .into_iter()
        .max()
        .filter(|strongest| strongest.0 > 80)
        .map_or(' ', |strongest| strongest.1)
}

fn green_png() -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    RgbaImage::from_pixel(2, 2, image::Rgba([0, 255, 0, 255])).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// The corners, and then the indices 0 1 2, 2 1 3, and 0 1 3 2.
fn buffer() -> Vec<u8> {
    [bytemuck::cast_slice(&QUAD), &[0, 1, 2, 2, 1, 3, 0, 1, 3, 2, 9, 0][..]].concat()
}

/// A red quad, with no scene.
fn gltf(change: impl Fn(&mut Value)) -> Vec<u8> {
    let mut document = json!({
        "asset": { "version": "2.0" },
        "buffers": [{ "byteLength": 60, "uri": format!("data:application/octet-stream;base64,{}", base64::prelude::BASE64_STANDARD.encode(buffer())) }],
        "bufferViews": [{ "buffer": 0, "byteLength": 48 }, { "buffer": 0, "byteOffset": 48, "byteLength": 12 }],
        "accessors": [
            { "bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3", "min": [0, 0, 0], "max": [1, 1, 0] },
            { "bufferView": 1, "componentType": 5121, "count": 6, "type": "SCALAR" },
        ],
        "materials": [{ "pbrMetallicRoughness": { "baseColorFactor": [1, 0, 0, 1] } }],
        "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0 }, "indices": 1, "material": 0 }] }],
        "nodes": [{ "mesh": 0 }],
    });
    change(&mut document);
    serde_json::to_vec_pretty(&document).unwrap()
}

#[test]
fn the_built_in_scene_is_the_same_under_every_profile() {
    let plain = picture(&[]);
    assert_ne!(hue(&plain), ' ');
    for options in [&["unified"][..], &["rebar"], &["discrete"], &["noncoherent", "--bare"]] {
        let (output, picture) = view(&[], &[&["--memory"], options].concat());
        succeeded(output);
        assert!(picture.unwrap() == plain, "{options:?}");
    }
}

#[test]
fn obj_files_as_people_have_them() {
    let material = "newmtl a\nmap_Kd grün.png\n";
    let with = |name, obj: &str, material: &str| {
        picture(&[(name, obj.as_bytes()), ("my look.mtl", material.as_bytes()), ("grün.png", &green_png())])
    };
    let (clean, windows) =
        (with("a.obj", OBJ, material), |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(hue(&clean), 'g');
    assert!(with("Mój model.OBJ", &windows(OBJ), &windows(material)) == clean);
    assert!(with("a.obj", &OBJ.replace("1/1 2/1 3/1 4/1", "-4/-1 -3/-1 -2/-1 -1/-1"), material) == clean);
    for (files, missing) in [(1, "my look.mtl"), (2, "grün.png")] {
        let (output, picture) = view(&[("a.obj", OBJ.as_bytes()), ("my look.mtl", material.as_bytes())][..files], &[]);
        let warning = text(&succeeded(output).stderr);
        assert!(
            warning.starts_with("warning: ") && warning.contains(missing) && hue(&picture.unwrap()) != ' ',
            "{warning}"
        );
    }
}

#[test]
fn gltf_files_as_people_have_them() {
    let clean = picture(&[("a.gltf", &gltf(|_| {}))]);
    assert_eq!(hue(&clean), 'r');
    let outside = gltf(|it| it["buffers"][0]["uri"] = json!("my%20data.bin"));
    assert!(
        picture(&[
            ("É.GLTF", format!("\u{feff}{}", text(&outside).replace('\n', "\r\n")).as_bytes()),
            ("my data.bin", &buffer())
        ]) == clean
    );
    let sparse = gltf(|it| {
        it["accessors"][0].as_object_mut().unwrap().remove("bufferView");
        it["bufferViews"].as_array_mut().unwrap().push(json!({ "buffer": 0, "byteOffset": 12, "byteLength": 24 }));
        let last_two = json!({ "count": 2, "indices": { "bufferView": 1, "byteOffset": 1, "componentType": 5121 }, "values": { "bufferView": 2 } });
        (it["accessors"][0]["sparse"], it["accessors"][1]["count"]) = (last_two, json!(3));
    });
    assert!(
        picture(&[("a.gltf", &sparse)]) == picture(&[("a.gltf", &gltf(|it| it["accessors"][1]["count"] = json!(3)))])
    );
    let strip = gltf(|it| {
        it["meshes"][0]["primitives"][0] = json!({ "attributes": { "POSITION": 0 }, "material": 0, "mode": 5 })
    });
    let fan = gltf(|it| {
        (it["meshes"][0]["primitives"][0]["mode"], it["accessors"][1]["byteOffset"], it["accessors"][1]["count"]) =
            (json!(6), json!(6), json!(4))
    });
    let covered = |picture: &RgbaImage| picture.pixels().filter(|pixel| pixel[0] > 80).count();
    assert_eq!([strip, fan].map(|file| covered(&picture(&[("a.gltf", &file)]))), [covered(&clean); 2]);
    let textured = gltf(|it| {
        it["materials"][0]["pbrMetallicRoughness"] = json!({ "baseColorTexture": { "index": 0 } });
        (it["textures"], it["images"]) = (json!([{ "source": 0 }]), json!([{ "uri": "A.PNG" }]));
    });
    assert_eq!(hue(&picture(&[("a.gltf", &textured), ("A.PNG", &green_png())])), 'g');
}

#[test]
fn a_bad_file_gets_one_message_that_names_the_cause() {
    let cases: [(&str, Vec<u8>, &str); 12] = [
        ("a.fbx", b"x".into(), "opens .gltf, .glb and .obj"),
        ("a.obj", b"hello".into(), "nothing to draw"),
        ("a.obj", b"v 0 0 0\nf 1 2 3".into(), "out of bounds"),
        ("a.obj", b"v 0 0 nan\nf 1 1 1".into(), "not a number"),
        ("a.glb", b"glTF\x02\0\0\0\xff\0\0\0\x10\0".into(), "cut off"),
        ("a.gltf", gltf(|_| {})[..200].into(), "cut off"),
        ("a.gltf", gltf(|it| it["accessors"][1]["count"] = json!(11)), "index 9, which is out of range"),
        ("a.gltf", gltf(|it| it["accessors"][0]["count"] = json!(5)), "accessor 0 passes the end"),
        (
            "a.gltf",
            gltf(|it| it["extensionsRequired"] = json!(["KHR_draco_mesh_compression"])),
            "KHR_draco_mesh_compression",
        ),
        ("a.gltf", gltf(|it| it["buffers"][0]["uri"] = json!("gone.bin")), "gone.bin"),
        (
            "a.gltf",
            gltf(|it| (it["nodes"][0]["children"], it["scenes"]) = (json!([0]), json!([{ "nodes": [0] }]))),
            "cycle",
        ),
        ("a.gltf", gltf(|it| it["meshes"][0]["primitives"][0]["attributes"]["POSITION"] = json!(7)), "a.gltf: "),
    ];
    for (name, bytes, cause) in cases {
        refused(view(&[(name, &bytes)], &[]).0, cause);
    }
    refused(stevedore().args(["view", "nowhere.glb"]).output().unwrap(), "nowhere.glb: ");
}
