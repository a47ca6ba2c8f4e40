//! Naming what a job lacks on nodes that cannot hold it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use resource_types::Resource;

use super::Obstacle;
use crate::node::{Node, Room};
use crate::request::{Part, Request};

/// Nodes, and the room that each offers.
type RoomByNode<'a> = [(&'a Node, &'a Room)];

/// Why `request` does not fit in `rooms`. What a single container lacks is reported first, since no choice of domain
/// could make up for that.
pub(super) fn shortage(request: &Request, rooms: &RoomByNode<'_>) -> Obstacle {
    if let Some(obstacle) = request.parts().iter().find_map(|part| container_shortage(part, rooms))
    {
        return obstacle;
    } else if let Some(level) = request.required_level() {
        return domain_shortage(request, level, rooms);
    }
    match request.total().check_fit(&rooms.iter().map(|(_, room)| room.amounts()).sum()) {
        Err(shortfall) => Obstacle::ClusterShort { shortfall },
        Ok(()) => Obstacle::Fragmented,
    }
}

/// What even the best of the nodes lacks for one container of `part`, if anything.
fn container_shortage(part: &Part, rooms: &RoomByNode<'_>) -> Option<Obstacle> {
    let rooms = rooms.iter().filter(|(node, _)| part.allows(node.id())).map(|&(_, room)| room);
    let devices = rooms.clone().map(|room| room.most_devices(part.filter(), part.slots()));
    let Some(available) = devices.max() else { return Some(Obstacle::NoNodes) };
    if available < part.devices() && (part.filter().has_models() || part.is_in_one_group()) {
        let (models, needed) = (part.models().map(Into::into).collect(), part.devices());
        return Some(Obstacle::DevicesShort {
            models,
            in_one_group: part.is_in_one_group(),
            needed,
            available,
        });
    }
    let most = rooms.fold(Resource::ZERO, |most, room| most.each_max(room.amounts()));
    part.size().check_fit(&most).err().map(|shortfall| Obstacle::NodeShort { shortfall })
}

/// Why no single domain of `level` has room for the whole job.
fn domain_shortage(request: &Request, level: &str, rooms: &RoomByNode<'_>) -> Obstacle {
    let merged = request.merged_apart();
    for part in merged.iter().chain(request.parts()) {
        let mut counts = BTreeMap::<_, u32>::new();
        for (node, room) in rooms.iter().filter(|(node, _)| part.allows(node.id())) {
            if let Some(name) = node.spec().domain(level) {
                let count = counts.entry(name).or_default();
                *count = count.saturating_add(room.count(part));
            }
        }
        match counts.into_iter().min_by_key(|&(_, count)| Reverse(count)) {
            None => return Obstacle::NoDomains { level: level.into() },
            Some((best, available)) if available < part.gang() => {
                let (level, needed, apart) = (level.into(), part.gang(), part.is_apart());
                return Obstacle::DomainShort {
                    level,
                    needed,
                    apart,
                    best: best.into(),
                    available,
                };
            }
            Some(_) => {}
        }
    }
    Obstacle::DomainFragmented { level: level.into() }
}
