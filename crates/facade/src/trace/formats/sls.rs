//! The jobs and topologies of Hadoop's Scheduler Load Simulator. Defaults are that simulator's.

use opportunistic::Class;
use resource_types::{Resource, Span, Time, Unit};

use super::fields::class_named;
use crate::node::NodeSpec;
use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::log::Trace;
use crate::trace::logged_job::{LoggedJob, NodeConstraints};
use crate::trace::machine::builder::MachineBuilder;
use crate::trace::machine::{LONGEST_NAME, MILLICORES, Machine, Member};
use crate::trace::remarks::Remarks;
use crate::trace::text::json::{Object, for_each_object};
use crate::trace::text::lines::Lines;

const NODE: Resource = Resource::new(10 << 30, 10 * MILLICORES);
const CONTAINER: Resource = Resource::new(1 << 30, MILLICORES);
const PRIORITY: i32 = 20;

/// Each entry of a job's tasks is played as a job of its own, because each has its own length.
pub(crate) fn read_jobs(lines: &mut Lines<'_>, trace: &mut Trace) -> Result<(), ReadError> {
    let mut number = 0;
    for_each_object(lines, |line, object| {
        if object.has("num.nodes") {
            return read_cluster(&object, line, trace);
        }
        let job_keys = || {
            let start =
                object.millis("job.start.ms")?.ok_or_else(|| object.missing("job.start.ms"))?;
            let copies = object.count("job.count", Trace::MAX_COUNT)?.unwrap_or(1).max(1);
            Ok((start, copies, name(&object, "job.id")?, object.list("job.tasks", "task")?))
        };
        let Some((start, copies, name, tasks)) = trace.remarks.skip_or_fail(line, job_keys())?
        else {
            return Ok(());
        };
        if tasks.is_empty() {
            return trace.add(Err("no tasks"));
        }
        trace.count_copies(line, u64::from(copies - 1) * tasks.len() as u64)?;
        let mut jobs: Vec<LoggedJob> = Vec::new();
        for task in &tasks {
            let job = logged_job(task, line, start, trace);
            jobs.extend(trace.remarks.skip_or_fail(line, job)?);
        }
        let (most, each) = (Trace::MAX_COUNT.into(), jobs.iter().map(|job| u64::from(job.tasks)));
        if copies > 1 && each.sum::<u64>() * u64::from(copies) > most {
            return Err(ReadError::TooLarge { line, what: "tasks in the copies of a job", most });
        }
        for _ in 0..copies {
            for job in &jobs {
                let mut job = LoggedJob { id: number, ..job.clone() };
                if let (Some(name), 1) = (&name, copies) {
                    job = job.named(name);
                }
                trace.add(Ok(job))?;
            }
            number += 1;
        }
        Ok(())
    })
}

fn logged_job(
    task: &Object<'_>,
    line: u64,
    job_start: Span,
    trace: &mut Trace,
) -> Result<LoggedJob, BadRow> {
    const END: &str = "container.end.ms";
    const DURATION: &str = "container.duration.ms";
    let start = task.millis("container.start.ms")?;
    let run = match (
        task.millis(DURATION)?.or(task.millis("duration.ms")?),
        start.zip(task.millis(END)?),
    ) {
        (Some(run), _) => run,
        (None, Some((start, end))) => {
            end.checked_sub(start).ok_or_else(|| task.error(END, "it is before the start"))?
        }
        (None, None) => {
            return Err(task.error(DURATION, "it is missing, and so is a start or an end"));
        }
    };
    let submit = job_start + task.millis("container.request.delay")?.unwrap_or_default();
    let (size, cards) = size(task, "container.", &CONTAINER)?;
    let host = name(task, "container.host")?.unwrap_or_default();
    let hosts = host.rsplit('/').next().unwrap_or_default().to_owned();
    let constraints = NodeConstraints { hosts, ..NodeConstraints::default() };
    let priority = task.get("container.priority", |text| {
        text.strip_suffix(".0")
            .unwrap_or(text)
            .parse()
            .map_err(|_| "is not a whole number in range")
    });
    Ok(LoggedJob {
        wait: start.and_then(|start| start.checked_sub(submit)),
        memory: size.memory(),
        cpu: size.cpu(),
        cards,
        tasks: task.count("count", Trace::MAX_COUNT)?.unwrap_or(1).max(1),
        priority: priority?.unwrap_or(PRIORITY),
        class: task.get("container.execution.type", class_named)?.unwrap_or(Class::Guaranteed),
        constraints_id: trace.constraints.intern(constraints),
        ..LoggedJob::new(line, 0, Time::ZERO + submit, run)
    })
}

