//! Slurm's accounting records, as `sacct` prints them.

use std::num::NonZeroU32;

use resource_types::Dialect::Slurm;
use resource_types::{Span, Unit};

use super::gres::Gres;
use super::heterogeneous::Heterogeneous;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{ACCOUNT, PARTITION, USER};
use crate::trace::log::Trace;
use crate::trace::logged_job::{JobOrSkip, Labels, LoggedJob, NodeConstraints};
use crate::trace::machine::{MILLICORES, Machine, Sharing};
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
static OTHER: Column = Column::plain("jobname group state exitcode priority comment");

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
    &OTHER,
];

static SIZES: [&Column; 4] = [&GIVEN, &ASKED, &CPUS, &ASKED_CPUS];

/// Whether a header is sacct's, given how it reads as a plain table's.
pub(crate) fn is_header(header: &Header, plain: Option<&Header>) -> bool {
    let has_id = header.has(&ID) || header.has(&RAW_ID);
    let has_size = SIZES.iter().any(|size| header.has(size));
    // A plain table reads these two, but spelt just so they are no sign of one.
    let passed_over =
        header.names.iter().filter(|&name| name == "Constraints" || name == "Licenses");
    header.has(&GIVEN)
        || header.has(&ASKED)
        || (has_id
            && (has_size || header.separator == '|' || header.has_fixed_widths())
            && header.known() + passed_over.count() >= plain.map_or(0, Header::known))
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
    let mut heterogeneous = Heterogeneous::default();
    for_each_row(lines, header, |line, row| {
        let job = row.and_then(|row| {
            let id = row.filled(&ID)?.or(row.filled(&RAW_ID)?).ok_or_else(|| row.missing(&ID))?;
            let is_step = id.text.contains('.');
            (!is_step).then(|| logged_job(&row, id.text, line, &mut parser, trace)).transpose()
        });
        trace
            .remarks
            .skip_or_fail(line, job)?
            .flatten()
            .map_or(Ok(()), |job| heterogeneous.add(job, trace))
    })?;
    trace.rebase_dates(&parser, header)
}

fn logged_job(
    row: &Row<'_>,
    name: &str,
    line: u64,
    parser: &mut TimeParser,
    trace: &mut Trace,
) -> Result<JobOrSkip, BadRow> {
    check_widths(row, trace)?;
    let known = |column| row.get(column).filter(|cell| !cell.is_unknown());
    let span = |column| known(column).map(|cell| cell.span(Slurm, Span::SECOND)).transpose();
    let mut time = |column| known(column).map(|cell| cell.time(parser)).transpose();
    let times = [time(&SUBMIT)?, time(&ELIGIBLE)?, time(&START)?, time(&END)?];
    if known(&START).is_none() && row.has(&START) {
        return Ok(Err("never started"));
    }
    // `Elapsed` leaves out the time suspended.
    let (elapsed, suspended) = (span(&ELAPSED)?, span(&SUSPENDED)?.unwrap_or_default());
    let [submit, eligible, start, end] =
        parser.repeated_hour.choose(times, elapsed.map(|elapsed| elapsed + suspended));
    if !suspended.is_zero() {
        trace.remarks.count("jobs that were suspended, which are played without the pause");
    }
    let submit = if row.has(&SUBMIT) { submit } else { start };
    // Until it is eligible, a job waits for a dependency or a hold, and not for the scheduler.
    let submit =
        submit.ok_or_else(|| row.missing(&SUBMIT))?.max(eligible.or(submit).unwrap_or_default());
    let run = match (elapsed, start.zip(end).zip(known(&END))) {
        (Some(elapsed), _) => elapsed,
        (None, Some(((start, end), cell))) => (end.checked_since(start))
            .ok_or_else(|| cell.error_as("end before start", "is before the start"))?
            .checked_sub(suspended)
            .unwrap_or_default(),
        (None, None) => return Ok(Err("never ended")),
    };
    let limit = match known(&LIMIT)
        .filter(|cell| !cell.is_any_of("partition_limit partition+ invalid"))
    {
        Some(cell) => cell.slurm_limit()?,
        None => trace.site.max_times.get(row.text(&PARTITION)).map_or(run, |&most| most.max(run)),
    };

    let tres = |column| known(column).map(Tres::parse).transpose().map(Option::unwrap_or_default);
    let (given, asked) = (tres(&GIVEN)?, tres(&ASKED)?);
    let count = |columns: [_; 2], most| {
        let cell = columns.into_iter().find_map(known);
        cell.map(|cell| cell.count(Slurm, most)).transpose()
    };
    let cpus = given.cpus.or(count([&CPUS, &ASKED_CPUS], u32::MAX)?).or(asked.cpus);
    let Some(cpus) = cpus.filter(|&cpus| cpus > 0) else { return Ok(Err("no size")) };
    let nodes = given.nodes.or(count([&NODES, &ASKED_NODES], Machine::MAX_NODES)?).or(asked.nodes);
    let nodes = nodes.unwrap_or(1).max(1);
    let memory = match (given.memory.or(asked.memory), known(&MEMORY)) {
        // Where memory is no consumable resource, a request for it holds nothing.
        (wanted, cell) if given.cpus.is_some() && given.memory.is_none() => {
            if wanted.is_some() || cell.is_some() {
                trace.remarks.count(
                    "jobs with no mem in AllocTRES, which take no memory as Slurm gave them none",
                );
            }
            0
        }
        (None, Some(cell)) => requested_memory(cell, cpus, nodes)?,
        (memory, _) => memory.unwrap_or(0),
    };
    let gres = |column| known(column).map(Gres::parse).transpose();
    let (given_gres, asked_gres) = (gres(&GIVEN_GRES)?, gres(&ASKED_GRES)?);
    let cards = (given.cards.or(asked.cards).or(given_gres.as_ref().map(Gres::cards)))
        .or(asked_gres.as_ref().map(|on_each| on_each.cards().saturating_mul(nodes)));
    let shards = given.shards.or(asked.shards).or(given_gres.as_ref().and_then(Gres::shard_count));
    let shards = shards
        .map(|(sharing, all)| (sharing, all.div_ceil(nodes.into())))
        .or(asked_gres.as_ref().and_then(Gres::shard_count));
    trace.may_omit_gpus &= cards.unwrap_or(0) == 0 && shards.is_none();
    // The model that a job was given is not one that it insisted on.
    let models = match asked_gres {
        Some(gres) if asked.models.is_empty() => gres.models().collect(),
        _ => asked.models,
    };
    if models.iter().any(|model| *model != models[0]) {
        trace.remarks.note("a job that asked for several GPU models may get any mix of them");
    }

    let is_in_place = start.is_some() && start < trace.site.period_start;
    let hosts = known(&HOSTS).filter(|_| is_in_place).map(Cell::hosts);
    let constraints = NodeConstraints {
        hosts: hosts.transpose()?.unwrap_or_default().join(","),
        models: models.join("|"),
        shards: shards.filter(|&(_, count)| count > 0 && cards.unwrap_or(0) == 0),
        partitions: row.text(&PARTITION).to_owned(),
        may_spread: given.nodes.or(asked.nodes).is_none() && !row.has_any(&[&NODES, &ASKED_NODES]),
        ..NodeConstraints::default()
    };
    let [account, user, partition, qos, reservation] =
        [&ACCOUNT, &USER, &PARTITION, &QOS, &RESERVATION].map(|column| row.text(column).to_owned());
    let labels = Labels { tenant: account.clone(), user, account, partition, qos, reservation };
    let id = row.text(&RAW_ID).parse().unwrap_or(trace.next_id());
    Ok(Ok(LoggedJob {
        limit: if limit.is_zero() { run } else { limit },
        wait: start.filter(|_| row.has(&SUBMIT)).and_then(|start| start.checked_since(submit)),
        cpu: u64::from(cpus) * MILLICORES,
        memory,
        cards: cards.unwrap_or(0),
        nodes,
        billing: given.billing.or(asked.billing).and_then(NonZeroU32::new),
        constraints_id: trace.constraints.intern(constraints),
        labels_id: trace.labels.intern(labels),
        ..LoggedJob::new(line, id, submit, run).named(name)
    }))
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

#[derive(Default)]
struct Tres<'a> {
    cpus: Option<u32>,
    billing: Option<u32>,
    memory: Option<u64>,
    nodes: Option<u32>,
    cards: Option<u32>,
    shards: Option<(Sharing, u64)>,
    models: Vec<&'a str>,
}

