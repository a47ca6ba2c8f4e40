//! What a job of `sacct` asked for beyond its size. Its submit line says so, or else its record may show it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::Span;

use super::submit_line::Options;
use crate::host_list;
use crate::request::{Selector, Sharing};
use crate::sim::slurm::{NamedAmount, Terms};
use crate::trace::error::quote;
use crate::trace::formats::slurm::amounts::{Tres, licence_list};
use crate::trace::formats::slurm::gres::Gres;
use crate::trace::log::Trace;
use crate::trace::logged_job::{Constraint, Division, NamedHosts, NodeConstraints};
use crate::trace::remarks::Remarks;
use crate::trace::site::{PartitionFacts, SiteFacts};
use crate::trace::text::rows::Cell;

/// What one row says.
pub(super) struct Wishes<'a> {
    pub(super) options: &'a Options<'a>,
    pub(super) given: &'a Tres<'a>,
    pub(super) asked: &'a Tres<'a>,
    /// The one in which it ran, or a list if it has not.
    pub(super) partition: &'a str,
    pub(super) account: &'a str,
    pub(super) qos: &'a str,
    /// Its recorded nodes, as a host list.
    pub(super) hosts: &'a str,
    pub(super) constraint: &'a str,
    pub(super) licences: &'a str,
    pub(super) cpus: u32,
    pub(super) nodes: u32,
    pub(super) limit: Span,
    pub(super) is_in_place: bool,
}

