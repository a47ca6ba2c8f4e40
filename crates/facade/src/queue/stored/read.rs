//! Reading a stored queue of either format, from a map or from a format that has no keys.

use std::collections::VecDeque;
use std::fmt;

use resource_types::Time;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::form::{Form, StoredJob, StoredPass};
use super::format_1;
use crate::queue::RunTimes;
use crate::queue::{Decision, Policy};
use crate::request::{CounterId, JobId, NodeSet};
use crate::stored::Format;

/// The fields of both formats. They have the first six in common.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    version: Format,
    policy: Policy,
    depth: Option<u32>,
    cluster_checksum: u32,
    arrivals: u64,
    node_sets: Vec<NodeSet>,
    jobs: Option<Vec<format_1::Job>>,
    waiting: Option<Vec<StoredJob>>,
    decisions: VecDeque<Decision>,
    pending: Option<[format_1::Pending; 3]>,
    are_parked_checked: Option<bool>,
    last_pass: Option<StoredPass>,
    keys_set_at: Option<Time>,
    #[serde(default)]
    taken_for_permanent: Vec<Vec<JobId>>,
    #[serde(default)]
    lent: Vec<(CounterId, u64)>,
    run_times: Option<RunTimes>,
}

const FIELDS: &[&str] = &[
    "version",
    "policy",
    "depth",
    "cluster_checksum",
    "arrivals",
    "node_sets",
    "jobs",
    "waiting",
    "decisions",
    "pending",
    "are_parked_checked",
    "last_pass",
    "keys_set_at",
    "taken_for_permanent",
    "lent",
    "run_times",
];

impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = deserializer.deserialize_struct("Queue", FIELDS, FieldsVisitor)?;
        let Fields {
            version,
            policy,
            depth,
            cluster_checksum,
            arrivals,
            node_sets,
            decisions,
            last_pass,
            keys_set_at,
            taken_for_permanent,
            lent,
            run_times,
            ..
        } = fields;
        let has_pass_of_1 = fields.pending.is_some() || fields.are_parked_checked.is_some();
        let waiting = match (version, fields.jobs, fields.waiting) {
            (Format::One, Some(jobs), None) if last_pass.is_none() => {
                jobs.into_iter().map(Into::into).collect()
            }
            (Format::Two, None, Some(waiting)) if !has_pass_of_1 => waiting,
            _ => {
                return Err(Error::custom(
                    "the queue's fields are not those of its format version",
                ));
            }
        };
        Ok(Self {
            version: Format::Two,
            policy,
            depth,
            cluster_checksum,
            arrivals,
            node_sets,
            waiting,
            decisions,
            last_pass,
            keys_set_at,
            taken_for_permanent,
            lent,
            run_times,
        })
    }
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a saved queue")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Fields, A::Error> {
        Fields::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Fields, A::Error> {
        let seq = &mut seq;
        let version: Format = next(seq)?;
        let (is_1, is_2) = (version == Format::One, version == Format::Two);
        Ok(Fields {
            version,
            policy: next(seq)?,
            depth: next(seq)?,
            cluster_checksum: next(seq)?,
            arrivals: next(seq)?,
            node_sets: next(seq)?,
            jobs: is_1.then(|| next(seq)).transpose()?,
            waiting: is_2.then(|| next(seq)).transpose()?,
            decisions: next(seq)?,
            pending: if is_1 { next(seq)? } else { None },
            are_parked_checked: is_1.then(|| next(seq)).transpose()?,
            last_pass: if is_2 { next(seq)? } else { None },
            keys_set_at: if is_2 { next(seq)? } else { None },
            taken_for_permanent: if is_2 { next(seq)? } else { Vec::new() },
            lent: if is_2 { next(seq)? } else { Vec::new() },
            run_times: if is_2 { next(seq)? } else { None },
        })
    }
}

fn next<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(seq: &mut A) -> Result<T, A::Error> {
    seq.next_element()?.ok_or_else(|| Error::custom("the saved queue is cut short"))
}
