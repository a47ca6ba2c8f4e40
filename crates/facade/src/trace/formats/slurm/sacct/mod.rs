//! Slurm's accounting records, as `sacct` prints them.

mod heterogeneous;
mod histories;
mod size;
mod submit_line;
mod times;
mod wishes;

use std::collections::BTreeSet;
use std::sync::Arc;

use resource_types::Span;

use self::heterogeneous::Heterogeneous;
use self::histories::{Histories, History, Outcome};
use self::size::{Size, cards, size};
use self::submit_line::{Options, throttle_of};
use self::times::times;
use self::wishes::{Features, Wishes};
use super::amounts::Tres;
use crate::request::Sharing;
use crate::sim::slurm::Terms;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::formats::csv::jobs::NODE_OR_UID;
use crate::trace::formats::fields::{ACCOUNT, PARTITION, USER};
use crate::trace::log::Trace;
use crate::trace::logged_job::{Labels, LoggedJob, NodeConstraints};
use crate::trace::machine::MILLICORES;
use crate::trace::text::header::{Column, Header, Measure};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Cell, Row, for_each_row, preview_dates};
use crate::trace::text::time::TimeParser;

/// The export that docs/formats.md gives.
pub(crate) const COMMAND: &str = "sacct -a -X -D -P --noconvert -S now-30days -E now \
    -o JobID,User,Account,QOS,Partition,Submit,Eligible,Start,Elapsed,Timelimit,ReqTRES,AllocTRES";

static ID: Column = Column::plain("jobid");
static RAW_ID: Column = Column::plain("jobidraw");
static SUBMIT: Column = Column::plain("submit");
static ELIGIBLE: Column = Column::plain("eligible");
static START: Column = Column::plain("start");
static END: Column = Column::plain("end");
static ELAPSED: Column = Column::plain("elapsed elapsedraw");
static SUSPENDED: Column = Column::plain("suspended");
static LIMIT: Column = Column::plain("timelimit timelimitraw");
static GIVEN: Column = Column::plain("alloctres");
static ASKED: Column = Column::plain("reqtres");
static CPUS: Column = Column::plain("alloccpus ncpus");
static ASKED_CPUS: Column = Column::plain("reqcpus");
static NODES: Column = Column::plain("nnodes allocnodes");
static ASKED_NODES: Column = Column::plain("reqnodes");
static MEMORY: Column = Column::plain("reqmem");
static GIVEN_GRES: Column = Column::plain("allocgres");
static ASKED_GRES: Column = Column::plain("reqgres");
static QOS: Column = Column::of(Measure::Label, "qos");
static RESERVATION: Column = Column::of(Measure::Label, "reservation");
static HOSTS: Column = Column::of(Measure::Label, "nodelist");
static STATE: Column = Column::of(Measure::Label, "state");
static CLUSTER: Column = Column::of(Measure::Label, "cluster");
static CONSTRAINTS: Column = Column::of(Measure::Label, "constraints");
static LICENCES: Column = Column::of(Measure::Label, "licenses");
static SUBMIT_LINE: Column = Column::of(Measure::Label, "submitline");
static OTHER: Column = Column::plain("jobname group exitcode priority comment");

pub(crate) static COLUMNS: &[&Column] = &[
    &ID,
    &RAW_ID,
    &SUBMIT,
    &ELIGIBLE,
    &START,
    &END,
    &ELAPSED,
    &SUSPENDED,
    &LIMIT,
    &GIVEN,
    &ASKED,
    &CPUS,
    &ASKED_CPUS,
    &NODES,
    &ASKED_NODES,
    &MEMORY,
    &GIVEN_GRES,
    &ASKED_GRES,
    &PARTITION,
    &ACCOUNT,
    &USER,
    &QOS,
    &RESERVATION,
    &HOSTS,
    &STATE,
    &CLUSTER,
    &CONSTRAINTS,
    &LICENCES,
    &SUBMIT_LINE,
    &OTHER,
];

