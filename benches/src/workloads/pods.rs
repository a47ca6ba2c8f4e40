//! The default pods of openb in about 1,100 shapes, on copies of its nodes.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::random::Random;
use crate::inputs::trace;

pub(super) fn write(copies: u32, folder: &Path) -> Result<()> {
    let pods = fs::read_to_string(trace("openb/openb_pod_list_default.csv")?)?;
    let nodes = fs::read_to_string(trace("openb/openb_node_list_gpu_node.csv")?)?;
    fs::write(folder.join("jobs.csv"), varied(&pods)?)?;
    Ok(fs::write(folder.join("nodes.csv"), copied(&nodes, copies)?)?)
}

/// Adds a little CPU and memory to most pods, which makes up to sixteen shapes of each.
fn varied(pods: &str) -> Result<String> {
    let (heading, rows) = pods.split_once('\n').context("there are no pods")?;
    let (mut text, mut random) = (format!("{heading}\n"), Random::new());
    for row in rows.lines() {
        let [name, cpu_milli, memory_mib, rest] = row.splitn(4, ',').collect::<Vec<_>>()[..] else {
            bail!("{row:?} is not a pod");
        };
        let cpu_milli = cpu_milli.parse::<u32>()? + 10 * random.within(0..=3);
        let memory_mib = memory_mib.parse::<u32>()? + random.within(0..=3);
        writeln!(text, "{name},{cpu_milli},{memory_mib},{rest}")?;
    }
    Ok(text)
}

fn copied(nodes: &str, copies: u32) -> Result<String> {
    let (heading, rows) = nodes.split_once('\n').context("there are no nodes")?;
    let mut text = format!("{heading}\n");
    for copy in 0..copies {
        for row in rows.lines() {
            let (name, rest) =
                row.split_once(',').with_context(|| format!("{row:?} is not a node"))?;
            writeln!(text, "{name}-{copy},{rest}")?;
        }
    }
    Ok(text)
}
