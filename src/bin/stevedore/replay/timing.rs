//! `stevedore replay --time`

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use cpu_time::ThreadTime;
use serde_json::{Value, json};

use super::Line;
use super::player::{Failure, Player};

/// Everything up to the first `endFrame` is set-up. Times are in milliseconds.
pub fn measure<P: Player>(player: &mut P, lines: &[Line<P>]) -> Result<Value> {
    let (mut walls, mut cpus) = (Vec::new(), Vec::new());
    let frames = Vec::from_iter(lines.split_inclusive(|line| line.call == "endFrame"));
    for frame in &frames {
        let (wall, cpu) = (Instant::now(), ThreadTime::now());
        for line in *frame {
            match (line.step)(player) {
                Ok(_) => {}
                Err(Failure::Refused(error)) => {
                    return Err(line.blame(anyhow!("a timed call must succeed, and this gave {error}")));
                }
                Err(Failure::Fatal(error)) => return Err(line.blame(error)),
            }
        }
        cpus.push(cpu.elapsed().as_secs_f64() * 1e3);
        walls.push(wall.elapsed().as_secs_f64() * 1e3);
    }
    let ended = lines.iter().filter(|line| line.call == "endFrame").count();
    ensure!(ended >= 2, "there is no frame to time: the first endFrame ends the set-up");
    let summary = |times: &[f64]| {
        let mut frames = times[1..ended].to_vec();
        frames.sort_by(f64::total_cmp);
        [times[0], frames[frames.len() / 2], frames[frames.len() - 1]].map(|time| (time * 1e4).round() / 1e4)
    };
    let ([setup_wall, median_wall, worst_wall], [setup_cpu, median_cpu, worst_cpu]) = (summary(&walls), summary(&cpus));
    let report = player.manager()?.report();
    Ok(json!({
        "frames": ended - 1, "cuts": report.counters.cuts, "waits": report.counters.waits, "reserved_bytes": report.peak_reserved,
        "setup_wall_ms": setup_wall, "median_wall_ms": median_wall, "worst_wall_ms": worst_wall,
        "setup_cpu_ms": setup_cpu, "median_cpu_ms": median_cpu, "worst_cpu_ms": worst_cpu,
        "counters": report.counters, "advice": report.advice,
    }))
}
