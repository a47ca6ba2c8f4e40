//! Random clusters and workloads in whole ticks, and a driver that plays them through the public API.

use std::collections::BTreeMap;
use std::ops::Range;

use allotter::addr_alloc::GroupId;
use allotter::node::DeviceSpec;
use allotter::placement::Site;
use allotter::queue::Decision;
use allotter::request::{Part, Selector};
use allotter::{
    Cluster, Interval, JobId, NodeId, NodeSet, NodeSpec, Placement, Queue, Request, Reservation,
    ReservationId, Resource, Span, Time,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::meets_requirements;

pub(crate) const PERIOD: usize = 48;

/// Tasks also name one more, which is not listed.
pub(crate) const TEAMS: usize = 4;

pub(crate) const LEVELS: [&str; 2] = ["rack", "block"];

pub(crate) fn span(ticks: usize) -> Span {
    Span::from_mins(30) * ticks as u64
}

pub(crate) fn time(tick: usize) -> Time {
    Time::ZERO + span(tick)
}

pub(crate) fn tick(time: Time) -> usize {
    usize::try_from((time - Time::ZERO).as_millis() / span(1).as_millis()).unwrap()
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Host {
    pub(crate) memory: u64,
    pub(crate) cpus: u64,
    pub(crate) cards: usize,
    pub(crate) partition: u8,
    /// Of its first card. If it `is_mixed`, every second is of the other.
    pub(crate) model: u8,
    pub(crate) is_mixed: bool,
    /// How many cards make a group.
    pub(crate) group: usize,
    /// Two racks make a block.
    pub(crate) rack: Option<u8>,
}

/// The containers of a task that are alike.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) memory: u64,
    pub(crate) cpus: u64,
    pub(crate) cards: usize,
    pub(crate) slots: u16,
    pub(crate) gang: u32,
    pub(crate) is_apart: bool,
    pub(crate) model: Option<u8>,
    pub(crate) in_one_group: bool,
    pub(crate) partition: Option<u8>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Task {
    pub(crate) submit: usize,
    pub(crate) run: usize,
    pub(crate) limit: usize,
    pub(crate) first: Piece,
    pub(crate) second: Option<Piece>,
    pub(crate) partition: Option<u8>,
    /// Indices into [`LEVELS`].
    pub(crate) within: Option<usize>,
    pub(crate) near: Option<usize>,
    pub(crate) priority: i32,
    /// An index into the world's reservations.
    pub(crate) reservation: Option<usize>,
    /// They count only on a cluster that has tenants.
    pub(crate) tenant: usize,
    pub(crate) user: usize,
}

/// Pooled CPUs, or one pinned node.
#[derive(Debug, Clone)]
pub(crate) struct Reserved {
    pub(crate) first: Range<usize>,
    pub(crate) is_daily: bool,
    pub(crate) cpus: u64,
    pub(crate) node: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct World {
    pub(crate) hosts: Vec<Host>,
    pub(crate) reservations: Vec<Reserved>,
    /// In order of submission. Each one's id is its index.
    pub(crate) tasks: Vec<Task>,
    pub(crate) placement: usize,
}

/// Where and when a job runs or is booked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Run {
    pub(crate) start: usize,
    pub(crate) sites: Vec<Site>,
}

pub(crate) type Runs = BTreeMap<usize, Run>;

pub(crate) fn host() -> impl Strategy<Value = Host> {
    let cards = (
        select(&[0, 0, 1, 2, 3, 4, 4_usize]),
        0..2_u8,
        prop::bool::weighted(0.3),
        select(&[2, 4_usize]),
    );
    (4..9_u64, select(&[2, 4, 4, 8_u64]), cards, 0..2_u8, prop::option::weighted(0.9, 0..4_u8))
        .prop_map(|(memory, cpus, (cards, model, is_mixed, group), partition, rack)| Host {
            memory,
            cpus,
            cards,
            partition,
            model,
            is_mixed,
            group,
            rack,
        })
}

fn piece() -> impl Strategy<Value = Piece> {
    let none = (0, 0);
    let devices = select(vec![
        none,
        none,
        none,
        none,
        (1, 300),
        (1, 500),
        (1, 700),
        (1, 1000),
        (2, 1000),
        (2, 500),
    ]);
    let wishes = (
        prop::option::weighted(0.25, 0..2_u8),
        prop::bool::weighted(0.3),
        prop::option::weighted(0.1, 0..2_u8),
    );
    (
        0..5_u64,
        select(&[1, 1, 2, 3, 4_u64]),
        devices,
        select(&[1, 1, 1, 2, 3_u32]),
        any::<bool>(),
        wishes,
    )
        .prop_map(
            |(memory, cpus, (cards, slots), gang, is_apart, (model, in_one_group, partition))| {
                Piece { memory, cpus, cards, slots, gang, is_apart, model, in_one_group, partition }
            },
        )
}

/// Its `submit` is the gap since the task before.
pub(crate) fn task() -> impl Strategy<Value = Task> {
    let times = (select(&[0, 0, 0, 1, 2_usize]), 1..10_usize, select(&[0, 0, 1, 3, 8_usize]));
    let level = || prop::option::weighted(0.2, 0..LEVELS.len());
    let pieces = (piece(), prop::option::weighted(0.25, piece()));
    let wishes = (prop::option::of(0..2_u8), level(), level(), select(&[0, 0, 0, 0, -1]));
    (times, pieces, wishes, prop::option::weighted(0.15, 0..2_usize), (0..=TEAMS, 0..2_usize))
        .prop_map(
            |(
                (submit, run, spare),
                (first, second),
                (partition, within, near, priority),
                reservation,
                (tenant, user),
            )| Task {
                tenant,
                user,
                submit,
                run,
                limit: run + spare,
                first,
                second,
                partition,
                within,
                near,
                priority,
                reservation,
            },
        )
}

pub(crate) fn reserved() -> impl Strategy<Value = Reserved> {
    (0..20_usize, 2..16_usize, any::<bool>(), 1..7_u64, prop::option::of(0..2_usize)).prop_map(
        |(start, length, is_daily, cpus, node)| Reserved {
            first: start..start + length,
            is_daily,
            cpus,
            node,
        },
    )
}

/// Some have enough nodes for the placement to use its index.
pub(crate) fn world() -> impl Strategy<Value = World> {
    let hosts =
        select(&[2, 3, 4, 6, 11_usize]).prop_flat_map(|count| prop::collection::vec(host(), count));
    let reservations = prop_oneof![Just(Vec::new()), prop::collection::vec(reserved(), 1..3)];
    (hosts, reservations, prop::collection::vec(task(), 0..45), 0..5_usize).prop_map(
        |(hosts, reservations, mut tasks, placement)| {
            let mut world = World { hosts, reservations: Vec::new(), tasks: Vec::new(), placement };
            for reserved in reservations {
                let (mut cluster, _) = world.cluster();
                world.reservations.extend(reserved.make(&mut cluster).map(|_| reserved));
            }
            let mut submit = 0;
            for task in &mut tasks {
                submit += task.submit;
                task.submit = submit;
                task.reservation.take_if(|index| *index >= world.reservations.len());
            }
            World { tasks, ..world }
        },
    )
}

/// A world of 200 nodes, with gangs that are wide enough to fill them.
pub(crate) fn large_world() -> impl Strategy<Value = World> {
    (world(), prop::collection::vec(host(), 198)).prop_map(|(mut world, hosts)| {
        // The first two are those that reservations may pin.
        world.hosts.truncate(2);
        world.hosts.extend(hosts);
        world.with_tasks(Task::widen)
    })
}

impl Host {
    pub(crate) fn spec(self, name: usize) -> NodeSpec {
        let devices = (0..self.cards).map(|card| {
            let group = GroupId::new((card / self.group).try_into().unwrap());
            DeviceSpec::new(&self.model_of(card).to_string()).in_group(group)
        });
        let spec = NodeSpec::new(name.to_string(), Resource::new(self.memory, self.cpus * 1000));
        let labels = [format!("p{}", self.partition), format!("m{}", self.model)];
        let spec =
            spec.with_labels(labels.into_iter().chain((self.cpus > 2).then(|| "wide".into())));
        (0..LEVELS.len()).fold(spec.with_devices(devices), |spec, level| {
            spec.in_domain(
                LEVELS[level],
                &self.domain(level).map(|name| name.to_string()).unwrap_or_default(),
            )
        })
    }

    pub(crate) fn model_of(self, card: usize) -> u8 {
        self.model ^ u8::from(self.is_mixed && card % 2 == 1)
    }

    pub(crate) fn domain(self, level: usize) -> Option<u8> {
        self.rack.map(|rack| rack >> level)
    }
}

fn in_partition(partition: u8, hosts: &[Host]) -> NodeSet {
    (0..)
        .zip(hosts)
        .filter(|(_, host)| host.partition == partition)
        .map(|(id, _)| NodeId::new(id))
        .collect()
}

impl Piece {
    pub(crate) fn part(&self, hosts: &[Host]) -> Part {
        let mut part = Part::new(Resource::new(self.memory, self.cpus * 1000))
            .with_devices(self.cards.try_into().unwrap(), self.slots)
            .with_models(self.model.map(|model| model.to_string()));
        if self.in_one_group {
            part = part.in_one_group();
        }
        if let Some(partition) = self.partition {
            part = part.with_eligible(in_partition(partition, hosts));
        }
        if self.is_apart { part.with_gang_apart(self.gang) } else { part.with_gang(self.gang) }
    }
}

impl Task {
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        [&self.first].into_iter().chain(&self.second)
    }

    /// Fits its gang to a [`large_world`].
    pub(crate) fn widen(&mut self) {
        self.first.gang *= if self.first.cards == 0 { 30 } else { 10 };
    }

    /// Memory, CPUs and slots.
    pub(crate) fn total(&self) -> [u64; 3] {
        self.pieces().fold([0; 3], |[memory, cpus, slots], piece| {
            let (gang, own) = (u64::from(piece.gang), piece.cards as u64 * u64::from(piece.slots));
            [memory + piece.memory * gang, cpus + piece.cpus * gang, slots + own * gang]
        })
    }

    pub(crate) fn cpus(&self) -> u64 {
        self.total()[1]
    }

    pub(crate) fn request(
        &self,
        id: usize,
        hosts: &[Host],
        reservations: &[ReservationId],
    ) -> Request {
        let mut request = Request::from_part(JobId::new(id as u64), self.first.part(hosts))
            .with_time_limit(span(self.limit))
            .with_priority(self.priority)
            .with_tenant(&self.tenant.to_string())
            .with_user(&self.user.to_string());
        if let Some(second) = self.second {
            request = request.with_part(second.part(hosts));
        }
        // A label and a set of nodes must serve alike.
        request = match self.partition {
            Some(partition) if id.is_multiple_of(2) => {
                request.with_eligible(in_partition(partition, hosts))
            }
            Some(partition) => request.with_selector(Selector::label(&format!("p{partition}"))),
            None => request,
        };
        if let Some(level) = self.within {
            request = request.within(LEVELS[level]);
        }
        if let Some(level) = self.near {
            request = request.near(LEVELS[level]);
        }
        match self.reservation.and_then(|index| reservations.get(index)) {
            Some(&id) => request.with_reservation(id),
            None => request,
        }
    }
}

impl Reserved {
    pub(crate) fn reservation(&self) -> Reservation {
        let first = Interval::new(time(self.first.start), time(self.first.end)).unwrap();
        let size = Resource::new(0, self.cpus * 1000);
        if self.is_daily {
            Reservation::recurring(first, size, span(PERIOD)).unwrap()
        } else {
            Reservation::once(first, size)
        }
    }

    pub(crate) fn make(&self, cluster: &mut Cluster) -> Option<ReservationId> {
        let reservation = self.reservation();
        match self.node {
            Some(node) => cluster.reserve_nodes(
                &reservation,
                &NodeSet::from([NodeId::new(node.try_into().unwrap())]),
            ),
            None => cluster.reserve(reservation),
        }
        .ok()
    }
}

impl World {
    pub(crate) fn cluster(&self) -> (Cluster, Vec<ReservationId>) {
        let mut cluster = Cluster::new(allotter::schema());
        for (name, host) in self.hosts.iter().enumerate() {
            cluster.add_node(host.spec(name)).unwrap();
        }
        let ids =
            self.reservations.iter().map(|reserved| reserved.make(&mut cluster).unwrap()).collect();
        (cluster, ids)
    }

    pub(crate) fn placement(&self, cluster: &Cluster) -> Placement {
        let sample = [300, 700, 1000].map(|slots| crate::fixtures::request(0, 1, slots));
        match self.placement {
            0 => Placement::first_fit(),
            1 => Placement::best_fit(),
            2 => Placement::spread(),
            3 => Placement::fgd(cluster.nodes(), &sample),
            // Fitting its weights takes longer than a whole case.
            _ => FRAG.with(Clone::clone),
        }
    }

    pub(crate) fn with_tasks(mut self, change: impl Fn(&mut Task)) -> Self {
        self.tasks.iter_mut().for_each(change);
        self
    }

    /// Plays the tasks that are `chosen`, calling `schedule` only when its documentation says to.
    /// `observe` sees each tick at which it was called, with the runs so far.
    pub(crate) fn play(
        &self,
        mut queue: Queue,
        chosen: impl Fn(&Task) -> bool,
        mut observe: impl FnMut(usize, &Queue, &Cluster, &Runs),
    ) -> Runs {
        let (mut cluster, reservations) = self.cluster();
        let (mut placement, mut runs) = (self.placement(&cluster), Runs::new());
        let (mut wake, last) = (None, self.tasks.last().map_or(0, |task| task.submit));
        for now in (0..).take_while(|&now| now < crate::model::TICKS / 2) {
            cluster.advance(time(now)).unwrap();
            let mut is_due = wake == Some(time(now));
            for (&id, _) in runs.iter().filter(|&(&id, run)| run.start + self.tasks[id].run == now)
            {
                cluster.release(JobId::new(id as u64)).unwrap();
                is_due = true;
            }
            for (id, task) in
                self.tasks.iter().enumerate().filter(|(_, task)| task.submit == now && chosen(task))
            {
                is_due |=
                    queue.push(task.request(id, &self.hosts, &reservations), &cluster).is_ok();
            }
            if is_due {
                queue.schedule(&mut cluster, &mut placement);
                queue.check_invariants(&cluster);
                while let Some(decision) = queue.poll_decision() {
                    if let Decision::Placed { job, .. } = decision {
                        let sites = cluster.job(job).unwrap().sites().to_vec();
                        assert!(meets_requirements(&self.tasks[index(job)], &sites, &self.hosts));
                        runs.insert(index(job), Run { start: now, sites });
                    }
                }
                observe(now, &queue, &cluster, &runs);
                wake = queue.next_wake(&cluster);
            }
            if now >= last && queue.is_empty() {
                break;
            }
        }
        runs
    }
}

pub(crate) fn index(job: JobId) -> usize {
    job.number().try_into().unwrap()
}

/// The job's booking, unless it has none.
pub(crate) fn booking(queue: &Queue, id: usize) -> Option<Run> {
    let booking = queue.booking(JobId::new(id as u64))?;
    Some(Run { start: tick(booking.start()?), sites: booking.sites().to_vec() })
}

thread_local! {
    static FRAG: Placement = {
        let cluster = crate::fixtures::cluster([crate::fixtures::size(8, 4000)]);
        Placement::frag(cluster.nodes(), &[300, 700, 1000].map(|slots| crate::fixtures::request(0, 1, slots)))
    };
}
