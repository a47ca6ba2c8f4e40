//! The stored form of a node's description.

use std::collections::BTreeMap;

use addr_alloc::GroupId;
use resource_types::Resource;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DeviceSpec, NodeSpec};
use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::stored::{Format, read_either_format};

#[derive(Serialize, Deserialize)]
#[serde(rename = "NodeSpec", deny_unknown_fields)]
struct Stored {
    version: Format,
    host: String,
    capacity: Resource,
    /// In order of index. A node that has none may still have a model.
    devices: Vec<Alike>,
    domains: BTreeMap<String, String>,
    queue_limit: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
}

const FIELDS: &[&str] =
    &["version", "host", "capacity", "devices", "domains", "queue_limit", "labels"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Alike {
    count: u64,
    model: String,
    group: GroupId,
}

/// Carries a format version: 2 for a node with labels, and otherwise 1.
impl Serialize for NodeSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let specs = self.layout().specs();
        let alike = |run: &[DeviceSpec]| Alike {
            count: if specs.len() == 1 { whole_devices(self.capacity()) } else { run.len() as u64 },
            model: run[0].model().into(),
            group: run[0].group(),
        };
        let stored = Stored {
            version: if self.labels().len() == 0 { Format::One } else { Format::Two },
            labels: self.labels().map(Into::into).collect(),
            host: self.host().into(),
            capacity: self.capacity().clone(),
            devices: specs.chunk_by(|one, next| one == next).map(alike).collect(),
            domains: self.domains().map(|(level, name)| (level.into(), name.into())).collect(),
            queue_limit: self.queue_limit(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for NodeSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { version, host, capacity, devices, domains, queue_limit, labels } =
            read_either_format(deserializer, "NodeSpec", FIELDS)?;
        if version == Format::One && !labels.is_empty() {
            return Err(Error::custom(format_args!("node {host:?}: format 1 has no labels")));
        }
        let listed = devices.iter().map(|alike| alike.count).fold(0, u64::saturating_add);
        let (has, most) = (whole_devices(&capacity), Self::MAX_DEVICES);
        if !devices.is_empty() && listed != has {
            return Err(Error::custom(format_args!(
                "node {host:?} lists {listed} devices, and its capacity has {has}"
            )));
        } else if devices.len() > 1 && listed > most.into() {
            return Err(Error::custom(format_args!(
                "node {host:?} has {listed} devices; it may have {most}"
            )));
        }
        let each = devices.iter().flat_map(|Alike { count, model, group }| {
            let device = DeviceSpec::new(model).in_group(*group);
            (0..if devices.len() == 1 { 1 } else { *count }).map(move |_| device.clone())
        });
        let mut spec = Self::new(host, capacity).with_layout(each.collect()).with_labels(labels);
        for (level, name) in &domains {
            spec = spec.in_domain(level, name);
        }
        Ok(match queue_limit {
            Some(limit) => spec.with_queue_limit(limit),
            None => spec,
        })
    }
}

fn whole_devices(capacity: &Resource) -> u64 {
    capacity.get(GPU) / u64::from(SLOTS_PER_DEVICE)
}
