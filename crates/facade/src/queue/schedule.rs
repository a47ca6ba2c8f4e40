//! One pass over a queue.

use resource_types::Time;

use super::backlog::earlier;
use super::job::WaitingJob;
use super::last_pass::LastPass;
use super::pass::Pass;
use super::rules::Hold;
use super::{Decision, Queue};
use crate::cluster::Cluster;
use crate::placement::Placement;
use crate::request::{Ending, JobId, Tier};

impl Queue {
    /// Commits every job that may start now, and books others as the policy says.
    /// [`poll_decision`](Self::poll_decision) says which have left.
    ///
    /// Call it after arrivals, releases and changes to the cluster, and at [`next_wake`](Self::next_wake).
    /// It looks at new jobs, at the shapes of job that could use the room that was freed, and at the bookings
    /// on those nodes. Making or moving a booking looks at each node that the job could use.
    pub fn schedule(&mut self, cluster: &mut Cluster, placement: &mut Placement) {
        self.run_pass(cluster, placement, &mut |_| true);
    }

    /// Like [`schedule`](Self::schedule), but it shows `goes_on` each job as it is placed, and stops once that says no.
    /// So a caller can bound a pass, or take in what a start changes before the next.
    ///
    /// Returns false if it has stopped. Schedule again soon, as bookings hold up nobody until then; that pass goes on in the same
    /// order, and looks at every shape of job once more.
    pub fn schedule_while(
        &mut self,
        cluster: &mut Cluster,
        placement: &mut Placement,
        mut goes_on: impl FnMut(JobId) -> bool,
    ) -> bool {
        self.run_pass(cluster, placement, &mut goes_on)
    }

    /// The next time at which a job may start, or be refused, although nothing arrives or ends before. Shares that decay do
    /// not count, though under [`Policy::Fifo`](super::Policy::Fifo) they can bring another job to the head.
    ///
    /// While a booking waits for a job that is past its limit, it slides with the clock and may displace others. If there are
    /// other bookings or reservations, the next wake is then at most a minute away.
    pub fn next_wake(&self, cluster: &Cluster) -> Option<Time> {
        earlier(self.next_wake_in_this_order(cluster), self.next_change_of_order(cluster.now()))
    }

    /// [`Self::next_wake`], if the jobs' keys were not set again.
    #[inline]
    pub(crate) fn next_wake_in_this_order(&self, cluster: &Cluster) -> Option<Time> {
        let release = self.held.next_release().filter(|&time| time > cluster.now());
        if self.guaranteed_len() == 0 {
            return release;
        }
        let wake =
            earlier(self.guaranteed.next_wake(cluster), self.guaranteed_fifo.next_wake(cluster));
        earlier(earlier(release, wake), cluster.next_reservation_change())
    }

    /// When the keys of the waiting jobs are next set again.
    #[inline]
    pub(crate) fn next_change_of_order(&self, now: Time) -> Option<Time> {
        self.order.next_change(now).filter(|_| !self.is_empty())
    }

    /// Returns false if the pass has stopped early.
    fn run_pass(
        &mut self,
        cluster: &mut Cluster,
        placement: &mut Placement,
        goes_on: &mut dyn FnMut(JobId) -> bool,
    ) -> bool {
        // 1. Keys are set again, if their time has come.
        if self.order.advance(cluster.now()) {
            self.set_ranks(|job| job.rank.arrival());
        }

        // 2. Jobs whose holds may have ended come back, and those that have missed their reservations leave.
        let mut is_outdated = !self.last_pass.is_some_and(|last| last.holds_for(cluster));
        if self.held.len() > 0 {
            let due = self.held.due(cluster, is_outdated);
            self.release(due, cluster);
        }
        if is_outdated {
            self.refuse_missed_reservations(cluster);
            self.refuse_heads_kept_out(cluster);
        }
        self.last_pass = Some(LastPass::new(cluster, self.last_pass.filter(|_| !is_outdated)));

        // 3. The backlogs are served, and again for as long as what starts or is refused lets other jobs into them, or sends them out.
        let may_serve_twice = !(self.lines.is_idle() && self.unmet.is_empty())
            || (self.guaranteed_fifo.len() > 0 && cluster.tenants().is_some());
        let mut borrowers = may_serve_twice.then(Vec::new);
        self.follow_round(self.decisions.len(), cluster);
        let is_whole = loop {
            let (decided, is_outdated) = (self.decisions.len(), std::mem::take(&mut is_outdated));
            let is_whole =
                self.serve_backlogs(is_outdated, &mut borrowers, cluster, placement, goes_on);
            let has_moved = self.follow_round(decided, cluster) || self.release_rest(cluster);
            if !(has_moved && is_whole) {
                break is_whole;
            }
        };

        if cluster.tenants().is_some() {
            self.guaranteed.forget_tentative();
            self.guaranteed_fifo.forget_tentative();
        }
        if !is_whole {
            self.last_pass = self.last_pass.map(LastPass::cut_short);
        }
        is_whole
    }

    /// Takes in what has been decided since there were `decided` decisions. Returns whether that has moved any job into a backlog or out of one.
    #[inline]
    fn follow_round(&mut self, decided: usize, cluster: &Cluster) -> bool {
        !(self.shortlist.is_none() && self.unmet.is_empty() && self.lines.is_idle())
            && self.move_between_parts(decided, cluster)
    }