/// The position of each constraint in the trace's list, or else why it is left out.
#[derive(Default)]
pub(super) struct Features(HashMap<String, Result<u32, &'static str>>);

impl Wishes<'_> {
    /// A job that was given more CPUs than it asked for, and just as many as its nodes have, had them to itself.
    pub(super) fn sharing(&self, site: &SiteFacts, remarks: &mut Remarks) -> Sharing {
        let of_partition = site.partitions.get(self.partition).map(|partition| partition.sharing);
        let said = [self.options.sharing(), of_partition];
        let is_filled = || {
            let cpus_of = |host: String| site.cpus_by_host.get(&*host).copied();
            let all =
                || host_list::expand(self.hosts)?.into_iter().map(cpus_of).sum::<Option<u64>>();
            self.asked.cpus.is_some_and(|asked| asked < self.cpus)
                && all() == Some(self.cpus.into())
        };
        if said.contains(&Some(Sharing::Nobody)) {
            Sharing::Nobody
        } else if is_filled() {
            remarks.count("jobs taken to be exclusive, as they got whole nodes and asked for less");
            Sharing::Nobody
        } else if said.contains(&Some(Sharing::SameUser)) {
            Sharing::SameUser
        } else {
            Sharing::Anyone
        }
    }

    /// Completes `constraints`, which has the job's cards and its sharing, and returns their position in the trace's list.
    pub(super) fn intern(
        &self,
        mut constraints: NodeConstraints,
        has_cards: bool,
        features: &mut Features,
        trace: &mut Trace,
    ) -> (u32, Terms) {
        let Self { options, given, asked, .. } = *self;
        let held = if given.cpus.is_some() { given } else { asked };
        let partition = trace.site.partitions.get(self.partition);
        let jobs_on_a_cpu = partition
            .filter(|partition| partition.forces_sharing || options.get("oversubscribe").is_some())
            .and_then(|partition| partition.jobs_on_a_cpu)
            .filter(|_| constraints.sharing != Sharing::Nobody);
        let named = |(name, count): &(String, u64)| NamedAmount {
            name: name.as_str().into(),
            count: *count,
            is_asked: asked.cpus.is_none() || asked.named.iter().any(|(own, _)| own == name),
        };
        let terms = Terms {
            partitions: self.partitions(&trace.site),
            nice: options.nice(),
            asked_cpus: asked.cpus.filter(|&cpus| cpus < self.cpus),
            amounts: held.named.iter().map(named).collect(),
            jobs_on_a_cpu,
            requeues: options.requeues(),
            throttle: None,
        };
        if jobs_on_a_cpu.is_some() && constraints.sharing == Sharing::Anyone {
            constraints.sharing = Sharing::Alike;
        }
        constraints.cpu_share = jobs_on_a_cpu.map(|_| terms.cpu_share());
        constraints.features_id = features.find(self.constraint, self.nodes, trace);
        constraints.licences_id = self.licences_id(held, trace);
        // A job that has its nodes to itself is given all that they have.
        constraints.gres =
            self.gres(if constraints.sharing == Sharing::Nobody && asked.cpus.is_some() {
                asked
            } else {
                held
            });
        constraints.named = self.named_hosts(&trace.site, &mut trace.remarks);
        let is_rigid =
            has_cards || jobs_on_a_cpu.is_some() || constraints.sharing == Sharing::Nobody;
        if !is_rigid && constraints.gres.is_empty() && options.get("nodelist").is_none() {
            constraints.division =
                self.division(terms.partitions.is_empty(), &trace.site, &mut trace.remarks);
        }
        let alternative = |name: &Arc<str>| {
            trace
                .constraints
                .intern(NodeConstraints { partitions: name.to_string(), ..constraints.clone() })
        };
        constraints.alternatives = terms.partitions.iter().map(alternative).collect();
        (trace.constraints.intern(constraints), terms)
    }

    /// If the job has a list of partitions: those that would take it, best first.
    fn partitions(&self, site: &SiteFacts) -> Vec<Arc<str>> {
        let has_own = |list: &&str| list.split(',').any(|name| name == self.partition);
        let list = self.options.get("partition").filter(has_own).unwrap_or(self.partition);
        if !list.contains(',') || self.is_in_place {
            return Vec::new();
        }
        let mut names = Vec::new();
        for name in list.split(',') {
            let allows = site.partitions.get(name).is_none_or(|own| self.is_admitted_to(own));
            names.extend(
                ((allows || name == self.partition) && !names.contains(&name)).then_some(name),
            );
        }
        names.sort_by_key(|&name| {
            Reverse(site.partitions.get(name).map(|partition| partition.precedence))
        });
        names.into_iter().map(Arc::from).collect()
    }

    /// Whether no partition that the job names would ever start it.
    pub(super) fn is_shut_out(&self, site: &SiteFacts) -> bool {
        let refuses =
            |name| site.partitions.get(name).is_some_and(|own| !self.is_within_limits_of(own));
        self.partition.split(',').all(refuses)
    }

    fn is_within_limits_of(&self, partition: &PartitionFacts) -> bool {
        partition.max_time.is_none_or(|most| self.limit <= most)
            && partition.nodes.0.is_none_or(|least| self.nodes >= least)
            && partition.nodes.1.is_none_or(|most| self.nodes <= most)
    }

    fn is_admitted_to(&self, partition: &PartitionFacts) -> bool {
        !partition.is_closed
            && partition.accounts.admits(self.account)
            && partition.qos.admits(self.qos)
            && self.is_within_limits_of(partition)
    }

    fn licences_id(&self, held: &Tres<'_>, trace: &mut Trace) -> u32 {
        let mut needed: Vec<_> = held.licences().collect();
        let list =
            Some(self.licences).filter(|list| !list.is_empty()).or(self.options.get("licenses"));
        for (name, count) in list.into_iter().flat_map(licence_list) {
            if needed.iter().all(|(known, _)| !known.eq_ignore_ascii_case(name)) {
                needed.push((name, count));
            }
        }
        let mut licences = BTreeMap::new();
        for (name, count) in needed.into_iter().filter(|&(_, count)| count > 0) {
            match trace.pools.find(name) {
                Some(pool) => drop(licences.insert(pool, count)),
                None => trace.remarks.note(format_args!(
                    "no job waits for the licence {}, as its count is not known; give it with --licences NAME=COUNT",
                    quote(name)
                )),
            }
        }
        if licences.is_empty() { 0 } else { trace.licences.intern(licences.into_iter().collect()) }
    }

    /// How much of each the job needs on each of its nodes. Slurm records only those that `AccountingStorageTRES` names.
    fn gres(&self, held: &Tres<'_>) -> Vec<(Box<str>, u64)> {
        let mut needed = BTreeMap::<Box<str>, u64>::new();
        for (name, count) in held.other_gres() {
            let sum = needed.entry(name.into()).or_default();
            *sum = sum.saturating_add(count.div_ceil(self.nodes.into()));
        }
        let listed =
            self.options.get("gres").and_then(|list| Gres::parse(Cell::keyed("gres", list)).ok());
        for (name, count) in listed.iter().flat_map(Gres::others) {
            needed.entry(name).or_insert(count);
        }
        needed.into_iter().filter(|&(_, count)| count > 0).collect()
    }

    fn named_hosts(&self, site: &SiteFacts, remarks: &mut Remarks) -> Option<Box<NamedHosts>> {
        let mut hosts = |option| {
            let list = self.options.get(option)?;
            let hosts = host_list::expand(list).filter(|_| !list.contains('/'));
            if hosts.is_none() {
                remarks
                    .count("jobs whose --nodelist or --exclude is no host list, and is left out");
            }
            hosts
        };
        let excluded = hosts("exclude").unwrap_or_default().join(",");
        let named = hosts("nodelist").unwrap_or_default();
        if site.is_export && named.iter().any(|host| !site.cpus_by_host.contains_key(&**host)) {
            remarks.count(
                "jobs whose --nodelist has a node that nodes.txt lacks, which is left out of it",
            );
        }
        let mut hosts = NamedHosts { excluded, ..NamedHosts::default() };
        if named.len() < self.nodes as usize {
            hosts.required = named.join(",");
        } else {
            hosts.only = named.join(",");
        }
        (!(named.is_empty() && hosts.excluded.is_empty())).then(|| Box::new(hosts))
    }

    /// `may_vary` is false if the job has alternatives already.
    fn division(&self, may_vary: bool, site: &SiteFacts, remarks: &mut Remarks) -> Division {
        let (options, cpus) = (self.options, self.options.cpus_per_task().unwrap_or(1));
        if !self.cpus.is_multiple_of(cpus) || self.cpus == cpus {
            return Division::Even;
        }
        let is_beyond = |most: u64| u64::from(self.cpus) > most * u64::from(self.nodes);
        let has_outgrown = self.asked.nodes.is_some_and(|asked| asked < self.nodes)
            || site.most_cpus.is_some_and(is_beyond);
        match options.get("nodes") {
            Some(_) if options.has_loose_tasks() && may_vary && self.nodes > 1 => {
                Division::Uneven(cpus)
            }
            None if options.has_loose_tasks() => Division::Tasks(cpus),
            None if site.is_export && has_outgrown => {
                remarks.count("jobs taken to be tasks that may go anywhere, as they need more nodes than they asked for");
                Division::Tasks(cpus)
            }
            _ => Division::Even,
        }
    }
}

