//! A site's reservations as pins of one cluster.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{Reservation, ReservationId};

use super::calendar::{Claim, Reserved};
use crate::cluster::Cluster;
use crate::node::Node;
use crate::request::NodeSet;
use crate::sim::{Repin, Simulation};
use crate::trace::error::quote;

/// An [`Export`](super::Export)'s reservations on one cluster.
#[derive(Debug, Clone, Default)]
pub struct Pinned {
    /// Each name's occurrences, in order.
    by_name: HashMap<String, Vec<Occurrence>>,
    repins: Vec<Repin>,
    notes: Vec<String>,
}

/// A time for which the jobs of a reservation have a pin.
#[derive(Debug, Clone)]
pub(super) struct Occurrence {
    pub(super) during: Interval,
    pub(super) pin: ReservationId,
    /// If the pin is that of another reservation, the nodes which the two share.
    pub(super) shared: Option<NodeSet>,
}

/// Nodes that a row has been given.
struct Taken {
    during: Interval,
    nodes: NodeSet,
    pin: ReservationId,
    claim: Claim,
}

impl Simulation {
    /// Has a site's reservations become known when they were made at the earliest, and gain and lose nodes when they did. Without this,
    /// each is known from the start and keeps its first nodes. `pinned` must be those of the simulation's cluster.
    #[must_use]
    pub fn with_pinned(self, pinned: &Pinned) -> Self {
        self.with_repins(pinned.repins.clone())
    }
}

