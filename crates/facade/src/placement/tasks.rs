//! Putting a job's tasks on as few nodes as can be, at a cost that goes by the nodes and not by the tasks.

use std::cmp::Reverse;

use opportunistic::NodeId;

use super::site::{Site, Sites};
use crate::node::{DeviceList, Room};
use crate::request::Part;

/// Sites for the tasks of `part` on the fewest of `nodes`, in order of node. Each node comes with how many tasks it holds, and of two that
/// serve equally well the earlier is taken. `room` is asked only for the devices of the nodes that are taken.
pub(crate) fn on_fewest_nodes(
    part: &Part,
    nodes: impl IntoIterator<Item = (NodeId, u32)>,
    room: impl Fn(NodeId) -> Option<Room>,
) -> Option<Sites> {
    let mut nodes: Vec<_> = nodes.into_iter().enumerate().collect();
    nodes.sort_unstable_by_key(|&(position, (_, count))| (Reverse(count), position));
    let (mut sites, mut left, mut rest) = (Sites::new(), part.gang(), &nodes[..]);
    while left > 0 {
        // The last node need not be the roomiest.
        let last = rest.iter().take_while(|(_, (_, count))| *count >= left).min();
        let &(_, (node, count)) = last.or(rest.first())?;
        add_sites(&mut sites, part, node, count.min(left), || room(node))?;
        (left, rest) = (left - count.min(left), &rest[1..]);
    }
    sites.sort_by_key(Site::node);
    Some(sites)
}

/// Adds the sites of so many `tasks` on one node, which has `room` for them.
pub(super) fn add_sites(
    sites: &mut Sites,
    part: &Part,
    node: NodeId,
    tasks: u32,
    room: impl FnOnce() -> Option<Room>,
) -> Option<()> {
    if part.devices() == 0 {
        sites.extend((tasks > 0).then(|| Site::on(node, DeviceList::new()).holding(tasks)));
    } else if part.may_bundle() && tasks > 0 {
        sites.push(Site::on(node, room()?.pack(&part.bundle(tasks))?).holding(tasks));
    } else {
        let mut room = room()?;
        for _ in 0..tasks {
            sites.push(Site::on(node, room.pack(part)?));
        }
    }
    Some(())
}
