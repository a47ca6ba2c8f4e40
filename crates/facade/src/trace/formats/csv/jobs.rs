//! Jobs in a table with common column names, of which the openb pod lists are a case.

use opportunistic::Class;
use resource_types::Dialect::{Kubernetes, Slurm};
use resource_types::{Span, Time, Unit};

use super::gangs::{self, GANG, Gangs};
use super::requirements::{AFTER, CONSTRAINT, LICENCES, Requirements};
use super::times::{DURATION, END, LIMIT, START, STATE, SUBMIT, WAIT, WALLTIME, with_times};
use crate::request::SLOTS_PER_DEVICE;
use crate::trace::dependencies::RowKind;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{
    ACCOUNT, CPU_NAMES, GPU_NAMES, MEMORY_NAMES, MODEL, PARTITION, USER, bare_memory_note,
    class_named,
};
use crate::trace::log::Trace;
use crate::trace::logged_job::{JobOrSkip, Labels, LoggedJob, NodeConstraints};
use crate::trace::machine::{BLOCK, Machine, RACK};
use crate::trace::remarks::Remarks;
use crate::trace::text::header::{Column, Header, Measure, Scale, UNUSED};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Cell, Row, for_each_row, preview_dates};
use crate::trace::text::time::TimeParser;

const QUALIFIERS: &str =
    "request requests requested req required alloc allocated num number numberof count total";

static CPUS: Column = CPU_NAMES.qualified_by(QUALIFIERS);
static MEMORY: Column = MEMORY_NAMES.qualified_by(QUALIFIERS);
static GPUS: Column = GPU_NAMES.qualified_by(QUALIFIERS);
/// As Alibaba's PAI trace has them: hundredths of a core, hundredths of a card, and GB.
static PLANNED_CPU: Column = Column::plain("plancpu");
static PLANNED_GPU: Column = Column::plain("plangpu");
static PLANNED_MEMORY: Column = Column::plain("planmem");
static ID: Column = Column::plain("id job jobid jobnumber jobno pod");
static NAME: Column = Column::plain("name jobname podname");
static SHARE: Column = Column::plain("gpumilli");
static NODES: Column = Column::plain("nodes nnodes numnodes nodecount").or_else("nodenum nodesreq numnodesreq reqnodes noderequest nodesrequest nodesrequested requestednodes nodesalloc numnodesalloc");
/// As the Eagle logs have it from Slurm, whose bare numbers are MiB.
static SLURM_MEMORY: Column = Column::of(Measure::Bytes, "memreq").or_else("reqmem");
static TASKS: Column = Column::plain("tasks count copies");
/// In Alibaba's traces, each of these has the job's amounts.
static WORKERS: Column = Column::plain("workernum instnum instancenum");
static PRIORITY: Column = Column::plain("priority");
static CLASS: Column = Column::plain("class");
static RESERVATION: Column = Column::plain("reservation");
static HOSTS: Column = Column::plain("prefer preferredhost preferredhosts");
static WITHIN: Column = Column::plain("within");
static NEAR: Column = Column::plain("near");
static TENANT: Column = Column::of(Measure::Label, "tenant");
static TEAM: Column = Column::of(Measure::Label, "team");
static PROJECT: Column = Column::of(Measure::Label, "project").or_else("organization organisation");
static OWNER: Column = Column::of(Measure::Label, "owner");
/// A recorder of Kubernetes clusters writes these, which are of no use here.
pub(crate) static NODE_OR_UID: Column = Column::of(Measure::Label, "node uid");

