//! Cases on periodic timelines.

use anyhow::{Context, Result, bail};
use rle_plan::{PeriodicTimeline, Span};
use serde::Deserialize;
use serde_json::Value;

use super::timeline::{build, check_operations};

pub(super) fn check(case: &Value) -> Result<()> {
    let period = Span::deserialize(&case["period"]).context("bad `period`")?;
    let mut timeline = match case.get("from") {
        Some(list) => PeriodicTimeline::fold(&build(list).context("bad `from`")?, period)?,
        None => PeriodicTimeline::new(period)?,
    };
    check_operations(case, |op| {
        Ok(match op.name()? {
            "add" => op.update(|interval, size| timeline.add(interval, size).is_ok())?,
            "remove" => op.update(|interval, size| timeline.remove(interval, size).is_ok())?,
            "at" => op.vector(&timeline.at(op.field("time")?)),
            "min_in" => op.vector(&timeline.min_in(op.interval()?)),
            "range" => op.step_list(timeline.steps(op.interval()?)),
            "max_periodic" => {
                op.vector(&timeline.max_periodic(op.field("time")?, op.field("every")?))
            }
            other => bail!("unknown operation {other:?}"),
        })
    })
}
