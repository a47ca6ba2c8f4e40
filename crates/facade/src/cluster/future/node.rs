//! One node's amounts and devices through time.

use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{ReservationId, Timeline};
use smallvec::SmallVec;

use crate::cluster::earmarks::Draw;
use crate::cluster::pool::Update;
use crate::node::{DeviceList, Layout, Node, NodeStatus, Room};
use crate::placement::Site;
use crate::request::{GPU, Part, Party, Request, SLOTS_PER_DEVICE};

/// Why an update of a node's timelines cannot fail.
const BOUNDED: &str = "jobs and bookings each fit the node, and leave as they came";
const WHOLE_DEVICE: Resource = slots_as_resource(SLOTS_PER_DEVICE as u64);

#[derive(Debug, Clone, Default)]
pub(super) struct NodeFuture {
    /// The amounts that may be booked; `None` while the node is not open, in which case it is assumed to stay closed.
    capacity: Option<Resource>,
    /// The amounts that running jobs and bookings use.
    used: Timeline,
    /// Goes up whenever the node's description or its running jobs change. Bookings do not affect it.
    pub(super) version: u64,
    /// The time of each booking on the node, earliest first, and whose it is.
    pub(super) booked: Vec<(Interval, Party)>,
    /// What the jobs and bookings of each reservation draw on it here.
    drawn: Vec<(ReservationId, Timeline)>,
    device_count: u16,
    layout: Layout,
    failed_devices: DeviceList,
    /// The slots in use on each device, by the device's index. The list ends at the last device that has been used.
    used_slots: Vec<Timeline>,
}

impl NodeFuture {
    /// Reads the node's capacity, its devices and what is out of service. `margin` is taken off the capacity, and so is
    /// never booked.
    pub(super) fn describe(&mut self, node: Option<&Node>, margin: &Resource) {
        self.version += 1;
        let open = node.filter(|node| node.status() == NodeStatus::Open);
        self.capacity = open.map(|node| node.spec().capacity().saturating_sub(margin));
        self.device_count = open.and_then(|node| node.spec().device_count()).unwrap_or(0);
        self.layout = open.map(|node| node.spec().layout().clone()).unwrap_or_default();
        self.failed_devices = open.into_iter().flat_map(Node::failed_devices).collect();
    }

    /// Adds or removes the containers of `request` at `sites`, which are all on this node.
    pub(super) fn update(
        &mut self,
        update: Update,
        request: &Request,
        sites: &[Site],
        window: Interval,
    ) {
        for sites in
            sites.chunk_by(|one, next| (one.part(), one.tasks) == (next.part(), next.tasks))
        {
            let part = sites[0].part_of(request);
            let amounts = if sites.len() == 1 {
                part.size()
            } else {
                &part.size().saturating_mul(sites.len() as u64)
            };
            update(&mut self.used, window, amounts).expect(BOUNDED);
            for device in sites.iter().flat_map(Site::devices).map(|&device| usize::from(device)) {
                if device >= self.used_slots.len() {
                    self.used_slots.resize_with(device + 1, Timeline::new);
                }
                update(
                    &mut self.used_slots[device],
                    window,
                    &slots_as_resource(part.slots().into()),
                )
                .expect(BOUNDED);
            }
        }
    }

    /// Adds or removes what one job draws on its reservation here.
    pub(super) fn update_draw(&mut self, update: Update, draw: Option<Draw>) {
        let Some(Draw { reservation, during, amounts }) = draw else { return };
        let position =
            self.drawn.iter().position(|(id, _)| *id == reservation).unwrap_or_else(|| {
                self.drawn.push((reservation, Timeline::new()));
                self.drawn.len() - 1
            });
        update(&mut self.drawn[position].1, during, &amounts).expect(BOUNDED);
        self.drawn.retain(|(_, drawn)| !drawn.is_empty());
    }

    /// What is drawn on reservations here in `window`.
    pub(super) fn draws(&self, window: Interval) -> impl Iterator<Item = Draw> {
        let steps = self
            .drawn
            .iter()
            .flat_map(move |(id, drawn)| drawn.steps(window).map(|step| (*id, step)));
        steps
            .filter(|(_, (_, amounts))| !amounts.is_zero())
            .map(|(reservation, (during, amounts))| Draw { reservation, during, amounts })
    }

    /// The parts of `window` in which the amounts in use do not change, with those.
    pub(super) fn steps(&self, window: Interval) -> impl Iterator<Item = (Interval, Resource)> {
        self.used.steps(window)
    }

    /// Adds or removes a use of the node's whole capacity, whatever else is in use.
    pub(super) fn update_whole(&mut self, update: Update, window: Interval) {
        if let Some(capacity) = &self.capacity {
            update(&mut self.used, window, capacity).expect(BOUNDED);
        }
    }

    /// The amounts that are free throughout `window`, if the node is open.
    pub(super) fn amounts(&self, window: Interval) -> Option<Resource> {
        let is_instant = window.duration().as_millis() == 1;
        let used = if is_instant { self.used.at(window.start()) } else { self.used.max_in(window) };
        Some(self.capacity.as_ref()?.saturating_sub(&used))
    }

