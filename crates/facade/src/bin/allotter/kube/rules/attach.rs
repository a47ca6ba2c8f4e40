//! How many volumes of a CSI driver a node can attach.

use std::collections::HashMap;

use allotter::NodeId;

use super::view::{Check, View};
use super::volumes::{Demand, driver};
use crate::kube::objects::{ClaimId, ClaimKind, Node};

/// What takes one of a node's places for volumes.
#[derive(PartialEq, Eq, Hash)]
enum Disk<'a> {
    Volume(&'a str),
    /// The volume that a claim is yet to have.
    Claimed(&'a ClaimId),
    /// One that a pod names without a claim. The number only tells them apart.
    Inline(usize),
}

pub(super) fn check<'a>(demands: &'a [Demand], view: View<'a>) -> Option<Check<'a>> {
    demands.iter().find(|demand| demand.driver.is_some())?;
    Some(Box::new(move |id, node| {
        let limits = view.stores.attach_limits.get(&node.name)?;
        let attached = attached(id, node, view);
        limits.iter().find_map(|(name, &limit)| {
            let is_new = |demand: &&Demand| {
                let disk = demand.shared.as_ref().and_then(|claim| disk_of(claim, view));
                demand.driver.as_ref() == Some(name)
                    && !disk.is_some_and(|(disk, _)| attached.contains_key(&disk))
            };
            let new = demands.iter().filter(is_new).count();
            let old = attached.values().filter(|&own| own == name).count();
            (new > 0 && new + old > limit).then_some(("at the volume limit of ", name.as_str()))
        })
    }))
}

/// The disks of a node's other pods and of its attachments, each with its driver.
fn attached<'a>(id: NodeId, node: &Node, view: View<'a>) -> HashMap<Disk<'a>, &'a str> {
    let pods = view.residents.claimants.get(&id).into_iter().flatten();
    let others = pods.filter(|&&pod| Some(pod) != view.itself).map(|pod| &view.residents.all[pod]);
    let claimed =
        others.clone().flat_map(|pod| &pod.claims).filter_map(|claim| disk_of(claim, view));
    let inline = others.flat_map(|pod| &pod.needs.inline_disks).enumerate();
    let attachments = view.stores.attachments_on(&node.name).filter_map(|attachment| {
        Some((
            Disk::Volume(attachment.source.persistent_volume_name.as_ref()?),
            &*attachment.driver,
        ))
    });
    claimed
        .chain(inline.map(|(number, &driver)| (Disk::Inline(number), driver)))
        .chain(attachments)
        .collect()
}

fn disk_of<'a>(id: &'a ClaimId, view: View<'a>) -> Option<(Disk<'a>, &'a str)> {
    let claim = view.stores.volume_claims.get(&id.key).filter(|_| id.kind == ClaimKind::Volume)?;
    let disk = claim.volume.as_ref().map_or(Disk::Claimed(id), |(name, _)| Disk::Volume(name));
    Some((disk, driver(claim, view)?))
}
