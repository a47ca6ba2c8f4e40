//! Lists of amounts, such as `cpu=24,mem=64G,gres/gpu=4`, and the limits made of them.

use resource_types::Dialect::Slurm;
use resource_types::Unit;

use super::Unmodelled;
use crate::sim::slurm::{Kind, Limits};
use crate::trace::error::BadRow;
use crate::trace::text::header::Column;
use crate::trace::text::rows::{Cell, Row};

/// An item's kind, or its name if that is not one that is counted, and its value.
pub(super) type Item<'a> = (Result<Kind, &'a str>, Cell<'a>);

pub(super) fn items(list: Cell<'_>) -> Result<Vec<Item<'_>>, BadRow> {
    let items = list.pairs().map(|pair| {
        let (name, value) = pair?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        Ok((kind.ok_or(name), value))
    });
    items.collect()
}

pub(super) fn amount(kind: Kind, value: Cell<'_>) -> Result<u64, BadRow> {
    let unit = if kind == Kind::Memory { Unit::Mebi } else { Unit::One };
    value.amount(Slurm, unit, unit)
}

/// A weight or a factor.
pub(super) fn factor(cell: Cell<'_>) -> Result<f64, BadRow> {
    let number = cell
        .text
        .replace(',', ".")
        .parse()
        .ok()
        .filter(|number| (0.0..=f64::from(u32::MAX)).contains(number));
    number.ok_or_else(|| cell.error("is not a number from 0 to 4294967295"))
}

/// From the columns for a number of jobs and for a list. `name` is Slurm's for the list.
pub(super) fn limits(
    row: &Row<'_>,
    jobs: &'static Column,
    list: Option<(&'static Column, &str)>,
    unmodelled: &mut Unmodelled,
) -> Result<Limits, BadRow> {
    let mut limits = Limits::default();
    limits[Kind::Jobs] = row.get(jobs).map(|cell| amount(Kind::Jobs, cell)).transpose()?;
    let Some((list, name)) = list.and_then(|(column, name)| Some((row.get(column)?, name))) else {
        return Ok(limits);
    };
    for (kind, value) in items(list)? {
        match kind {
            Ok(kind) => limits[kind] = Some(amount(kind, value)?),
            Err(other) => drop(unmodelled.insert(format!("{name} {other:.40}"))),
        }
    }
    if limits[Kind::Node].is_some() {
        unmodelled.insert(format!("{name} node (a node counts once for each job on it)"));
    }
    Ok(limits)
}

/// Names each of these columns that is filled.
pub(super) fn note_filled(
    row: &Row<'_>,
    columns: &[(&'static Column, &str)],
    unmodelled: &mut Unmodelled,
) {
    let filled = columns.iter().filter(|(column, _)| row.get(column).is_some());
    unmodelled.extend(filled.map(|&(_, name)| name.to_owned()));
}
