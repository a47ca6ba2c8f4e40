//! Where a workload's times lie on the calendar.

use allotter::Time;
use allotter::config::Zone;
use anyhow::{Context, Result};

#[derive(Debug, Clone)]
pub(crate) struct Dates {
    pub(crate) zone: Zone,
    /// The Unix time of the workload's time zero.
    pub(crate) origin: Option<Time>,
}

impl Dates {
    pub(crate) fn unix(&self, time: Time) -> Option<Time> {
        Some(Time::from_millis(time.as_millis().saturating_add(self.origin?.as_millis())))
    }

    /// A duration from time zero, or a date.
    pub(crate) fn parse(&self, text: &str) -> Result<Time> {
        let not_a_span = match allotter::config::parse_span(text) {
            Ok(span) => return Ok(Time::ZERO.saturating_add(span)),
            Err(cause) => cause,
        };
        let date = self.zone.parse(text).ok();
        let date = date.with_context(|| format!("{not_a_span}, nor a date such as 2024-03-01"))?;
        let origin =
            self.origin.context("the trace has no dates; give a duration, or --trace-start")?;
        Ok(Time::from_millis(date.as_millis().saturating_sub(origin.as_millis())))
    }

    pub(crate) fn show(&self, time: Time) -> String {
        self.unix(time)
            .map_or_else(|| format!("{} s", time.as_secs_f64()), |unix| self.zone.show(unix))
    }
}
