//! `scontrol show partition`. Which nodes each has is read from the nodes' own records.

use std::collections::HashMap;

use resource_types::Dialect::Slurm;
use resource_types::Span;

use super::config::Config;
use super::folder::File;
use super::{Unmodelled, tres};
use crate::sim::slurm::{Partition, Tres};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::slurm::records::{Record, for_each_record};
use crate::trace::text::rows::Cell;

/// Settings that affect scheduling, each with the values at which it does not. The jobs of an exclusive partition
/// are recorded with their whole nodes.
const UNMODELLED: [(&str, &str); 9] = [
    ("Exclusive", "no node"),
    ("LLN", "no"),
    ("OverSubscribe", "no exclusive"),
    ("ExclusiveUser", "no"),
    ("ExclusiveTopo", "no"),
    ("MaxCPUsPerNode", "unlimited"),
    ("MaxCPUsPerSocket", "unlimited"),
    ("OverTimeLimit", "0"),
    ("State", "up"),
];

/// The partitions, and their `MaxTime`.
type Partitions = (HashMap<String, Partition>, HashMap<String, Span>);

pub(super) fn read(file: &mut File<'_>, config: &Config) -> Result<Partitions, ReadError> {
    let (mut partitions, mut max_times) = Partitions::default();
    for_each_record(&mut file.lines, "PartitionName", |record| {
        let read = record.require("PartitionName").and_then(|name| {
            if partitions.contains_key(name.text) {
                return Err(name.error("is listed twice"));
            }
            let max_time = record.get("MaxTime").map(Cell::slurm_limit);
            Ok((name.text.to_owned(), partition(record, file.unmodelled)?, max_time.transpose()?))
        });
        if let Some((name, partition, max_time)) = file.remarks.skip_or_fail(record.line, read)? {
            max_times.extend(max_time.map(|time| (name.clone(), time)));
            partitions.insert(name, partition);
        }
        Ok(())
    })?;
    if config.normalises_partitions {
        let most = partitions.values().map(|partition| partition.factor).fold(1.0, f64::max);
        for partition in partitions.values_mut() {
            partition.factor /= most;
        }
    }
    Ok((partitions, max_times))
}

fn partition(record: &Record, unmodelled: &mut Unmodelled) -> Result<Partition, BadRow> {
    for (key, idle) in UNMODELLED {
        let value = record.get(key).filter(|value| !value.is_any_of(idle));
        unmodelled.extend(value.map(|value| format!("a partition's {key}={:.40}", value.text)));
    }
    let mut size = Tres::default();
    for (kind, value) in record.get("TRES").map(tres::items).transpose()?.unwrap_or_default() {
        if let Ok(kind) = kind {
            size[kind] = tres::amount(kind, value)?;
        }
    }
    Ok(Partition {
        factor: tres::factor(record.require("PriorityJobFactor")?)?,
        tier: record.require("PriorityTier")?.count(Slurm, u32::MAX)?,
        qos: record.get("QoS").map(|qos| qos.text.to_owned()).unwrap_or_default(),
        size,
    })
}
