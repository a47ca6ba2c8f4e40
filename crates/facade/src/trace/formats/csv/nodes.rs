//! Nodes in a table with common column names, of which `sinfo`'s output and the openb node lists are cases.

use addr_alloc::GroupId;
use resource_types::{Dialect, Resource, Unit};

use crate::host_list;
use crate::node::{DeviceSpec, NodeSpec};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{
    CPUS, GPUS, MEMORY, MODEL, PARTITION, bare_memory_note, check_length, features,
};
use crate::trace::formats::slurm::gres::Gres;
use crate::trace::formats::slurm::node_states::NodeStates;
use crate::trace::machine::builder::MachineBuilder;
use crate::trace::machine::{BLOCK, Machine, Member};
use crate::trace::text::header::{Column, Header, Measure, UNUSED};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Row, for_each_row};

static NAME: Column = Column::plain("name node nodename nodeid host hostname sn id");
static HOST_LIST: Column = Column::plain("nodelist hostnames");
static COUNT: Column = Column::plain("count nodes quantity");
static RACK: Column = Column::plain("rack");
static BLOCKS: Column = Column::plain("block");
static GROUPS: Column = Column::plain("gpugroups");
static GRES: Column = Column::plain("gres");
static STATE: Column = Column::of(Measure::Label, "state statecompact statelong");
static WEIGHT: Column = Column::of(Measure::Label, "weight");
static FEATURES: Column =
    Column::of(Measure::Label, "features feature availfeatures availablefeatures");
/// `sinfo -l` cuts the features short under `AVAIL_FE`, so those cannot be trusted.
static SINFO_UNUSED: Column =
    Column::of(Measure::Label, "sct tmpdisk availfe reason avail timelimit");

pub(crate) static COLUMNS: &[&Column] = &[
    &NAME,
    &HOST_LIST,
    &COUNT,
    &RACK,
    &BLOCKS,
    &GROUPS,
    &GRES,
    &CPUS,
    &MEMORY,
    &GPUS,
    &MODEL,
    &PARTITION,
    &FEATURES,
    &STATE,
    &WEIGHT,
    &SINFO_UNUSED,
    &UNUSED,
];

pub(crate) fn read(
    lines: &mut Lines<'_>,
    header: &Header,
    machine: &mut MachineBuilder,
) -> Result<(), ReadError> {
    header.require_distinct()?;
    let is_sinfo = header.has(&HOST_LIST);
    header.require(
        &[&CPUS],
        if is_sinfo { "; export the nodes with `scontrol show nodes`" } else { "" },
    )?;
    if is_sinfo && header.has(&WEIGHT) && !header.has(&GRES) && !header.has(&GPUS) {
        machine.remarks.note("sinfo -l lists no GPUs; `scontrol show nodes` does");
    }
    machine.remarks.note_any(header.unknown());
    let dialect = if is_sinfo { Dialect::Slurm } else { Dialect::Kubernetes };
    let (mut memory_note, mut states) = (None, NodeStates::default());
    for_each_row(lines, header, |line, row| {
        let nodes = row.and_then(|row| {
            if dialect == Dialect::Kubernetes && memory_note.is_none() {
                memory_note = bare_memory_note(&row, line);
            }
            let (member, mut names) = (member(&row, dialect)?, names(&row, machine.len())?);
            let weight = row.get(&WEIGHT).filter(|cell| is_sinfo && !cell.is_unknown());
            let weight = weight.map_or(Ok(0), |cell| cell.count(dialect, u32::MAX))?;
            if is_sinfo && row.has(&STATE) {
                names.retain(|name| states.admit(name, row.text(&STATE)));
            }
            Ok((member, names, weight))
        });
        let Some((member, names, weight)) = machine.remarks.skip_or_fail(line, nodes)? else {
            return Ok(());
        };
        names
            .into_iter()
            .try_for_each(|name| machine.add_weighted(line, member.named(name), weight))
    })?;
    machine.remarks.note_any(memory_note);
    states.report(&mut machine.remarks);
    Ok(())
}

fn short_text<'a>(row: &'a Row<'_>, column: &'static Column) -> Result<&'a str, BadRow> {
    row.get(column).map(check_length).transpose()?;
    Ok(row.text(column))
}

