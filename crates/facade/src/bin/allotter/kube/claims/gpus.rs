//! What the claims of a pod on a node count as.

use std::collections::BTreeSet;

use crate::kube::objects::{ClaimKind, ClaimRef, DeviceClaim, Origin};
use crate::kube::watched::{Choice, GpuUse, PodId, Watched};

/// Also returns the indices of its cards. A shared claim counts for its oldest pod that has a node.
pub(crate) fn held_gpus(id: PodId, Watched { stores, pods, .. }: &Watched) -> (GpuUse, Vec<u16>) {
    let tracked = &pods[id];
    let is_charged = |claim: &&ClaimRef| {
        pods.users_of(&claim.id).find(|&user| pods[user].node().is_some()) == Some(id)
    };
    let (mut uses, mut cards) = (Vec::new(), BTreeSet::new());
    for claim in tracked.pod.claims_of(ClaimKind::Device).filter(is_charged) {
        let allocated =
            stores.device_claims.get(&claim.id.key).filter(|found| found.allocation.is_some());
        let chosen = tracked.choices.iter().find_map(|(own, choice)| match choice {
            Choice::Devices { grants, .. } if *own == claim.id => Some(&grants[..]),
            _ => None,
        });
        let grants = allocated.map(DeviceClaim::grants).or(chosen).unwrap_or_default();
        cards.extend(grants.iter().filter_map(|grant| stores.inventory.card(&grant.device)));
        // The pod's own amounts have those GPUs already.
        if claim.origin != Origin::Scheduler || tracked.pod.needs.gpu_requests.is_empty() {
            uses.extend(grants.iter().map(|grant| stores.inventory.gpus(grant)));
        }
    }
    (uses.into_iter().sum(), cards.into_iter().collect())
}