/// `{"num.nodes": 3, "num.racks": 1}` among the jobs.
fn read_cluster(object: &Object<'_>, line: u64, trace: &mut Trace) -> Result<(), ReadError> {
    if trace.machine.is_some() {
        return Err(ReadError::Malformed { line, cause: "num.nodes is given twice".to_owned() });
    }
    let count = |key| Ok(object.count(key, Machine::MAX_NODES)?.unwrap_or(1));
    let counts = count("num.nodes").and_then(|nodes| Ok((nodes, count("num.racks")?.max(1))));
    let Some((nodes, racks)) = trace.remarks.skip_or_fail(line, counts)? else { return Ok(()) };
    let mut machine = MachineBuilder::new(Remarks::default());
    for node in 0..nodes {
        let spec =
            NodeSpec::new(format!("node{node}"), NODE).in_rack(format!("rack{}", node % racks));
        machine.add(line, Member::new(spec))?;
    }
    trace.machine = Some(machine.finish()?);
    Ok(())
}

pub(crate) fn read_nodes(
    lines: &mut Lines<'_>,
    machine: &mut MachineBuilder,
) -> Result<(), ReadError> {
    for_each_object(lines, |line, object| {
        let rack = name(&object, "rack")
            .and_then(|rack| Ok((rack.unwrap_or_default(), object.list("nodes", "node")?)));
        let Some((rack, nodes)) = machine.remarks.skip_or_fail(line, rack)? else { return Ok(()) };
        for (node, position) in nodes.iter().zip(1..) {
            let described = name(node, "node").and_then(|name| Ok((name, size(node, "", &NODE)?)));
            let Some((name, (size, cards))) = machine.remarks.skip_or_fail(line, described)? else {
                continue;
            };
            let name = name.unwrap_or_else(|| {
                let name = format!("{rack}-{position}");
                machine.remarks.note(format_args!(
                    "line {line}: node {position} has no name, so it is called {name:?}"
                ));
                name
            });
            let size = size.with(GPU, u64::from(cards) * u64::from(SLOTS_PER_DEVICE));
            machine.add(line, Member::new(NodeSpec::new(name, size).in_rack(&*rack)))?;
        }
        Ok(())
    })
}

fn name(object: &Object<'_>, key: &str) -> Result<Option<String>, BadRow> {
    let name = object.get(key, |text| match text.len() {
        ..=LONGEST_NAME => Ok(text.to_owned()),
        _ => Err(format!("is past the limit of {LONGEST_NAME} bytes in a name")),
    });
    Ok(name?.filter(|name| !name.is_empty()))
}

/// The memory and CPU, and the number of GPUs.
fn size(object: &Object<'_>, prefix: &str, default: &Resource) -> Result<(Resource, u32), BadRow> {
    let memory = object.amount(&format!("{prefix}memory-mb"), Unit::Mebi, Unit::One)?;
    let memory = memory.or(object.amount(&format!("{prefix}memory"), Unit::Mebi, Unit::One)?);
    let cpu = object.amount(&format!("{prefix}vcores"), Unit::One, Unit::Milli)?;
    let cards = object.count(&format!("{prefix}yarn.io/gpu"), NodeSpec::MAX_DEVICES.into())?;
    let size = Resource::new(memory.unwrap_or(default.memory()), cpu.unwrap_or(default.cpu()));
    Ok((size, cards.unwrap_or(0)))
}
