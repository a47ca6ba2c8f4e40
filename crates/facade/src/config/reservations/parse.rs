//! Reading one `[[reservation]]`.

use std::collections::BTreeSet;

use resource_types::{Interval, Kind, Resource};
use rle_plan::{Agent, Order, Reservation, Stage, StagedRequest};

use super::entry::{Entry, Schedule, Staged};
use super::reader::Reader;
use crate::config::error::Result;
use crate::config::fields::{Field, Fields};
use crate::config::zone::{Length, divides_a_week};
use crate::host_list::{self, MOST_NAMES};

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

impl Reader<'_> {
    pub(super) fn entry(&mut self, id: String, table: &Fields<'_>) -> Result<Entry> {
        table.allow(KEYS)?;
        let owner = table.get("owner").map(|owner| owner.name()).transpose()?;
        let nodes = self.nodes(table)?;
        let every =
            table.get("every").map(|every| every.parse(super::series::period)).transpose()?;
        if every.is_none() {
            table.forbid(&["until", "skip", "move"], "without `every`")?;
        }
        let schedule = if table.get("stage").or(table.get("deadline")).is_some() {
            Schedule::Staged(self.staged(table, every)?)
        } else {
            table.forbid(&["agent", "order"], "without `deadline` or stages")?;
            Schedule::Fixed(self.fixed(table, every, !nodes.is_empty())?)
        };
        let every = every.map(Length::nominal);
        let is_endless = every.is_some() && table.get("until").is_none();
        let companions = if nodes.is_empty() { self.companions(table)? } else { Resource::ZERO };
        Ok(Entry {
            id,
            owner,
            nodes,
            companions,
            every,
            is_endless,
            text: self.text(table, is_endless)?,
            place: table.place.clone(),
            schedule,
        })
    }

    /// The keys and values of an entry that has been read, and what else in the file gives them their meaning.
    fn text(&self, table: &Fields<'_>, is_endless: bool) -> Result<String> {
        let mut words = vec![table.canonical()?, format!("zone={}", self.zone.name())];
        let horizon = self.stated_horizon.filter(|_| is_endless);
        words.extend(horizon.map(|horizon| format!("horizon={}", horizon.as_millis())));
        // A reservation holds its types by their numbers, which follow from what the file declares.
        let kinds: BTreeSet<_> = self.amounts(table)?.into_iter().map(|(kind, _)| kind).collect();
        let named = self.schema.types().filter(|(kind, ..)| kinds.contains(kind));
        words.extend(named.map(|(kind, name, _)| format!("{name}#{}", kind.index())));
        Ok(words.join(" "))
    }

    /// Every amount that an entry names, in its intervals and stages too.
    fn amounts(&self, table: &Fields<'_>) -> Result<Vec<(Kind, u64)>> {
        let items = table.list("intervals").into_iter().chain(table.list("stage"));
        let items: Vec<_> = items.map(|item| item.table()).collect::<Result<_>>()?;
        let mut amounts = Vec::new();
        for resources in items.iter().chain([table]).filter_map(|table| table.get("resources")) {
            amounts.extend(resources.amounts(self.schema)?);
        }
        Ok(amounts)
    }

    /// Some memory and some CPU, if an entry that has been read names GPUs somewhere and that type nowhere.
    fn companions(&self, table: &Fields<'_>) -> Result<Resource> {
        let (mut types, mut has_devices) = (Resource::new(1, 1), false);
        for (kind, amount) in self.amounts(table)? {
            types.set(kind, 0);
            has_devices |= kind == crate::GPU && amount > 0;
        }
        Ok(if has_devices { types } else { Resource::ZERO })
    }

    fn fixed(
        &mut self,
        table: &Fields<'_>,
        every: Option<Length>,
        pinned: bool,
    ) -> Result<Reservation> {
        let size = table.get("resources").map(|size| size.size(self.schema)).transpose()?;
        let size = size.or(pinned.then_some(Resource::ZERO));
        let missing = |table: &Fields<'_>| table.error("`resources` is missing");
        let Some(list) = table.get("intervals") else {
            let size = size.ok_or_else(|| missing(table))?;
            let first = self.slot(table)?;
            self.check_horizon(first.interval().end(), &table.place)?;
            return match every {
                Some(every) => self.series(table, &first, every, size),
                None => Ok(Reservation::once(first.interval(), size)),
            };
        };

        table.forbid(&["start", "duration", "end", "every"], "with `intervals`")?;
        let part = |item: Field<'_>| {
            let item = item.table()?;
            item.allow(&["start", "duration", "end", "resources"])?;
            let own = item.get("resources").map(|size| size.size(self.schema)).transpose()?;
            let interval = self.slot(&item)?.interval();
            self.check_horizon(interval.end(), &item.place)?;
            Ok((interval, own.or(size.clone()).ok_or_else(|| missing(&item))?))
        };
        let parts: Vec<_> = table.list("intervals").into_iter().map(part).collect::<Result<_>>()?;
        Reservation::from_intervals(parts).map_err(|cause| list.error(cause))
    }

    fn staged(&mut self, table: &Fields<'_>, every: Option<Length>) -> Result<Staged> {
        table
            .forbid(&["end", "intervals", "nodes", "skip", "move"], "with `deadline` or stages")?;
        let stages: Vec<_> = if table.get("stage").is_some() {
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
        let length = self.length_to(&start, &deadline)?;
        let window = self.slot_from(start, length, &deadline.place)?;
        let first_window = window.interval();
        self.check_horizon(first_window.end(), &deadline.place)?;
        let agent = table.get("agent").map_or(Ok(Agent::Earliest), |agent| agent.choice(AGENTS))?;
        let order = table.get("order").map_or(Ok(Order::All), |order| order.choice(ORDERS))?;
        let mut listed_windows = Vec::new();
        let (request, clock_changes) = match every {
            Some(every) if !divides_a_week(every.nominal()) => {
                let windows = self.series(table, &window, every, Resource::ZERO)?;
                listed_windows.extend(windows.occurrences(Interval::ALL).map(|(window, _)| window));
                (StagedRequest::new(first_window, stages.clone()), 0)
            }
            Some(every) => self.staged_series(table, &window, every, stages.clone())?,
            None => (StagedRequest::new(first_window, stages.clone()), 0),
        };
        Ok(Staged { agent, order, stages, first_window, request, listed_windows, clock_changes })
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

    /// The names in `nodes`, each of which may be a host list.
    fn nodes(&mut self, table: &Fields<'_>) -> Result<Vec<String>> {
        let Some(field) = table.get("nodes") else { return Ok(Vec::new()) };
        let mut nodes = Vec::new();
        for item in table.list("nodes") {
            let text = item.name()?;
            if !text.contains(['[', ']', ',']) {
                nodes.push(text);
                continue;
            }
            let names = host_list::expand(&text)
                .filter(|names| !names.iter().any(|name| name.contains(']')));
            let names = names.ok_or_else(|| {
                item.error(format_args!(
                    "{text:?} is not a list such as n[01-16] of up to {MOST_NAMES} nodes"
                ))
            })?;
            self.listed_nodes += names.len();
            if self.listed_nodes > MOST_NAMES as usize {
                return Err(
                    item.error(format_args!("the file's host lists name over {MOST_NAMES} nodes"))
                );
            }
            nodes.extend(names);
        }
        nodes.sort_unstable();
        match nodes.array_windows().find(|[one, next]| one == next) {
            Some([node, _]) => Err(field.error(format_args!("{node:?} is repeated"))),
            None if nodes.is_empty() => Err(field.error("it names no node")),
            None => Ok(nodes),
        }
    }
}
