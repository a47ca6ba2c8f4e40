//! The flags that ask what if, and the changes that they make to the baseline.

use std::path::PathBuf;

use allotter::Ratio;
use allotter::trace::Setting;
use anyhow::Result;

use crate::input::{parse_factor, parse_stand_in};
use crate::output;
use crate::study::{Change, Growth, Scenario, StandIn, Target, Workload};

const MOST_SCENARIOS: usize = 64;

/// By default, the repeats of a scenario play about so many jobs between them, within these bounds.
const REPEATED_JOBS: u64 = 200_000;
const FEWEST_REPEATS: u32 = 2;
const MOST_REPEATS: u32 = 20;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What if (each is shown beside the baseline)")]
pub(super) struct WhatIf {
    /// Multiply the machine (1.25), or add or remove nodes (+20, -5), keeping their mix. A list makes a sweep.
    #[arg(long, value_name = "FACTOR", value_parser = parse_growth, value_delimiter = ',', allow_hyphen_values = true)]
    pub(super) scale_nodes: Vec<Growth>,

    /// Make jobs arrive so many times as fast. A list makes a sweep.
    #[arg(long, value_name = "FACTOR", value_parser = parse_factor, value_delimiter = ',')]
    pub(super) scale_load: Vec<Ratio>,

    /// Add the nodes in this file, in any format that --nodes reads.
    #[arg(long, value_name = "FILE", requires = "trace")]
    pub(super) add_nodes: Option<PathBuf>,

    /// Let a new GPU model serve the jobs that asked for an old one, so many times as fast: h100=a100:1.8.
    #[arg(long, value_name = "NEW=OLD:SPEED", value_parser = parse_stand_in, value_delimiter = ',', requires = "trace")]
    pub(super) stand_in: Vec<StandIn>,

    /// Find the smallest machine, or the fewest copies of --add-nodes, on which a wait is at most so long: p90=1h.
    /// It may be mean, p50, p90, p99 or max.
    #[arg(long, value_name = "WAIT=DURATION")]
    pub(super) size_for: Option<Target>,

    /// Change a setting of a site's export: `bf_window=2880`, `qos.high.MaxTRESPU=gres/gpu=8`, `partition.gpu.MaxTime=12:00:00`.
    /// Naming a key several times makes a sweep.
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) set: Vec<Setting>,

    /// Infer outages, caps and holds from the recorded waits, as a what-if does by default.
    #[arg(long, conflicts_with = "no_calibrate")]
    pub(super) calibrate: bool,

    /// Infer nothing: play only what the files say.
    #[arg(long)]
    pub(super) no_calibrate: bool,

    /// How often to play each what-if again with run times moved by up to 2%, for its range [default: 20, falling to 2 as the log grows].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1000))]
    pub(super) repeats: Option<u32>,
}

impl WhatIf {
    pub(super) fn check(&self) -> Result<()> {
        if self.size_for.is_some() && self.add_nodes.is_none() && !self.scale_nodes.is_empty() {
            return Err(output::usage(
                "--size-for finds the value of --scale-nodes; give one of them, as in --size-for p90=1h",
            ));
        }
        if self.steps() > MOST_SCENARIOS {
            return Err(output::usage(format!("a sweep has at most {MOST_SCENARIOS} steps")));
        }
        let sizes = self
            .scale_nodes
            .iter()
            .map(|growth| if let Growth::Times(factor) = *growth { factor } else { Ratio::ZERO })
            .collect();
        for (flag, factors) in [("--scale-nodes", &sizes), ("--scale-load", &self.scale_load)] {
            if let [first, second] = **factors
                && first == Ratio::ONE
                && second.denominator() == 1
                && second.numerator() >= 5
            {
                let second = second.numerator();
                output::warn(&format!(
                    "{flag} 1,{second} is a sweep of two steps; for a fraction, write 1.{second}"
                ));
            }
        }
        Ok(())
    }

    /// How many what-ifs the sweep has; 1 with none.
    pub(super) fn steps(&self) -> usize {
        let lengths = [self.scale_nodes.len(), self.scale_load.len()].into_iter();
        let lengths = lengths.chain(self.values_by_key().into_iter().map(|values| values.len()));
        lengths.fold(1, |steps, length| steps.saturating_mul(length.max(1)))
    }

