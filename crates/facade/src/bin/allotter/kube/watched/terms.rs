//! What holds for a pod, once its seal, its Job and the cluster's device classes are taken into account.

use allotter::Time;

use super::stores::Stores;
use crate::kube::objects::{
    ClaimId, ClaimKind, ClaimRef, Controller, Gang, GroupKind, Origin, Pod, Terms,
};

/// Sets the terms that are in force for a pod, and its claim for extended resources.
///
/// A seal counts only if the pod `has_node`. Since `sealing_began`, every pod with a reservation or a gang has had one at its bind.
pub(crate) fn resolve(pod: &mut Pod, has_node: bool, sealing_began: Option<Time>, stores: &Stores) {
    let mut terms = match pod.seal.clone().filter(|_| has_node) {
        Some(sealed) => sealed,
        // The class and the limit can only work against a pod, so those are believed.
        None if pod.bound.zip(sealing_began).is_some_and(|(bound, began)| bound >= began) => {
            Terms { reservation: None, gang: None, ..pod.asked.clone() }
        }
        None => {
            let gang = pod
                .asked
                .gang
                .clone()
                .map(|gang| Box::new(with_instance(*gang, &pod.controller, stores)));
            Terms { gang, ..pod.asked.clone() }
        }
    };
    let job = pod.controller.job().filter(|_| pod.is_ours).and_then(|uid| stores.jobs.get(uid));
    terms.limit = terms.limit.into_iter().chain(job.and_then(|job| job.deadline)).min();
    pod.terms = terms;

    pod.claims.retain(|claim| claim.origin != Origin::Scheduler);
    let may_need_one = pod.is_ours
        && pod.node.is_none()
        && !pod.needs.gpu_requests.is_empty()
        && stores.gpu_class().is_some();
    // Every leader gives it the same name, so that none makes a second.
    let name = pod
        .extended_claim
        .clone()
        .or_else(|| may_need_one.then(|| format!("extended-resources-{}", pod.uid)));
    let id = name
        .map(|name| ClaimId { kind: ClaimKind::Device, key: format!("{}/{name}", pod.namespace) });
    pod.claims.extend(id.map(|id| ClaimRef { id, origin: Origin::Scheduler }));
}

/// Tells apart the gangs that one template's annotations give one name.
fn with_instance(gang: Gang, controller: &Controller, stores: &Stores) -> Gang {
    let (GroupKind::Annotated(size), true) = (gang.kind, gang.instance.is_empty()) else {
        return gang;
    };
    let instance = match controller {
        Controller::Job(uid) => match stores.jobs.get(uid) {
            // A Job that cannot fill the gang is one part of it, such as the launcher.
            Some(job) if job.width < size => job.controller.as_ref(),
            _ => Some(uid),
        },
        Controller::Other(uid) => Some(uid),
        Controller::None | Controller::Daemon | Controller::Service => None,
    };
    Gang { instance: instance.cloned().unwrap_or_default(), ..gang }
}
