use std::io::Write;
use std::process::Output;

use crate::{refused, stevedore, succeeded, text};

const CALLS: &str = r#"{"api":"webgl2"}
{"call":"createBuffer","as":"é"}
{"call":"bindBuffer","args":["ARRAY_BUFFER","é"]}
{"call":"bufferData","args":["ARRAY_BUFFER",{"u16":[513,1027]},"STATIC_DRAW"]}
{"call":"bufferSubData","args":["ARRAY_BUFFER",2,{"zeros":4}]}
{"call":"getBufferSubData","args":["ARRAY_BUFFER",1,3]}
{"call":"pixels","args":[[0,63]]}
"#;
const ANSWERS: &str =
    "{}\n{}\n{}\n{\"error\":\"INVALID_VALUE\"}\n{\"result\":{\"hex\":\"020304\"}}\n{\"result\":[[0,0,0,255]]}\n";

fn replay(name: &str, bytes: impl AsRef<[u8]>, options: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    stevedore().args(["replay", "--validate"]).args(options).arg(folder.path().join(name)).output().unwrap()
}

#[test]
fn line_endings_marks_blank_lines_and_gzip_change_nothing() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CALLS.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{CALLS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts =
        [CALLS.trim().into(), format!("\u{feff}\r\n{}", CALLS.replace('\n', "\r\n \r\n")), CALLS.replace('\n', "\r")];
    for (name, bytes) in texts
        .map(|text| ("a.jsonl", text.into_bytes()))
        .into_iter()
        .chain([("a.jsonl", utf16), ("A.JSONL.GZ", gzip.finish().unwrap())])
    {
        assert_eq!(text(&succeeded(replay(name, bytes, &[])).stdout), ANSWERS);
    }
}

#[test]
fn a_malformed_line_is_named_by_its_number() {
    for (line, cause) in [
        (r#"{"call":"bindBuffer","#, "line 9: EOF"),
        (r#"{"call":"fly"}"#, "line 9: fly: this API has no such call"),
        (
            r#"{"call":"bindBuffer","args":["ARRAY_BUFFER","b"]}"#,
            "line 9: bindBuffer: no earlier call has made an object named \"b\"",
        ),
        (r#"{"call":"drawArrays","args":["POINTS",0]}"#, "argument 3 is missing"),
        (r#"{"call":"drawArrays","args":["POINTS",0,1e99]}"#, "argument 3: invalid type"),
        (r#"{"call":"bufferSubData","args":["ARRAY_BUFFER",0,{"any":99999999999}]}"#, "pass the limit of 512 MiB"),
        (r#"{"call":"pixels","args":[[64,0]]}"#, "outside the 64 by 64 target"),
    ] {
        let output = replay("a.jsonl", format!("{CALLS}\n{line}\n"), &[]);
        assert_eq!(text(&output.stdout), ANSWERS);
        refused(output, cause);
    }
    refused(replay("a.jsonl", "", &[]), "the file is empty");
    refused(replay("a.jsonl", vec![b'x'; 65 << 20], &[]), "line 1: it is longer than the limit");
}

#[test]
fn a_pointer_cannot_leave_its_buffer_or_outlive_its_lock() {
    let start = r#"{"api":"d3d9"}
        {"call":"CreateDevice","args":["HARDWARE"]}
        {"call":"CreateVertexBuffer","args":[8,[],[],"DEFAULT"],"as":"b"}
        {"call":"Lock","args":["b",4,0,[]],"as":"p"}"#;
    let write = r#"{"call":"write","args":["p",1,{"zeros":4}]}"#;
    refused(replay("a.jsonl", format!("{start}\n{write}"), &[]), "outside the pointer's buffer");
    for end in ["Unlock", "Release"] {
        refused(
            replay("a.jsonl", format!("{start}\n{{\"call\":\"{end}\",\"args\":[\"b\"]}}\n{write}"), &[]),
            "no longer locked",
        );
    }
}

#[test]
fn timing_prints_one_object() {
    let frame = r#"{"call":"useAttributes","args":[[3,"float"]]}
        {"call":"drawArrays","args":["TRIANGLES",0,3]}
        {"call":"endFrame"}
    "#;
    let output = succeeded(replay("a.jsonl", format!("{{\"api\":\"webgl2\"}}\n{}", frame.repeat(4)), &["--time"]));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&report["frames"], &report["cuts"], &report["waits"], &report["counters"]["draws"]], [3, 0, 0, 4]);
    assert!(
        ["reserved_bytes", "median_wall_ms", "worst_wall_ms", "median_cpu_ms", "worst_cpu_ms"]
            .iter()
            .all(|key| report[key].is_number())
    );
}
