//! The reservations file, as `plan`, `replay` and `kube` read it. docs/reservations.md describes it.

mod admit;
mod clock;
mod entry;
mod fields;
mod nearest;
mod refusal;
mod series;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub(crate) use admit::{Decision, Verdict};
use allotter::resource_types::Unit;
use allotter::rle_plan::Cap;
use allotter::{Interval, Kind, Resource, Schema, Time};
use anyhow::{Context, Result, anyhow, ensure};
use clock::Length;
pub(crate) use clock::{Clock, rfc_3339};
pub(crate) use entry::Entry;
use entry::Reader;
use fields::{Field, Fields, Lines, overlay};
pub(crate) use refusal::Refusal;
use toml::de::DeTable;

const MOST_BYTES: u64 = 64 << 20;
const MOST_TYPES: usize = 64;

/// A file that has been read and checked. Nothing in it is admitted yet.
#[derive(Debug)]
pub(crate) struct Reservations {
    pub(crate) clock: Clock,
    /// [`allotter::schema`], then what `[capacity]` declares.
    pub(crate) schema: Schema,
    /// Where series stop, if they must.
    pub(crate) horizon: Option<Time>,
    pub(crate) entries: Vec<Entry>,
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
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over {} MiB", MOST_BYTES >> 20);
            let text = str::from_utf8(&bytes).map_err(|error| {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                anyhow!("line {line}: it is not UTF-8, which TOML must be")
            })?;
            Self::parse(text)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Errors name the line, the entry and the cause; the caller knows the file.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let lines = Lines::new(text);
        let document = DeTable::parse(text).map_err(|error| {
            let line = lines.at(error.span().map_or(0, |span| span.start));
            let quote = text.lines().nth(line - 1).unwrap_or_default().trim();
            anyhow!("line {line}: {}, in `{quote:.80}`", error.message())
        })?;
        let root = Fields::root(&lines, document.get_ref());
        root.allow(&["time_zone", "horizon", "capacity", "capacity_change", "cap", "reservation"])?;

        let zone = root.get("time_zone").map(|zone| zone.parse(Clock::named));
        let clock = zone.transpose()?.unwrap_or(Clock::UTC);
        let capacity = root.get("capacity");
        let schema = capacity.as_ref().map_or(Ok(allotter::schema()), declared_schema)?;
        let capacity = capacity.map(|capacity| capacity.amounts(&schema)).transpose()?;

        let tables = named_entries(&root)?;
        let mut reader = Reader::new(&clock, &schema, root.get("horizon"), &tables)?;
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
            caps: caps(&root, &schema)?,
            clock,
            schema,
        })
    }
}

fn declared_schema(capacity: &Field<'_>) -> Result<Schema> {
    capacity.table()?.iter().try_fold(allotter::schema(), |schema, (name, field)| {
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
        reader.slot(table)?.1
    } else {
        Interval::new(reader.moment(&table.require("start")?)?.time, Time::MAX)?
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
