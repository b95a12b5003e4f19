//! A real window, on an X server of the test's own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::{refused, stevedore, succeeded, text};

const SCREEN: [usize; 2] = [1100, 800];

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

struct Display {
    _server: Running,
    name: String,
    folder: tempfile::TempDir,
}

impl Display {
    fn start() -> Self {
        let (folder, screen) = (tempfile::tempdir().unwrap(), format!("{}x{}x24", SCREEN[0], SCREEN[1]));
        let mut command = Command::new("Xvfb");
        command
            .args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", &screen, "-fbdir"])
            .arg(folder.path());
        let (mut server, mut number) = (
            Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("Xvfb is installed")),
            String::new(),
        );
        BufReader::new(server.0.stdout.take().unwrap()).read_line(&mut number).unwrap();
        Self { _server: server, name: format!(":{}", number.trim()), folder }
    }

    fn viewer(&self) -> Command {
        let mut command = stevedore();
        command
            .args(["view", "--validate", "--memory", "discrete"])
            .env("DISPLAY", &self.name)
            .env_remove("WAYLAND_DISPLAY");
        command
    }

    fn xdotool(&self, words: &str) -> String {
        text(
            &succeeded(Command::new("xdotool").args(words.split(' ')).env("DISPLAY", &self.name).output().unwrap())
                .stdout,
        )
    }

    /// Waits until the screen's pixel has the viewer's background colour, or no longer has it.
    #[track_caller]
    fn wait_for_background(&self, [x, y]: [usize; 2], wanted: bool) {
        let start = Instant::now();
        loop {
            // The file ends with the pixels, as blue, green, red and a spare byte.
            let dump = std::fs::read(self.folder.path().join("Xvfb_screen0")).unwrap();
            if (dump[dump.len() - 4 * (SCREEN[0] * (SCREEN[1] - y) - x)..][..3] == [38, 32, 28]) == wanted {
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "the screen never changed at {x}, {y}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

#[test]
fn it_presents_its_frames_and_exits() {
    let display = Display::start();
    assert_eq!(text(&succeeded(display.viewer().args(["--frames", "5"]).output().unwrap()).stderr), "");
    refused(display.viewer().env_remove("DISPLAY").output().unwrap(), "there is no display");
}

#[test]
fn it_survives_resizing_and_hiding_and_shows_the_inspector_on_a_key() {
    let display = Display::start();
    let mut viewer = Running(display.viewer().spawn().unwrap());
    display.wait_for_background([1000, 700], true);
    let window = display.xdotool("search --name stevedore").trim().to_owned();
    display.xdotool(&format!("windowsize {window} 1 1 sleep 0.2 windowunmap {window} sleep 0.2 windowmap {window} windowsize {window} 1100 800"));
    display.wait_for_background([1090, 790], true);
    display.xdotool(&format!("windowfocus --sync {window} sleep 0.2 key i"));
    display.wait_for_background([30, 60], false);
    display.xdotool("key i");
    display.wait_for_background([30, 60], true);
    display.xdotool("key Escape");
    assert!(viewer.0.wait().unwrap().success());
}
