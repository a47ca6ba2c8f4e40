//! The classes of node that a cluster has: those of one capacity and layout.

use hashbrown::HashMap;
use resource_types::Resource;

use super::{NodeSpec, Room};

#[derive(Debug, Clone, Default)]
pub(crate) struct Hardware {
    numbers: HashMap<Room, usize>,
    /// By number: the room of an idle node, and how many such nodes there are.
    classes: Vec<(Room, usize)>,
    unused: Vec<usize>,
    largest: Resource,
    /// The most devices in one group of any node, and whether any node has several groups.
    largest_group: usize,
    has_groups: bool,
}

impl Hardware {
    /// Returns the number of the node's class.
    pub(super) fn add(&mut self, spec: &NodeSpec) -> usize {
        let whole = Room::whole(spec);
        let number = self.numbers.get(&whole).copied().unwrap_or_else(|| {
            self.take_in(&whole);
            let number = self.unused.pop().unwrap_or_else(|| {
                self.classes.push(Default::default());
                self.classes.len() - 1
            });
            self.classes[number].0 = whole.clone();
            *self.numbers.entry(whole).or_insert(number)
        });
        self.classes[number].1 += 1;
        number
    }

    pub(super) fn remove(&mut self, number: usize) {
        let (whole, nodes) = &mut self.classes[number];
        *nodes -= 1;
        if *nodes == 0 {
            self.numbers.remove(whole);
            self.unused.push(number);
            (self.largest, self.largest_group, self.has_groups) = (Resource::ZERO, 0, false);
            for whole in self.rooms().cloned().collect::<Vec<_>>() {
                self.take_in(&whole);
            }
        }
    }

    pub(super) fn room(&self, number: usize) -> &Room {
        &self.classes[number].0
    }

    /// The room of an idle node of each class.
    pub(crate) fn rooms(&self) -> impl Iterator<Item = &Room> + Clone {
        self.classes.iter().filter(|&&(_, nodes)| nodes > 0).map(|(whole, _)| whole)
    }

    pub(super) fn largest(&self) -> &Resource {
        &self.largest
    }

    /// Whether so many devices could be of one group on some node, and might not be.
    pub(super) fn may_group(&self, devices: usize) -> bool {
        self.has_groups && (2..=self.largest_group).contains(&devices)
    }

    fn take_in(&mut self, whole: &Room) {
        let largest_group = whole.layout().groups().iter().map(|group| group.len()).max();
        self.largest_group = self.largest_group.max(largest_group.unwrap_or(whole.devices().len()));
        self.has_groups |= largest_group.is_some();
        self.largest = self.largest.each_max(whole.amounts());
    }
}