/// What the row's nodes have in common.
fn member(row: &Row<'_>, dialect: Dialect) -> Result<Member, BadRow> {
    let amount = |column, bare, unit| match row.filled(column)? {
        Some(cell) if cell.text.ends_with('+') => {
            Err(cell.error("stands for nodes of several sizes; run sinfo with -N"))
        }
        cell => cell.map_or(Ok(0), |cell| cell.amount(dialect, bare, unit)),
    };
    let bare_memory = if dialect == Dialect::Slurm { Unit::Mebi } else { Unit::One };
    let size = Resource::new(
        amount(&MEMORY, bare_memory, Unit::One)?,
        amount(&CPUS, Unit::One, Unit::Milli)?,
    );
    let gres = row
        .get(&GRES)
        .map(|cell| Gres::parse(check_length(cell)?))
        .transpose()?
        .unwrap_or_default();
    let devices = devices(row, dialect, &gres)?;
    let shards = gres.shards(&devices);
    let spec = match &devices[..] {
        [] => NodeSpec::new("", size).with_model(short_text(row, &MODEL)?),
        _ => NodeSpec::new("", size).with_devices(devices),
    };
    let spec = spec.with_labels(features(row.get(&FEATURES))?);
    Ok(Member {
        spec: spec.in_rack(short_text(row, &RACK)?).in_domain(BLOCK, short_text(row, &BLOCKS)?),
        partitions: short_text(row, &PARTITION)?.to_owned(),
        shards,
    })
}

/// The other columns overrule `gres`, except that one model cannot stand for several.
fn devices(row: &Row<'_>, dialect: Dialect, gres: &Gres<'_>) -> Result<Vec<DeviceSpec>, BadRow> {
    let most = NodeSpec::MAX_DEVICES.into();
    let cards = match (row.get(&GPUS), row.get(&GRES)) {
        (Some(gpus), _) => gpus.count(dialect, most)?,
        (None, Some(cell)) if gres.cards() > most => {
            return Err(cell.error(format_args!("is past the limit of {most}")));
        }
        (None, _) => gres.cards(),
    };
    let mut devices: Vec<_> = match cards {
        _ if cards == gres.cards() => gres.devices().collect(),
        _ if gres.models().all(|model| Some(model) == gres.models().next()) => {
            vec![DeviceSpec::new(gres.models().next().unwrap_or_default()); cards as usize]
        }
        _ => {
            let cause =
                format!("is not the {} GPUs of unlike models that gres lists", gres.cards());
            return Err(row
                .get(&GPUS)
                .map_or_else(|| row.missing(&GPUS), |cell| cell.error(cause)));
        }
    };
    let model = short_text(row, &MODEL)?;
    if !model.is_empty() && devices.iter().all(|device| device.model() == devices[0].model()) {
        let named = DeviceSpec::new(model);
        devices = devices.iter().map(|device| named.clone().in_group(device.group())).collect();
    }
    let Some(cell) = row.get(&GROUPS).filter(|_| cards > 0) else { return Ok(devices) };
    let groups = cell.count(dialect, most)?.max(1);
    if cards % groups != 0 {
        return Err(cell.error(format_args!("does not divide {cards} GPUs evenly")));
    }
    let in_group = |(device, index): (DeviceSpec, u32)| {
        device.in_group(GroupId::new(index / (cards / groups)))
    };
    Ok(devices.into_iter().zip(0..).map(in_group).collect())
}

/// `before` is how many nodes came earlier.
fn names(row: &Row<'_>, before: usize) -> Result<Vec<String>, BadRow> {
    if let Some(list) = row.name(&HOST_LIST)? {
        return host_list::expand(list.text).ok_or_else(|| {
            list.error(format_args!(
                "is not a list such as n[01-16] of up to {} nodes",
                Machine::MAX_NODES
            ))
        });
    }
    let count = row.filled(&COUNT)?.map(|cell| cell.count(Dialect::Kubernetes, Machine::MAX_NODES));
    let name = row.name(&NAME)?.map(check_length).transpose()?;
    Ok(match (name, count.transpose()?.unwrap_or(1) as usize) {
        (Some(name), 1) => vec![name.text.to_owned()],
        (Some(name), count) => (1..=count).map(|copy| format!("{}-{copy}", name.text)).collect(),
        (None, count) => (1..=count).map(|copy| format!("node-{}", before + copy)).collect(),
    })
}