static SIZES: [&Column; 4] = [&GIVEN, &ASKED, &CPUS, &ASKED_CPUS];

/// Whether a header is sacct's, given how it reads as a plain table's.
pub(crate) fn is_header(header: &Header, plain: Option<&Header>) -> bool {
    let has_id = header.has(&ID) || header.has(&RAW_ID);
    let has_size = SIZES.iter().any(|size| header.has(size));
    // `sacct` has a field UID too, so that is no sign of a plain table.
    let known_as_plain = plain.map_or(0, |plain| plain.known_besides(&NODE_OR_UID));
    header.has(&GIVEN)
        || header.has(&ASKED)
        || (has_id
            && (has_size || header.separator == '|' || header.has_fixed_widths())
            && header.known() >= known_as_plain)
}

pub(crate) fn read(
    lines: &mut Lines<'_>,
    header: &Header,
    mut parser: TimeParser,
    trace: &mut Trace,
) -> Result<(), ReadError> {
    let advice = &format!("; run `{COMMAND}`");
    for columns in [&[&ID, &RAW_ID][..], &[&SUBMIT, &START], &[&ELAPSED, &END], &SIZES] {
        header.require(columns, advice)?;
    }
    if !header.has(&ELAPSED) {
        header.require(&[&START], advice)?;
    }
    preview_dates(lines, header, &[&SUBMIT, &ELIGIBLE, &START, &END], &mut parser);
    (trace.has_whole_cpus, trace.may_omit_gpus) = (true, true);
    let (mut heterogeneous, mut features) = (Heterogeneous::default(), Features::default());
    let has_histories = header.has(&SUBMIT_LINE) || (trace.tells_states() && header.has(&START));
    let (mut histories, mut clusters) = (has_histories.then(Histories::default), BTreeSet::new());
    for_each_row(lines, header, |line, row| {
        let job = row.and_then(|row| {
            let id = row
                .filled(if header.has(&ID) { &ID } else { &RAW_ID })?
                .ok_or_else(|| row.missing(&ID))?;
            if id.text.contains('.') {
                return Ok(None);
            } else if let Some(cluster) =
                row.get(&CLUSTER).filter(|cell| !clusters.contains(cell.text))
            {
                clusters.insert(cluster.text.to_owned());
            }
            logged_job(&row, id.text, line, &mut parser, &mut features, trace).map(Some)
        });
        match (trace.remarks.skip_or_fail(line, job)?.flatten(), &mut histories) {
            (Some(Ok((job, history))), Some(histories)) if !job.run.is_zero() => {
                if histories.continues(&job, &history, trace) {
                    return Ok(());
                }
                let position = trace.len();
                heterogeneous.add(Ok(job), trace)?;
                if let Some(job) = trace.logged_jobs().get(position) {
                    histories.push(job, history);
                }
                Ok(())
            }
            (job, _) => job.map_or(Ok(()), |job| heterogeneous.add(job.map(|(job, _)| job), trace)),
        }
    })?;
    if let Some(histories) = histories {
        histories.finish(trace);
    }
    if clusters.len() > 1 {
        let names: Vec<_> = clusters.iter().take(3).map(|name| quote(name)).collect();
        trace.remarks.note(format_args!(
            "the jobs are of {} clusters, such as {}, and are played on one machine; name one with sacct -M",
            clusters.len(),
            names.join(" and ")
        ));
    }
    // Slurm leaves out a billing of zero.
    if trace.logged_jobs().iter().any(|job| job.billing.is_some()) {
        trace.jobs_mut().iter_mut().for_each(|job| job.billing = job.billing.or(Some(0)));
    }
    trace.rebase_dates(&parser, header)
}

