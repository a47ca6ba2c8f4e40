//! `scontrol show config`.

use hashbrown::HashMap;
use resource_types::Dialect::Slurm;
use resource_types::{Span, Time};

use super::folder::File;
use super::{Unmodelled, tres};
use crate::sim::slurm::Multifactor;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::text::decode;
use crate::trace::text::rows::Cell;
use crate::trace::text::time::TimeParser;

/// Settings that affect scheduling, each with the values at which it does not.
const UNMODELLED: [(&str, &str); 9] = [
    ("SelectType", "select/cons_tres select/cons_res"),
    ("PreemptType", "preempt/none"),
    ("OverTimeLimit", "0"),
    ("ResvOverRun", "0"),
    ("PriorityUsageResetPeriod", ""),
    ("PrioritySiteFactorPlugin", "site_factor/none"),
    ("TopologyPlugin", "topology/none topology/default topology/flat"),
    ("Licenses", ""),
    ("SuspendProgram", ""),
];

/// `SchedulerParameters` that only say how the controller spends its time, or what it takes in.
const HARMLESS: &str = "bf_continue bf_yield_interval bf_yield_sleep bf_yield_rpc_cnt max_rpc_cnt max_script_size \
    max_array_tasks max_depend_depth kill_invalid_depend nohold_on_prolog_fail enable_user_top ignore_numa bf_node_space_size";

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are Slurm's own switches")]
pub(super) struct Config {
    pub(super) multifactor: Multifactor,
    /// From the Unix epoch.
    pub(super) boot: Option<Time>,
    pub(super) depth: u32,
    pub(super) array_depth: u32,
    pub(super) window: Span,
    pub(super) enforces_limits: bool,
    pub(super) counts_memory: bool,
    /// Whether priorities count over the largest of their kind.
    pub(super) normalises_partitions: bool,
    pub(super) normalises_qos: bool,
}

impl Default for Config {
    fn default() -> Self {
        let week = Span::from_hours(7 * 24);
        Self {
            multifactor: Multifactor {
                max_age: week,
                half_life: week,
                period: Span::from_mins(5),
                ..Multifactor::default()
            },
            boot: None,
            depth: 500,
            array_depth: 20,
            window: Span::DAY,
            enforces_limits: true,
            counts_memory: true,
            normalises_partitions: true,
            normalises_qos: true,
        }
    }
}

struct Reading<'a> {
    config: Config,
    times: TimeParser,
    unmodelled: &'a mut Unmodelled,
    /// The `SchedulerParameters` for time that passes unseen, in seconds.
    delays: HashMap<&'static str, u32>,
    is_multifactor: bool,
    backfills: bool,
}

pub(super) fn read(file: &mut File<'_>) -> Result<Config, ReadError> {
    let delays = [("bf_interval", 30), ("bf_resolution", 60)].into_iter().collect();
    let mut reading = Reading {
        config: Config::default(),
        times: file.time_parser(),
        unmodelled: file.unmodelled,
        delays,
        is_multifactor: true,
        backfills: true,
    };
    let mut is_known = false;
    while let Some(line) = file.lines.next()? {
        let text = decode::text(line.bytes);
        let Some((key, value)) = text.split_once('=').filter(|_| !text.starts_with('#')) else {
            continue;
        };
        let value = Cell::keyed(key.trim(), value.trim());
        is_known |= key.trim().eq_ignore_ascii_case("SchedulerType");
        if !value.text.is_empty() && !value.is_unknown()
            || key.trim().eq_ignore_ascii_case("AccountingStorageEnforce")
        {
            file.remarks.skip_or_fail(line.number, reading.set(key.trim(), value))?;
        }
    }
    if !is_known {
        let cause =
            "there is no SchedulerType; export all that scontrol show config prints".to_owned();
        return Err(ReadError::Malformed { line: 1, cause });
    }
    let Reading { mut config, unmodelled, delays, .. } = reading;
    if !reading.is_multifactor {
        config.multifactor = Config::default().multifactor;
    }
    if reading.backfills {
        unmodelled.extend(
            delays
                .iter()
                .filter(|&(_, &seconds)| seconds > 1)
                .map(|(name, seconds)| format!("{name}={seconds}")),
        );
    } else {
        config.depth = 1;
        unmodelled.insert("scheduling without backfill where partitions overlap".into());
    }
    Ok(config)
}

