//! The pods whose claims are being made ready, and the writes that are under way for them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use allotter::{Span, Time};

use super::step::{Step, Write};
use super::{devices, volumes};
use crate::kube::objects::{ClaimId, ClaimKind, Outcome};
use crate::kube::rules::Eligibility;
use crate::kube::watched::{PodId, Pods, State, Watched};

/// A pod says after so long that it waits for its claims, and gives up its node after so long.
const EXPLAIN_AFTER: Span = Span::from_secs(2);
const GIVE_UP_AFTER: Span = Span::from_mins(10);

/// How long a node is left out once a provisioner has refused it.
const AVOID_FOR: Span = Span::from_mins(5);

#[derive(Default)]
pub(crate) struct Writer {
    /// The pods that wait for their claims, or for those of their gang.
    preparing: BTreeSet<PodId>,
    unsent: VecDeque<Unsent>,
    last: HashMap<ClaimId, Written>,
}

struct Unsent {
    pod: PodId,
    claim: ClaimId,
    write: Write,
    /// Whether it takes something for the pod, rather than giving it back.
    takes: bool,
}

/// The last write for a claim.
struct Written {
    version: String,
    has_succeeded: bool,
}

pub(crate) enum Progress {
    /// The pod can be bound.
    Ready(PodId),
    /// The pod has waited for a while, as these words say.
    Delayed(PodId, String),
}

impl Writer {
    pub(crate) fn unsent(&self) -> usize {
        self.unsent.len()
    }

    /// Has the claims of pods that start together made ready. None of them is bound until all are.
    pub(crate) fn begin(&mut self, pods: &[PodId], watched: &mut Watched) {
        for &id in pods {
            watched.pods[id].preparing = Some(pods.len());
        }
        self.preparing.extend(pods);
        watched.changes.has_new_claims = true;
    }

    /// Takes each preparing pod's claims a step further.
    pub(crate) fn review(
        &mut self,
        watched: &mut Watched,
        eligibility: &Eligibility,
        now: Time,
    ) -> Vec<Progress> {
        let (mut groups, mut progress) = (BTreeMap::<_, Vec<PodId>>::new(), Vec::new());
        self.preparing.retain(|&id| {
            let tracked = watched.pods.get(id).filter(|one| one.preparing.is_some());
            tracked.map(|one| groups.entry(one.group).or_default().push(id)).is_some()
        });
        for (group, pods) in groups {
            let is_whole = group.is_some()
                && pods.iter().all(|&id| watched.pods[id].preparing <= Some(pods.len()));
            let mut prepare = |are_ready, &id| {
                let Some(claim) = self.prepare(id, watched, eligibility, now)? else {
                    return Ok(are_ready);
                };
                let tracked = &watched.pods[id];
                if let Some(node) =
                    tracked.node().filter(|_| now.saturating_since(tracked.since) > EXPLAIN_AFTER)
                {
                    progress.push(Progress::Delayed(
                        id,
                        format!("it will run on {node} once {claim} is ready"),
                    ));
                }
                Ok(false)
            };
            let outcome = if is_whole {
                pods.iter().try_fold(true, &mut prepare)
            } else {
                Err("it has lost its node, or a pod of its gang".to_owned())
            };
            for id in pods.into_iter().filter(|_| outcome != Ok(false)) {
                self.finish(id, outcome.clone().err(), watched, now);
                progress.extend(outcome.is_ok().then_some(Progress::Ready(id)));
            }
        }
        progress
    }

    fn finish(&mut self, id: PodId, failure: Option<String>, watched: &mut Watched, now: Time) {
        let tracked = &mut watched.pods[id];
        tracked.preparing = None;
        tracked.choices.clear();
        for claim in &tracked.pod.claims {
            self.last.remove(&claim.id);
        }
        if let Some(cause) = failure.filter(|_| tracked.is_unsent()) {
            tracked.set_back(now, cause);
            watched.take_back(id);
        }
    }