fn logged_job(
    row: &Row<'_>,
    name: &str,
    line: u64,
    parser: &mut TimeParser,
    features: &mut Features,
    trace: &mut Trace,
) -> Result<Result<(LoggedJob, History), &'static str>, BadRow> {
    check_widths(row, trace)?;
    let (mut history, run) = match times(row, parser, trace)? {
        Ok(times) => times,
        Err(reason) => return Ok(Err(reason)),
    };
    let partition = row.text(&PARTITION);
    let facts = trace.site.partitions.get(partition.split(',').next().unwrap_or_default());
    let counts_memory =
        !trace.site.ignores_memory || facts.is_some_and(|facts| facts.counts_memory);
    let no_billing = facts.filter(|facts| facts.has_billing_weights).map(|_| 0);
    let own_limit = time_limit(row, run, facts.and_then(|facts| facts.max_time))?;
    let limit = own_limit.unwrap_or(run);
    let tres =
        |column| row.known(column).map(Tres::parse).transpose().map(Option::unwrap_or_default);
    let (given, asked) = (&tres(&GIVEN)?, &tres(&ASKED)?);
    let Some(Size { cpus, nodes, memory }) = size(row, given, asked, trace)? else {
        return Ok(Err(if history.outcome == Outcome::NeverStarted {
            "never started"
        } else {
            "no size"
        }));
    };

    let options = &row.excerpt(&SUBMIT_LINE, Options::parse, Options::values);
    // The tasks of an array that have not started are one row, such as `12_[3-100%2]`.
    let waiting_tasks = name.split_once("_[").map(|(_, tasks)| tasks.trim_end_matches(']'));
    history.take_in(options, waiting_tasks);
    if trace.site.is_export && !options.is_whole() && row.has(&ELIGIBLE) {
        trace.remarks.count("jobs with no submit line or only part of one, whose options are inferred where the record allows");
    }
    // A heterogeneous job's line has the options of all its components.
    let own_options = if name.contains('+') { &Options::default() } else { options };
    let [account, user, qos] = [&ACCOUNT, &USER, &QOS].map(|column| row.text(column));
    let is_in_place = trace.site.is_before_period(history.start);
    let wishes = Wishes {
        options: own_options,
        given,
        asked,
        partition,
        account,
        qos,
        hosts: if trace.site.is_export { row.text(&HOSTS) } else { "" },
        constraint: row.text(&CONSTRAINTS),
        licences: row.text(&LICENCES),
        is_in_place,
        cpus,
        nodes,
        limit,
    };
    if history.outcome == Outcome::NeverStarted && wishes.is_shut_out(&trace.site) {
        if !trace.keeps_unfinished {
            return Ok(Err("never started"));
        }
        history.is_blocked = true;
    }
    let sharing = wishes.sharing(&trace.site, &mut trace.remarks);
    // A job that has its nodes to itself is given all their cards.
    let is_given_all = sharing == Sharing::Nobody && asked.cpus.is_some();
    let (cards, constraints) =
        cards(row, [if is_given_all { asked } else { given }, asked], nodes, trace)?;
    let constraints = NodeConstraints {
        hosts: hosts(row, line, is_in_place, trace)?,
        may_spread: given.nodes.or(asked.nodes).is_none() && !row.has_any(&[&NODES, &ASKED_NODES]),
        partitions: partition.to_owned(),
        sharing,
        ..constraints
    };
    let has_cards = cards > 0 || constraints.shards.is_some();
    let (constraints_id, terms) = wishes.intern(constraints, has_cards, features, trace);

    let [account, user, qos] = [account, user, qos].map(str::to_owned);
    let named = Some(row.text(&RESERVATION)).filter(|name| !name.is_empty());
    let reservation = named.or(own_options.get("reservation")).unwrap_or_default().to_owned();
    if trace.site.is_export && reservation.is_empty() {
        trace.reaches.extend(history.reach(line, limit, wishes.hosts));
    }
    let partition = terms
        .partitions
        .first()
        .filter(|_| partition.contains(','))
        .map_or(partition, |best| best)
        .to_owned();
    let terms = (terms != *Terms::NONE).then(|| Arc::new(terms));
    let labels =
        Labels { tenant: account.clone(), user, account, partition, qos, reservation, terms };
    let job = LoggedJob {
        wait: history
            .start
            .filter(|_| row.has(&SUBMIT))
            .and_then(|start| start.checked_since(history.eligible)),
        cpu: u64::from(cpus) * MILLICORES,
        memory: if counts_memory { memory } else { 0 },
        cards,
        nodes,
        tasks: waiting_tasks.map_or(1, |tasks| count_tasks(tasks, trace)),
        billing: given.billing.or(asked.billing).or(no_billing),
        constraints_id,
        labels_id: trace.labels.intern(labels),
        ..LoggedJob::new(line, history.raw_id.unwrap_or(trace.next_id()), history.eligible, run)
            .with_limit(own_limit)
            .named(name)
    };
    Ok(Ok((job, history)))
}

