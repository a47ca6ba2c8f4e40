//! How much a row's job had, from whichever columns there are.

use resource_types::Dialect::Slurm;

use super::{ASKED_CPUS, ASKED_GRES, ASKED_NODES, CPUS, GIVEN_GRES, MEMORY, NODES};
use crate::trace::error::BadRow;
use crate::trace::formats::slurm::amounts::{Tres, requested_memory};
use crate::trace::formats::slurm::gres::Gres;
use crate::trace::log::Trace;
use crate::trace::logged_job::NodeConstraints;
use crate::trace::machine::Machine;
use crate::trace::text::rows::Row;

/// What a job had on all its nodes together.
pub(super) struct Size {
    pub(super) cpus: u32,
    pub(super) nodes: u32,
    pub(super) memory: u64,
}

pub(super) fn size(
    row: &Row<'_>,
    given: &Tres<'_>,
    asked: &Tres<'_>,
    trace: &mut Trace,
) -> Result<Option<Size>, BadRow> {
    let count = |columns: [_; 2], most| {
        let counts = columns
            .into_iter()
            .filter_map(|column| row.known(column))
            .map(|cell| cell.count(Slurm, most));
        // A job that has not started has been given none.
        { counts }.find(|count| !matches!(count, Ok(0))).transpose()
    };
    let cpus = given.cpus.or(count([&CPUS, &ASKED_CPUS], u32::MAX)?).or(asked.cpus);
    let Some(cpus) = cpus.filter(|&cpus| cpus > 0) else { return Ok(None) };
    let nodes = given.nodes.or(count([&NODES, &ASKED_NODES], Machine::MAX_NODES)?).or(asked.nodes);
    let nodes = nodes.unwrap_or(1).max(1);
    let memory = match (given.memory.or(asked.memory), row.known(&MEMORY)) {
        // Where memory is no consumable resource, a request for it holds nothing.
        (wanted, cell) if given.cpus.is_some() && given.memory.is_none() => {
            if wanted.is_some() || cell.is_some() {
                trace.remarks.count(
                    "jobs with no mem in AllocTRES, which take no memory as Slurm gave them none",
                );
            }
            0
        }
        (None, Some(cell)) => requested_memory(cell, cpus, nodes)?,
        (memory, _) => memory.unwrap_or(0),
    };
    Ok(Some(Size { cpus, nodes, memory }))
}

/// The job's whole cards, and constraints that have its models and shards.
pub(super) fn cards(
    row: &Row<'_>,
    [given, asked]: [&Tres<'_>; 2],
    nodes: u32,
    trace: &mut Trace,
) -> Result<(u32, NodeConstraints), BadRow> {
    let gres = |column| row.known(column).map(Gres::parse).transpose();
    let (given_gres, asked_gres) = (gres(&GIVEN_GRES)?, gres(&ASKED_GRES)?);
    let cards = (given.cards.or(asked.cards).or(given_gres.as_ref().map(Gres::cards)))
        .or(asked_gres.as_ref().map(|on_each| on_each.cards().saturating_mul(nodes)))
        .unwrap_or(0);
    let shards = given.shards.or(asked.shards).or(given_gres.as_ref().and_then(Gres::shard_count));
    let shards = shards
        .map(|(sharing, all)| (sharing, all.div_ceil(nodes.into())))
        .or(asked_gres.as_ref().and_then(Gres::shard_count));
    trace.may_omit_gpus &= cards == 0 && shards.is_none();
    // The model that a job was given is not one that it insisted on.
    let models = match asked_gres {
        Some(gres) if asked.models.is_empty() => gres.models().collect(),
        _ => asked.models.clone(),
    };
    if models.iter().any(|model| *model != models[0]) {
        trace.remarks.note("a job that asked for several GPU models may get any mix of them");
    }
    let shards = shards.filter(|&(_, count)| count > 0 && cards == 0);
    Ok((cards, NodeConstraints { models: models.join("|"), shards, ..NodeConstraints::default() }))
}
