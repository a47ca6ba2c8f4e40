//! A job as its file gives it, before it meets a machine.

use std::sync::Arc;

use opportunistic::Class;
use resource_types::{Span, Time};

use super::machine::{MILLICORES, Sharing};
use crate::request::{self, SLOTS_PER_DEVICE, Selector};
use crate::sim::Past;
use crate::sim::slurm::Terms;

#[derive(Debug, Clone)]
pub(super) struct LoggedJob {
    pub(super) line: u64,
    pub(super) id: u64,
    pub(super) name: Option<Box<str>>,
    pub(super) submit: Time,
    pub(super) run: Span,
    pub(super) limit: Span,
    /// False if the file gives none, so that the run time stands in for it.
    pub(super) has_limit: bool,
    pub(super) wait: Option<Span>,
    /// The amounts are those of all its nodes together.
    pub(super) memory: u64,
    pub(super) cpu: u64,
    pub(super) cards: u32,
    pub(super) slots: u16,
    pub(super) nodes: u32,
    pub(super) tasks: u32,
    pub(super) priority: i32,
    /// What Slurm charged it for each second.
    pub(super) billing: Option<u32>,
    pub(super) class: Class,
    /// Its position in the trace's list of [`NodeConstraints`]; 0 for none.
    pub(super) constraints_id: u32,
    /// Its position in the trace's list of [`Labels`]; 0 for none.
    pub(super) labels_id: u32,
}

/// Whose a job is, and what else a report may group it by. A name that is not given is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Labels {
    pub(super) tenant: String,
    pub(super) user: String,
    pub(super) account: String,
    pub(super) partition: String,
    pub(super) qos: String,
    /// Slurm's, which only an export gives the times of.
    pub(super) reservation: String,
    pub(super) terms: Option<Arc<Terms>>,
}

/// The names by which a job says where it runs, and what it needs there. Lists have `|` or `,` between.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeConstraints {
    pub(super) models: String,
    pub(super) partitions: String,
    /// The nodes that it prefers.
    pub(super) hosts: String,
    /// If it is a part of a gang that runs, how many of its containers prefer each list of nodes.
    pub(super) running_on: Vec<(String, u32)>,
    pub(super) named: Option<Box<NamedHosts>>,
    pub(super) sharing: request::Sharing,
    pub(super) division: Division,
    /// How much of each other generic resource it needs on each node.
    pub(super) gres: Vec<(Box<str>, u64)>,
    /// If it shares its CPUs with other jobs, the thousandths that it needs of each.
    pub(super) cpu_share: Option<u64>,
    /// If it has a list of partitions, the position of its constraints in each, best first.
    pub(super) alternatives: Vec<u32>,
    pub(super) reservation: String,
    /// The levels of domain that it requires and prefers.
    pub(super) within: Option<&'static str>,
    pub(super) near: Option<&'static str>,
    /// How many shards of a card it needs on each node.
    pub(super) shards: Option<(Sharing, u64)>,
    /// The position of its [`Constraint`] in the trace's list.
    pub(super) features_id: Option<u32>,
    /// The position of its licences in the trace's list; 0 for none.
    pub(super) licences_id: u32,
    /// Whether its file gives no number of nodes, so that it may take several if none holds it.
    pub(super) may_spread: bool,
}

/// What `--nodelist` and `--exclude` say. An empty list says nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NamedHosts {
    /// The only nodes that the job takes.
    pub(super) only: String,
    /// Those that must be among its nodes.
    pub(super) required: String,
    pub(super) excluded: String,
}

/// How a job's CPUs lie on its nodes. Each task has so many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Division {
    #[default]
    Even,
    /// Its nodes may have unlike numbers of tasks.
    Uneven(u32),
    /// Its tasks may go on any number of nodes.
    Tasks(u32),
    /// It is a part of a gang: so many like containers, which divide all its amounts and may share nodes.
    Gang(u32),
}

impl Division {
    pub(super) fn is_gang(self) -> bool {
        matches!(self, Self::Gang(_))
    }
}

/// A job's time in the queue, where there is more to it than a wait from its arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Stay {
    pub(super) past: Past,
    /// For how long after its arrival other jobs held it back. Its recorded wait counts from then.
    pub(super) held_for: Span,
}

/// The features that a job asks of its nodes.
#[derive(Debug, Clone)]
pub(super) struct Constraint {
    pub(super) selector: Selector,
    /// Whether some job that has it runs on several nodes. Only such a job needs the sizes of the nodes that meet it.
    pub(super) spans_nodes: bool,
}

/// A good record: a job, or the reason that it cannot be played.
pub(super) type JobOrSkip = Result<LoggedJob, &'static str>;

impl LoggedJob {
    /// A guaranteed job of one CPU, whose limit is its run time.
    pub(super) fn new(line: u64, id: u64, submit: Time, run: Span) -> Self {
        Self {
            line,
            id,
            name: None,
            submit,
            run,
            limit: run,
            has_limit: false,
            wait: None,
            memory: 0,
            cpu: MILLICORES,
            cards: 0,
            slots: SLOTS_PER_DEVICE,
            nodes: 1,
            tasks: 1,
            priority: 0,
            billing: None,
            class: Class::Guaranteed,
            constraints_id: 0,
            labels_id: 0,
        }
    }

    /// With no `limit`, or one of zero, the run time stands in for it.
    pub(super) fn with_limit(self, limit: Option<Span>) -> Self {
        let limit = limit.filter(|limit| !limit.is_zero());
        Self { limit: limit.unwrap_or(self.run), has_limit: limit.is_some(), ..self }
    }

    /// When it started on the real machine, if that is known.
    pub(super) fn start(&self) -> Option<Time> {
        Some(self.submit.saturating_add(self.wait?))
    }

    /// Its name, or else its id.
    pub(super) fn label(&self) -> String {
        self.name.as_deref().map_or_else(|| self.id.to_string(), str::to_owned)
    }

    /// The 12 of a Slurm job that is called `12`, `12_3` or `12+0`.
    pub(super) fn number(&self) -> u64 {
        self.name
            .as_ref()
            .and_then(|name| name.split(['_', '+']).next()?.parse().ok())
            .unwrap_or(self.id)
    }

    pub(super) fn is_in_array(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.contains('_'))
    }

    /// The 3 of `12_3`.
    pub(super) fn task(&self) -> Option<u64> {
        self.name.as_ref()?.split_once('_')?.1.parse().ok()
    }

    /// A name that is a number is the id.
    pub(super) fn named(self, name: &str) -> Self {
        match name.parse() {
            Ok(id) if !name.starts_with(['0', '+']) => Self { id, ..self },
            _ => Self { name: Some(name.into()), ..self },
        }
    }
}
