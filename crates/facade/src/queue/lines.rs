//! Moving jobs between their backlogs and the [lines of their counters](super::counters).

use super::Queue;
use super::counters::Move;
use super::rules::Hold;
use crate::cluster::Cluster;
use crate::request::JobId;
use crate::tenants::Accounts;

impl Queue {
    /// Lets the counters give out their room and take it back. Returns whether any job has moved, so that the backlogs must be served again.
    #[inline]
    pub(super) fn settle_counters(&mut self, cluster: &Cluster) -> bool {
        !self.lines.is_idle() && self.move_jobs(cluster)
    }

    pub(super) fn is_in_backlog(&self, id: JobId) -> bool {
        self.backlogs().iter().any(|backlog| backlog.get(id).is_some())
    }

    /// Takes the seats of the jobs that their tenants' limits or their reservations hold back. Returns whether there were any.
    fn unseat_stalled_jobs(&mut self, cluster: &Cluster) -> bool {
        if cluster.plan().is_empty() && !cluster.accounts().is_some_and(Accounts::has_limits) {
            return false;
        }
        let is_stalled =
            |&id: &JobId| self.backlogs().iter().any(|backlog| backlog.is_stalled(id, cluster));
        let stalled: Vec<_> = self.lines.seated().filter(is_stalled).collect();
        for &id in &stalled {
            self.lines.unseat(id);
        }
        !stalled.is_empty()
    }

    fn move_jobs(&mut self, cluster: &Cluster) -> bool {
        for id in self.lines.booked().collect::<Vec<_>>() {
            self.lines.note_booking(id, self.guaranteed.node_booking(id));
        }
        self.lines.settle(cluster);
        let mut has_moved = self.unseat_stalled_jobs(cluster);
        for (id, step) in self.lines.take_moves() {
            has_moved |= step != Move::Out || self.held.get(id).is_none();
            if step == Move::Wake {
                self.guaranteed.wake(id);
            } else if let Some(job) = self.take(id) {
                match step {
                    Move::Out => self.held.insert(job, Hold::InLine),
                    _ => match self.refusal_on_return(&job, cluster) {
                        Some(refusal) => self.refuse(job, refusal, cluster),
                        None => self.backlog_mut(job.rank.tier()).push(job.into_arrival()),
                    },
                }
            }
        }
        has_moved
    }
}
