//! Reading one `[[reservation]]`.

use allotter::rle_plan::{Agent, Order, Stage};
use allotter::{Interval, Reservation, Resource, Schema, Span, Time};
use anyhow::Result;

use super::Refusal;
use super::clock::{Clock, Length, Moment, Slot};
use super::fields::{Field, Fields, Place};
use super::series::Stretch;

const KEYS: &[&str] = &[
    "id",
    "owner",
    "resources",
    "nodes",
    "start",
    "duration",
    "end",
    "every",
    "until",
    "skip",
    "move",
    "intervals",
    "deadline",
    "stage",
    "agent",
    "order",
];
const AGENTS: &[(&str, Agent)] =
    &[("earliest", Agent::Earliest), ("latest", Agent::Latest), ("lowest-load", Agent::LowestLoad)];
const ORDERS: &[(&str, Order)] = &[
    ("all", Order::All),
    ("any", Order::Any),
    ("in-order", Order::InOrder),
    ("in-order-without-gap", Order::InOrderWithoutGap),
];

/// What one entry asks for.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) owner: Option<String>,
    /// The nodes that it pins; none if it is pooled.
    pub(crate) nodes: Vec<String>,
    /// Its period, if it is a series.
    pub(crate) every: Option<Span>,
    pub(super) place: Place,
    pub(super) ask: Ask,
}

#[derive(Debug)]
pub(super) enum Ask {
    /// `slots` are its occurrences if they follow a clock that changes, and else there are none.
    Fixed {
        reservation: Reservation,
        slots: Vec<Slot>,
    },
    Staged(Staged),
}

/// Work whose times are left to an agent.
#[derive(Debug)]
pub(super) struct Staged {
    pub(super) agent: Agent,
    pub(super) order: Order,
    pub(super) stages: Vec<Stage>,
    /// From arrival to deadline. There is more than one only if the clock changes.
    pub(super) windows: Vec<Stretch>,
}

impl Entry {
    pub(crate) fn line(&self) -> usize {
        self.place.line()
    }

    /// A warning for commands that go on without it.
    pub(crate) fn refused(&self, refusal: &Refusal) -> String {
        self.place.error(format_args!("refused: {}", refusal.reason)).to_string()
    }
}