pub(crate) static COLUMNS: &[&Column] = &[
    &ID,
    &NAME,
    &SUBMIT,
    &START,
    &END,
    &DURATION,
    &WALLTIME,
    &LIMIT,
    &WAIT,
    &CPUS,
    &MEMORY,
    &SLURM_MEMORY,
    &GPUS,
    &PLANNED_CPU,
    &PLANNED_GPU,
    &PLANNED_MEMORY,
    &SHARE,
    &MODEL,
    &PARTITION,
    &NODES,
    &GANG,
    &TASKS,
    &WORKERS,
    &PRIORITY,
    &CLASS,
    &RESERVATION,
    &HOSTS,
    &WITHIN,
    &NEAR,
    &CONSTRAINT,
    &LICENCES,
    &AFTER,
    &TENANT,
    &ACCOUNT,
    &TEAM,
    &PROJECT,
    &USER,
    &OWNER,
    &STATE,
    &NODE_OR_UID,
    &UNUSED,
];

/// With no parser, times are passed over.
pub(crate) fn read(
    lines: &mut Lines<'_>,
    header: &Header,
    mut parser: Option<TimeParser>,
    trace: &mut Trace,
) -> Result<(), ReadError> {
    header.require_distinct()?;
    if let Some(parser) = &mut parser {
        preview_dates(lines, header, &[&SUBMIT, &START, &END], parser);
        let advice = ", and a replay needs times; `allotter pack` needs none";
        if !trace.keeps_unfinished {
            header.require(&[&DURATION, &END, &WALLTIME], advice)?;
        }
        header.require(&[&SUBMIT, &START], "")?;
    } else if !header.has(&PLANNED_GPU) {
        header.require(&[&GPUS, &SHARE], "")?;
    }
    trace.remarks.note_any(header.unknown());
    note_assumptions(header, &mut trace.remarks);
    let (mut memory_note, mut rows) = (None, 0);
    let mut requirements = Requirements::new(header, parser.is_some(), trace);
    let mut gangs = Gangs::default();
    for_each_row(lines, header, |line, row| {
        rows += 1;
        // Where rows name each other by their numbers, one that is skipped must not shift the rest.
        let number = if requirements.has_parents() { rows } else { trace.next_id() };
        let mut split_row = None;
        let job = row.and_then(|row| {
            let row = split_row.insert(row);
            memory_note = memory_note.take().or_else(|| bare_memory_note(row.get(&MEMORY), line));
            if requirements.has_parents() {
                // The parents are read once the job is added, which is too late to refuse their bad bytes.
                row.get(&AFTER);
            }
            logged_job(row, [line, number], parser.as_mut(), &mut requirements, trace)
        });
        let played_before = trace.len();
        let gang =
            split_row.as_ref().filter(|_| parser.is_some()).map_or("", |row| row.text(&GANG));
        let job = trace.remarks.skip_or_fail(line, job)?;
        let kind = match job.map(|job| gangs.add(gang, job, trace)).transpose()? {
            None => RowKind::Bad,
            Some(()) if trace.len() == played_before => RowKind::Unplayed,
            Some(()) => RowKind::Played,
        };
        let Some(row) = split_row.filter(|_| requirements.has_parents()) else { return Ok(()) };
        match row.get(if row.has(&ID) { &ID } else { &NAME }) {
            Some(id) => requirements.add_parents(&row, line, id.text, kind),
            None if kind == RowKind::Bad && (row.has(&ID) || row.has(&NAME)) => Ok(()),
            None => requirements.add_parents(&row, line, &number.to_string(), kind),
        }
    })?;
    gangs.finish(trace)?;
    trace.remarks.note_any(memory_note);
    parser.map_or(Ok(()), |parser| trace.rebase_dates(&parser, header))?;
    requirements.finish(header, trace)
}