impl<'a> Tres<'a> {
    /// Such as `billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`.
    fn parse(cell: Cell<'a>) -> Result<Self, BadRow> {
        let (mut size, mut by_model) = (Self::default(), Self::default());
        for pair in cell.pairs() {
            let (name, amount) = pair?;
            let (name, model) =
                name.split_once(':').map_or((name, None), |(name, model)| (name, Some(model)));
            match (&*name.to_ascii_lowercase(), model) {
                ("cpu", _) => size.cpus = Some(amount.count(Slurm, u32::MAX)?),
                ("billing", _) => size.billing = amount.count(Slurm, u32::MAX).ok(),
                ("mem", _) => size.memory = Some(amount.amount(Slurm, Unit::Mebi, Unit::One)?),
                ("node", _) => size.nodes = Some(amount.count(Slurm, Machine::MAX_NODES)?),
                ("gres/gpu", None) => size.cards = Some(amount.count(Slurm, Machine::MAX_DEVICES)?),
                ("gres/gpu", Some(model)) => {
                    let cards = amount.count(Slurm, Machine::MAX_DEVICES)?;
                    by_model.cards = Some(cards.saturating_add(by_model.cards.unwrap_or(0)));
                    size.models.push(model);
                }
                (name @ ("gres/shard" | "gres/mps"), model) => {
                    let sharing = if name == "gres/mps" { Sharing::Mps } else { Sharing::Shard };
                    let sum = if model.is_some() { &mut by_model.shards } else { &mut size.shards };
                    let (_, count) = sum.get_or_insert((sharing, 0));
                    *count = count.saturating_add(amount.amount(Slurm, Unit::One, Unit::One)?);
                    size.models.extend(model);
                }
                _ => {}
            }
        }
        Ok(Self {
            cards: size.cards.or(by_model.cards),
            shards: size.shards.or(by_model.shards),
            ..size
        })
    }
}

/// Before Slurm 21.08, a last `c` means for each CPU and `n` for each node.
fn requested_memory(cell: Cell<'_>, cpus: u32, nodes: u32) -> Result<u64, BadRow> {
    let text = cell.text.trim_end_matches('?');
    let (text, times) = match (text.strip_suffix(['c', 'C']), text.strip_suffix(['n', 'N'])) {
        (Some(text), _) => (text, cpus),
        (_, Some(text)) => (text, nodes),
        _ => (text, 1),
    };
    let each = cell.part(text).amount(Slurm, Unit::Mebi, Unit::One)?;
    each.checked_mul(times.into()).ok_or_else(|| cell.error("is out of range"))
}
