//! Volume claims: where those that are bound can be mounted, and where the others can get a volume.

use std::collections::HashMap;

use super::view::{Check, Hindrance, View};
use crate::kube::objects::{
    ClaimId, ClaimKind, ClaimRef, Node, NodeSelector, Origin, Pod, StorageClass, Volume,
    VolumeClaim, VolumeRequest,
};
use crate::kube::watched::Choice;

/// Older volumes say where they are in these labels: each beside its newer name. Values may be joined by `__`.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demand {
    stage: Stage,
    /// Its CSI driver, if any node limits that.
    pub(super) driver: Option<String>,
    /// The claim, if its volume may be attached to a node already. Otherwise pods with claims that are alike have the same demands.
    pub(super) shared: Option<ClaimId>,
}

#[derive(PartialEq, Eq, Hash)]
enum Stage {
    /// It has a volume, or one is being made.
    Settled {
        nodes: Vec<NodeSelector>,
        zones: Vec<(usize, String)>,
    },
    Open(VolumeRequest, StorageClass),
}

/// The free volumes that suit one claim, smallest first: by host name those that are one node's, and the others.
struct Pool<'a>(HashMap<Option<&'a str>, Vec<(&'a String, &'a Volume)>>);

/// Whether the pods that use a claim change what it means for the next.
pub(super) fn depends_on_users(claim: &VolumeClaim) -> bool {
    claim.volume.is_none() || claim.request.has_mode("ReadWriteOncePod")
}

/// The CSI driver that attaches a claim's volume, or will.
pub(super) fn driver<'a>(claim: &VolumeClaim, View { stores, .. }: View<'a>) -> Option<&'a String> {
    if let Some(volume) = claim.volume.as_ref().and_then(|(name, _)| stores.volumes.get(name)) {
        return volume.driver.as_ref();
    }
    let class = &claim.request.traits.class;
    let of_class = || {
        stores
            .volumes
            .objects
            .values()
            .find(|volume| volume.traits.class == *class)?
            .driver
            .as_ref()
    };
    stores.storage_classes.get(class)?.provisioner.as_ref().or_else(of_class)
}

impl Demand {
    pub(super) fn new(
        ClaimRef { id, origin }: &ClaimRef,
        pod: &Pod,
        view: View<'_>,
    ) -> Result<Self, Hindrance> {
        let (stores, pause) = (view.stores, |cause| Hindrance::Pause(format!("{id} {cause}")));
        let claim = stores.volume_claims.get(&id.key).ok_or_else(|| pause("does not exist"))?;
        if claim.is_leaving {
            return Err(pause("is being deleted"));
        } else if *origin != Origin::User && claim.owner.as_ref() != Some(&pod.uid) {
            return Err(pause("was made for another pod"));
        } else if claim.request.has_mode("ReadWriteOncePod") && view.is_in_use(id) {
            return Err(pause("is ReadWriteOncePod, and another pod has it"));
        }
        let settled = |name| {
            let volume = stores.volumes.get(name).ok_or_else(|| pause("has lost its volume"))?;
            let zones = ZONE_LABELS
                .iter()
                .enumerate()
                .filter_map(|(index, (key, _))| Some((index, volume.labels.get(*key)?.clone())));
            Ok(Stage::Settled {
                nodes: volume.nodes.iter().cloned().collect(),
                zones: zones.collect(),
            })
        };
        let class = stores
            .storage_classes
            .get(&claim.request.traits.class)
            .filter(|class| class.waits_for_pod);
        let provisioned = |node: Option<&String>, class: &StorageClass| Stage::Settled {
            nodes: node
                .map(|node| NodeSelector::named(node))
                .into_iter()
                .chain(class.nodes.clone())
                .collect(),
            zones: Vec::new(),
        };
        let stage = match (&claim.volume, class) {
            (Some((name, true)), _) => settled(name)?,
            (None, Some(class)) => match (view.residents.choices.get(id), &claim.selected_node) {
                (Some(Choice::Volume(name)), _) => settled(name)?,
                // The pods of a gang may share a new volume across nodes. Whether they can reach it is checked once it is there.
                (Some(Choice::Provision(_)), _) if claim.request.has_mode("ReadWriteMany") => {
                    provisioned(None, class)
                }
                (Some(Choice::Provision(node)), _) | (_, Some(node)) => {
                    provisioned(Some(node), class)
                }
                _ if stores.volumes.objects.values().any(|volume| {
                    volume.is_kept_for(&id.key, claim) && claim.request.accepts_kept(volume)
                }) =>
                {
                    return Err(pause("is not bound yet"));
                }
                _ => Stage::Open(claim.request.clone(), class.clone()),
            },
            _ => return Err(pause("is not bound yet")),
        };
        let driver =
            driver(claim, view).filter(|driver| stores.limited_drivers.contains(*driver)).cloned();
        let may_be_attached = || {
            view.pods.users_of(id).nth(1).is_some()
                || claim.volume.as_ref().is_some_and(|(name, _)| stores.is_attached(name))
        };
        Ok(Self {
            stage,
            shared: (driver.is_some() && may_be_attached()).then(|| id.clone()),
            driver,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open(..))
    }
}

impl<'a> Pool<'a> {
    fn new(request: &VolumeRequest, view: View<'a>) -> Self {
        let is_free = |(name, volume): &(&String, &Volume)| {
            request.may_take(volume) && !view.residents.chosen_volumes.contains(*name)
        };
        let mut volumes: Vec<_> = view.stores.volumes.objects.iter().filter(is_free).collect();
        volumes.sort_by_key(|(_, volume)| volume.bytes);
        let mut pool = HashMap::<_, Vec<_>>::new();
        for (name, volume) in volumes {
            pool.entry(volume.nodes.as_ref().and_then(|nodes| nodes.only_value(Node::HOSTNAME)))
                .or_default()
                .push((name, volume));
        }
        Self(pool)
    }

