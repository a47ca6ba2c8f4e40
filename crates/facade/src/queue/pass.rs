//! One look at the queue: the cluster, and who hears of the decisions.

use std::collections::VecDeque;

use super::Decision;
use crate::cluster::Cluster;
use crate::placement::Placement;
use crate::request::Request;

pub(super) struct Pass<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) placement: &'a mut Placement,
    pub(super) decisions: &'a mut VecDeque<Decision>,
}

impl Pass<'_> {
    /// Places the job if it fits now, and says whether it has left the queue.
    #[inline]
    pub(super) fn place(&mut self, request: &Request) -> bool {
        self.cluster.has_amounts_for(request) && self.place_on_nodes(request)
    }

    fn place_on_nodes(&mut self, request: &Request) -> bool {
        let Some(proposal) = self.cluster.try_propose(request, self.placement) else {
            return false;
        };
        let job = request.job();
        self.decisions.push_back(match self.cluster.commit(proposal) {
            Ok(start) => Decision::Placed { job, start },
            Err(refusal) => Decision::Refused { job, refusal },
        });
        true
    }
}

/// Refuses the job if it can no longer ever start, and says whether it did.
pub(super) fn refuse_if_never(
    request: &Request,
    cluster: &Cluster,
    decisions: &mut VecDeque<Decision>,
) -> bool {
    let refusal = cluster.check(request).err();
    refusal
        .map(|refusal| decisions.push_back(Decision::Refused { job: request.job(), refusal }))
        .is_some()
}
