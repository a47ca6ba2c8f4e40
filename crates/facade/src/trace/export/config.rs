//! `scontrol show config`.

use resource_types::Dialect::Slurm;
use resource_types::{Span, Time};

use super::folder::File;
use super::setting::{Edits, Scope, Setting};
use super::{Unmodelled, tres};
use crate::sim::slurm::{AsVictim, Mode, Multifactor, PreemptBy, Preemption};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::slurm::amounts::licence_list;
use crate::trace::text::decode;
use crate::trace::text::rows::Cell;
use crate::trace::text::time::TimeParser;

/// Settings that affect scheduling, each with its default and the other values at which it does not.
const UNMODELLED: [(&str, &str); 11] = [
    ("SelectType", "select/cons_tres select/cons_res"),
    ("OverTimeLimit", "0"),
    ("ResvOverRun", "0"),
    ("CompleteWait", "0"),
    ("PriorityUsageResetPeriod", ""),
    ("PrioritySiteFactorPlugin", "site_factor/none"),
    ("TopologyPlugin", "topology/none topology/default topology/flat"),
    ("MCSPlugin", "mcs/none"),
    ("NodeFeaturesPlugins", ""),
    ("BurstBufferType", ""),
    ("SuspendProgram", ""),
];

/// The same for those that matter only with preemption.
const UNMODELLED_PREEMPTION: [(&str, &str); 2] =
    [("PreemptExemptTime", "00:00:00"), ("PreemptParameters", "send_user_signal")];

/// `SchedulerParameters` that only say how the controller spends its time, or what it takes in.
const HARMLESS: &str = "bf_continue bf_yield_interval bf_yield_sleep bf_yield_rpc_cnt max_rpc_cnt max_script_size max_submit_line_size \
    max_array_tasks max_depend_depth kill_invalid_depend nohold_on_prolog_fail enable_user_top ignore_numa bf_node_space_size \
    build_queue_timeout enable_hetjob_steps disable_hetjob_steps salloc_wait_nodes sbatch_wait_nodes step_retry_count step_retry_time \
    bf_one_resv_per_job";

/// Other `SchedulerParameters` at their defaults, or so low that no time passes unseen.
const IDLE_PARAMETERS: &str = "bf_interval=30 bf_interval=1 bf_resolution=60 bf_resolution=1 bf_max_time=30 sched_interval=60 \
    sched_interval=1 sched_interval=0 batch_sched_delay=3 batch_sched_delay=1 batch_sched_delay=0 sched_min_interval=2 sched_min_interval=1 \
    sched_min_interval=0 default_queue_depth=100 max_sched_time=2 max_switch_wait=300 bb_array_stage_cnt=10 correspond_after_task_cnt=10 \
    bf_job_part_count_reserve=0 bf_max_job_assoc=0 bf_max_job_part=0 bf_max_job_start=0 bf_max_job_user_part=0 bf_min_age_reserve=0 \
    bf_min_prio_reserve=0 partition_job_depth=0 sched_max_job_start=0 delay_boot=0";

/// `BOOT_TIME` is cut to the second, and the controller's timers begin only once it has read its state.
const START_UP: Span = Span::SECOND;

/// The default of `cred_expire`, for which a requeued job must wait.
const CREDENTIAL_LIFE: Span = Span::from_secs(120);

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are Slurm's own switches")]
pub(super) struct Config {
    pub(super) multifactor: Multifactor,
    /// When the controller's timers began, from the Unix epoch.
    pub(super) boot: Option<Time>,
    pub(super) depth: u32,
    pub(super) user_depth: Option<u32>,
    pub(super) array_depth: u32,
    pub(super) window: Span,
    pub(super) preemption: Preemption,
    /// The site's own `PreemptMode`, if a what-if sets another. `scontrol` shows it for the partitions that have none of their own.
    pub(super) replaced_mode: Option<String>,
    pub(super) licences: Vec<(String, u64)>,
    /// Whether `PrivateData` hides other users' jobs.
    pub(super) hides_jobs: bool,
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
            user_depth: None,
            array_depth: 20,
            window: Span::DAY,
            preemption: Preemption { requeues: true, ..Preemption::default() },
            replaced_mode: None,
            licences: Vec::new(),
            hides_jobs: false,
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
    /// What is not modelled if the site preempts.
    unmodelled_preemption: Unmodelled,
    /// `requeue_delay`, which goes before `cred_expire`.
    requeue_delay: Option<Span>,
    credential_life: Span,
    is_multifactor: bool,
    backfills: bool,
}