    /// What is free throughout `window`, if the node is open. Devices are included only if `with_devices`.
    pub(super) fn room(&self, window: Interval, with_devices: bool) -> Option<Room> {
        let amounts = self.amounts(window)?;
        if !with_devices {
            return Some(Room::of_amounts(amounts));
        }
        // The amounts count every slot in use, so they can spare a look at each device.
        let are_all_free =
            amounts.get(GPU) == u64::from(self.device_count) * u64::from(SLOTS_PER_DEVICE);
        let free = |device| {
            if are_all_free {
                self.free_slots_given(device, 0)
            } else {
                self.free_slots(device, window)
            }
        };
        Some(Room::new(amounts, (0..self.device_count).map(free).collect(), &self.layout))
    }

    /// What would be free at `time` without these containers, all of which occupy the node then. Each container is
    /// given as its amounts, its slots on each device, and its devices.
    pub(super) fn room_without<'a>(
        &self,
        time: Time,
        containers: impl Iterator<Item = (Resource, u16, &'a [u16])>,
        with_devices: bool,
    ) -> Option<Room> {
        let (mut used, device_count) =
            (self.used.at(time), if with_devices { self.device_count } else { 0 });
        let used_of =
            |device: u16| self.used_slots.get(usize::from(device)).map(|used| used.at(time));
        let mut slots_in_use: SmallVec<[u64; 8]> = (0..device_count)
            .map(|device| used_of(device).map_or(0, |used| used.memory()))
            .collect();
        for (amounts, slots_per_device, devices) in containers {
            used -= amounts;
            for &device in devices.iter().filter(|&&device| device < device_count) {
                slots_in_use[usize::from(device)] -= u64::from(slots_per_device);
            }
        }
        let amounts = self.capacity.as_ref()?.saturating_sub(&used);
        let free =
            (0..).zip(slots_in_use).map(|(device, used)| self.free_slots_given(device, used));
        Some(if with_devices {
            Room::new(amounts, free.collect(), &self.layout)
        } else {
            Room::of_amounts(amounts)
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.booked.is_empty()
            && self.drawn.is_empty()
            && self.used_slots.iter().chain([&self.used]).all(Timeline::is_empty)
    }

    pub(super) fn capacity(&self) -> Option<&Resource> {
        self.capacity.as_ref()
    }

    /// The first start in `within` at which the amounts of `size` are free for `duration`. It does not look at single
    /// devices.
    #[inline]
    pub(super) fn earliest_amounts(
        &self,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        self.used.earliest_fit(self.capacity.as_ref()?, size, duration, within)
    }

    /// Given that the devices have room for `count` containers of `part` at the start of `within`, returns a time
    /// before which they have room for no more. `None` means that they gain no such room in `within`.
    pub(super) fn earliest_devices(
        &self,
        part: &Part,
        count: u32,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        let (window, slots_per_share) =
            (Interval::starting(within.start(), duration).ok()?, part.slots());
        let (mut free_shares, mut gain_times) = (0, SmallVec::<[Time; 8]>::new());
        let is_usable = |device: &u16| {
            !self.failed_devices.contains(device)
                && part.filter().accepts(self.layout.model(*device))
        };
        for device in (0..self.device_count).filter(is_usable) {
            let shares_on_device = self.free_slots(device, window) / slots_per_share;
            free_shares += u32::from(shares_on_device);
            if let Some(used) = self.used_slots.get(usize::from(device)) {
                let one_more =
                    slots_as_resource(u64::from(shares_on_device + 1) * u64::from(slots_per_share));
                gain_times.extend(used.earliest_fit(&WHOLE_DEVICE, &one_more, duration, within));
            }
        }
        // A share of more than half a device fits on each device once at most, so it is known how many more devices
        // must come free. With smaller shares, the first device that gains room may be enough.
        let missing = if slots_per_share > SLOTS_PER_DEVICE / 2 {
            (count + 1).saturating_mul(part.devices()).saturating_sub(free_shares)
        } else {
            1
        };
        gain_times.sort_unstable();
        gain_times.get(missing.max(1) as usize - 1).copied()
    }

    /// The first time after `time` at which the use of the node's amounts or devices changes.
    pub(super) fn next_change(&self, time: Time) -> Option<Time> {
        let rest = Interval::new(time, Time::MAX).ok()?;
        let drawn = self.drawn.iter().map(|(_, drawn)| drawn);
        let steps = self
            .used_slots
            .iter()
            .chain([&self.used])
            .chain(drawn)
            .filter_map(|used| used.steps(rest).next());
        steps.map(|(step, _)| step.end()).min()
    }

    fn free_slots(&self, device: u16, window: Interval) -> u16 {
        let used = self.used_slots.get(usize::from(device));
        self.free_slots_given(device, used.map_or(0, |used| used.max_in(window).memory()))
    }

    /// How many slots of `device` are free while `used` of them are in use. A failed device has none.
    fn free_slots_given(&self, device: u16, used: u64) -> u16 {
        let whole = if self.failed_devices.contains(&device) { 0 } else { SLOTS_PER_DEVICE };
        whole.saturating_sub(used.try_into().unwrap_or(u16::MAX))
    }
}

/// A number of slots as a device's timeline stores it: in the first resource type, which is otherwise memory.
const fn slots_as_resource(count: u64) -> Resource {
    Resource::new(count, 0)
}
