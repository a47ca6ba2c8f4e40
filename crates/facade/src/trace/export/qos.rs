//! `sacctmgr -P show qos`.

use std::collections::BTreeMap;

use resource_types::Dialect::Slurm;

use super::config::{Config, as_victim};
use super::folder::File;
use super::setting::{Edits, Scope, Setting};
use super::tres::LimitColumns;
use super::{Unmodelled, tres};
use crate::sim::slurm::{AsVictim, PerJob, PreemptBy, Qos};
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::text::header::Column;
use crate::trace::text::rows::Row;

static NAME: Column = Column::plain("name");
static PRIORITY: Column = Column::plain("priority");
static FLAGS: Column = Column::plain("flags");
static USAGE_FACTOR: Column = Column::plain("usagefactor");
static PREEMPT: Column = Column::plain("preempt");
static PREEMPT_MODE: Column = Column::plain("preemptmode");
static GRACE: Column = Column::plain("gracetime");
static EXEMPT: Column = Column::plain("preemptexempttime");

static JOB_WALL: Column = Column::plain("maxwall maxwalldurationperjob");
static JOB_TRES: Column = Column::plain("maxtres maxtresperjob");
static GROUP_JOBS: Column = Column::plain("grpjobs");
static GROUP_TRES: Column = Column::plain("grptres");
static GROUP_MINUTES: Column = Column::plain("grptresrunmins");
static USER_JOBS: Column = Column::plain("maxjobspu maxjobsperuser");
static USER_TRES: Column = Column::plain("maxtrespu maxtresperuser");
static USER_MINUTES: Column = Column::plain("maxtresrunminspu maxtresrunminsperuser");
static ACCOUNT_JOBS: Column = Column::plain("maxjobspa maxjobsperaccount");
static ACCOUNT_TRES: Column = Column::plain("maxtrespa maxtresperaccount");
static ACCOUNT_MINUTES: Column = Column::plain("maxtresrunminspa maxtresrunminsperaccount");

pub(super) static GROUP: LimitColumns = LimitColumns {
    jobs: &GROUP_JOBS,
    lists: &[(&GROUP_TRES, "GrpTRES"), (&GROUP_MINUTES, "GrpTRESRunMins")],
};
static PER_USER: LimitColumns = LimitColumns {
    jobs: &USER_JOBS,
    lists: &[(&USER_TRES, "MaxTRESPerUser"), (&USER_MINUTES, "MaxTRESRunMinsPerUser")],
};
static PER_ACCOUNT: LimitColumns = LimitColumns {
    jobs: &ACCOUNT_JOBS,
    lists: &[(&ACCOUNT_TRES, "MaxTRESPerAccount"), (&ACCOUNT_MINUTES, "MaxTRESRunMinsPerAccount")],
};

static USAGE_THRESHOLD: Column = Column::plain("usagethres usagethreshold");
static MINUTES: Column = Column::plain("grptresmins");
static LIMIT_FACTOR: Column = Column::plain("limitfactor");
static THRESHOLD: Column = Column::plain("minpriothres minpriothresh minpriothreshold");
static WALL: Column = Column::plain("grpwall");
static ACCRUING: Column = Column::plain("grpjobsaccrue");
static OWN_ACCRUING: Column = Column::plain("maxjobsaccrue maxjobsaccruepu maxjobsaccrueperuser");
static ACCOUNT_ACCRUING: Column = Column::plain("maxjobsaccruepa maxjobsaccrueperaccount");

/// Limits that hold jobs back. Those on one job, or on submissions, only decide what is in the log.
pub(super) static UNMODELLED: [(&Column, &str); 8] = [
    (&LIMIT_FACTOR, "LimitFactor"),
    (&THRESHOLD, "MinPrioThreshold"),
    (&MINUTES, "GrpTRESMins"),
    (&WALL, "GrpWall"),
    (&ACCRUING, "GrpJobsAccrue"),
    (&OWN_ACCRUING, "MaxJobsAccrue"),
    (&ACCOUNT_ACCRUING, "MaxJobsAccruePerAccount"),
    (&USAGE_THRESHOLD, "UsageThreshold"),
];

