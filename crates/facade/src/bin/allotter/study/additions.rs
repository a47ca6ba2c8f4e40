//! `--add-nodes` and `--stand-in`: what in them does not go with the machine or the jobs.

use std::collections::{BTreeSet, HashSet};

use allotter::node::Node;
use allotter::request::Part;
use allotter::sim::Job;
use allotter::trace::Machine;
use allotter::{Cluster, GPU, NodeSet, Ratio};

use super::change::{Change, StandIn};
use super::workload::Workload;
use crate::text;

const MODELS_NAMED: usize = 12;

/// A warning for each thing that the added nodes describe and the others do not.
pub(crate) fn unfit_additions(workload: &Workload) -> Vec<String> {
    let Some(((added, name), machine)) = workload.added.as_ref().zip(workload.source.machine())
    else {
        return Vec::new();
    };
    let warning =
        |what| format!("{name}: the other nodes have no {what}, so these are added without");
    machine.undescribed_of(added).map(warning).collect()
}

/// The first stand-in that could change nothing, and why.
pub(crate) fn useless_stand_in(workload: &Workload) -> Option<(&StandIn, String)> {
    let (trace, machine) = workload.source.trace().zip(workload.source.machine())?;
    let stand_ins = &workload.stand_ins;
    if stand_ins.is_empty() {
        return None;
    }
    let extended = workload.added.as_ref().and_then(|(added, _)| machine.extended(added, 1).ok());
    let cards =
        Machine::nodes(extended.as_ref().unwrap_or(machine)).flat_map(allotter::NodeSpec::devices);
    let there = keys(cards.map(|card| card.model().to_owned()));
    let (asked, mut pairs) = (keys(trace.models().collect::<HashSet<_>>()), BTreeSet::new());
    for stand_in @ StandIn { new, old, .. } in stand_ins {
        let [new_key, old_key] = [new, old].map(|model| model.to_lowercase());
        let cause = if machine.is_pooled() {
            "a machine that is one pool has no models, so give --nodes".to_owned()
        } else if !there.contains(&new_key) {
            format!("no node has the model {new:?} (they have {})", some(&there))
        } else if !asked.contains(&old_key) {
            format!("no job asks for the model {old:?} (they ask for {})", some(&asked))
        } else if !pairs.insert((new_key, old_key)) {
            "it is given twice".to_owned()
        } else {
            continue;
        };
        return Some((stand_in, cause));
    }
    None
}

/// What jobs can make of the added nodes and the stand-ins.
#[derive(Default)]
pub(crate) struct Use {
    /// Whether nodes are added, and no job can use any.
    pub(crate) is_useless: bool,
    pub(crate) warnings: Vec<String>,
}

/// The `added` nodes are the last of the idle `cluster`.
pub(crate) fn find_use<I: Iterator<Item = Job>>(
    workload: &Workload,
    change: Change,
    cluster: &Cluster,
    added: usize,
    jobs: impl FnOnce() -> I,
) -> Use {
    if change.copies == 0 && !change.has_stand_ins {
        return Use::default();
    }
    let (mut kinds, mut of_any_model) = (HashSet::new(), 0);
    for job in jobs() {
        let request = job.request();
        let takes_any = |part: &Part| part.devices() > 0 && part.models().next().is_none();
        of_any_model += usize::from(request.parts().iter().any(takes_any));
        let nodes = || (request.eligible().cloned(), request.selector().cloned());
        kinds.extend(request.parts().iter().map(|part| (part.clone(), nodes())));
    }
    let mut warnings = Vec::new();
    if of_any_model > 0 && workload.stand_ins.iter().any(|one| one.speed != Ratio::ONE) {
        warnings.push(format!(
            "--stand-in: jobs that name no GPU model run no faster or slower: {of_any_model}"
        ));
    }
    let Some((file, name)) = workload.added.as_ref().filter(|_| change.copies > 0) else {
        return Use { is_useless: false, warnings };
    };
    // Every copy is like the first, and a pool has grown instead.
    let nodes =
        cluster.nodes().skip(cluster.nodes().count() - added.max(1)).take(file.nodes().len());
    let kinds: Vec<_> =
        kinds.into_iter().map(|(part, nodes)| (single(&part), part, nodes)).collect();
    let fitting = |node: &Node, needs_cards: bool| {
        let fits = |(request, part, _): &&(_, Part, _)| {
            (part.devices() > 0 || !needs_cards)
                && node.free().is_some_and(|room| room.fits(request))
        };
        kinds.iter().filter(fits).collect::<Vec<_>>()
    };
    let serves_with = |node: &Node, needs_cards: bool, heeds_features: bool| {
        let has = |nodes: Option<&NodeSet>| nodes.is_none_or(|nodes| nodes.contains(node.id()));
        fitting(node, needs_cards).iter().any(|(_, part, (eligible, selector))| {
            let selector = selector.as_ref().filter(|_| heeds_features);
            has(part.eligible())
                && has(eligible.as_ref())
                && selector.is_none_or(|selector| node.spec().is_selected_by(selector))
        })
    };
    let serves = |node: &Node, needs_cards: bool| serves_with(node, needs_cards, true);
    let has_cards = |node: &Node| node.spec().capacity().get(GPU) > 0;
    let (idle, used): (Vec<_>, Vec<_>) = nodes.partition(|node| !serves(node, false));
    let is_useless = used.is_empty();
    let idle_cards =
        used.into_iter().filter(|node| has_cards(node) && !serves(node, true)).collect();
    for (nodes, what) in [(idle, ""), (idle_cards, "the GPUs of ")] {
        let Some(&first) = nodes.first() else { continue };
        let cause = if first.spec().capacity().memory() == 0 && cluster.capacity().memory() > 0 {
            "it has no memory, and the others do"
        } else if serves_with(first, has_cards(first), false) {
            "the jobs that fit it ask for other features"
        } else if !fitting(first, has_cards(first)).is_empty() {
            "the jobs that fit it ask for other partitions"
        } else if has_cards(first) {
            "no job with GPUs fits it and takes its model; --stand-in lets one model serve for another"
        } else {
            "no job fits it"
        };
        let nodes = if workload.is_pooled() {
            "what is added".to_owned()
        } else {
            format!(
                "{}, such as {:?}",
                text::counted(nodes.len(), "added node"),
                first.spec().host()
            )
        };
        warnings.push(format!("{name}: no job can use {what}{nodes}: {cause}"));
    }
    Use { is_useless, warnings }
}

fn single(part: &Part) -> allotter::Request {
    allotter::Request::from_part(allotter::JobId::new(0), part.clone())
}

/// The models in some lists of them.
fn keys(lists: impl IntoIterator<Item = impl AsRef<str>>) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for list in lists {
        keys.extend(list.as_ref().split(['|', ',']).map(|model| model.trim().to_lowercase()));
    }
    keys.remove("");
    keys
}

fn some(models: &BTreeSet<String>) -> String {
    let more = (models.len() > MODELS_NAMED).then(|| "more".to_owned());
    let none = models.is_empty().then(|| "none".to_owned());
    text::list(models.iter().take(MODELS_NAMED).cloned().chain(more).chain(none), "and")
}
