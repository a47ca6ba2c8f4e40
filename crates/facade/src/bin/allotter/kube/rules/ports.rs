//! Host ports.

use std::collections::HashSet;

use super::view::{Check, View};
use crate::kube::objects::Port;

pub(super) fn check<'a>(
    ports: &[Port],
    View { residents, itself, .. }: View<'a>,
) -> Option<Check<'a>> {
    let mut taken = HashSet::new();
    for port in ports {
        let holders = residents.ports.get(&port.number).into_iter().flatten();
        let clashes = |id| {
            Some(id) != itself
                && residents.all[&id].needs.ports.iter().any(|theirs| theirs.clashes_with(port))
        };
        taken.extend(holders.filter(|&(&id, _)| clashes(id)).map(|(_, &node)| node));
    }
    if taken.is_empty() {
        return None;
    }
    Some(Box::new(move |id, _| taken.contains(&id).then_some(("with its host port in use", ""))))
}