pub(super) fn read(
    file: &mut File<'_>,
    config: &Config,
) -> Result<BTreeMap<String, Qos>, ReadError> {
    let mut others =
        vec![&FLAGS, &USAGE_FACTOR, &PREEMPT, &PREEMPT_MODE, &GRACE, &EXEMPT, &JOB_WALL, &JOB_TRES];
    others.extend([&GROUP, &PER_USER, &PER_ACCOUNT].into_iter().flat_map(LimitColumns::columns));
    others.extend(UNMODELLED.map(|(column, _)| column));
    let settings = file.settings;
    let rows = file.table(&[&NAME, &PRIORITY], &others, |row, unmodelled| {
        qos(row, settings, config, unmodelled)
    })?;
    let most = rows
        .iter()
        .map(|(_, (_, qos))| qos.factor)
        .filter(|_| config.normalises_qos)
        .fold(1.0, f64::max);
    let mut all = BTreeMap::new();
    for (line, (name, qos)) in rows {
        if all.insert(name.clone(), Qos { factor: qos.factor / most, ..qos }).is_some() {
            return Err(ReadError::Malformed {
                line,
                cause: format!("QOS {} is listed twice", quote(&name)),
            });
        }
    }
    Ok(all)
}

fn qos(
    row: &Row<'_>,
    settings: &[Setting],
    config: &Config,
    unmodelled: &mut Unmodelled,
) -> Result<(String, Qos), BadRow> {
    let name = row.get(&NAME).ok_or_else(|| row.missing(&NAME))?.text.to_owned();
    let edits = Edits::new(settings, Scope::Qos, &name);
    let get =
        |column: &'static Column| edits.get(column.name()).map(Setting::cell).or(row.get(column));
    let has_flag = |flag: &str| row.get(&FLAGS).is_some_and(|flags| flags.lists(flag));
    unmodelled.extend(
        ["NoReserve", "NoDecay", "Relative"]
            .into_iter()
            .filter(|flag| has_flag(flag))
            .map(|flag| format!("a QOS's {flag}")),
    );
    if config.enforces_limits {
        tres::note_filled(row, &UNMODELLED, unmodelled);
    }
    let as_victim = if config.preemption.by == Some(PreemptBy::Qos) {
        tres::note_filled(row, &[(&EXEMPT, "a QOS's PreemptExemptTime")], unmodelled);
        as_victim(get(&PREEMPT_MODE), get(&GRACE), "a QOS's ", unmodelled)?
    } else {
        AsVictim::default()
    };
    // Relative limits are percentages.
    let is_limited = config.enforces_limits && !has_flag("Relative");
    let mut limits = |columns: &LimitColumns| {
        if is_limited { columns.read(row, &edits, unmodelled) } else { Ok(Vec::new()) }
    };
    let mut per_job = PerJob::default();
    if is_limited {
        let listed =
            row.get(&JOB_TRES).filter(|&cell| tres::list(None, Some(cell), false, |_| {}).is_ok());
        per_job.time = tres::time_limit(edits.get(JOB_WALL.name()), row.get(&JOB_WALL))?;
        per_job.amounts = tres::list(edits.get(JOB_TRES.name()), listed, false, |_| {})?;
    }
    let factor = get(&PRIORITY).map_or(Ok(0.0), tres::factor)?;
    let qos = Qos {
        priority: get(&PRIORITY).and_then(|cell| cell.count(Slurm, u32::MAX).ok()).unwrap_or(0),
        factor,
        usage_factor: get(&USAGE_FACTOR).map_or(Ok(1.0), tres::factor)?,
        group: limits(&GROUP)?,
        per_user: limits(&PER_USER)?,
        per_account: limits(&PER_ACCOUNT)?,
        per_job,
        preempts: get(&PREEMPT)
            .into_iter()
            .flat_map(|list| list.items().map(str::to_owned))
            .collect(),
        as_victim,
        overrides_partition: has_flag("OverPartQOS"),
        waives_partition_time: has_flag("PartitionTimeLimit"),
        waives_partition_nodes: has_flag("PartitionMaxNodes"),
    };
    Ok((name, qos))
}
