//! How many volumes of a CSI driver a node can attach.

use std::collections::HashSet;

use super::volumes::{Demand, driver};
use super::{Check, View};
use crate::kube::objects::ClaimKind;

pub(super) fn check<'a>(demands: &'a [Demand], view: View<'a>) -> Option<Check<'a>> {
    demands.iter().find(|demand| demand.driver.is_some())?;
    let View { residents, stores, itself, .. } = view;
    Some(Box::new(move |id, node| {
        let limits = stores.attach_limits.get(&node.name)?;
        let others =
            residents.claimants.get(&id).into_iter().flatten().filter(|&&pod| Some(pod) != itself);
        let attached: HashSet<_> = others
            .flat_map(|pod| &residents.all[pod].claims)
            .filter(|claim| claim.kind == ClaimKind::Volume)
            .collect();
        limits.iter().find_map(|(name, &limit)| {
            let is_new = |demand: &&Demand| {
                demand.driver.as_ref() == Some(name)
                    && !demand.shared.as_ref().is_some_and(|claim| attached.contains(claim))
            };
            let new = demands.iter().filter(is_new).count();
            let old = attached
                .iter()
                .filter_map(|claim| driver(stores.volume_claims.get(&claim.key)?, view))
                .filter(|&own| own == name);
            (new > 0 && new + old.count() > limit)
                .then_some(("at the volume limit of ", name.as_str()))
        })
    }))
}
