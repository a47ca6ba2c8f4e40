//! Gathering the rows that name one gang into the components of one job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::Span;

use super::requirements::AFTER;
use crate::request::Request;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::log::Trace;
use crate::trace::logged_job::{Division, JobOrSkip, LoggedJob, NodeConstraints, Stay};
use crate::trace::text::header::Column;
use crate::trace::text::rows::Row;

pub(super) static GANG: Column = Column::plain("gang");

/// The rows of each gang, by its name. They may stand anywhere, so no gang is whole until the file ends.
#[derive(Default)]
pub(super) struct Gangs {
    by_name: HashMap<String, Vec<LoggedJob>>,
    rows: usize,
}

/// What has become of a row. A gang is in the last of these states that any of its rows is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Cancelled,
    Ended,
    Pending,
    Running,
}

/// Refuses a row of a gang, with so many `tasks` and `nodes`, that cannot be one container of a job.
pub(super) fn check(row: &Row<'_>, tasks: u32, nodes: u32) -> Result<(), BadRow> {
    let Some(gang) = row.get(&GANG) else { return Ok(()) };
    if tasks > 1 || nodes > 1 {
        Err(gang.error("cannot go with several tasks or nodes; write a row for each container"))
    } else if row.has(&AFTER) {
        Err(gang.error("cannot be used in a table that has a column for after"))
    } else {
        Ok(())
    }
}

impl Gangs {
    /// Holds back a row of `gang`. Any other goes to `trace`, as does one that `trace` will skip and count.
    pub(super) fn add(
        &mut self,
        gang: &str,
        job: JobOrSkip,
        trace: &mut Trace,
    ) -> Result<(), ReadError> {
        match job {
            Ok(job) if !gang.is_empty() && !job.run.is_zero() && job.tasks > 0 => {
                let rows = self.by_name.entry_ref(gang).or_default();
                self.rows += 1;
                check_size(job.line, "rows of gangs", self.rows, Trace::MAX_JOBS)?;
                check_size(
                    job.line,
                    "rows of one gang",
                    rows.len() + 1,
                    Request::MAX_GANG as usize,
                )?;
                rows.push(job);
                Ok(())
            }
            job => trace.add(job),
        }
    }

    /// Adds a job for each gang, once every row has been read.
    pub(super) fn finish(self, trace: &mut Trace) -> Result<(), ReadError> {
        let mut gangs: Vec<_> = self.by_name.into_iter().collect();
        gangs.sort_unstable_by_key(|(_, rows)| rows[0].line);
        for (name, mut rows) in gangs {
            let job = merge_times(&mut rows, trace).named(&name);
            let position = trace.len();
            let mut components = components(&job, &rows, trace)?.into_iter();
            trace.add(Ok(components.next().expect("a gang has a row")))?;
            components.for_each(|component| trace.add_component(position, component));
        }
        Ok(())
    }
}

fn check_size(line: u64, what: &'static str, size: usize, most: usize) -> Result<(), ReadError> {
    if size > most { Err(ReadError::TooLarge { line, what, most: most as u64 }) } else { Ok(()) }
}

fn state(row: &LoggedJob, trace: &Trace) -> State {
    match trace.stays.get(&row.line) {
        None => State::Ended,
        Some(Stay { past, .. }) if past.is_cancelled => State::Cancelled,
        Some(Stay { past, .. }) if past.waited_in_vain.is_some() => State::Pending,
        Some(_) => State::Running,
    }
}

