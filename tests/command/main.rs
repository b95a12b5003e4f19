//! The `stevedore` command, as its users run it.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod replay;
mod view;
#[cfg(target_os = "linux")]
mod window;

use std::process::{Command, Output};

fn stevedore() -> Command {
    Command::new(env!("CARGO_BIN_EXE_stevedore"))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
fn succeeded(output: Output) -> Output {
    assert!(output.status.success(), "{}", text(&output.stderr));
    output
}

/// Fails unless the command gave one line that holds `cause`, and no panic.
#[track_caller]
fn refused(output: Output, cause: &str) {
    let message = text(&output.stderr);
    assert!(
        output.status.code() == Some(1) && message.contains(cause) && message.lines().count() == 1,
        "{:?}: {message}",
        output.status
    );
}

#[test]
fn info_says_where_each_pool_lands() {
    let report =
        text(&succeeded(stevedore().args(["info", "--validate", "--memory", "discrete"]).output().unwrap()).stdout);
    assert!(report.contains("HostVisible  heap 2") && report.contains("heap 2    device    256 MiB"), "{report}");
}

#[test]
fn no_driver_is_one_clear_message() {
    let none = [("VK_ICD_FILENAMES", "/nonexistent.json"), ("VK_DRIVER_FILES", "/nonexistent.json")];
    refused(stevedore().arg("info").envs(none).output().unwrap(), "no Vulkan 1.2 driver");
}