/// Says what the header leaves to be assumed.
fn note_assumptions(header: &Header, remarks: &mut Remarks) {
    let is_read = |column, usual| header.has(column) && !header.has(usual);
    let has_bare_slurm_memory =
        header.position(&SLURM_MEMORY).is_some_and(|(_, unit)| unit == Scale::Unnamed);
    for (applies, note) in [
        (
            !header.has(&CPUS) && !header.has(&PLANNED_CPU),
            "there is no column for cpus, so each job takes one CPU on each node",
        ),
        (
            !header.has(&MEMORY) && has_bare_slurm_memory,
            "bare numbers in mem_req are read as MiB, for all of a job's nodes together",
        ),
        (
            is_read(&PLANNED_CPU, &CPUS) || is_read(&PLANNED_GPU, &GPUS),
            "plan_cpu and plan_gpu are read as hundredths, as in Alibaba's traces",
        ),
        (
            is_read(&PLANNED_MEMORY, &MEMORY) && header.has(&PLANNED_GPU),
            "plan_mem is read as GB, as in Alibaba's GPU trace",
        ),
        (
            header.has(&PLANNED_MEMORY) && !header.has(&PLANNED_GPU),
            "plan_mem is ignored, since Alibaba's traces without plan_gpu give it no unit",
        ),
        (
            is_read(&WORKERS, &TASKS),
            "each of a job's workers or instances has the row's amounts, and they start independently",
        ),
    ] {
        if applies {
            remarks.note(note);
        }
    }
}

/// `number` is its id if it names none.
fn logged_job(
    row: &Row<'_>,
    [line, number]: [u64; 2],
    parser: Option<&mut TimeParser>,
    requirements: &mut Requirements,
    trace: &mut Trace,
) -> Result<JobOrSkip, BadRow> {
    let name = row.name(&ID)?.map_or_else(|| row.name(&NAME), |id| Ok(Some(id)))?;
    let count = |column, most| row.get(column).map_or(Ok(1), |cell| cell.count(Kubernetes, most));
    let amount = |cell: Cell<'_>, unit| cell.amount(Kubernetes, Unit::One, unit);
    let (nodes, (cards, slots)) = (count(&NODES, Machine::MAX_NODES)?.max(1), devices(row)?);
    // The rows of a list of pods, which has shares of cards or counts workers, are each one container.
    let may_spread = row.get(&NODES).is_none() && !row.has_any(&[&SHARE, &WORKERS]);
    let constraints = NodeConstraints {
        models: row.text(&MODEL).to_owned(),
        partitions: row.text(&PARTITION).to_owned(),
        hosts: row.text(&HOSTS).to_owned(),
        // Reservations mean nothing without times.
        reservation: if parser.is_some() { row.text(&RESERVATION) } else { "" }.to_owned(),
        within: level(row, &WITHIN)?,
        near: level(row, &NEAR)?,
        features_id: requirements.constraint(row, nodes > 1 || may_spread, trace)?,
        licences_id: requirements.licences(row, trace)?,
        may_spread,
        ..NodeConstraints::default()
    };
    let mut job = LoggedJob {
        cpu: match (row.filled(&CPUS)?, planned(row, &PLANNED_CPU, &[&CPUS])) {
            (Some(cell), _) => amount(cell, Unit::Milli)?,
            (None, Some(cell)) => thousandths_of_percent(cell)?,
            (None, None) => u64::from(nodes) * 1000,
        },
        memory: match (row.get(&MEMORY), row.get(&SLURM_MEMORY)) {
            (Some(cell), _) => amount(cell, Unit::One)?,
            (None, Some(cell)) if !row.has(&MEMORY) => cell.amount(Slurm, Unit::Mebi, Unit::One)?,
            _ => planned(row, &PLANNED_MEMORY, &[&MEMORY, &SLURM_MEMORY])
                .filter(|_| row.has(&PLANNED_GPU))
                .map_or(Ok(0), |cell| cell.amount(Kubernetes, Unit::Giga, Unit::One))?,
        },
        cards,
        slots,
        nodes,
        tasks: count(if row.has(&TASKS) { &TASKS } else { &WORKERS }, Trace::MAX_COUNT)?,
        priority: row.get(&PRIORITY).map_or(Ok(0), |cell| {
            let text = cell.text.strip_suffix(".0").unwrap_or(cell.text);
            text.parse().map_err(|_| cell.error("is not a whole number in range"))
        })?,
        class: row.get(&CLASS).map_or(Ok(Class::Guaranteed), |cell| {
            class_named(cell.text).map_err(|complaint| cell.error(complaint))
        })?,
        constraints_id: trace.constraints.intern(constraints),
        labels_id: trace.labels.intern(labels(row)),
        ..LoggedJob::new(line, number, Time::ZERO, Span::MAX)
    };
    if let Some(name) = name {
        job = job.named(name.text);
    }
    match parser {
        Some(parser) => {
            gangs::check(row, job.tasks, nodes)?;
            with_times(job, row, parser, trace)
        }
        None => Ok(Ok(job)),
    }
}

