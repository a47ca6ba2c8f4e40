//! When nodes were reserved or out of service, and the period that was exported.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use opportunistic::NodeId;
use resource_types::{Interval, Time};

use super::folder::File;
use super::tres;
use crate::host_list;
use crate::sim::slurm::Kind;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::slurm::records::{Record, for_each_record};
use crate::trace::site::Reach;
use crate::trace::text::header::Column;
use crate::trace::text::rows::{Cell, Row};
use crate::trace::text::time::TimeParser;

static NAME: Column = Column::plain("name");
static NODES: Column = Column::plain("nodename nodenames");
static START: Column = Column::plain("timestart start");
static END: Column = Column::plain("timeend end");
static TRES: Column = Column::plain("tres");
static FLAGS: Column = Column::plain("flags");
static STATE: Column = Column::plain("state");

/// What the states begin with in which a node takes no job. Saving power is not one.
const OUT_OF_SERVICE: [&str; 8] =
    ["down", "drain", "drng", "fail", "boot", "reboot", "fut", "inval"];

/// The same for the others, which newer releases record too.
const IN_SERVICE: [&str; 10] =
    ["idle", "alloc", "mix", "comp", "unk", "power", "maint", "res", "plan", "cloud"];

pub(super) struct Period {
    /// From the Unix epoch.
    pub(super) interval: Interval,
    /// That of every file's dates.
    pub(super) zone: Option<TimeZone>,
}

#[derive(Debug, Clone)]
pub(super) struct Reserved {
    pub(super) line: u64,
    pub(super) name: String,
    pub(super) during: Interval,
    /// In order; `None` for all.
    pub(super) hosts: Option<Vec<String>>,
    pub(super) cpus: Option<u64>,
    pub(super) claim: Claim,
    /// The last recorded start of a job whose limit reached into it, which Slurm would not have allowed had it been made.
    pub(super) made_after: Option<Time>,
}

/// Who has a node that two reservations name. The first of these does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Maintenance,
    /// Two that both have this flag share the node.
    Overlap,
    Plain,
}

#[derive(Debug, Clone)]
pub(super) struct Event {
    pub(super) host: String,
    pub(super) during: Interval,
}

impl Period {
    pub(super) fn read(file: &mut File<'_>) -> Result<Self, ReadError> {
        let (mut period, fallback) = (None, file.zone.clone());
        let read = |record: &Record| {
            let zone = record.get("TimeZone").map(|name| {
                TimeZone::get(name.text)
                    .map_err(|_| name.error("is not the IANA name of a time zone"))
            });
            let zone = zone.transpose()?;
            let mut times = TimeParser::new(zone.clone().unwrap_or(fallback.clone()), None);
            let (start, end) =
                (record.require("Start")?.time(&mut times)?.early, record.require("End")?);
            let interval = Interval::new(start, end.time(&mut times)?.late)
                .map_err(|_| end.error("is not after the start"))?;
            Ok(Self { interval, zone })
        };
        for_each_record(&mut file.lines, "Start", |record| {
            period = file.remarks.skip_or_fail(record.line, read(record))?;
            Ok(())
        })?;
        period.ok_or(ReadError::Empty { what: "period" })
    }
}

/// Those that end after `origin`, in the time that counts from there.
pub(super) fn reservations(file: &mut File<'_>, origin: Time) -> Result<Vec<Reserved>, ReadError> {
    let mut times = file.time_parser();
    let rows =
        file.table(&[&NAME, &START, &END, &NODES], &[&TRES, &FLAGS], |row, unmodelled| {
            let has_flag = |flag: &str| row.get(&FLAGS).is_some_and(|flags| flags.lists(flag));
            let flags =
                ["FLEX", "MAGNETIC", "TIME_FLOAT"].into_iter().filter(|flag| has_flag(flag));
            unmodelled.extend(flags.map(|flag| format!("a reservation's {flag}")));
            let items = row.get(&TRES).map(tres::items).transpose()?.unwrap_or_default();
            let cpus = items
                .into_iter()
                .find(|(kind, _)| *kind == Ok(Kind::Cpu))
                .map(|(_, value)| tres::amount(&Kind::Cpu, value));
            let (cpus, mut hosts) = (cpus.transpose()?, hosts(row)?);
            hosts.sort_unstable();
            let is_all = has_flag("ALL_NODES") || row.text(&NODES).eq_ignore_ascii_case("all");
            let claims = [("MAINT", Claim::Maintenance), ("OVERLAP", Claim::Overlap)];
            let claim = claims
                .into_iter()
                .find(|(flag, _)| has_flag(flag))
                .map_or(Claim::Plain, |(_, claim)| claim);
            let name = row.text(&NAME).to_owned();
            let during = during(row, &mut times, origin)?.filter(|_| is_all || !hosts.is_empty());
            Ok(during.map(|during| Reserved {
                line: 0,
                name,
                during,
                hosts: (!is_all).then_some(hosts),
                cpus,
                claim,
                made_after: None,
            }))
        })?;
    let mut all: Vec<_> = rows
        .into_iter()
        .filter_map(|(line, reserved)| Some(Reserved { line, ..reserved? }))
        .collect();
    // Slurm starts another row whenever a reservation is edited.
    all.sort_by(|one, other| {
        (&one.name, one.during.start()).cmp(&(&other.name, other.during.start()))
    });
    all.dedup_by(|next, last| {
        let is_more = (&next.name, &next.hosts) == (&last.name, &last.hosts)
            && next.during.start() <= last.during.end();
        let whole = Interval::new(last.during.start(), last.during.end().max(next.during.end()));
        whole.ok().filter(|_| is_more).map(|whole| last.during = whole).is_some()
    });
    all.sort_by_key(|reserved| (reserved.claim, reserved.during.start()));
    Ok(all)
}

