//! `sacctmgr -P show qos`.

use std::collections::HashMap;

use super::config::Config;
use super::folder::File;
use super::{Unmodelled, tres};
use crate::sim::slurm::{Limits, Qos};
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::text::header::Column;
use crate::trace::text::rows::Row;

static NAME: Column = Column::plain("name");
static PRIORITY: Column = Column::plain("priority");
static FLAGS: Column = Column::plain("flags");
static USAGE_FACTOR: Column = Column::plain("usagefactor");
static USAGE_THRESHOLD: Column = Column::plain("usagethres usagethreshold");
pub(super) static GROUP_JOBS: Column = Column::plain("grpjobs");
pub(super) static GROUP_TRES: Column = Column::plain("grptres");
static USER_JOBS: Column = Column::plain("maxjobspu maxjobsperuser");
static USER_TRES: Column = Column::plain("maxtrespu maxtresperuser");
static ACCOUNT_JOBS: Column = Column::plain("maxjobspa maxjobsperaccount");
static ACCOUNT_TRES: Column = Column::plain("maxtrespa maxtresperaccount");
static MINUTES: Column = Column::plain("grptresmins");
static RUNNING_MINUTES: Column = Column::plain("grptresrunmins");
static USER_MINUTES: Column = Column::plain("maxtresrunminspu maxtresrunminsperuser");
static ACCOUNT_MINUTES: Column = Column::plain("maxtresrunminspa maxtresrunminsperaccount");
static LIMIT_FACTOR: Column = Column::plain("limitfactor");
static THRESHOLD: Column = Column::plain("minpriothres minpriothreshold");
static WALL: Column = Column::plain("grpwall");
static ACCRUING: Column = Column::plain("grpjobsaccrue");
static OWN_ACCRUING: Column = Column::plain("maxjobsaccrue maxjobsaccruepu");

/// Limits that hold jobs back. Those on one job, or on submissions, only decide what is in the log.
pub(super) static UNMODELLED: [(&Column, &str); 10] = [
    (&USER_MINUTES, "MaxTRESRunMinsPerUser"),
    (&ACCOUNT_MINUTES, "MaxTRESRunMinsPerAccount"),
    (&LIMIT_FACTOR, "LimitFactor"),
    (&THRESHOLD, "MinPrioThreshold"),
    (&MINUTES, "GrpTRESMins"),
    (&RUNNING_MINUTES, "GrpTRESRunMins"),
    (&WALL, "GrpWall"),
    (&ACCRUING, "GrpJobsAccrue"),
    (&OWN_ACCRUING, "MaxJobsAccrue"),
    (&USAGE_THRESHOLD, "UsageThreshold"),
];

pub(super) fn read(
    file: &mut File<'_>,
    config: &Config,
) -> Result<HashMap<String, Qos>, ReadError> {
    let mut others = vec![
        &FLAGS,
        &USAGE_FACTOR,
        &GROUP_JOBS,
        &GROUP_TRES,
        &USER_JOBS,
        &USER_TRES,
        &ACCOUNT_JOBS,
        &ACCOUNT_TRES,
    ];
    others.extend(UNMODELLED.map(|(column, _)| column));
    let rows =
        file.table(&[&NAME, &PRIORITY], &others, |row, unmodelled| qos(row, config, unmodelled))?;
    let most = rows
        .iter()
        .map(|(_, (_, qos))| qos.factor)
        .filter(|_| config.normalises_qos)
        .fold(1.0, f64::max);
    let mut all = HashMap::new();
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
    config: &Config,
    unmodelled: &mut Unmodelled,
) -> Result<(String, Qos), BadRow> {
    let name = row.get(&NAME).ok_or_else(|| row.missing(&NAME))?.text.to_owned();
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
    // Relative limits are percentages.
    let is_limited = config.enforces_limits && !has_flag("Relative");
    let mut limits = |jobs, list| {
        if is_limited {
            tres::limits(row, jobs, Some(list), unmodelled)
        } else {
            Ok(Limits::default())
        }
    };
    let qos = Qos {
        factor: row.get(&PRIORITY).map_or(Ok(0.0), tres::factor)?,
        usage_factor: row.get(&USAGE_FACTOR).map_or(Ok(1.0), tres::factor)?,
        group: limits(&GROUP_JOBS, (&GROUP_TRES, "GrpTRES"))?,
        per_user: limits(&USER_JOBS, (&USER_TRES, "MaxTRESPerUser"))?,
        per_account: limits(&ACCOUNT_JOBS, (&ACCOUNT_TRES, "MaxTRESPerAccount"))?,
        overrides_partition: has_flag("OverPartQOS"),
    };
    Ok((name, qos))
}
