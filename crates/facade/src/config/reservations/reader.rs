//! Reading the times of one file, and holding them to its horizon.

use resource_types::{Interval, Schema, Time};
use rle_plan::LocalInterval;

use crate::config::error::{ConfigError, Result};
use crate::config::fields::{Field, Fields, Place};
use crate::config::zone::{Length, Moment, Zone, clock_changes, divides_a_week};

/// What the entries of one file have in common.
pub(super) struct Reader<'a> {
    pub(super) zone: &'a Zone,
    pub(super) schema: &'a Schema,
    pub(super) horizon: Option<Time>,
    /// The horizon if the file states one. A default horizon moves whenever other entries come and go.
    pub(super) stated_horizon: Option<Time>,
    pub(super) last_named: Time,
    /// How many clock changes the series so far span together.
    pub(super) clock_changes: usize,
    /// How many occurrences have been listed for series, and how many nodes for host lists.
    pub(super) listed_occurrences: usize,
    pub(super) listed_nodes: usize,
}

/// An interval, and its length as it was written.
pub(super) struct Slot {
    pub(super) local: LocalInterval,
    pub(super) length: Length,
}

impl Slot {
    pub(super) fn interval(&self) -> Interval {
        self.local.interval()
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        zone: &'a Zone,
        schema: &'a Schema,
        horizon: Option<Field<'_>>,
        entries: &[(String, Fields<'_>)],
    ) -> Result<Self> {
        let horizon = horizon.map(|field| field.parse(|text| zone.parse(text))).transpose()?;
        let stated_horizon = horizon;
        let reader = |horizon| Self {
            zone,
            schema,
            horizon,
            stated_horizon,
            last_named: Time::MIN,
            clock_changes: 0,
            listed_occurrences: 0,
            listed_nodes: 0,
        };
        let horizon = horizon
            .or_else(|| default_horizon(zone, entries))
            .or_else(|| reader(None).horizon_for_series(entries));
        Ok(reader(horizon))
    }

    /// The horizon that a series needs if it has no `until`, and a zone of its own whose clock will
    /// change or a period that does not divide a week.
    /// It is ten years after the last time that an entry names, so no entry reaches past it.
    /// A time that cannot be read is passed over here, and reported with its entry.
    fn horizon_for_series(mut self, entries: &[(String, Fields<'_>)]) -> Option<Time> {
        let tables = entries.iter().map(|(_, table)| table);
        let mut endless = tables.clone().filter(|table| table.get("until").is_none());
        endless.find(|table| self.needs_horizon(table) == Some(true))?;

        let items = tables.clone().flat_map(|table| [table.list("intervals"), table.list("move")]);
        let items: Vec<_> = items.flatten().filter_map(|item| item.table().ok()).collect();
        for table in tables.chain(&items) {
            self.slot(table).ok();
            for field in ["until", "deadline", "to"].into_iter().filter_map(|key| table.get(key)) {
                self.moment(&field).ok();
            }
        }
        Some(self.zone.ten_years_after(self.last_named))
    }

    /// `None` if the entry is no series.
    fn needs_horizon(&mut self, table: &Fields<'_>) -> Option<bool> {
        let every = table.get("every")?.parse(Length::parse).ok()?;
        let start = self.moment(&table.get("start")?).ok()?;
        let has_changes = clock_changes(start.local.zone(), start.time(), Time::MAX, 1) > 0;
        Some(!divides_a_week(every.nominal()) || (every.is_on_the_clock() && has_changes))
    }

    pub(super) fn moment(&mut self, field: &Field<'_>) -> Result<Moment> {
        let moment = field.parse(|text| self.zone.moment(text))?;
        self.last_named = self.last_named.max(moment.time());
        Ok(moment)
    }

    /// `start`, with `duration` or `end`.
    pub(super) fn slot(&mut self, table: &Fields<'_>) -> Result<Slot> {
        let start = self.moment(&table.require("start")?)?;
        let length = match (table.get("duration"), table.get("end")) {
            (Some(duration), None) => duration.parse(Length::parse)?,
            (None, Some(end)) => self.length_to(&start, &end)?,
            (Some(_), Some(end)) => return Err(end.error("it cannot be used with `duration`")),
            (None, None) => return Err(table.error("`duration` or `end` is missing")),
        };
        self.slot_from(start, length, &table.place)
    }

    pub(super) fn slot_from(
        &mut self,
        start: Moment,
        length: Length,
        place: &Place,
    ) -> Result<Slot> {
        let local = length.starting(start.local);
        let local = local.ok_or_else(|| place.error("it ends after the year 9998"))?;
        self.last_named = self.last_named.max(local.interval().end());
        Ok(Slot { local, length })
    }

    /// Past the horizon nothing is known of the series, so nothing can be promised there.
    pub(super) fn check_horizon(&self, time: Time, place: &Place) -> Result<()> {
        let Some(horizon) = self.horizon.filter(|&horizon| time > horizon) else { return Ok(()) };
        Err(place.error(format_args!(
            "it reaches {}, past the horizon of {}; set a later `horizon`",
            self.zone.show(time),
            self.zone.show(horizon)
        )))
    }

    pub(super) fn length_to(&mut self, start: &Moment, end: &Field<'_>) -> Result<Length> {
        let moment = self.moment(end)?;
        Length::between(start, &moment)
            .ok_or_else(|| self.not_after(end, moment.time(), start.time()))
    }

    pub(super) fn not_after(&self, field: &Field<'_>, time: Time, start: Time) -> ConfigError {
        let relation = if time < start { "before" } else { "the same as" };
        let [time, start] = [time, start].map(|time| self.zone.show(time));
        field.error(format_args!("{time} is {relation} the start, {start}"))
    }
}

/// Ten years after the first start, if there is a series and the file's clock will change.
/// A start that cannot be read is passed over here, and reported with its entry.
fn default_horizon(zone: &Zone, entries: &[(String, Fields<'_>)]) -> Option<Time> {
    entries.iter().find_map(|(_, table)| table.get("every"))?;
    let starts = entries.iter().flat_map(|(_, table)| {
        let intervals = table.list("intervals").into_iter();
        intervals.filter_map(|item| item.table().ok()?.get("start")).chain(table.get("start"))
    });
    let first = starts.filter_map(|start| start.parse(|text| zone.parse(text)).ok()).min()?;
    (clock_changes(zone.name(), first, Time::MAX, 1) > 0).then(|| zone.ten_years_after(first))
}
