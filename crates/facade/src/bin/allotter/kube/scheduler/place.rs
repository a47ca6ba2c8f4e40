//! Finding nodes for a pod, or for all of a gang.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use allotter::cluster::{Proposal, Refusal};
use allotter::config::Zone;
use allotter::{Class, GPU, JobId, Request};

use super::eligibility::Eligible;
use super::model::Model;
use crate::kube::objects::{Needs, Pod};

/// Why pods with these needs found no room. It holds for one pass, during which room only shrinks.
pub(super) type Refusals = HashMap<Rc<Needs>, String>;

impl Model {
    /// Takes room for all of `pods` and returns their nodes, or takes none and says why.
    pub(super) fn place(
        &mut self,
        pods: &[(JobId, &Pod)],
        refusals: &mut Refusals,
    ) -> Result<Vec<(JobId, String)>, String> {
        let mut pods = pods.to_vec();
        // Small pods fit around large ones more often than the reverse.
        if pods.len() > 1 {
            pods.sort_by_cached_key(|(_, pod)| {
                let size = self.settings.size(self.cluster.schema(), &pod.needs.amounts);
                Reverse((size.get(GPU), size.cpu(), size.memory()))
            });
        }
        let (mut placed, mut before_victims) = (Vec::new(), None);
        for (index, &(job, pod)) in pods.iter().enumerate() {
            let mut on_trial = Refusals::new();
            let proposal =
                self.propose(job, pod, if index == 0 { refusals } else { &mut on_trial });
            let outcome = proposal.and_then(|proposal| {
                // Telling a victim to stop is the one step that a release does not undo.
                if !proposal.victims().is_empty() && index + 1 < pods.len() {
                    before_victims.get_or_insert_with(|| self.cluster.clone());
                }
                self.commit(proposal, pod)
            });
            match outcome {
                Ok(node) => placed.push((job, node)),
                Err(reason) => {
                    if let Some(cluster) = before_victims {
                        self.cluster = cluster;
                    }
                    for (job, _) in placed {
                        self.release(job);
                    }
                    return Err(match pods.len() {
                        1 => reason,
                        all => format!(
                            "only {index} of its gang's {all} pods fit; for {}, {reason}",
                            pod.name
                        ),
                    });
                }
            }
        }
        Ok(placed)
    }

    fn propose(
        &mut self,
        job: JobId,
        pod: &Pod,
        refusals: &mut Refusals,
    ) -> Result<Proposal, String> {
        let eligible = self.eligibility.of(pod);
        if let Some(reason) = refusals.get(&pod.needs).filter(|_| !eligible.is_fleeting) {
            return Err(reason.clone());
        }
        let request = self.checked_request(job, pod, &eligible)?;
        let placement =
            if eligible.is_fleeting { &mut self.unindexed } else { &mut self.placement };
        let reason = match self.cluster.propose(&request, placement) {
            Ok(proposal) if pod.needs.may_preempt || proposal.victims().is_empty() => {
                return Ok(proposal);
            }
            Ok(_) => {
                "opportunistic pods hold the room, and its preemptionPolicy is Never".to_owned()
            }
            Err(refusal) => self.explain(&refusal) + &eligible.note(),
        };
        if !eligible.is_fleeting {
            refusals.insert(Rc::clone(&pod.needs), reason.clone());
        }
        Err(reason)
    }

    fn checked_request(
        &self,
        job: JobId,
        pod: &Pod,
        eligible: &Eligible,
    ) -> Result<Request, String> {
        let (needs, schema) = (&pod.needs, self.cluster.schema());
        if let Some(flaw) = &needs.flaw {
            return Err(flaw.clone());
        }
        if self.cluster.nodes().next().is_none() {
            return Err("the cluster has no nodes".to_owned());
        }
        let mut names = needs.amounts.iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| self.settings.kind(schema, name).is_none()) {
            return Err(format!("no node has any {name}"));
        }
        if let Some(name) = needs.reservation.as_ref().filter(|_| needs.class == Class::Guaranteed)
        {
            match self.reservations.get(name) {
                None => return Err(format!("there is no reservation {name:?}")),
                Some(Err(reason)) => return Err(format!("its reservation was refused: {reason}")),
                Some(Ok(_)) => {}
            }
        }
        let request = self.request(job, needs, self.settings.size(schema, &needs.amounts));
        let request = eligible.nodes.iter().cloned().fold(request, Request::with_eligible);
        // Its victims may be leaving that node already.
        Ok(match pod.nominated.as_ref().and_then(|node| self.id(node)) {
            Some(node) => request.with_preferred([node].into_iter().collect()),
            None => request,
        })
    }

    fn commit(&mut self, proposal: Proposal, pod: &Pod) -> Result<String, String> {
        let (job, node) = (proposal.request().job(), proposal.sites()[0].node());
        self.cluster.commit(proposal).map_err(|refusal| self.explain(&refusal))?;
        self.eligibility.enter(job, pod, node);
        Ok(self.cluster.node(node).map(|node| node.spec().host().to_owned()).unwrap_or_default())
    }

    fn explain(&self, refusal: &Refusal) -> String {
        let utc = Zone::UTC;
        let zone = self.settings.reservations.as_ref().map_or(&utc, |file| file.zone());
        let obstacle = refusal.obstacle().display(self.cluster.schema(), |time| zone.show(time));
        match *refusal {
            Refusal::NotNow { from: Some(from), .. } => {
                format!("{obstacle}; room is expected from {}", zone.show(from))
            }
            _ => obstacle.to_string(),
        }
    }
}