    /// Each way to take one value of every key that is set.
    pub(super) fn steps_of_settings(&self) -> Vec<Vec<Setting>> {
        let mut steps = Vec::from_iter((!self.set.is_empty()).then(Vec::new));
        for values in self.values_by_key() {
            let with_each = |step: &Vec<Setting>| {
                values
                    .iter()
                    .map(|&value| [&step[..], std::slice::from_ref(value)].concat())
                    .collect::<Vec<_>>()
            };
            steps = steps.iter().flat_map(with_each).collect();
        }
        steps
    }

    fn values_by_key(&self) -> Vec<Vec<&Setting>> {
        let mut keys = Vec::<Vec<&Setting>>::new();
        for setting in &self.set {
            match keys.iter_mut().find(|values| values[0].key() == setting.key()) {
                Some(values) if values.contains(&setting) => {}
                Some(values) => values.push(setting),
                None => keys.push(vec![setting]),
            }
        }
        keys
    }

    pub(super) fn repeats(&self, workload: &Workload) -> u32 {
        let affordable = u32::try_from(REPEATED_JOBS / workload.source.length().max(1));
        self.repeats.unwrap_or(affordable.unwrap_or(u32::MAX).clamp(FEWEST_REPEATS, MOST_REPEATS))
    }

    /// The baseline, the same without the rules that no job needs, and each what-if. The tenants, and the reservations that no job names, are the what-if only if nothing else is.
    pub(super) fn changes(&self, workload: &Workload) -> Result<(Change, Change, Vec<Change>)> {
        self.scale_nodes.iter().try_for_each(|&growth| check_growth(growth, workload))?;
        let has_reservations = workload.reservations.is_some();
        let rules = Change {
            has_reservations,
            has_tenants: workload.tenants.is_some(),
            ..Change::default()
        };
        let needed =
            Change { has_reservations: workload.needs_reservations(), ..Change::default() };
        let (copies, has_stand_ins) = (self.add_nodes.is_some().into(), !self.stand_in.is_empty());
        let mut changes = Vec::new();
        for settings in each(&(0..workload.settings.len()).collect::<Vec<_>>()) {
            for load in each(&self.scale_load) {
                let change =
                    |growth| Change { growth, load, copies, settings, has_stand_ins, ..rules };
                changes.extend(each(&self.scale_nodes).map(change));
            }
        }
        Ok(match (changes == [rules] && self.size_for.is_none(), rules == needed) {
            (true, true) => (rules, needed, Vec::new()),
            (true, false) => (needed, needed, changes),
            (false, _) => (rules, needed, changes),
        })
    }
}

fn check_growth(growth: Growth, workload: &Workload) -> Result<()> {
    let cause = match growth {
        Growth::Nodes(_) if workload.is_pooled() => {
            "this machine is one pool, so --scale-nodes takes a factor; or give --nodes".to_owned()
        }
        _ if !Scenario::is_rounded_away(workload, growth) => return Ok(()),
        Growth::Nodes(more) => {
            format!("--scale-nodes {more:+} rounds to no change in this mix of nodes")
        }
        Growth::Times(factor) => {
            let hint = if workload.is_pooled() { "" } else { ", or a number of nodes such as +1" };
            format!(
                "--scale-nodes {} rounds to no change; give a factor further from 1{hint}",
                factor.to_f64()
            )
        }
    };
    Err(output::usage(cause))
}

/// Each value of a flag, or `None` once.
fn each<T: Copy>(values: &[T]) -> impl Iterator<Item = Option<T>> {
    values.iter().copied().map(Some).chain(values.is_empty().then_some(None))
}

fn parse_growth(text: &str) -> Result<Growth, String> {
    if text.trim_start().starts_with(['+', '-']) {
        let nodes = text.trim().parse();
        return nodes
            .map(Growth::Nodes)
            .map_err(|_| "a sign goes with a whole number of nodes".into());
    }
    parse_factor(text).map(Growth::Times)
}
