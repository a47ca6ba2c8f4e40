//! Lists of amounts, such as `cpu=24,mem=64G,gres/gpu=4`, and the limits made of them.

use resource_types::Dialect::Slurm;
use resource_types::{Span, Unit};

use super::Unmodelled;
use super::setting::{Edits, Setting};
use crate::sim::slurm::{Bound, Kind};
use crate::trace::error::BadRow;
use crate::trace::text::header::Column;
use crate::trace::text::rows::{Cell, Row};

/// An item's kind, or its name if that is not one that is counted, and its value.
pub(super) type Item<'a> = (Result<Kind, &'a str>, Cell<'a>);

/// The columns that have the limits of one scope, such as those on each user of a QOS.
pub(super) struct LimitColumns {
    pub(super) jobs: &'static Column,
    /// The lists of what may run at once, and of that times the minutes that are left. Each comes with Slurm's name for it.
    pub(super) lists: &'static [(&'static Column, &'static str)],
}

pub(super) fn items(list: Cell<'_>) -> Result<Vec<Item<'_>>, BadRow> {
    list.pairs()
        .map(|pair| pair.map(|(name, value)| (Kind::named(name).ok_or(name), value)))
        .collect()
}

pub(super) fn amount(kind: &Kind, value: Cell<'_>) -> Result<u64, BadRow> {
    let unit = if *kind == Kind::Memory { Unit::Mebi } else { Unit::One };
    value.amount(Slurm, unit, unit)
}

/// A weight or a factor.
pub(super) fn factor(cell: Cell<'_>) -> Result<f64, BadRow> {
    let number = weight(cell).ok().filter(|&number| number >= 0.0);
    number.ok_or_else(|| cell.error("is not a number from 0 to 4294967295"))
}

/// One of `PriorityWeightTRES`, which may be negative.
pub(super) fn weight(cell: Cell<'_>) -> Result<f64, BadRow> {
    let number = cell.text.replace(',', ".").parse().ok();
    let number = number.filter(|number: &f64| number.abs() <= u32::MAX.into());
    number.ok_or_else(|| cell.error("is not a number from -4294967295 to 4294967295"))
}

/// Whether a what-if's value takes a limit away, as in `sacctmgr`.
fn lifts(value: Cell<'_>) -> bool {
    value.is_any_of("-1 unlimited infinite none")
}

/// A limit on each job's time, as a what-if sets it or else as the file has it. The latter only matters to a what-if, so a bad one is none.
pub(super) fn time_limit(
    edit: Option<&Setting>,
    listed: Option<Cell<'_>>,
) -> Result<Option<Span>, BadRow> {
    match edit.map(Setting::cell) {
        Some(cell) => (!lifts(cell)).then(|| cell.slurm_limit()).transpose(),
        None => Ok(listed.and_then(|cell| cell.slurm_limit().ok())),
    }
}

/// A limit on one kind, as a what-if sets it or else as the file has it.
pub(super) fn single(
    kind: Kind,
    edit: Option<&Setting>,
    listed: Option<Cell<'_>>,
) -> Result<Option<Bound>, BadRow> {
    let cell = edit.map(Setting::cell).or(listed).filter(|&cell| !lifts(cell));
    let most = cell.map(|cell| amount(&kind, cell)).transpose()?;
    Ok(most.map(|most| Bound { kind, counts_minutes: false, most }))
}

/// The limits of a `listed` cell with a what-if's `edit`. As in `sacctmgr`, the kinds that it does not name keep theirs.
/// `ignore` is told of the file's kinds that are not counted.
pub(super) fn list(
    edit: Option<&Setting>,
    listed: Option<Cell<'_>>,
    counts_minutes: bool,
    mut ignore: impl FnMut(&str),
) -> Result<Vec<Bound>, BadRow> {
    let new = edit.map(|own| new_limits(own.cell())).transpose()?.unwrap_or_default();
    let (listed, mut bounds) =
        (listed.filter(|_| !edit.is_some_and(|own| lifts(own.cell()))), Vec::new());
    for (kind, value) in listed.map(items).transpose()?.unwrap_or_default() {
        match kind {
            Ok(kind) if new.iter().any(|(own, _)| *own == kind) => {}
            Ok(kind) => bounds.push(Bound { most: amount(&kind, value)?, kind, counts_minutes }),
            Err(other) => ignore(other),
        }
    }
    bounds.extend(
        new.into_iter()
            .filter_map(|(kind, most)| Some(Bound { kind, counts_minutes, most: most? })),
    );
    bounds.sort();
    Ok(bounds)
}

/// The kinds in a what-if's list, each with its new limit or with none.
fn new_limits(list: Cell<'_>) -> Result<Vec<(Kind, Option<u64>)>, BadRow> {
    let limit = |(kind, value): Item<'_>| {
        let kind =
            kind.map_err(|other| list.part(other).error("is unknown, or is not modelled"))?;
        let most = (!lifts(value)).then(|| amount(&kind, value)).transpose()?;
        Ok((kind, most))
    };
    if lifts(list) { Ok(Vec::new()) } else { items(list)?.into_iter().map(limit).collect() }
}

impl LimitColumns {
    pub(super) fn columns(&self) -> impl Iterator<Item = &'static Column> {
        self.lists.iter().map(|&(column, _)| column).chain([self.jobs])
    }

    pub(super) fn read(
        &self,
        row: &Row<'_>,
        edits: &Edits<'_>,
        unmodelled: &mut Unmodelled,
    ) -> Result<Vec<Bound>, BadRow> {
        let mut bounds =
            Vec::from_iter(single(Kind::Jobs, edits.get(self.jobs.name()), row.get(self.jobs))?);
        for (&(column, name), counts_minutes) in self.lists.iter().zip([false, true]) {
            let ignore = |other: &str| unmodelled.extend([format!("{name} {other:.40}")]);
            bounds.extend(list(edits.get(column.name()), row.get(column), counts_minutes, ignore)?);
        }
        Ok(bounds)
    }
}

/// Names each of these columns that is filled, with anything but zero.
pub(super) fn note_filled(
    row: &Row<'_>,
    columns: &[(&'static Column, &str)],
    unmodelled: &mut Unmodelled,
) {
    let is_set = |cell: Cell<'_>| !cell.is_any_of("0 00:00:00 0.000000");
    let filled = columns.iter().filter(|(column, _)| row.get(column).is_some_and(is_set));
    unmodelled.extend(filled.map(|&(_, name)| name.to_owned()));
}
