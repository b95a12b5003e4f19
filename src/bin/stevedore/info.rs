//! `stevedore info`

use std::io::Write;

use anyhow::Result;

use crate::Launcher;

pub fn run(launcher: &mut Launcher) -> Result<()> {
    let mut manager = launcher.headless([1, 1], false)?;
    let (report, name, mut out) = (manager.report(), manager.engine().gpu().name(), std::io::stdout().lock());
    let info = manager.device_info();
    // SAFETY: the handles are live.
    let memory = unsafe { info.instance.get_physical_device_memory_properties(info.physical) };
    writeln!(out, "device    {name}")?;
    writeln!(out, "features  {}\n", Vec::from_iter(info.features.iter_names().map(|(name, _)| name)).join(" "))?;
    for (index, heap) in report.heaps.iter().enumerate() {
        let kind = if heap.device_local { "device" } else { "host" };
        writeln!(out, "heap {index}    {kind:6} {:6} MiB, budget {:6} MiB", heap.size >> 20, heap.budget >> 20)?;
    }
    writeln!(out)?;
    for pool in &report.pools {
        let place = pool.memory_types.split_first().map_or("ordinary RAM".into(), |(best, others)| {
            let kind = memory.memory_types[*best as usize];
            let fallback = if others.is_empty() { String::new() } else { format!(", then types {others:?}") };
            format!("heap {}, type {best} ({:?}){fallback}", kind.heap_index, kind.property_flags)
        });
        writeln!(out, "{:12} {place}", format!("{:?}", pool.pool))?;
    }
    Ok(())
}