/// The cell of one of the PAI trace's columns, if the table has none of the `usual` ones for the same thing.
fn planned<'a>(row: &'a Row<'_>, column: &'static Column, usual: &[&Column]) -> Option<Cell<'a>> {
    (row.has(column) && !row.has_any(usual)).then(|| row.get(column))?
}

fn thousandths_of_percent(cell: Cell<'_>) -> Result<u64, BadRow> {
    Ok(cell.amount(Kubernetes, Unit::One, Unit::Milli)?.div_ceil(100))
}

fn level(row: &Row<'_>, column: &'static Column) -> Result<Option<&'static str>, BadRow> {
    let named = |cell: Cell<'_>| {
        [RACK, BLOCK]
            .into_iter()
            .find(|level| cell.is_any_of(level))
            .ok_or_else(|| cell.error("is neither rack nor block"))
    };
    row.get(column).filter(|cell| !cell.is_unknown()).map(named).transpose()
}

fn labels(row: &Row<'_>) -> Labels {
    let first = |columns: &[&'static Column]| {
        columns
            .iter()
            .map(|column| row.text(column))
            .find(|name| !name.is_empty())
            .unwrap_or_default()
            .to_owned()
    };
    Labels {
        tenant: first(&[&TENANT, &ACCOUNT, &TEAM, &PROJECT]),
        user: first(&[&USER, &OWNER]),
        account: first(&[&ACCOUNT]),
        partition: first(&[&PARTITION]),
        ..Labels::default()
    }
}

/// How many cards, and how many slots of each.
fn devices(row: &Row<'_>) -> Result<(u32, u16), BadRow> {
    let whole = u64::from(SLOTS_PER_DEVICE);
    let split = |cell: Cell<'_>, slots: u64| match (u32::try_from(slots / whole), slots % whole) {
        (Ok(cards), 0) if cards <= Machine::MAX_DEVICES => Ok((cards, SLOTS_PER_DEVICE)),
        (Ok(0), share) => Ok((1, u16::try_from(share).unwrap_or_default())),
        (_, 0) => {
            Err(cell.error(format_args!("is past the limit of {} GPUs", Machine::MAX_DEVICES)))
        }
        _ => Err(cell.error("is neither a share of one GPU nor a whole number of them")),
    };
    match (row.get(&GPUS), row.get(&SHARE)) {
        (None, None) => planned(row, &PLANNED_GPU, &[&GPUS, &SHARE])
            .map_or(Ok((0, 0)), |cell| split(cell, thousandths_of_percent(cell)?)),
        (Some(gpus), None) => split(gpus, gpus.amount(Kubernetes, Unit::One, Unit::Milli)?),
        (None, Some(share)) => split(share, share.count(Kubernetes, u32::MAX)?.into()),
        (Some(gpus), Some(share)) => {
            let cards = gpus.count(Kubernetes, Machine::MAX_DEVICES)?;
            match (cards, u16::try_from(share.count(Kubernetes, SLOTS_PER_DEVICE.into())?)) {
                (0, Ok(0)) => Ok((0, 0)),
                (1.., Ok(slots @ 1..)) => Ok((cards, slots)),
                _ => Err(share.error(format_args!("does not go with {cards} GPUs"))),
            }
        }
    }
}
