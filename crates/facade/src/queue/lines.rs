//! Moving jobs between their backlogs and the [lines of their counters](super::counters).

use super::Queue;
use super::counters::{Move, Place};
use super::job::WaitingJob;
use super::rules::Hold;
use crate::cluster::Cluster;
use crate::request::JobId;

impl Queue {
    /// Tells the lines of a job that goes to its backlog, if it charges counters. A queue with a shortlist has no lines, and passes such jobs over.
    #[inline]
    pub(super) fn enter_lines(&mut self, job: &WaitingJob, place: Place) {
        if self.shortlist.is_none() && job.request.charges().next().is_some() {
            self.lines.enter(job, place);
        }
    }

    /// Lets the counters give out their room and take it back. Returns whether any job has moved, so that the backlogs must be served again.
    #[inline]
    pub(super) fn settle_counters(&mut self, cluster: &Cluster) -> bool {
        !self.lines.is_idle() && self.move_jobs(cluster)
    }

    pub(super) fn is_in_backlog(&self, id: JobId) -> bool {
        self.backlogs().iter().any(|backlog| backlog.get(id).is_some())
    }

    fn move_jobs(&mut self, cluster: &Cluster) -> bool {
        for position in 0..self.lines.placed().len() {
            let id = self.lines.placed()[position];
            if let Some(job) = self
                .find(id)
                .filter(|_| self.is_in_backlog(id) && self.lines.place(id).is_none())
                .cloned()
            {
                self.lines.enter(&job, Place::Free);
            }
        }
        for id in self.lines.booked().collect::<Vec<_>>() {
            self.lines.note_booking(id, self.guaranteed.node_booking(id));
        }
        let moves = self.lines.settle(cluster);
        let mut has_moved = false;
        for (id, step) in moves {
            match step {
                Move::Wake => self.guaranteed.wake(id),
                Move::Out if self.held.get(id).is_some() => continue,
                Move::In | Move::Out | Move::Refuse => {
                    let Some(job) = self.take(id) else { continue };
                    let refusal =
                        if step == Move::Out { None } else { cluster.check(&job.request).err() };
                    match refusal {
                        Some(refusal) => self.refuse(job, refusal, cluster),
                        None if step == Move::In => {
                            self.backlog_mut(job.rank.tier()).push(job.into_arrival())
                        }
                        None => self.held.insert(job, Hold::InLine),
                    }
                }
            }
            has_moved = true;
        }
        has_moved
    }
}
