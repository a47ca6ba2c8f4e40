//! Lists of amounts, such as `cpu=24,mem=64G,gres/gpu=4`, and the limits made of them.

use resource_types::Dialect::Slurm;
use resource_types::Unit;

use super::Unmodelled;
use super::setting::{Edits, Setting};
use crate::sim::slurm::{Bound, JobLimit, Kind};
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
pub(super) fn lifts(value: Cell<'_>) -> bool {
    value.is_any_of("-1 unlimited infinite none")
}

/// The limit on each job's time that a what-if sets, if it does.
pub(super) fn time_limit(setting: Option<&Setting>) -> Result<Option<JobLimit>, BadRow> {
    let setting = setting.filter(|setting| !lifts(setting.cell()));
    setting.map(|own| Ok(JobLimit::Time(own.cell().slurm_limit()?, own.label()))).transpose()
}

/// The kinds in a what-if's list, each with its new limit or with none.
pub(super) fn new_limits(list: Cell<'_>) -> Result<Vec<(Kind, Option<u64>)>, BadRow> {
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
        let (mut bounds, edit) = (Vec::new(), edits.get(self.jobs.name()));
        if let Some(cell) =
            edit.map(Setting::cell).or(row.get(self.jobs)).filter(|&own| !lifts(own))
        {
            let (most, setting) = (amount(&Kind::Jobs, cell)?, edit.map(Setting::label));
            bounds.push(Bound { kind: Kind::Jobs, counts_minutes: false, most, setting });
        }
        for (&(column, name), counts_minutes) in self.lists.iter().zip([false, true]) {
            let edit = edits.get(column.name());
            let new = edit.map(|own| new_limits(own.cell())).transpose()?.unwrap_or_default();
            let listed = row.get(column).filter(|_| !edit.is_some_and(|own| lifts(own.cell())));
            // As in `sacctmgr`, the kinds that a setting does not name keep their limits.
            for (kind, value) in listed.map(items).transpose()?.unwrap_or_default() {
                match kind {
                    Ok(kind) if new.iter().any(|(own, _)| *own == kind) => {}
                    Ok(kind) => {
                        let most = amount(&kind, value)?;
                        bounds.push(Bound { kind, counts_minutes, most, setting: None });
                    }
                    Err(other) => drop(unmodelled.insert(format!("{name} {other:.40}"))),
                }
            }
            bounds.extend(new.into_iter().filter_map(|(kind, most)| {
                Some(Bound { kind, counts_minutes, most: most?, setting: edit.map(Setting::label) })
            }));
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