    fn move_between_parts(&mut self, decided: usize, cluster: &Cluster) -> bool {
        let mut has_moved = self.shortlist.is_some() && self.prune_shortlist(decided, cluster);
        if !self.unmet.is_empty() {
            let decisions = self.decisions.iter().skip(decided);
            let refused = decisions.filter_map(|decision| match *decision {
                Decision::Refused { job, .. } if cluster.job(job).is_none() => Some(job),
                _ => None,
            });
            for job in refused.collect::<Vec<_>>() {
                self.note_end(job, Ending::Refused);
            }
        }
        loop {
            let is_any_due = !self.unmet.is_empty()
                && self.held.next_release().is_some_and(|time| time <= cluster.now());
            let due = if is_any_due { self.held.due(cluster, false) } else { Vec::new() };
            if !(self.release(due, cluster) | self.settle_counters(cluster)) {
                return (self.shortlist.is_some() && self.fill_shortlist(cluster)) || has_moved;
            }
            has_moved = true;
        }
    }

    /// Returns false if the pass has stopped early.
    #[inline]
    fn serve_backlogs(
        &mut self,
        is_outdated: bool,
        borrowers: &mut Option<Vec<WaitingJob>>,
        cluster: &mut Cluster,
        placement: &mut Placement,
        goes_on: &mut dyn FnMut(JobId) -> bool,
    ) -> bool {
        if self.shortlist.is_some() {
            self.wake_preemptors(cluster);
        }
        let Self {
            guaranteed,
            guaranteed_fifo,
            opportunistic,
            decisions,
            lines,
            order,
            run_times,
            ..
        } = self;
        for backlog in [&mut *guaranteed, guaranteed_fifo, opportunistic] {
            backlog.begin_pass(is_outdated, cluster);
        }
        let takes_turns = cluster.tenants().is_some();
        let mut pass = Pass {
            cluster,
            placement,
            decisions,
            lines,
            run_times: run_times.as_deref_mut(),
            preemption: order.keys().filter(|keys| keys.has_victims()),
            held: Vec::new(),
            borrowers,
            goes_on,
            is_stopped: false,
        };
        guaranteed.serve(&mut pass);
        while guaranteed_fifo.len() + opportunistic.len() > 0 || pass.borrowers.is_some() {
            guaranteed_fifo.serve(&mut pass);
            opportunistic.take_back_borrowers(&mut pass);
            let waiting = opportunistic.len();
            opportunistic.count_bookings_of(guaranteed, pass.cluster);
            opportunistic.serve(&mut pass);
            // What has started moves the shares, and under `fifo` another job may now be the head.
            if opportunistic.len() == waiting || guaranteed_fifo.len() == 0 || !takes_turns {
                break;
            }
        }
        let Pass { held, is_stopped, .. } = pass;
        for (job, hold) in held {
            self.set_aside(job, hold);
        }
        !is_stopped
    }

    /// Lets the other jobs of a counter compete if its first have left room in it. Returns whether there are any.
    #[inline]
    fn release_rest(&mut self, cluster: &Cluster) -> bool {
        let due = self.held.still_due(cluster);
        if due.is_empty() {
            return false;
        }
        self.release(due, cluster);
        self.fill_shortlist(cluster);
        true
    }

    /// Ends the holds of these jobs. Returns whether any has met its conditions.
    fn release(&mut self, due: Vec<JobId>, cluster: &Cluster) -> bool {
        let (mut jobs, mut has_freed) = (Vec::new(), false);
        for id in due {
            let is_freed = self.unmet.get(id).is_some();
            has_freed |= is_freed;
            self.unmet.remove(id);
            match &mut self.shortlist {
                // A job that has competed for a shortlist before is checked when it gets onto that.
                Some(shortlist) if !is_freed => {
                    self.held.set_hold(id, Hold::Depth(shortlist.depths()));
                    shortlist.compete(id);
                }
                _ => jobs.extend(self.held.remove(id).map(|job| (job, is_freed))),
            }
        }
        jobs.sort_by(|(one, _), (other, _)| one.rank.cmp(&other.rank));
        for (job, is_freed) in jobs {
            if is_freed {
                self.take_back(job, cluster);
            } else {
                self.add_or_refuse(job, cluster);
            }
        }
        has_freed
    }

    /// Refuses the jobs whose reservations will no longer ever have room for them.
    fn refuse_missed_reservations(&mut self, cluster: &Cluster) {
        let lists = self.guaranteed.lists();
        let lanes = (0..lists.lanes().len()).map(|lane| lists.in_lane(lane));
        let reserved = lanes
            .chain([lists.arrivals()])
            .flat_map(|jobs| jobs.iter().take_while(|(rank, _)| rank.tier() == Tier::Reserved));
        let jobs: Vec<_> = reserved.map(|(_, key)| lists[key].id()).collect();
        self.refuse_those_that_never_start(jobs, cluster);
    }

    /// Under `fifo`, refuses a head that would hold up the others for good, because pooled reservations have taken its only nodes since it came.
    fn refuse_heads_kept_out(&mut self, cluster: &Cluster) {
        while cluster.has_movable_earmarks() {
            let heads = self.guaranteed_fifo.firsts_kept_out(cluster);
            if heads.is_empty() {
                break;
            }
            self.refuse_those_that_never_start(heads, cluster);
        }
    }
}