pub(super) fn read(file: &mut File<'_>) -> Result<Config, ReadError> {
    let mut reading = Reading {
        config: Config::default(),
        times: file.time_parser(),
        unmodelled: file.unmodelled,
        unmodelled_preemption: Unmodelled::new(),
        requeue_delay: None,
        credential_life: CREDENTIAL_LIFE,
        is_multifactor: true,
        backfills: true,
    };
    let (mut is_known, edits) = (false, Edits::new(file.settings, Scope::Site, ""));
    while let Some(line) = file.lines.next()? {
        let text = decode::text(line.bytes);
        let Some((key, value)) = text.split_once('=').filter(|_| !text.starts_with('#')) else {
            continue;
        };
        let value = Cell::keyed(key.trim(), value.trim());
        is_known |= key.trim().eq_ignore_ascii_case("SchedulerType");
        if let Some(setting) = edits.get(key.trim()) {
            if setting.field == "PreemptMode" {
                reading.config.replaced_mode = Some(value.text.to_owned());
            }
        } else if is_given(key.trim(), value) {
            file.remarks.skip_or_fail(line.number, reading.set(key.trim(), value))?;
        }
    }
    if !is_known {
        let cause =
            "there is no SchedulerType; export all that scontrol show config prints".to_owned();
        return Err(ReadError::Malformed { line: 1, cause });
    }
    for setting in edits.iter().chain(Edits::new(file.settings, Scope::Scheduler, "").iter()) {
        file.remarks.skip_or_fail(1, reading.change(setting))?;
    }
    let Reading { mut config, unmodelled, unmodelled_preemption, .. } = reading;
    if !reading.is_multifactor {
        config.multifactor = Multifactor { is_basic: true, ..Config::default().multifactor };
    }
    if !reading.backfills {
        (config.depth, config.user_depth) = (1, None);
    }
    if config.preemption.by.is_some() {
        unmodelled.extend(unmodelled_preemption);
        config.preemption.requeue_delay =
            reading.requeue_delay.unwrap_or(reading.credential_life) + Span::SECOND;
    } else {
        config.preemption = Preemption::default();
    }
    Ok(config)
}

/// A value that is empty, or the like of `none`, leaves most settings at their defaults.
fn is_given(key: &str, value: Cell<'_>) -> bool {
    !value.text.is_empty() && !value.is_unknown()
        || key.eq_ignore_ascii_case("AccountingStorageEnforce")
}

/// From the `PreemptMode` and `GraceTime` of a QOS or partition. `owner` begins the name of a setting that is not modelled.
pub(super) fn as_victim(
    mode: Option<Cell<'_>>,
    grace: Option<Cell<'_>>,
    owner: &str,
    unmodelled: &mut Unmodelled,
) -> Result<AsVictim, BadRow> {
    Ok(AsVictim {
        mode: mode.and_then(|cell| preempt_mode(cell, owner, unmodelled)),
        grace: grace.map_or(Ok(Span::ZERO), |cell| cell.span(Slurm, Span::SECOND))?,
    })
}

/// `None` if it leaves the mode to the site. A job that would be suspended is not preempted. `owner` begins the name of the setting.
fn preempt_mode(list: Cell<'_>, owner: &str, unmodelled: &mut Unmodelled) -> Option<Mode> {
    let others = ["SUSPEND", "WITHIN", "PRIORITY"].into_iter().filter(|word| list.lists(word));
    unmodelled.extend(others.map(|word| format!("{owner}PreemptMode={word}")));
    let modes = [
        ("requeue", Mode::Requeue),
        ("cancel", Mode::Cancel),
        ("off", Mode::Off),
        ("suspend", Mode::Off),
    ];
    modes.into_iter().find(|(word, _)| list.lists(word)).map(|(_, mode)| mode)
}