    /// Returns a claim of the pod that is not ready yet, or why one never will be.
    fn prepare(
        &mut self,
        id: PodId,
        watched: &mut Watched,
        eligibility: &Eligibility,
        now: Time,
    ) -> Result<Option<ClaimId>, String> {
        let (tracked, mut pending) = (&mut watched.pods[id], None);
        let node = tracked.node().unwrap_or_default().to_owned();
        for claim in &tracked.pod.claims {
            let (choice, last) = (eligibility.choice(&claim.id), self.last.get(&claim.id));
            let step = match claim.id.kind {
                ClaimKind::Volume => {
                    let done = last.filter(|last| last.has_succeeded);
                    volumes::step(
                        &claim.id,
                        choice,
                        done.map(|last| &last.version),
                        &watched.stores,
                    )
                }
                ClaimKind::Device => devices::step(
                    claim,
                    tracked,
                    choice,
                    last.map(|last| &last.version),
                    &watched.stores,
                ),
            };
            let claim = &claim.id;
            match step {
                Step::Nothing => continue,
                _ if now.saturating_since(tracked.since) > GIVE_UP_AFTER => {
                    return Err(format!("{claim} was not ready on {node} in time"));
                }
                Step::GiveUp(cause) => return Err(format!("{claim} {cause}")),
                Step::TryElsewhere => {
                    let (until, nodes) = tracked.avoided.get_or_insert_default();
                    *until = now + AVOID_FOR;
                    nodes.push(node.clone());
                    return Err(format!("the provisioner of {claim} has refused {node}"));
                }
                Step::Write(write) => {
                    self.push(Unsent { pod: id, claim: claim.clone(), write, takes: true });
                }
                Step::Wait => {}
            }
            pending = Some(claim.clone());
        }
        Ok(pending)
    }

    /// A pod that waits keeps no device claim, whether its gang could not start or a leader died before binding it.
    pub(crate) fn give_back(&mut self, id: PodId, watched: &Watched) {
        let Some(tracked) =
            watched.pods.get(id).filter(|one| one.state == State::Waiting && one.setback.is_none())
        else {
            return;
        };
        for claim in tracked.pod.claims_of(ClaimKind::Device) {
            if let Step::Write(write) = devices::give_back(&claim.id, &tracked.pod, &watched.stores)
            {
                self.push(Unsent { pod: id, claim: claim.id.clone(), write, takes: false });
            }
        }
    }

    /// Does nothing if the same version has been written over already.
    fn push(&mut self, unsent: Unsent) {
        let version = &unsent.write.version;
        if self.last.get(&unsent.claim).is_none_or(|last| last.version != *version) {
            self.last.insert(
                unsent.claim.clone(),
                Written { version: version.clone(), has_succeeded: false },
            );
            self.unsent.push_back(unsent);
        }
    }

    /// Nothing is taken for a pod that has lost its node meanwhile.
    pub(crate) fn poll(&mut self, watched: &mut Watched) -> Option<(PodId, ClaimId, Write)> {
        loop {
            let Unsent { pod, claim, write, takes } = self.unsent.pop_front()?;
            if watched.pods.get(pod).is_some_and(|one| one.preparing.is_some() || !takes) {
                return Some((pod, claim, write));
            }
            self.last.remove(&claim);
            watched.changes.has_new_claims = true;
        }
    }

    pub(crate) fn handle_outcome(
        &mut self,
        id: PodId,
        claim: &ClaimId,
        outcome: &Outcome,
        watched: &mut Watched,
        now: Time,
    ) {
        let (Outcome::Denied(cause) | Outcome::Unknown(cause)) = outcome else {
            self.last
                .entry(claim.clone())
                .and_modify(|last| last.has_succeeded = *outcome == Outcome::Done);
            return;
        };
        self.last.remove(claim);
        watched.changes.has_new_claims = true;
        let cause = format!("writing {claim} has failed: {cause}");
        match watched.pods.get_mut(id) {
            Some(tracked) if tracked.preparing.is_some() => {
                self.finish(id, Some(cause), watched, now);
            }
            Some(tracked) if tracked.state == State::Waiting => {
                tracked.set_back(now, cause);
                watched.changes.pods.insert(id);
            }
            _ => {}
        }
    }

    /// Forgets the writes for claims that no pod names.
    pub(crate) fn tidy(&mut self, pods: &Pods) {
        self.last.retain(|claim, _| pods.users_of(claim).next().is_some());
    }
}
