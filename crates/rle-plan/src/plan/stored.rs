//! The serialised form of a plan.

use std::borrow::Cow;
use std::collections::BTreeMap;

use resource_types::{Interval, Resource, Span, Time};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cap, Draft, Plan};
use crate::{Reservation, ReservationId, Timeline};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Plan", deny_unknown_fields)]
struct Stored<'a> {
    /// Comes first, so that a later format is refused as that and not for its contents.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    longest_period: Span,
    forgotten_before: Option<Time>,
    capacity: Cow<'a, Timeline>,
    caps: Cow<'a, BTreeMap<String, Vec<Cap>>>,
    next_id: ReservationId,
    reservations: Vec<(ReservationId, Cow<'a, Reservation>)>,
}

const VERSION: u32 = 1;

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(Error::custom(format_args!(
            "format version {other} is not known; this build reads version {VERSION}"
        ))),
    }
}

/// Carries a format version, now 1.
impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = Stored {
            version: VERSION,
            longest_period: self.longest_period,
            forgotten_before: Some(self.ledger.since).filter(|&since| since > Time::MIN),
            capacity: Cow::Borrowed(&self.capacity),
            caps: Cow::Borrowed(&self.caps),
            next_id: self.next_id,
            reservations: self.iter().map(|(id, held)| (id, Cow::Borrowed(held))).collect(),
        };
        stored.serialize(serializer)
    }
}

/// Admits every reservation anew, so a loaded plan is checked as strictly as a built one.
impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let mut plan = Self::with_longest_period(Resource::ZERO, stored.longest_period)
            .map_err(Error::custom)?;
        for (step, capacity) in stored.capacity.steps(Interval::ALL) {
            plan.set_capacity(step, capacity).map_err(Error::custom)?;
        }
        plan.forget_before(stored.forgotten_before.unwrap_or(Time::MIN));

        // Half of the ids are kept back, so that counting on never overflows.
        if stored.next_id.0 > u64::MAX / 2 {
            return Err(Error::custom(format!("the next id, {}, is too large", stored.next_id)));
        }
        plan.next_id = stored.next_id;
        for (id, reservation) in stored.reservations {
            let fault =
                |cause: &dyn std::fmt::Display| Error::custom(format!("reservation {id}: {cause}"));
            if id >= plan.next_id {
                return Err(fault(&format!("the next id is only {}", plan.next_id)));
            }
            if plan.get(id).is_some() {
                return Err(fault(&"the id is repeated"));
            }
            Draft::new(&plan).check(&reservation).map_err(|refusal| fault(&refusal))?;
            plan.insert(id, reservation.into_owned());
        }
        for (owner, caps) in stored.caps.into_owned() {
            plan.set_caps(&owner, caps).map_err(Error::custom)?;
        }
        Ok(plan)
    }
}