impl Pinned {
    /// Sentences for the user on the reservations that are not as the site had them, and on their jobs.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    pub(super) fn new(reservations: &[Reserved], cluster: &mut Cluster) -> Self {
        let (mut pinned, mut taken) = (Self::default(), Vec::new());
        let mut troubles = BTreeMap::<&str, (usize, &Reserved)>::new();
        for row in reservations {
            let nodes: Vec<_> = match &row.hosts {
                Some(hosts) => hosts.iter().filter_map(|host| cluster.find_node(host)).collect(),
                None => cluster.nodes().collect(),
            };
            let cpus: u64 = nodes.iter().map(|node| node.spec().capacity().cpu() / 1000).sum();
            let misfit = match &row.hosts {
                Some(hosts) if hosts.len() > nodes.len() => {
                    Some("it names nodes that are not there")
                }
                Some(_) if row.cpus.is_some_and(|own| own < cpus) => {
                    Some("it has only some CPUs of its nodes, which are closed whole")
                }
                _ => None,
            };
            let nodes = nodes.into_iter().map(Node::id).collect();
            let mut own: Vec<_> = stretches(&taken, row.during, &nodes)
                .into_iter()
                .filter_map(|during| pinned.add(row, during, &nodes, &mut taken, cluster))
                .chain(misfit)
                .collect();
            own.sort_unstable();
            own.dedup();
            for trouble in own {
                troubles.entry(trouble).or_insert((0, row)).0 += 1;
            }
        }
        pinned.by_name.values_mut().for_each(|all| all.sort_by_key(|one| one.during.start()));
        pinned.notes.extend(troubles.into_iter().map(|(trouble, (count, first))| {
            format!(
                "reservations.txt: line {}: {}: {trouble} ({count} in all)",
                first.line,
                quote(&first.name)
            )
        }));
        pinned
    }

    /// The occurrences that have not ended when a job arrives, in order.
    pub(super) fn find(&self, name: &str, submit: Time) -> impl Iterator<Item = &Occurrence> {
        self.by_name.get(name).into_iter().flatten().filter(move |one| one.during.end() > submit)
    }

    /// `jobs` are those that name a reservation, with their arrivals.
    pub(super) fn note_strays<'a>(&mut self, jobs: impl Iterator<Item = (&'a str, Time)>) {
        let mut strays = jobs.filter(|&(name, submit)| self.find(name, submit).next().is_none());
        let note = strays.next().map(|(name, _)| {
            format!("jobs whose reservation, such as {}, is not listed or has ended run as ordinary work: {}", quote(name), 1 + strays.count())
        });
        self.notes.extend(note);
    }

    /// Pins those of a row's `nodes` that no other has `during` one stretch of it. Returns what is then not as the site had it.
    fn add(
        &mut self,
        row: &Reserved,
        during: Interval,
        nodes: &NodeSet,
        taken: &mut Vec<Taken>,
        cluster: &mut Cluster,
    ) -> Option<&'static str> {
        let rivals: Vec<_> = taken.iter().filter(|other| other.during.overlaps(during)).collect();
        let own: NodeSet = nodes
            .iter()
            .filter(|&node| !rivals.iter().any(|other| other.nodes.contains(node)))
            .collect();
        // Slurm admits no overlap without a flag, so two that have none have lost theirs from the record.
        let equals = rivals.iter().filter(|other| other.claim == row.claim);
        let shares: Vec<(_, NodeSet)> = equals
            .map(|other| {
                (other.pin, nodes.iter().filter(|&node| other.nodes.contains(node)).collect())
            })
            .collect();
        let due = own.len() + shares.iter().map(|(_, shared)| shared.len()).sum::<usize>();
        let shares = shares.into_iter();
        let host = shares
            .filter(|(_, shared)| shared.len() > own.len())
            .max_by_key(|(_, shared)| shared.len());
        let usable = host.as_ref().map_or(own.len(), |(_, shared)| shared.len());
        if !own.is_empty() {
            let extended =
                host.is_none().then(|| self.extend(&row.name, during, &own, cluster)).flatten();
            let Some(pin) = extended.or_else(|| self.pin(row, during, &own, cluster)) else {
                return Some("it is left out, as other reservations leave it no room");
            };
            if extended.is_none() && host.is_none() {
                self.by_name.entry_ref(&row.name).or_default().push(Occurrence {
                    during,
                    pin,
                    shared: None,
                });
            }
            taken.push(Taken { during, nodes: own, pin, claim: row.claim });
        }
        if let Some((pin, shared)) = host {
            self.by_name.entry_ref(&row.name).or_default().push(Occurrence {
                during,
                pin,
                shared: Some(shared),
            });
        }
        (usable < due).then_some(
            "it shares some of its nodes with another, and its jobs use either those or the rest",
        )
    }

    /// Lets the pin that `name` has until the start of `during` go on with other `nodes`, so that its jobs can run across the change.
    fn extend(
        &mut self,
        name: &str,
        during: Interval,
        nodes: &NodeSet,
        cluster: &mut Cluster,
    ) -> Option<ReservationId> {
        let last = self
            .by_name
            .get_mut(name)?
            .last_mut()
            .filter(|last| last.shared.is_none() && last.during.end() == during.start())?;
        let whole = Interval::new(last.during.start(), during.end()).ok()?;
        let is_clear = |node| {
            cluster.pins().plan(node).is_none_or(|pins| !pins.available_in(during).is_zero())
        };
        nodes.iter().all(is_clear).then_some(())?;
        cluster.update_reservation(last.pin, Reservation::once(whole, Resource::ZERO)).ok()?;
        last.during = whole;
        self.repins.push(Repin {
            time: during.start(),
            reservation: last.pin,
            nodes: nodes.clone(),
            is_first: false,
        });
        Some(last.pin)
    }

    fn pin(
        &mut self,
        row: &Reserved,
        during: Interval,
        nodes: &NodeSet,
        cluster: &mut Cluster,
    ) -> Option<ReservationId> {
        let times = Reservation::once(during, Resource::ZERO);
        let (reservation, time) = match cluster.reserve_nodes(&times, nodes) {
            Ok(id) => (id, row.made_after),
            // A reservation that has been extended still has nodes which it will have given up by then.
            Err(_) => {
                (cluster.reserve_nodes(&times, &NodeSet::from([])).ok()?, Some(during.start()))
            }
        };
        let repin = |time: Time| Repin {
            time: time.saturating_add(Span::SECOND),
            reservation,
            nodes: nodes.clone(),
            is_first: true,
        };
        self.repins.extend(time.map(repin));
        Some(reservation)
    }
}

/// `whole`, cut wherever another takes or gives up some of `nodes`.
fn stretches(taken: &[Taken], whole: Interval, nodes: &NodeSet) -> Vec<Interval> {
    let overlaps =
        taken.iter().filter_map(|other| Some((other.during.intersection(whole)?, other)));
    let rivals = overlaps.filter(|(_, other)| other.nodes.iter().any(|node| nodes.contains(node)));
    let times = rivals.map(|(during, _)| during).chain([whole]);
    let mut edges: Vec<_> = times.flat_map(|during| [during.start(), during.end()]).collect();
    edges.sort_unstable();
    edges.windows(2).filter_map(|pair| Interval::new(pair[0], pair[1]).ok()).collect()
}