impl Reading<'_> {
    /// Takes in a what-if's setting, which must be modelled.
    fn change(&mut self, setting: &Setting) -> Result<(), BadRow> {
        let (value, before) = (setting.cell(), self.unmodelled.len());
        if setting.scope == Scope::Scheduler {
            self.set_parameter(value.part(&setting.to_string()))?;
        } else if is_given(setting.field, value) {
            self.set(setting.field, value)?;
        }
        if self.unmodelled.len() > before { Err(value.error("is not modelled")) } else { Ok(()) }
    }

    fn set(&mut self, key: &str, value: Cell<'_>) -> Result<(), BadRow> {
        let words = || value.text.split(',').map(|word| value.part(word.trim()));
        let span = || value.span(Slurm, Span::MINUTE);
        let (config, lower) = (&mut self.config, value.text.to_ascii_lowercase());
        let multifactor = &mut config.multifactor;
        match &*key.to_ascii_lowercase() {
            "boot_time" => {
                config.boot = Some(value.time(&mut self.times)?.early.saturating_add(START_UP));
            }
            "accountingstorageenforce" => {
                config.enforces_limits = words().any(|word| word.is_any_of("limits safe all"));
            }
            "selecttypeparameters" => {
                config.counts_memory = lower.contains("memory");
                self.name_all(key, words().filter(|word| word.is_any_of("cr_lln cr_pack_nodes")));
            }
            "preempttype" => match &*lower {
                "preempt/qos" => config.preemption.by = Some(PreemptBy::Qos),
                "preempt/partition_prio" => config.preemption.by = Some(PreemptBy::Partition),
                _ => self.name_all(key, (lower != "preempt/none").then_some(value)),
            },
            "preemptmode" => {
                config.preemption.mode =
                    preempt_mode(value, "", &mut self.unmodelled_preemption).unwrap_or_default();
                self.name_all(key, words().filter(|word| word.is_any_of("gang")));
            }
            "jobrequeue" => config.preemption.requeues = !value.is_any_of("0 no"),
            "authinfo" => {
                if let Some(life) = words().find_map(|word| word.text.strip_prefix("cred_expire="))
                {
                    self.credential_life = value.part(life).span(Slurm, Span::SECOND)?;
                }
            }
            "licenses" => config
                .licences
                .extend(licence_list(value.text).map(|(name, count)| (name.to_owned(), count))),
            "privatedata" => config.hides_jobs = value.lists("jobs"),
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
                        Ok(kind) => multifactor.tres.push((kind, tres::weight(weight)?)),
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
                let with_preemption = UNMODELLED_PREEMPTION.iter().any(is_in_force);
                self.unmodelled_preemption
                    .extend(with_preemption.then(|| format!("{key}={:.40}", value.text)));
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
            "bf_max_job_user" => {
                self.config.user_depth = Some(number()?).filter(|&depth| depth > 0);
            }
            "requeue_delay" => self.requeue_delay = Some(Span::from_secs(number()?)),
            "bf_max_job_array_resv" => self.config.array_depth = number()?,
            "bf_window" => self.config.window = Span::from_mins(number()?),
            "bf_interval" if value.text == "-1" => self.backfills = false,
            _ if parameter.is_any_of(IDLE_PARAMETERS)
                || parameter.part(&name).is_any_of(HARMLESS) => {}
            _ => drop(self.unmodelled.insert(format!("{:.60}", parameter.text))),
        }
        Ok(())
    }

    fn name_all<'a>(&mut self, key: &str, values: impl IntoIterator<Item = Cell<'a>>) {
        self.unmodelled.extend(values.into_iter().map(|value| format!("{key}={:.40}", value.text)));
    }
}
