//! Moving jobs between their backlogs and the [lines of their counters](super::counters).

use super::Queue;
use super::counters::Move;

use super::rules::Hold;
use crate::cluster::Cluster;
use crate::request::JobId;

impl Queue {
    /// Lets the counters give out their room and take it back. Returns whether any job has moved, so that the backlogs must be served again.
    #[inline]
    pub(super) fn settle_counters(&mut self, cluster: &Cluster) -> bool {
        !self.lines.is_idle() && self.move_jobs(cluster)
    }

    pub(super) fn is_in_backlog(&self, id: JobId) -> bool {
        self.backlogs().iter().any(|backlog| backlog.get(id).is_some())
    }

    fn move_jobs(&mut self, cluster: &Cluster) -> bool {
        for id in self.lines.booked().collect::<Vec<_>>() {
            self.lines.note_booking(id, self.guaranteed.node_booking(id));
        }
        self.lines.settle(cluster);
        let mut has_moved = false;
        for (id, step) in self.lines.take_moves() {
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
                            if !job.request.any_alternative(|request| {
                                cluster.limit_overdraft(request, |_, limit| limit.used).is_none()
                            }) {
                                self.lines.unseat(id);
                            }
                            self.backlog_mut(job.rank.tier()).push(job.into_arrival());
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