/// The reservation that a job ran in, if it became eligible just when that opened and then ran on its nodes. `sacct` names none for a job
/// that was submitted before its reservation opened. `by_start` has those that could be meant.
pub(super) fn apparent<'a>(
    by_start: &BTreeMap<Time, Vec<&'a Reserved>>,
    reach: &Reach,
    origin: Time,
) -> Option<&'a str> {
    let rows = by_start.get(&since(reach.held_until?, origin))?;
    let hosts = host_list::expand(&reach.hosts)?;
    let has_all = |own: &Vec<String>| hosts.iter().all(|host| own.binary_search(host).is_ok());
    let is_its = |row: &&&Reserved| {
        row.during.contains(since(reach.start, origin)) && row.hosts.as_ref().is_none_or(has_all)
    };
    Some(&rows.iter().find(is_its)?.name)
}

/// Finds out how late each reservation was made at least. The times of `reaches` count from the Unix epoch, and not from `origin`.
pub(super) fn date(reservations: &mut [Reserved], mut reaches: Vec<Reach>, origin: Time) {
    if reservations.is_empty() {
        return;
    }
    let mut undated: Vec<_> = reservations.iter_mut().collect();
    undated.sort_by_key(|row| row.during.start());
    reaches.sort_unstable_by_key(|reach| Reverse(reach.start));
    for Reach { start, until, hosts, .. } in reaches {
        let (start, until) = (since(start, origin), since(until, origin));
        let first = undated.partition_point(|row| row.during.start() <= start);
        let overlapped =
            first..undated.partition_point(|row| row.during.start() < until).max(first);
        let hosts = (!overlapped.is_empty())
            .then(|| host_list::expand(&hosts))
            .flatten()
            .unwrap_or_default();
        let has_any = |row: &Reserved| {
            row.hosts
                .as_ref()
                .is_none_or(|own| hosts.iter().any(|host| own.binary_search(host).is_ok()))
        };
        undated
            .extract_if(overlapped, |row| has_any(row))
            .for_each(|row| row.made_after = Some(start));
    }
}

/// Like [`reservations`].
pub(super) fn events(file: &mut File<'_>, origin: Time) -> Result<Vec<Event>, ReadError> {
    let (mut times, mut unknown) = (file.time_parser(), 0);
    let rows = file.table(&[&NODES, &START, &END, &STATE], &[], |row, _| {
        let state = row.text(&STATE).to_ascii_lowercase();
        let is_among = |known: &[&str]| {
            state.split('+').any(|part| known.iter().any(|known| part.starts_with(known)))
        };
        let is_out = is_among(&OUT_OF_SERVICE);
        unknown += u64::from(!is_out && !is_among(&IN_SERVICE) && row.get(&NODES).is_some());
        let (hosts, during) = (hosts(row)?, during(row, &mut times, origin)?.filter(|_| is_out));
        Ok(hosts.into_iter().filter_map(move |host| Some(Event { host, during: during? })))
    })?;
    file.remarks.note_any(
        (unknown > 0)
            .then(|| format!("events in a state that is not known are passed over: {unknown}")),
    );
    Ok(rows.into_iter().flat_map(|(_, events)| events).collect())
}

/// A Unix time, counted from `origin`.
pub(super) fn since(time: Time, origin: Time) -> Time {
    if time == Time::MAX {
        time
    } else {
        Time::from_millis(time.as_millis().saturating_sub(origin.as_millis()))
    }
}

/// The part after `origin`, counted from there.
pub(super) fn rebased(start: Time, end: Time, origin: Time) -> Option<Interval> {
    Interval::new(since(start.max(origin), origin), since(end, origin)).ok()
}

fn hosts(row: &Row<'_>) -> Result<Vec<String>, BadRow> {
    row.get(&NODES).filter(|list| !list.is_unknown()).map_or(Ok(Vec::new()), Cell::hosts)
}

/// What has not ended lasts for ever.
fn during(row: &Row<'_>, times: &mut TimeParser, origin: Time) -> Result<Option<Interval>, BadRow> {
    let cell = row.get(&START).ok_or_else(|| row.missing(&START))?;
    let start = cell.time(times)?.early;
    if times.is_dated() != (origin > Time::ZERO) {
        return Err(cell.error("and the times of jobs.txt are not both dates"));
    }
    let Some(cell) = row.get(&END).filter(|end| !end.is_unknown()) else {
        return Ok(rebased(start, Time::MAX, origin));
    };
    let end = cell.time(times)?;
    let end = [end.early, end.late].into_iter().find(|&end| end >= start);
    Ok(rebased(start, end.ok_or_else(|| cell.error("is before the start"))?, origin))
}

/// The times in which so many different `nodes` all have one of these `outages`.
pub(super) fn shared_by(outages: &[(NodeId, Interval)], nodes: usize) -> Vec<Interval> {
    let edges = outages
        .iter()
        .flat_map(|&(node, during)| [(during.start(), 1, node), (during.end(), -1, node)]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort_unstable();
    let (mut out, mut shared) = (BTreeMap::<_, i64>::new(), Vec::new());
    for [(time, change, node), (next, ..)] in edges.array_windows().copied() {
        let count = out.remove(&node).unwrap_or(0) + change;
        out.extend((count > 0).then_some((node, count)));
        shared.extend(Interval::new(time, next).ok().filter(|_| out.len() == nodes));
    }
    shared
}