impl Reading<'_> {
    fn set(&mut self, key: &str, value: Cell<'_>) -> Result<(), BadRow> {
        let words = || value.text.split(',').map(|word| value.part(word.trim()));
        let span = || value.span(Slurm, Span::MINUTE);
        let (config, lower) = (&mut self.config, value.text.to_ascii_lowercase());
        let multifactor = &mut config.multifactor;
        match &*key.to_ascii_lowercase() {
            "boot_time" => config.boot = Some(value.time(&mut self.times)?.early),
            "accountingstorageenforce" => {
                config.enforces_limits = words().any(|word| word.is_any_of("limits safe all"));
            }
            "selecttypeparameters" => {
                config.counts_memory = lower.contains("memory");
                self.name_all(key, words().filter(|word| word.is_any_of("cr_lln cr_pack_nodes")));
            }
            // The other modes matter only with a `PreemptType`.
            "preemptmode" => self.name_all(key, words().filter(|word| word.is_any_of("gang"))),
            "schedulertype" => self.backfills = lower != "sched/builtin",
            "schedulerparameters" => words().try_for_each(|word| self.set_parameter(word))?,
            "prioritytype" => self.is_multifactor = lower != "priority/basic",
            "priorityweightage" => multifactor.age = tres::factor(value)?,
            "priorityweightfairshare" => multifactor.fair_share = tres::factor(value)?,
            "priorityweightjobsize" => multifactor.size = tres::factor(value)?,
            "priorityweightpartition" => multifactor.partition = tres::factor(value)?,
            "priorityweightqos" => multifactor.qos = tres::factor(value)?,
            "priorityweightassoc" if tres::factor(value)? > 0.0 => self.name_all(key, [value]),
            "priorityweighttres" => {
                for (kind, weight) in tres::items(value)? {
                    match kind {
                        Ok(kind) => multifactor.tres[kind] = tres::factor(weight)?,
                        Err(other) => drop(self.unmodelled.insert(format!("{key} {other:.40}"))),
                    }
                }
            }
            "prioritymaxage" => multifactor.max_age = span()?,
            "prioritydecayhalflife" => multifactor.half_life = span()?,
            "prioritycalcperiod" => {
                multifactor.period = Some(span()?)
                    .filter(|&period| period >= Span::MINUTE)
                    .ok_or_else(|| value.error("is under a minute"))?;
            }
            "priorityfavorsmall" => multifactor.favors_small = value.is_any_of("yes true 1"),
            "priorityflags" => words().for_each(|flag| self.set_flag(flag)),
            _ => {
                let value = value.part(value.text.split(' ').next().unwrap_or_default());
                let is_in_force = |&(name, idle): &(&str, &str)| {
                    name.eq_ignore_ascii_case(key) && !value.is_any_of(idle)
                };
                self.name_all(key, UNMODELLED.iter().any(is_in_force).then_some(value));
            }
        }
        Ok(())
    }

    fn set_flag(&mut self, flag: Cell<'_>) {
        let config = &mut self.config;
        config.multifactor.is_size_relative_to_time |= flag.is_any_of("small_relative_to_time");
        config.normalises_partitions &= !flag.is_any_of("no_normal_part no_normal_all");
        config.normalises_qos &= !flag.is_any_of("no_normal_qos no_normal_all");
        // The log's `billing` already reflects `MAX_TRES`.
        let modelled = "small_relative_to_time no_normal_part no_normal_qos fair_tree max_tres max_tres_gres calculate_running";
        self.name_all("PriorityFlags", (!flag.is_any_of(modelled)).then_some(flag));
    }

    fn set_parameter(&mut self, parameter: Cell<'_>) -> Result<(), BadRow> {
        let (name, value) = parameter.text.split_once('=').unwrap_or((parameter.text, ""));
        let (name, value) = (name.to_ascii_lowercase(), parameter.part(value));
        let number = || value.count(Slurm, u32::MAX);
        match &*name {
            "bf_max_job_test" => self.config.depth = number()?.max(1),
            "bf_max_job_array_resv" => self.config.array_depth = number()?,
            "bf_window" => self.config.window = Span::from_mins(number()?),
            "bf_interval" if value.text == "-1" => self.backfills = false,
            "sched_interval" | "batch_sched_delay" | "sched_min_interval"
                if value.is_any_of("0 1") => {}
            _ if let Some(delay) = self.delays.get_mut(&*name) => *delay = number()?,
            _ if HARMLESS.split(' ').any(|harmless| harmless == name) => {}
            _ => drop(self.unmodelled.insert(format!("{:.60}", parameter.text))),
        }
        Ok(())
    }

    fn name_all<'a>(&mut self, key: &str, values: impl IntoIterator<Item = Cell<'a>>) {
        self.unmodelled.extend(values.into_iter().map(|value| format!("{key}={:.40}", value.text)));
    }
}