impl Features {
    fn find(&mut self, constraint: &str, nodes: u32, trace: &mut Trace) -> Option<u32> {
        if constraint.is_empty() {
            return None;
        }
        let found = *self.0.entry_ref(constraint).or_insert_with(|| {
            let selector = selector(constraint, &trace.site)?;
            trace.feature_constraints.push(Constraint { selector, spans_nodes: false });
            Ok(u32::try_from(trace.feature_constraints.len() - 1).expect("a file has fewer lines"))
        });
        let position = found.inspect_err(|why| trace.remarks.count(why)).ok()?;
        if nodes > 1 && constraint.contains('[') {
            trace
                .remarks
                .count("jobs with a constraint such as [a|b], whose nodes may be any mix of those");
        }
        trace.feature_constraints[position as usize].spans_nodes |= nodes > 1;
        Some(position)
    }
}

fn selector(constraint: &str, site: &SiteFacts) -> Result<Selector, &'static str> {
    let plain = constraint.to_lowercase().replace(',', "&").replace('[', "(").replace(']', ")");
    let selector = plain.parse().ok().filter(|_| !plain.contains('*'));
    let selector =
        selector.ok_or("jobs whose constraint counts nodes or cannot be read, and is left out")?;
    // The nodes' features have changed since the job ran.
    if site.is_export && !site.nodes.iter().any(|node| node.is_selected_by(&selector)) {
        return Err("jobs whose constraint no node of nodes.txt meets, which run without it");
    }
    Ok(selector)
}
