//! Nodes and devices that fail and come back.

use opportunistic::NodeId;
use resource_types::{Interval, Span, Time};

use super::{Engine, Event};
use crate::node::{Node, NodeStatus};

#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    LoseNode,
    FailDevice,
    RestoreNode(NodeId),
    RestoreDevice(NodeId, u16),
}

/// Faults end once no job has arrived or finished for so many times the longest run. Some job might otherwise never get through.
const STALLED_RUNS: u64 = 10;

/// The most faults after the last arrival.
const MOST_LATE_FAULTS: u32 = 1_000_000;

/// What bounds the faults that come after the last arrival.
#[derive(Debug, Default)]
pub(super) struct Overtime {
    /// When a job last arrived or finished.
    progress: Time,
    longest_run: Span,
    faults: u32,
    /// Whether a bound has ended them.
    pub(super) is_spent: bool,
}

impl Overtime {
    #[inline]
    pub(super) fn note_progress(&mut self, now: Time, run: Span) {
        (self.progress, self.longest_run) = (now, self.longest_run.max(run));
    }

    /// Counts a fault that has come `now`, and returns whether another may follow.
    fn goes_on(&mut self, now: Time) -> bool {
        self.faults += 1;
        let stalled = now.saturating_since(self.progress).as_millis();
        self.is_spent |= self.faults >= MOST_LATE_FAULTS
            || stalled / STALLED_RUNS >= self.longest_run.as_millis();
        !self.is_spent
    }
}

impl Engine<'_> {
    pub(super) fn start_faults(&mut self) {
        self.plan_fault(Fault::LoseNode);
        self.plan_fault(Fault::FailDevice);
    }

    pub(super) fn plan_outages(&mut self, outages: &[(NodeId, Interval)]) {
        let mut sorted = outages.to_vec();
        sorted.sort_by_key(|&(node, during)| (node, during.start()));
        let mut joined: Vec<_> =
            sorted.into_iter().map(|(node, during)| (node, during.start(), during.end())).collect();
        joined.dedup_by(|(node, start, end), (last_node, _, last_end)| {
            let is_joined = node == last_node && start <= last_end;
            if is_joined {
                *last_end = (*last_end).max(*end);
            }
            is_joined
        });
        for (node, start, end) in joined {
            self.agenda.push(start, Event::Drain(node));
            if end < Time::MAX {
                self.agenda.push(end, Event::Fault(Fault::RestoreNode(node)));
            }
        }
    }

    pub(super) fn drain(&mut self, node: NodeId) {
        *self.absences.entry(node).or_default() += 1;
        self.cluster.drain_node(node).ok();
        self.network.report_node(&self.cluster, node);
        self.needs_schedule = true;
    }

    pub(super) fn handle_fault(&mut self, fault: Fault) {
        let repair = match fault {
            Fault::LoseNode => self.lose_some_node(),
            Fault::FailDevice => self.fail_some_device(),
            Fault::RestoreNode(node) => {
                self.end_absence(node);
                None
            }
            Fault::RestoreDevice(node, device) => {
                self.cluster.restore_device(node, device).ok().and(None)
            }
        };
        if let (Some(repair), Some(faults)) = (repair, self.faults) {
            let away = self.random.around(faults.repair);
            self.after(away, Event::Fault(repair));
        }
        self.needs_schedule = true;
        if matches!(fault, Fault::RestoreNode(_) | Fault::RestoreDevice(..)) {
            return;
        }
        if self.arrivals_left
            || self.services.iter().any(|service| !service.ended)
            || (!self.jobs.is_empty() && self.overtime.goes_on(self.cluster.now()))
        {
            self.plan_fault(fault);
        }
    }

    /// A node comes back once it has been repaired and no planned outage is under way.
    fn end_absence(&mut self, node: NodeId) {
        let absences = self.absences.entry(node).or_insert(1);
        *absences -= 1;
        if *absences == 0 {
            self.cluster.restore_node(node).ok();
            self.network.report_node(&self.cluster, node);
        }
    }

    fn plan_fault(&mut self, fault: Fault) {
        let Some(faults) = self.faults else { return };
        let every = match fault {
            Fault::LoseNode => faults.node_losses,
            Fault::FailDevice => faults.device_failures,
            Fault::RestoreNode(_) | Fault::RestoreDevice(..) => None,
        };
        let from = self.cluster.now().max(faults.during.start());
        let due = every.map(|every| from.saturating_add(self.random.around(every)));
        if let Some(due) = due.filter(|&due| faults.during.contains(due)) {
            self.agenda.push(due, Event::Fault(fault));
        }
    }

    /// Returns the repair.
    fn lose_some_node(&mut self) -> Option<Fault> {
        let node = self.some_node(|node| node.status() == NodeStatus::Open)?;
        self.cluster.lose_node(node).ok()?;
        *self.absences.entry(node).or_default() += 1;
        self.network.report_node(&self.cluster, node);
        Some(Fault::RestoreNode(node))
    }

    /// Returns the repair.
    fn fail_some_device(&mut self) -> Option<Fault> {
        let node = self.some_node(|node| node.spec().device_count() > Some(0))?;
        let state = self.cluster.node(node)?;
        let device = u16::try_from(self.random.below(state.spec().device_count()?.into())).ok()?;
        if state.failed_devices().any(|failed| failed == device) {
            return None;
        }
        self.cluster.fail_device(node, device).ok()?;
        Some(Fault::RestoreDevice(node, device))
    }

    fn some_node(&mut self, suits: impl Fn(&Node) -> bool) -> Option<NodeId> {
        let mut nodes = self.cluster.nodes().filter(|node| suits(node));
        let count = Some(nodes.clone().count()).filter(|&count| count > 0)?;
        nodes.nth(self.random.below(count)).map(Node::id)
    }
}
