//! Nodes in a table with common column names, of which `sinfo`'s output and the openb node lists are cases.

use resource_types::{Dialect, Resource, Unit};

use super::error::Flaw;
use super::header::{Column, Header, UNUSED};
use super::job_table::{CPUS, GPUS, MEMORY, MODEL, PARTITION, doubtful_memory};
use super::lines::Lines;
use super::machine::Draft;
use super::sacct::gpus_in_gres;
use super::table::{Cell, Row, for_each_row};
use super::{Machine, ReadError};
use crate::node::NodeSpec;
use crate::request::{GPU, SLOTS_PER_DEVICE};

/// A row is copied for each node that it stands for, so its names are kept short.
pub(super) const LONGEST_NAME: usize = 255;

static NAME: Column = Column::plain("name node nodename nodeid host hostname sn id");
static HOST_LIST: Column = Column::plain("nodelist hostnames");
static COUNT: Column = Column::plain("count nodes quantity");
static RACK: Column = Column::plain("rack");
static GRES: Column = Column::plain("gres");

pub(super) static COLUMNS: &[&Column] =
    &[&NAME, &HOST_LIST, &COUNT, &RACK, &GRES, &CPUS, &MEMORY, &GPUS, &MODEL, &PARTITION, &UNUSED];

pub(super) fn read(
    lines: &mut Lines<'_>,
    header: &Header,
    draft: &mut Draft,
) -> Result<(), ReadError> {
    header.require_distinct()?;
    header.require(&[&CPUS], "")?;
    draft.remarks.note_any(header.unknown());
    let dialect = if header.has(&HOST_LIST) { Dialect::Slurm } else { Dialect::Kubernetes };
    let mut doubt = None;
    for_each_row(lines, header, |line, row| {
        let nodes = row.and_then(|row| {
            if dialect == Dialect::Kubernetes && doubt.is_none() {
                doubt = doubtful_memory(&row, line);
            }
            Ok((
                spec(&row, dialect)?,
                names(&row, draft.len())?,
                word(&row, &PARTITION)?.to_owned(),
            ))
        });
        let Some((spec, names, partitions)) = draft.remarks.judge(line, nodes)? else {
            return Ok(());
        };
        names
            .into_iter()
            .try_for_each(|name| draft.add(line, spec.clone().with_host(name), &partitions))
    })?;
    draft.remarks.note_any(doubt);
    Ok(())
}

fn word<'a>(row: &'a Row<'_>, column: &'static Column) -> Result<&'a str, Flaw> {
    row.get(column).map(short).transpose()?;
    Ok(row.words(column))
}

fn short(cell: Cell<'_>) -> Result<Cell<'_>, Flaw> {
    if cell.text.len() > LONGEST_NAME {
        return Err(cell.flaw(format_args!("is past the limit of {LONGEST_NAME} bytes in a name")));
    }
    Ok(cell)
}

/// What the row's nodes have in common.
fn spec(row: &Row<'_>, dialect: Dialect) -> Result<NodeSpec, Flaw> {
    let amount = |column, bare, unit| match row.filled(column)? {
        Some(cell) if cell.text.ends_with('+') => {
            Err(cell.flaw("stands for nodes of several sizes; run sinfo with -N"))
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
        (None, Some(gres)) => Some(gpus_in_gres(short(gres)?)?)
            .filter(|&(cards, _)| cards <= most)
            .ok_or_else(|| gres.flaw(format_args!("is past the limit of {most}")))?,
        (None, None) => (0, ""),
    };
    let model = Some(word(row, &MODEL)?).filter(|named| !named.is_empty()).unwrap_or(model);
    Ok(NodeSpec::new("", size.with(GPU, u64::from(cards) * u64::from(SLOTS_PER_DEVICE)))
        .with_model(model)
        .in_rack(word(row, &RACK)?))
}

/// `before` is how many nodes came earlier.
fn names(row: &Row<'_>, before: usize) -> Result<Vec<String>, Flaw> {
    if let Some(list) = row.name(&HOST_LIST)? {
        return expand(list.text).ok_or_else(|| {
            list.flaw(format_args!(
                "is not a list such as n[01-16] of up to {} nodes",
                Machine::MAX_NODES
            ))
        });
    }
    let count = row.filled(&COUNT)?.map(|cell| cell.count(Dialect::Kubernetes, Machine::MAX_NODES));
    Ok(match (row.name(&NAME)?.map(short).transpose()?, count.transpose()?.unwrap_or(1) as usize) {
        (Some(name), 1) => vec![name.text.to_owned()],
        (Some(name), count) => (1..=count).map(|copy| format!("{}-{copy}", name.text)).collect(),
        (None, count) => (1..=count).map(|copy| format!("node-{}", before + copy)).collect(),
    })
}

/// The names in a Slurm host list such as `login,n[01-16,20],r[1-2]c[1-4]`.
fn expand(list: &str) -> Option<Vec<String>> {
    let mut is_inside = false;
    let patterns = list.split(|c| {
        is_inside = (is_inside || c == '[') && c != ']';
        c == ',' && !is_inside
    });
    let mut all = Vec::new();
    for pattern in patterns {
        let room = Machine::MAX_NODES as usize - all.len();
        // Each piece is a range and the text after it. They are all measured before any is spelled out.
        let mut pieces = pattern.trim().split('[');
        let prefix = pieces.next()?;
        let pieces = pieces.map(|piece| {
            piece.split_once(']').and_then(|(list, text)| Some((ranges(list)?, text)))
        });
        let pieces: Vec<_> = pieces.collect::<Option<_>>()?;
        let (mut count, mut length) = (1_usize, prefix.len());
        for (ranges, text) in &pieces {
            count = count.checked_mul(ranges.iter().map(|(numbers, _)| numbers.len()).sum())?;
            length += ranges.iter().map(|&(_, width)| width.max(10)).max()? + text.len();
        }
        if count > room || !(1..=LONGEST_NAME).contains(&length) {
            return None;
        }
        all.extend(pieces.iter().fold(vec![prefix.to_owned()], |names, (ranges, text)| {
            let mut grown = Vec::new();
            for name in names {
                for (numbers, width) in ranges {
                    grown.extend(
                        numbers.clone().map(|number| format!("{name}{number:0width$}{text}")),
                    );
                }
            }
            grown
        }));
    }
    Some(all)
}

/// Each range in the like of `01-16,20`, with the width of its numbers.
fn ranges(list: &str) -> Option<Vec<(std::ops::Range<u32>, usize)>> {
    let range = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let numbers = low.parse().ok()?..high.parse::<u32>().ok()?.checked_add(1)?;
        (!numbers.is_empty()).then_some((numbers, low.len()))
    };
    list.split(',').map(range).collect()
}