/// What the entries of one file have in common.
pub(super) struct Reader<'a> {
    pub(super) clock: &'a Clock,
    pub(super) schema: &'a Schema,
    pub(super) horizon: Option<Time>,
    pub(super) last_named: Time,
    /// How many occurrences have been listed one by one.
    pub(super) expanded: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        clock: &'a Clock,
        schema: &'a Schema,
        horizon: Option<Field<'_>>,
        entries: &[(String, Fields<'_>)],
    ) -> Result<Self> {
        let horizon = horizon.map(|field| field.parse(|text| clock.parse(text))).transpose()?;
        let horizon = horizon.or_else(|| default_horizon(clock, entries));
        Ok(Self { clock, schema, horizon, last_named: Time::MIN, expanded: 0 })
    }

    pub(super) fn entry(&mut self, id: String, table: &Fields<'_>) -> Result<Entry> {
        table.allow(KEYS)?;
        let owner = table.get("owner").map(|owner| owner.name()).transpose()?;
        let nodes = nodes(table)?;
        let every =
            table.get("every").map(|every| every.parse(super::series::period)).transpose()?;
        if every.is_none() {
            table.forbid(&["until", "skip", "move"], "without `every`")?;
        }
        let ask = if table.get("stage").or(table.get("deadline")).is_some() {
            Ask::Staged(self.staged(table, every)?)
        } else {
            table.forbid(&["agent", "order"], "without `deadline` or stages")?;
            self.fixed(table, every, !nodes.is_empty())?
        };
        let every = every.map(Length::nominal);
        Ok(Entry { id, owner, nodes, every, place: table.place.clone(), ask })
    }

    pub(super) fn moment(&mut self, field: &Field<'_>) -> Result<Moment> {
        let moment = field.parse(|text| self.clock.moment(text))?;
        self.last_named = self.last_named.max(moment.time);
        Ok(moment)
    }

    /// `start`, with `duration` or `end`.
    pub(super) fn slot(&mut self, table: &Fields<'_>) -> Result<(Slot, Interval)> {
        let start = self.moment(&table.require("start")?)?;
        let length = match (table.get("duration"), table.get("end")) {
            (Some(duration), None) => duration.parse(Length::parse)?,
            (None, Some(end)) => self.length_to(start, &end)?,
            (Some(_), Some(end)) => return Err(end.error("it cannot be used with `duration`")),
            (None, None) => return Err(table.error("`duration` or `end` is missing")),
        };
        let slot = Slot { start, length };
        Ok((slot, self.interval(slot, &table.place)?))
    }

    pub(super) fn interval(&mut self, slot: Slot, place: &Place) -> Result<Interval> {
        let interval = slot.interval(self.clock);
        let interval = interval.ok_or_else(|| place.error("it ends after the year 9998"))?;
        self.last_named = self.last_named.max(interval.end());
        Ok(interval)
    }

    /// Past the horizon nothing is known of the series, so nothing can be promised there.
    pub(super) fn check_horizon(&self, time: Time, place: &Place) -> Result<()> {
        let Some(horizon) = self.horizon.filter(|&horizon| time > horizon) else { return Ok(()) };
        Err(place.error(format_args!(
            "it reaches {}, past the horizon of {}; set a later `horizon`",
            self.clock.show(time),
            self.clock.show(horizon)
        )))
    }

    fn length_to(&mut self, start: Moment, end: &Field<'_>) -> Result<Length> {
        let moment = self.moment(end)?;
        Length::between(start, moment).ok_or_else(|| self.not_after(end, moment.time, start.time))
    }

    pub(super) fn not_after(&self, field: &Field<'_>, time: Time, start: Time) -> anyhow::Error {
        let relation = if time < start { "before" } else { "the same as" };
        let [time, start] = [time, start].map(|time| self.clock.show(time));
        field.error(format_args!("{time} is {relation} the start, {start}"))
    }

    fn fixed(&mut self, table: &Fields<'_>, every: Option<Length>, pinned: bool) -> Result<Ask> {
        let size = table.get("resources").map(|size| size.size(self.schema)).transpose()?;
        let size = size.or(pinned.then_some(Resource::ZERO));
        let missing = |table: &Fields<'_>| table.error("`resources` is missing");
        let Some(list) = table.get("intervals") else {
            let size = size.ok_or_else(|| missing(table))?;
            let (slot, first) = self.slot(table)?;
            self.check_horizon(first.end(), &table.place)?;
            return match every {
                Some(every) => self.series(table, (slot, first), every, &size),
                None => {
                    Ok(Ask::Fixed { reservation: Reservation::once(first, size), slots: vec![] })
                }
            };
        };

        table.forbid(&["start", "duration", "end", "every"], "with `intervals`")?;
        let part = |item: Field<'_>| {
            let item = item.table()?;
            item.allow(&["start", "duration", "end", "resources"])?;
            let own = item.get("resources").map(|size| size.size(self.schema)).transpose()?;
            let (_, interval) = self.slot(&item)?;
            self.check_horizon(interval.end(), &item.place)?;
            Ok((interval, own.or(size.clone()).ok_or_else(|| missing(&item))?))
        };
        let parts: Vec<_> = table.list("intervals").into_iter().map(part).collect::<Result<_>>()?;
        let reservation = Reservation::from_intervals(parts).map_err(|cause| list.error(cause))?;
        Ok(Ask::Fixed { reservation, slots: Vec::new() })
    }

    fn staged(&mut self, table: &Fields<'_>, every: Option<Length>) -> Result<Staged> {
        table
            .forbid(&["end", "intervals", "nodes", "skip", "move"], "with `deadline` or stages")?;
        let stages = if table.get("stage").is_some() {
            table.forbid(&["resources", "duration"], "with stages, which have their own")?;
            let stage = |item: Field<'_>| {
                let item = item.table()?;
                item.allow(&["resources", "duration", "count", "gang"])?;
                self.stage(&item)
            };
            table.list("stage").into_iter().map(stage).collect::<Result<_>>()?
        } else {
            vec![self.stage(table)?]
        };
        let start = self.moment(&table.require("start")?)?;
        let deadline = table.require("deadline")?;
        let slot = Slot { start, length: self.length_to(start, &deadline)? };
        let first = self.interval(slot, &deadline.place)?;
        self.check_horizon(first.end(), &deadline.place)?;
        Ok(Staged {
            agent: table.get("agent").map_or(Ok(Agent::Earliest), |agent| agent.choice(AGENTS))?,
            order: table.get("order").map_or(Ok(Order::All), |order| order.choice(ORDERS))?,
            stages,
            windows: match every {
                Some(every) => self.stretches(table, (slot, first), every)?,
                None => vec![Stretch { first, last_start: Some(first.start()) }],
            },
        })
    }

    fn stage(&self, table: &Fields<'_>) -> Result<Stage> {
        let number = |key| {
            let parse = |text: &str| {
                let number = text.parse().ok().filter(|&number: &u32| number > 0);
                number.ok_or(format!("{text:?} is not a whole number from 1 to {}", u32::MAX))
            };
            table.get(key).map(|field| field.parse(parse)).transpose()
        };
        let gang = number("gang")?.unwrap_or(1);
        let size = table.require("resources")?.size(self.schema)?;
        let duration = table.require("duration")?.parse(Length::parse)?.nominal();
        Ok(Stage::new(size, duration).with_count(number("count")?.unwrap_or(gang)).with_gang(gang))
    }
}

fn nodes(table: &Fields<'_>) -> Result<Vec<String>> {
    let Some(field) = table.get("nodes") else { return Ok(Vec::new()) };
    let mut nodes = table.list("nodes").iter().map(Field::name).collect::<Result<Vec<_>>>()?;
    nodes.sort_unstable();
    match nodes.array_windows().find(|[one, next]| one == next) {
        Some([node, _]) => Err(field.error(format_args!("{node:?} is repeated"))),
        None if nodes.is_empty() => Err(field.error("it names no node")),
        None => Ok(nodes),
    }
}

/// Ten years after the first start, if there is a series and the clock will change.
/// A start that cannot be read is passed over here, and reported with its entry.
fn default_horizon(clock: &Clock, entries: &[(String, Fields<'_>)]) -> Option<Time> {
    entries.iter().find_map(|(_, table)| table.get("every"))?;
    let starts = entries.iter().flat_map(|(_, table)| {
        let intervals = table.list("intervals").into_iter();
        intervals.filter_map(|item| item.table().ok()?.get("start")).chain(table.get("start"))
    });
    let first = starts.filter_map(|start| start.parse(|text| clock.parse(text)).ok()).min()?;
    clock.changes_after(first).then(|| clock.ten_years_after(first))
}
