//! `scontrol show partition`. Which nodes each has is read from the nodes' own records.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::Dialect::Slurm;
use resource_types::Span;

use super::config::{Config, as_victim};
use super::folder::File;
use super::setting::{Edits, Scope, Setting};
use super::{Unmodelled, tres};
use crate::request::Sharing;
use crate::sim::slurm::{AsVictim, Kind, Partition, PerJob, PreemptBy, Tres};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::slurm::records::{Record, for_each_record};
use crate::trace::site::{Admission, PartitionFacts};
use crate::trace::text::rows::Cell;

/// Settings that affect scheduling, each with the values at which it does not, or is modelled.
const UNMODELLED: [(&str, &str); 8] = [
    ("Exclusive", "no node user"),
    ("LLN", "no"),
    ("ExclusiveTopo", "no"),
    ("MaxCPUsPerNode", "unlimited"),
    ("MaxCPUsPerSocket", "unlimited"),
    ("OverTimeLimit", "0"),
    ("State", "up"),
    ("Topology", "default"),
];

/// How many jobs a CPU serves under an `OverSubscribe` that gives no count.
const JOBS_ON_A_CPU: u16 = 4;

/// What the queue needs of each, and what reading the jobs does.
type Partitions = (BTreeMap<String, Partition>, HashMap<String, PartitionFacts>);

pub(super) fn read(file: &mut File<'_>, config: &Config) -> Result<Partitions, ReadError> {
    let (mut partitions, mut all_facts) = Partitions::default();
    for_each_record(&mut file.lines, "PartitionName", |record| {
        let read = record.require("PartitionName").and_then(|name| {
            if partitions.contains_key(name.text) {
                return Err(name.error("is listed twice"));
            }
            Ok((
                name.text.to_owned(),
                partition(
                    record,
                    &Edits::new(file.settings, Scope::Partition, name.text),
                    config,
                    file.unmodelled,
                )?,
                facts(record, file.unmodelled)?,
            ))
        });
        if let Some((name, partition, facts)) = file.remarks.skip_or_fail(record.line, read)? {
            all_facts.insert(name.clone(), facts);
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
    Ok((partitions, all_facts))
}

fn partition(
    record: &Record,
    edits: &Edits<'_>,
    config: &Config,
    unmodelled: &mut Unmodelled,
) -> Result<Partition, BadRow> {
    for (key, idle) in UNMODELLED {
        let value = record.get(key).filter(|value| !value.is_any_of(idle));
        unmodelled.extend(value.map(|value| format!("a partition's {key}={:.40}", value.text)));
    }
    let mut size = Tres::new();
    for (kind, value) in record.get("TRES").map(tres::items).transpose()?.unwrap_or_default() {
        if let Ok(kind) = kind {
            size.push((kind.clone(), tres::amount(&kind, value)?));
        }
    }
    let edited = |key| edits.get(key).map(Setting::cell);
    let as_victim = if config.preemption.by == Some(PreemptBy::Partition) {
        let is_own = |mode: &Cell<'_>| config.replaced_mode.as_deref() != Some(mode.text);
        let mode = edited("PreemptMode").or(record.get("PreemptMode").filter(is_own));
        let grace = edited("GraceTime").or(record.get("GraceTime"));
        as_victim(mode, grace, "a partition's ", unmodelled)?
    } else {
        AsVictim::default()
    };
    let listed = record.get("MaxNodes").filter(|cell| cell.count(Slurm, u32::MAX).is_ok());
    let per_job = PerJob {
        time: tres::time_limit(edits.get("MaxTime"), record.get("MaxTime"))?
            .filter(|&most| most < Span::MAX),
        amounts: Vec::from_iter(tres::single(Kind::Node, edits.get("MaxNodes"), listed)?),
    };
    let require = |key| edited(key).map_or_else(|| record.require(key), Ok);
    let qos = edited("QoS").or(record.get("QoS")).filter(|qos| !qos.is_unknown());
    Ok(Partition {
        factor: tres::factor(require("PriorityJobFactor")?)?,
        tier: require("PriorityTier")?.count(Slurm, u32::MAX)?,
        qos: qos.map(|qos| qos.text.to_owned()).unwrap_or_default(),
        size,
        per_job,
        as_victim,
    })
}

fn facts(record: &Record, unmodelled: &mut Unmodelled) -> Result<PartitionFacts, BadRow> {
    let is = |key, words| record.get(key).is_some_and(|value| value.is_any_of(words));
    let number = |key| record.get(key).and_then(|cell| cell.count(Slurm, u32::MAX).ok());
    let list = |key| {
        Some(
            record
                .get(key)
                .filter(|cell| !cell.is_any_of("all"))?
                .items()
                .map(String::from)
                .collect(),
        )
    };
    let admission =
        |allow, deny| Admission { allowed: list(allow), denied: list(deny).unwrap_or_default() };
    let (mut jobs_on_a_cpu, mut forces_sharing) = (None, false);
    if let Some(cell) = record.get("OverSubscribe").filter(|cell| !cell.is_any_of("no exclusive")) {
        let (how, count) =
            cell.text.split_once(':').map_or((cell.text, None), |(how, count)| (how, Some(count)));
        let count =
            count.map(|count| cell.part(count).count(Slurm, u16::MAX.into())).transpose()?;
        jobs_on_a_cpu =
            Some(count.and_then(|count| count.try_into().ok()).unwrap_or(JOBS_ON_A_CPU))
                .filter(|&jobs| jobs > 1);
        forces_sharing = how.eq_ignore_ascii_case("force");
        // A script's own `--oversubscribe` is not recorded.
        unmodelled.extend(
            (jobs_on_a_cpu.is_some() && !forces_sharing)
                .then(|| format!("a partition's OverSubscribe={:.40}", cell.text)),
        );
    }
    Ok(PartitionFacts {
        max_time: record.get("MaxTime").map(Cell::slurm_limit).transpose()?,
        precedence: (number("PriorityTier").unwrap_or(0), number("PriorityJobFactor").unwrap_or(0)),
        counts_memory: record
            .get("SelectTypeParameters")
            .is_some_and(|cell| cell.text.to_ascii_lowercase().contains("memory")),
        has_billing_weights: record.get("TRESBillingWeights").is_some(),
        sharing: if is("OverSubscribe", "exclusive") || is("Exclusive", "node topo") {
            Sharing::Nobody
        } else if is("ExclusiveUser", "yes") || is("Exclusive", "user") {
            Sharing::SameUser
        } else {
            Sharing::Anyone
        },
        jobs_on_a_cpu,
        forces_sharing,
        is_closed: is("State", "down drain inactive")
            || is("RootOnly", "yes")
            || is("ReqResv", "yes")
            || list("AllowGroups").is_some(),
        accounts: admission("AllowAccounts", "DenyAccounts"),
        qos: admission("AllowQos", "DenyQos"),
        nodes: (number("MinNodes"), number("MaxNodes")),
    })
}
