//! When nodes were reserved or out of service, and the period that was exported.

use hashbrown::HashMap;
use jiff::tz::TimeZone;
use resource_types::{Interval, Resource, Time};
use rle_plan::{Reservation, ReservationId};

use super::folder::File;
use super::tres;
use crate::cluster::Cluster;
use crate::node::Node;
use crate::request::NodeSet;
use crate::sim::slurm::Kind;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::formats::slurm::records::{Record, for_each_record};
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
    line: u64,
    name: String,
    during: Interval,
    /// `None` for all.
    hosts: Option<Vec<String>>,
    cpus: Option<u64>,
    is_maintenance: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Event {
    pub(super) host: String,
    pub(super) during: Interval,
}

/// An [`Export`](super::Export)'s reservations on one cluster.
#[derive(Debug, Clone, Default)]
pub struct Pinned {
    /// Each name's occurrences, in order.
    by_name: HashMap<String, Vec<(Interval, ReservationId)>>,
    notes: Vec<String>,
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
                .map(|(_, value)| tres::amount(Kind::Cpu, value));
            let (cpus, hosts) = (cpus.transpose()?, hosts(row)?);
            let is_all = has_flag("ALL_NODES") || row.text(&NODES).eq_ignore_ascii_case("all");
            let (name, is_maintenance) = (row.text(&NAME).to_owned(), has_flag("MAINT"));
            let during = during(row, &mut times, origin)?.filter(|_| is_all || !hosts.is_empty());
            Ok(during.map(|during| Reserved {
                line: 0,
                name,
                during,
                hosts: (!is_all).then_some(hosts),
                cpus,
                is_maintenance,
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
    all.sort_by_key(|reserved| (!reserved.is_maintenance, reserved.during.start()));
    Ok(all)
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

impl Pinned {
    /// Sentences for the user on the reservations that are not as the site had them, and on their jobs.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    pub(super) fn new(reservations: &[Reserved], cluster: &mut Cluster) -> Self {
        let (mut pinned, mut taken) = (Self::default(), Vec::<(Interval, NodeSet)>::new());
        let mut troubles = std::collections::BTreeMap::<String, (usize, &Reserved)>::new();
        for reserved in reservations {
            let mut note =
                |trouble: &str| troubles.entry(trouble.to_owned()).or_insert((0, reserved)).0 += 1;
            let nodes: Vec<_> = match &reserved.hosts {
                Some(hosts) => hosts.iter().filter_map(|host| cluster.find_node(host)).collect(),
                None => cluster.nodes().collect(),
            };
            let cpus: u64 = nodes.iter().map(|node| node.spec().capacity().cpu() / 1000).sum();
            if reserved.hosts.as_ref().is_some_and(|hosts| hosts.len() > nodes.len()) {
                note("it names nodes that are not there");
            } else if reserved.hosts.is_some() && reserved.cpus.is_some_and(|own| own < cpus) {
                note("it has only some CPUs of its nodes, which are closed whole");
            }
            let nodes: NodeSet = nodes.into_iter().map(Node::id).collect();
            let parts = left_by(&taken, reserved.during, &nodes);
            if parts != [(reserved.during, nodes)] {
                note("it gives up the nodes that another has at the same time");
            }
            for (during, nodes) in parts {
                match cluster.reserve_nodes(&Reservation::once(during, Resource::ZERO), &nodes) {
                    Ok(id) => {
                        pinned.by_name.entry_ref(&reserved.name).or_default().push((during, id));
                        taken.push((during, nodes));
                    }
                    Err(_) => note("it is left out, as other reservations leave it no room"),
                }
            }
        }
        pinned
            .by_name
            .values_mut()
            .for_each(|times| times.sort_by_key(|(during, _)| during.start()));
        pinned.notes.extend(troubles.into_iter().map(|(trouble, (count, first))| {
            format!(
                "reservations.txt: line {}: {}: {trouble} ({count} in all)",
                first.line,
                quote(&first.name)
            )
        }));
        pinned
    }

    /// The occurrences that have not ended when a job arrives, in order.
    pub(super) fn find(
        &self,
        name: &str,
        submit: Time,
    ) -> impl Iterator<Item = (Interval, ReservationId)> {
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .copied()
            .filter(move |(during, _)| during.end() > submit)
    }

    /// `jobs` are those that name a reservation, with their arrivals.
    pub(super) fn note_strays<'a>(&mut self, jobs: impl Iterator<Item = (&'a str, Time)>) {
        let mut strays = jobs.filter(|&(name, submit)| self.find(name, submit).next().is_none());
        let note = strays.next().map(|(name, _)| {
            format!("jobs whose reservation, such as {}, is not listed or has ended run as ordinary work: {}", quote(name), 1 + strays.count())
        });
        self.notes.extend(note);
    }
}

/// The stretches of `whole`, each with those of `nodes` that are not `taken` then.
fn left_by(
    taken: &[(Interval, NodeSet)],
    whole: Interval,
    nodes: &NodeSet,
) -> Vec<(Interval, NodeSet)> {
    let is_rival = |(during, theirs): &&(Interval, NodeSet)| {
        during.overlaps(whole) && theirs.iter().any(|node| nodes.contains(node))
    };
    let rivals: Vec<_> = taken.iter().filter(is_rival).collect();
    let times = rivals.iter().filter_map(|(during, _)| during.intersection(whole)).chain([whole]);
    let mut edges: Vec<_> = times.flat_map(|during| [during.start(), during.end()]).collect();
    edges.sort_unstable();
    let left = |during: Interval| {
        let is_free = |&node: &_| {
            !rivals.iter().any(|(then, theirs)| then.overlaps(during) && theirs.contains(node))
        };
        (during, nodes.iter().filter(is_free).collect::<NodeSet>())
    };
    let stretches = edges.windows(2).filter_map(|pair| Interval::new(pair[0], pair[1]).ok());
    stretches.map(left).filter(|(_, nodes)| !nodes.is_empty()).collect()
}