/// The gang's first row with the times of the whole gang. Rows that are over while the gang is not are dropped, since
/// they hold nothing and need nothing.
fn merge_times(rows: &mut Vec<LoggedJob>, trace: &mut Trace) -> LoggedJob {
    let whole = rows.iter().map(|row| state(row, trace)).max().expect("a gang has a row");
    rows.retain(|row| state(row, trace) >= whole.min(State::Pending));
    // A row that still waits does not make a running gang arrive or start later.
    let leading = || rows.iter().filter(|row| state(row, trace) == whole);
    let last = leading().max_by_key(|row| row.submit).expect("some row has the gang's state");
    let wait = leading().filter_map(LoggedJob::start).max();
    let wait = wait.and_then(|start| start.checked_since(last.submit));

    // A launcher without GPUs often has no limit of its own, and ends when the workers do.
    let has_gpus = rows.iter().any(|row| row.cards > 0);
    let limiting = || rows.iter().filter(|row| row.cards > 0 || !has_gpus);
    let run = rows.iter().map(|row| row.run).max().unwrap_or(Span::ZERO);
    let limit = limiting().map(|row| if row.has_limit { row.limit } else { run }).max();
    let limit = limit.unwrap_or(run);

    let stay = trace.stays.get(&last.line).copied();
    trace.stays.extend(stay.map(|stay| (rows[0].line, stay)));
    LoggedJob {
        id: trace.next_id(),
        name: None,
        submit: last.submit,
        wait,
        // A job that has not run to its end is played to its limit.
        run: if whole == State::Ended { run } else { limit },
        limit,
        has_limit: limiting().all(|row| row.has_limit),
        ..rows[0].clone()
    }
}

/// A copy of `job` for each set of `rows` that are alike, with their amounts together. The largest containers are first.
fn components(
    job: &LoggedJob,
    rows: &[LoggedJob],
    trace: &mut Trace,
) -> Result<Vec<LoggedJob>, ReadError> {
    let wanted = |row: &LoggedJob| &trace.constraints.values()[row.constraints_id as usize];
    let of_the_job = |row: &LoggedJob| {
        let NodeConstraints { reservation, within, near, licences_id, .. } = wanted(row);
        let labels = &trace.labels.values()[row.labels_id as usize];
        (
            &labels.tenant,
            &labels.user,
            row.priority,
            row.class,
            reservation,
            within,
            near,
            licences_id,
        )
    };
    if rows.iter().any(|row| of_the_job(row) != of_the_job(job)) {
        trace.remarks.count(
            "gangs whose rows differ in tenant, user, priority, class, reservation, within, near or licences, \
             and which take those of their first row",
        );
    }

    let is_running = state(job, trace) == State::Running;
    let mut counts = BTreeMap::<_, (u32, BTreeMap<String, u32>)>::new();
    for row in rows {
        let NodeConstraints { models, partitions, features_id, hosts, .. } = wanted(row);
        let size = Reverse((row.cards, row.slots, row.cpu, row.memory));
        let (count, running_on) =
            counts.entry((size, models, partitions, *features_id)).or_default();
        *count += 1;
        if is_running && !hosts.is_empty() {
            *running_on.entry(hosts.clone()).or_default() += 1;
        }
        check_size(row.line, "kinds of row in one gang", counts.len(), Trace::MOST_COMPONENTS)?;
    }
    let mut hosts: Vec<_> = rows.iter().map(|row| &*wanted(row).hosts).collect();
    hosts.retain(|hosts| !hosts.is_empty());
    hosts.sort_unstable();
    hosts.dedup();
    let hosts = hosts.join("|");

    let mut parts = Vec::new();
    for (kind, (count, running_on)) in counts {
        let (Reverse((cards, slots, cpu, memory)), models, partitions, features_id) = kind;
        let constraints = NodeConstraints {
            models: models.clone(),
            partitions: partitions.clone(),
            features_id,
            hosts: hosts.clone(),
            running_on: running_on.into_iter().collect(),
            division: Division::Gang(count),
            may_spread: false,
            ..wanted(job).clone()
        };
        // No cluster holds amounts that saturate, so such a job is refused either way.
        let [cpu, memory] = [cpu, memory].map(|amount| amount.saturating_mul(count.into()));
        let cards = cards.saturating_mul(count);
        parts.push((LoggedJob { memory, cpu, cards, slots, ..job.clone() }, constraints));
    }
    let intern = |(part, constraints)| LoggedJob {
        constraints_id: trace.constraints.intern(constraints),
        ..part
    };
    Ok(parts.into_iter().map(intern).collect())
}
