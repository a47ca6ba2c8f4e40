//! Nodes in a table with common column names, of which `sinfo`'s output and the openb node lists are cases.

use resource_types::{Dialect, Resource, Unit};

use crate::node::NodeSpec;
use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{CPUS, GPUS, MEMORY, MODEL, PARTITION, bare_memory_note};
use crate::trace::formats::slurm::gres::gpus_in_gres;
use crate::trace::formats::slurm::host_list;
use crate::trace::machine::builder::MachineBuilder;
use crate::trace::machine::{LONGEST_NAME, Machine};
use crate::trace::text::header::{Column, Header, UNUSED};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Cell, Row, for_each_row};

static NAME: Column = Column::plain("name node nodename nodeid host hostname sn id");
static HOST_LIST: Column = Column::plain("nodelist hostnames");
static COUNT: Column = Column::plain("count nodes quantity");
static RACK: Column = Column::plain("rack");
static GRES: Column = Column::plain("gres");

pub(crate) static COLUMNS: &[&Column] =
    &[&NAME, &HOST_LIST, &COUNT, &RACK, &GRES, &CPUS, &MEMORY, &GPUS, &MODEL, &PARTITION, &UNUSED];

pub(crate) fn read(
    lines: &mut Lines<'_>,
    header: &Header,
    machine: &mut MachineBuilder,
) -> Result<(), ReadError> {
    header.require_distinct()?;
    header.require(&[&CPUS], "")?;
    machine.remarks.note_any(header.unknown());
    let dialect = if header.has(&HOST_LIST) { Dialect::Slurm } else { Dialect::Kubernetes };
    let mut memory_note = None;
    for_each_row(lines, header, |line, row| {
        let nodes = row.and_then(|row| {
            if dialect == Dialect::Kubernetes && memory_note.is_none() {
                memory_note = bare_memory_note(&row, line);
            }
            Ok((
                spec(&row, dialect)?,
                names(&row, machine.len())?,
                short_text(&row, &PARTITION)?.to_owned(),
            ))
        });
        let Some((spec, names, partitions)) = machine.remarks.skip_or_fail(line, nodes)? else {
            return Ok(());
        };
        names
            .into_iter()
            .try_for_each(|name| machine.add(line, spec.clone().with_host(name), &partitions))
    })?;
    machine.remarks.note_any(memory_note);
    Ok(())
}

fn short_text<'a>(row: &'a Row<'_>, column: &'static Column) -> Result<&'a str, BadRow> {
    row.get(column).map(check_length).transpose()?;
    Ok(row.text(column))
}

fn check_length(cell: Cell<'_>) -> Result<Cell<'_>, BadRow> {
    if cell.text.len() > LONGEST_NAME {
        return Err(cell.error(format_args!("is past the limit of {LONGEST_NAME} bytes in a name")));
    }
    Ok(cell)
}

/// What the row's nodes have in common.
fn spec(row: &Row<'_>, dialect: Dialect) -> Result<NodeSpec, BadRow> {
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
    let most = NodeSpec::MAX_DEVICES.into();
    let (cards, model) = match (row.get(&GPUS), row.get(&GRES)) {
        (Some(gpus), _) => (gpus.count(dialect, most)?, ""),
        (None, Some(gres)) => Some(gpus_in_gres(check_length(gres)?)?)
            .filter(|&(cards, _)| cards <= most)
            .ok_or_else(|| gres.error(format_args!("is past the limit of {most}")))?,
        (None, None) => (0, ""),
    };
    let model = Some(short_text(row, &MODEL)?).filter(|named| !named.is_empty()).unwrap_or(model);
    Ok(NodeSpec::new("", size.with(GPU, u64::from(cards) * u64::from(SLOTS_PER_DEVICE)))
        .with_model(model)
        .in_rack(short_text(row, &RACK)?))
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
