//! Cases on timelines, and the parts of their format that periodic cases share.

use anyhow::{Context, Result, bail, ensure};
use rle_plan::{Combine, Interval, Resource, Span, Time, Timeline, UpdateError};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) fn check(case: &Value) -> Result<()> {
    let mut timeline = Timeline::new();
    check_operations(case, |op| {
        Ok(match op.name()? {
            "add" => op.update(|interval, size| timeline.add(interval, size).is_ok())?,
            "remove" => op.update(|interval, size| timeline.remove(interval, size).is_ok())?,
            "at" => op.vector(&timeline.at(op.field("time")?)),
            "min_in" => op.vector(&timeline.min_in(op.interval()?)),
            "range" => op.step_list(timeline.steps(op.interval()?)),
            "earliest" => json!(timeline.first_used()),
            "latest" => json!(timeline.used_until()),
            "max_periodic" => {
                op.vector(&timeline.max_periodic(op.field("time")?, op.field("every")?))
            }
            "shift" => {
                let delta: i64 = op.field("delta")?;
                let shift = if delta < 0 { Timeline::shift_earlier } else { Timeline::shift_later };
                json!(shift(&mut timeline, Span::from_millis(delta.unsigned_abs())).is_ok())
            }
            "merge" => merge(&timeline, op)?,
            other => bail!("unknown operation {other:?}"),
        })
    })
}

fn merge(timeline: &Timeline, op: &Operation<'_>) -> Result<Value> {
    let how = match op.field("operator")? {
        "add" => Combine::Add,
        "subtract" | "subtract_non_negative" => Combine::Subtract,
        "min" => Combine::Min,
        "max" => Combine::Max,
        other => bail!("unknown operator {other:?}"),
    };
    let interval = op.interval()?;
    match timeline.combine(&build(&op.json["other"])?, how, interval) {
        Ok(combined) => Ok(op.step_list(combined.steps(interval))),
        Err(UpdateError::Negative { .. }) => Ok(json!("negative")),
        Err(error) => Err(error.into()),
    }
}

/// Reads a list of `[start, end, vector]`.
pub(super) fn build(list: &Value) -> Result<Timeline> {
    let mut timeline = Timeline::new();
    for (start, end, size) in Vec::<(Time, Time, Resource)>::deserialize(list)? {
        timeline.add(Interval::new(start, end)?, &size)?;
    }
    Ok(timeline)
}

/// Compares what `apply` answers to each operation with what the case expects.
pub(super) fn check_operations(
    case: &Value,
    mut apply: impl FnMut(&Operation<'_>) -> Result<Value>,
) -> Result<()> {
    let dims = usize::deserialize(&case["dims"]).context("bad `dims`")?;
    for (number, json) in (1..).zip(case["ops"].as_array().context("no `ops`")?) {
        let place = || format!("operation {number}, {}", json["op"]);
        let got = apply(&Operation { json, dims }).with_context(place)?;
        let stated = ["error", "expect", "ok"].iter().find_map(|key| json.get(key));
        let expected = stated.unwrap_or(&Value::Bool(true));
        ensure!(got == *expected, "{}: expected {expected}, got {got}", place());
    }
    Ok(())
}

pub(super) struct Operation<'a> {
    json: &'a Value,
    dims: usize,
}

impl<'a> Operation<'a> {
    pub(super) fn name(&self) -> Result<&'a str> {
        self.field("op")
    }

    pub(super) fn field<T: Deserialize<'a>>(&self, key: &str) -> Result<T> {
        T::deserialize(&self.json[key]).with_context(|| format!("bad `{key}`"))
    }

    pub(super) fn interval(&self) -> Result<Interval> {
        Ok(Interval::new(self.field("start")?, self.field("end")?)?)
    }

    /// Whether the update is accepted. An empty interval is refused before it gets that far.
    pub(super) fn update(&self, apply: impl FnOnce(Interval, &Resource) -> bool) -> Result<Value> {
        let size = self.field("amount")?;
        let interval = Interval::new(self.field("start")?, self.field("end")?);
        Ok(json!(interval.is_ok_and(|interval| apply(interval, &size))))
    }

    pub(super) fn vector(&self, value: &Resource) -> Value {
        (0..self.dims.max(value.width())).map(|index| value.amount_at(index)).collect()
    }

    pub(super) fn step_list(&self, steps: impl Iterator<Item = (Interval, Resource)>) -> Value {
        steps.map(|(step, value)| json!([step.start(), self.vector(&value)])).collect()
    }
}