/// The hosts that a job prefers, which are those that it ran on if it `is_in_place`. A trace that keeps unfinished jobs notes them for any.
fn hosts(row: &Row<'_>, line: u64, is_in_place: bool, trace: &mut Trace) -> Result<String, BadRow> {
    let Some(hosts) = row.known(&HOSTS) else { return Ok(String::new()) };
    if trace.keeps_unfinished {
        trace.hosts.insert(line, hosts.text.into());
    }
    Ok(if is_in_place { hosts.hosts()?.join(",") } else { String::new() })
}

/// A job that names none has the longest that its partition allows.
fn time_limit(row: &Row<'_>, run: Span, longest: Option<Span>) -> Result<Option<Span>, BadRow> {
    let own =
        row.known(&LIMIT).filter(|cell| !cell.is_any_of("partition_limit partition+ invalid"));
    let limit = own.map(Cell::slurm_limit).transpose()?.or(longest.map(|most| most.max(run)));
    Ok(limit.filter(|limit| !limit.is_zero()))
}

/// How many of the tasks in the like of `3-100:2,200%8` compete. Backfill looks at only the first, and a throttle lets only so many go.
/// All of them are yet to run, so a trace that keeps unfinished jobs has as many as it can.
fn count_tasks(tasks: &str, trace: &mut Trace) -> u32 {
    /// Slurm's default for `bf_max_job_array_resv`.
    const MOST: u32 = 20;
    let count = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let distance = last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?;
        Some(distance.checked_div(step.parse().ok()?)?.saturating_add(1))
    };
    let ranges = tasks.split('%').take(1).flat_map(|ranges| ranges.split(','));
    let all = ranges.filter_map(count).fold(0, u32::saturating_add);
    let (most, remark) = if trace.keeps_unfinished {
        (
            Trace::MAX_COUNT,
            "arrays with waiting tasks, of which only the first 10,000 or a throttle's worth are played, so that later starts may be too early",
        )
    } else {
        (
            MOST,
            "arrays with tasks that never started, of which only the first 20 or a throttle's worth are played",
        )
    };
    let competing = all.min(throttle_of(tasks).unwrap_or(most)).clamp(1, most);
    if competing < all {
        trace.remarks.count(remark);
    }
    competing
}

/// Without `-P`, `sacct` cuts a value to its column's width.
fn check_widths(row: &Row<'_>, trace: &mut Trace) -> Result<(), BadRow> {
    if !row.has_fixed_widths() {
        return Ok(());
    }
    let cut = |column: &&'static Column| row.get(column).filter(|cell| cell.text.ends_with('+'));
    let needed = [
        &SUBMIT,
        &ELIGIBLE,
        &START,
        &END,
        &ELAPSED,
        &GIVEN,
        &ASKED,
        &MEMORY,
        &GIVEN_GRES,
        &ASKED_GRES,
        &PARTITION,
    ];
    if let Some(cell) = needed.iter().find_map(cut) {
        return Err(cell.error_as("value cut short", "is cut short; run sacct with -P"));
    }
    row.count_cut_names(&[&RAW_ID, &QOS, &RESERVATION], &mut trace.remarks);
    if [&ID, &USER, &ACCOUNT].iter().find_map(cut).is_some() {
        trace
            .remarks
            .count("jobs whose id, user or account is cut short, which sacct -P would prevent");
    }
    Ok(())
}
