//! The reservations file. docs/reservations.md describes it.

mod admit;
mod chosen;
mod continuation;
mod entry;
mod nearest;
mod parse;
mod reader;
mod rejection;
mod series;

use std::collections::HashMap;

pub use admit::Admission;
pub use chosen::ChosenTimes;
use entry::Entry;
use reader::Reader;
pub use rejection::Rejection;
use resource_types::{Interval, Kind, Resource, Schema, Time, Unit};
use rle_plan::Cap;

use super::error::Result;
use super::fields::{Field, Fields, overlay, read_document};
use super::zone::{Length, Zone};

const MOST_TYPES: usize = 64;

/// A reservations file that has been read and checked. Nothing in it is admitted yet.
#[derive(Debug)]
pub struct Reservations {
    zone: Zone,
    schema: Schema,
    horizon: Option<Time>,
    entries: Vec<Entry>,
    capacity: Option<Resource>,
    changes: Vec<CapacityChange>,
    caps: HashMap<String, Vec<Cap>>,
    /// After this, only series and the horizon are left.
    last_named: Time,
}

#[derive(Debug)]
struct CapacityChange {
    during: Interval,
    amounts: Vec<(Kind, u64)>,
}

impl Reservations {
    /// Reads the text of a file.
    ///
    /// # Errors
    ///
    /// Reports the first thing that makes no sense. A lack of room is no error.
    pub fn parse(text: &str) -> Result<Self> {
        read_document(text, Self::read)
    }

    fn read(root: &Fields<'_>) -> Result<Self> {
        root.allow(&["time_zone", "horizon", "capacity", "capacity_change", "cap", "reservation"])?;

        let zone = root.get("time_zone").map(|zone| zone.parse(Zone::named));
        let zone = zone.transpose()?.unwrap_or(Zone::UTC);
        let capacity = root.get("capacity");
        let schema = capacity.as_ref().map_or(Ok(crate::schema()), declared_schema)?;
        let capacity = capacity.map(|capacity| capacity.amounts(&schema)).transpose()?;

        let tables = named_entries(root)?;
        let mut reader = Reader::new(&zone, &schema, root.get("horizon"), &tables)?;
        let changes = root.list("capacity_change");
        let changes = changes.iter().map(|change| capacity_change(&change.table()?, &mut reader));
        let changes = changes.collect::<Result<_>>()?;
        let entries = tables.into_iter().map(|(id, table)| reader.entry(id, &table));
        Ok(Self {
            entries: entries.collect::<Result<_>>()?,
            horizon: reader.horizon,
            last_named: reader.last_named,
            capacity: capacity.map(|amounts| overlay(Resource::ZERO, &amounts)),
            changes,
            caps: caps(root, &schema)?,
            zone,
            schema,
        })
    }

    /// The zone of its local times.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// [`schema`](crate::schema), and then the resources that `[capacity]` declares.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Where its series stop, if they must.
    pub fn horizon(&self) -> Option<Time> {
        self.horizon
    }

    /// The ids of its entries, in order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.id)
    }
}

fn declared_schema(capacity: &Field<'_>) -> Result<Schema> {
    capacity.table()?.iter().try_fold(crate::schema(), |schema, (name, field)| {
        if schema.kind(name).is_some() {
            Ok(schema)
        } else if schema.kind(&name.to_lowercase()).is_some() {
            Err(field.error(format_args!("write it as {}", name.to_lowercase())))
        } else if schema.types().len() == MOST_TYPES {
            Err(field.error(format_args!("there may be {MOST_TYPES} resources at most")))
        } else {
            schema.with(name, Unit::One).map_err(|cause| field.error(cause))
        }
    })
}

/// Each `[[reservation]]` with its id.
fn named_entries<'a>(root: &Fields<'a>) -> Result<Vec<(String, Fields<'a>)>> {
    let mut lines = HashMap::new();
    let named = |(entry, number): (Field<'a>, usize)| {
        let table = entry.named(format_args!("reservation {number}")).table()?;
        let id = table.require("id")?.name()?;
        let table = table.named(format_args!("reservation {id:?}"));
        if let Some(line) = lines.insert(id.clone(), table.place.line()) {
            let cause = format!("it is repeated; the entry at line {line} has the same id");
            return Err(table.require("id")?.error(cause));
        }
        Ok((id, table))
    };
    root.list("reservation").into_iter().zip(1..).map(named).collect()
}

fn capacity_change(table: &Fields<'_>, reader: &mut Reader<'_>) -> Result<CapacityChange> {
    table.allow(&["start", "end", "duration", "resources"])?;
    let during = if table.get("end").or(table.get("duration")).is_some() {
        reader.slot(table)?.interval()
    } else {
        let start = reader.moment(&table.require("start")?)?;
        Interval::new(start.time(), Time::MAX).map_err(|cause| table.error(cause))?
    };
    Ok(CapacityChange { during, amounts: table.require("resources")?.amounts(reader.schema)? })
}

fn caps(root: &Fields<'_>, schema: &Schema) -> Result<HashMap<String, Vec<Cap>>> {
    let mut caps = HashMap::<_, Vec<_>>::new();
    for cap in root.list("cap") {
        let table = cap.table()?;
        let owner = table.require("owner")?.name()?;
        let table = table.named(format_args!("cap on {owner:?}"));
        table.allow(&["owner", "resources", "average_over"])?;
        let window = table.get("average_over").map(|over| over.parse(Length::parse)).transpose()?;
        let amounts = table.require("resources")?.amounts(schema)?;
        caps.entry(owner).or_default().extend(amounts.into_iter().map(|(kind, amount)| {
            window.map_or(Cap::at_once(kind, amount), |window| {
                Cap::average(kind, amount, window.nominal())
            })
        }));
    }
    Ok(caps)
}