    fn smallest(&self, node: &'a Node, taken: &[(usize, Option<&String>)]) -> Option<&'a String> {
        let suits = |(name, volume): &&(&String, &Volume)| {
            volume.nodes.as_ref().is_none_or(|nodes| nodes.selects(node))
                && taken.iter().all(|(_, other)| *other != Some(name))
        };
        let lists = [node.labels.get(Node::HOSTNAME).map(String::as_str), None]
            .map(|host| self.0.get(&host));
        lists
            .into_iter()
            .flatten()
            .filter_map(|list| list.iter().find(suits))
            .min_by_key(|(_, volume)| volume.bytes)
            .map(|&(name, _)| name)
    }
}

/// Gives for a node each open claim's index and volume, which is `None` if it must be made; or nothing if some claim can have neither.
fn matcher<'a>(
    demands: &'a [Demand],
    view: View<'a>,
) -> impl Fn(&'a Node) -> Option<Vec<(usize, Option<&'a String>)>> {
    let open = demands.iter().enumerate().filter_map(|(index, demand)| match &demand.stage {
        Stage::Open(request, class) => {
            Some((request.bytes, index, class, Pool::new(request, view)))
        }
        Stage::Settled { .. } => None,
    });
    let mut open: Vec<_> = open.collect();
    open.sort_by_key(|&(bytes, ..)| bytes);
    move |node| {
        let mut taken = Vec::new();
        for (_, index, class, pool) in &open {
            let volume = pool.smallest(node, &taken);
            let can_provision = || {
                class.provisioner.is_some()
                    && class.nodes.as_ref().is_none_or(|nodes| nodes.selects(node))
            };
            taken.push((volume.is_some() || can_provision()).then_some((*index, volume))?);
        }
        Some(taken)
    }
}

/// A node with no such label at all counts as being in every zone.
fn is_in_zones(node: &Node, zones: &[(usize, String)]) -> bool {
    let is_in = |(index, values): &(usize, String)| {
        let (key, newer) = ZONE_LABELS[*index];
        node.labels
            .get(key)
            .or(node.labels.get(newer))
            .is_some_and(|own| values.split("__").any(|value| value == own))
    };
    zones.iter().all(is_in) || !ZONE_LABELS.iter().any(|(key, _)| node.labels.contains_key(*key))
}

pub(super) fn check<'a>(demands: &'a [Demand], view: View<'a>) -> Option<Check<'a>> {
    demands.first()?;
    let matcher = matcher(demands, view);
    Some(Box::new(move |_, node| {
        let is_away = |demand: &Demand| match &demand.stage {
            Stage::Settled { nodes, zones } => {
                !(nodes.iter().all(|nodes| nodes.selects(node)) && is_in_zones(node, zones))
            }
            Stage::Open(..) => false,
        };
        if demands.iter().any(is_away) {
            return Some(("out of reach of its volume", ""));
        }
        matcher(node).is_none().then_some(("with no volume for its claim", ""))
    }))
}

/// `demands` are those of all the pod's volume claims, and `node` passes their check.
pub(super) fn choose<'a>(
    demands: &'a [Demand],
    pod: &Pod,
    node: &'a Node,
    view: View<'a>,
) -> Vec<(ClaimId, Choice)> {
    let claims: Vec<_> = pod.claims_of(ClaimKind::Volume).collect();
    let choice = |volume: Option<&String>| {
        volume.map_or_else(
            || Choice::Provision(node.name.clone()),
            |name| Choice::Volume(name.clone()),
        )
    };
    let taken = matcher(demands, view)(node).unwrap_or_default();
    taken.into_iter().map(|(index, volume)| (claims[index].id.clone(), choice(volume))).collect()
}
