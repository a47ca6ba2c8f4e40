//! The serialised form of a rule.

use resource_types::Span;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::interval::Length;
use super::rule::Rule;
use super::time::zone_named;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Rule", deny_unknown_fields)]
struct Stored {
    zone: String,
    time_of_day: Span,
    on_the_clock: Span,
    elapsed: Span,
    every: Span,
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { time_of_day, length: Length { on_the_clock, elapsed }, every, .. } = *self;
        let zone = self.zone().to_owned();
        Stored { zone, time_of_day, on_the_clock, elapsed, every }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { zone, time_of_day, on_the_clock, elapsed, every } =
            Stored::deserialize(deserializer)?;
        if time_of_day >= Span::DAY {
            return Err(Error::custom(format!("the time of day, {time_of_day}, is a day or more")));
        }
        let (reading, length) = (time_of_day.as_millis().into(), Length { on_the_clock, elapsed });
        let rule = zone_named(&zone).and_then(|zone| Self::new(zone, reading, length, every));
        rule.map_err(Error::custom)
    }
}
