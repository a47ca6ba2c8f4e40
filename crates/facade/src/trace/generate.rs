//! A made-up cluster and workload that use every part of the library.

use std::iter;

use opportunistic::executors::Profile;
use opportunistic::{Class, NodeId};
use resource_types::{Interval, Ratio, Resource, Span, Time};
use rle_plan::{Reservation, ReservationId};

use crate::cluster::Cluster;
use crate::node::NodeSpec;
use crate::request::{GPU, JobId, Owner, Request, schema};
use crate::sim::{Job, Random, Service};

const NODES_PER_RACK: u32 = 8;
const PREFERRED_HOSTS: u32 = 8;
const NIGHT_START: Span = Span::HOUR;
const NIGHT: Span = Span::from_hours(4);

/// Jobs an hour for each node. With the mix below, guaranteed work alone takes about 60% of the CPUs
/// and GPUs, and opportunistic work another 15% of the CPUs.
const ARRIVAL_RATE: f64 = 2.6;

/// Jobs with GPUs are those of the first two, and the others those of the last two.
const TEAMS: [&str; 4] = ["vision", "speech", "analytics", "web"];

/// One kind of job in the mix.
struct JobKind {
    weight: usize,
    class: Class,
    /// GiB, CPUs and thousandths of a GPU.
    size: (u64, u64, u64),
    gang: u32,
    tasks: u32,
    mean_minutes: u32,
}

const fn kind(weight: usize, size: (u64, u64, u64), mean_minutes: u32) -> JobKind {
    JobKind { weight, class: Class::Guaranteed, size, gang: 1, tasks: 1, mean_minutes }
}

const MIX: [JobKind; 9] = [
    kind(25, (8, 2, 0), 40),
    kind(13, (32, 8, 0), 60),
    JobKind { gang: 24, ..kind(1, (64, 16, 0), 60) },
    kind(16, (16, 2, 250), 60),
    kind(12, (16, 4, 500), 60),
    kind(12, (32, 4, 1000), 70),
    JobKind { gang: 3, ..kind(1, (128, 16, 4000), 90) },
    JobKind { class: Class::Opportunistic, tasks: 16, ..kind(15, (4, 2, 0), 20) },
    JobKind { class: Class::Opportunistic, ..kind(5, (8, 2, 300), 30) },
];

fn size((gib, cpus, gpu): (u64, u64, u64)) -> Resource {
    Resource::new(gib << 30, cpus * 1000).with(GPU, gpu)
}

/// A seeded workload that keeps the same load at any size.
///
/// Nodes have 32 CPUs and 256 GiB, in racks of eight, and every second one has four GPUs. A quarter of the
/// GPUs is reserved from 01:00 to 05:00 each night. The jobs are guaranteed ones, some sharing GPUs and
/// some in gangs; the reservation's own; and opportunistic ones that prefer some hosts. A few services keep
/// executors at a changing target.
///
/// Jobs with GPUs belong to the teams `vision` and `speech`, three to one, and the others to `analytics` and `web`.
/// Each team has three users. They count once the cluster is [given tenants](Cluster::set_tenants).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Generator {
    seed: u64,
    nodes: u32,
    tasks: u64,
}

impl Generator {
    /// The fewest nodes, which hold the widest gang with room to spare.
    pub const MIN_NODES: u32 = 16;

    /// 64 nodes and 40,000 tasks, which is about three days.
    pub fn new(seed: u64) -> Self {
        Self { seed, nodes: 64, tasks: 40_000 }
    }

    /// So many nodes, and [`Self::MIN_NODES`] at least.
    #[must_use]
    pub fn with_nodes(self, nodes: u32) -> Self {
        Self { nodes: nodes.max(Self::MIN_NODES), ..self }
    }

    /// Ends the jobs once they have so many tasks.
    #[must_use]
    pub fn with_tasks(self, tasks: u64) -> Self {
        Self { tasks, ..self }
    }

    /// The idle cluster, with its nightly reservation.
    pub fn cluster(&self) -> Cluster {
        self.reserved_cluster().0
    }

    /// The services, which live about as long as jobs keep coming.
    pub fn services(&self) -> impl Iterator<Item = Service> + use<> {
        let mean_tasks =
            MIX.iter().map(|kind| kind.weight as f64 * f64::from(kind.tasks)).sum::<f64>()
                / total_weight() as f64;
        let quarter = |count: u32| {
            at(self.tasks as f64 / mean_tasks * self.mean_gap_ms() * f64::from(count) / 4.0)
        };
        let (life, rise, fall) =
            (Interval::new(Time::ZERO, quarter(4)).ok(), quarter(1), quarter(3));
        let profile = Profile::new(size((16, 4, 0))).with_overhead(Ratio::percent(10), 384 << 20);
        (0..(self.nodes / 32).clamp(1, 64)).filter_map(move |index| {
            let service =
                Service::new(profile.clone(), life?, 6).with_target(rise, 10).with_target(fall, 4);
            Some((0..3).fold(service, |service, host| {
                service.with_host(NodeId::new(index * 32 + host), 2)
            }))
        })
    }

    /// The jobs for [`Self::cluster`], in order of submission, made as they are read.
    pub fn jobs(&self) -> impl Iterator<Item = Job> + use<> {
        let (this, mut random) = (*self, Random::new(self.seed));
        // Ids do not depend on the cluster's size, so a small one tells it.
        let reservation = self.with_nodes(Self::MIN_NODES).reserved_cluster().1;
        let (mut clock, mut night, mut nightly_left) =
            (0.0, Time::ZERO + NIGHT_START, this.nightly_jobs());
        let (mut number, mut tasks) = (0, 0);
        let owners =
            TEAMS.map(|team| [1, 2, 3].map(|user| Owner::new(team, &format!("{team}-{user}"))));
        iter::from_fn(move || {
            if tasks >= this.tasks {
                return None;
            }
            number += 1;
            let id = JobId::new(number);
            let job = if at(clock) >= night {
                let job = nightly_job(id, reservation, night, &mut random);
                nightly_left -= 1;
                if nightly_left == 0 {
                    (night, nightly_left) = (night.saturating_add(Span::DAY), this.nightly_jobs());
                }
                job
            } else {
                let job = this.ordinary_job(id, at(clock), &mut random);
                clock += random.exponential() * this.mean_gap_ms();
                job
            };
            tasks += u64::from(job.tasks());
            let team = 2 * usize::from(job.request().devices() == 0) + usize::from(number % 4 == 0);
            let owner = &owners[team][(number % 3) as usize];
            Some(job.map_request(|request| request.with_owner(owner.clone())))
        })
    }

    fn reserved_cluster(self) -> (Cluster, ReservationId) {
        const VALID: &str = "the generated cluster is valid";
        let mut cluster = Cluster::new(schema());
        for index in 0..self.nodes {
            let spec = NodeSpec::new(
                format!("node-{index}"),
                size((256, 32, if index % 2 == 0 { 0 } else { 4000 })),
            );
            // A cluster too large to count is cut short.
            if cluster.add_node(spec.in_rack(format!("rack-{}", index / NODES_PER_RACK))).is_err() {
                break;
            }
        }
        let first = Interval::starting(Time::ZERO + NIGHT_START, NIGHT).expect(VALID);
        let held = size(NIGHTLY_SIZE)
            .checked_mul(self.nightly_jobs().into())
            .expect(VALID)
            .each_min(cluster.capacity());
        let id = cluster
            .reserve(Reservation::recurring(first, held, Span::DAY).expect(VALID))
            .expect(VALID);
        (cluster, id)
    }

    fn nightly_jobs(self) -> u32 {
        self.nodes / 2
    }

    fn mean_gap_ms(self) -> f64 {
        Span::HOUR.as_millis() as f64 / ARRIVAL_RATE / f64::from(self.nodes)
    }

    fn ordinary_job(self, id: JobId, submit: Time, random: &mut Random) -> Job {
        let mut kinds = MIX.iter().flat_map(|kind| iter::repeat_n(kind, kind.weight));
        let kind = kinds.nth(random.below(total_weight())).unwrap_or(&MIX[0]);
        let run = whole_seconds(
            random.around(Span::from_mins(kind.mean_minutes)).min(Span::from_hours(6)),
        );
        let mut request =
            Request::new(id, size(kind.size)).with_class(kind.class).with_gang(kind.gang);
        if kind.class == Class::Guaranteed {
            // Users ask for more time than they need.
            request = request.with_time_limit(whole_seconds(run + random.up_to(run)));
        } else if kind.tasks > 1 {
            let host = |_| u32::try_from(random.below(self.nodes as usize)).ok().map(NodeId::new);
            request = request.with_preferred((0..PREFERRED_HOSTS).filter_map(host).collect());
        }
        Job::new(request, submit, run).with_tasks(kind.tasks)
    }
}

const NIGHTLY_SIZE: (u64, u64, u64) = (32, 4, 1000);

fn nightly_job(id: JobId, reservation: ReservationId, submit: Time, random: &mut Random) -> Job {
    let request = Request::new(id, size(NIGHTLY_SIZE))
        .with_reservation(reservation)
        .with_time_limit(Span::from_hours(3));
    Job::new(request, submit, whole_seconds(Span::HOUR + random.up_to(Span::from_hours(2))))
}

fn total_weight() -> usize {
    MIX.iter().map(|kind| kind.weight).sum()
}

fn whole_seconds(span: Span) -> Span {
    Span::from_millis(span.as_millis().next_multiple_of(1000))
}

#[expect(clippy::cast_possible_truncation, reason = "the fraction of a millisecond is meant to go")]
fn at(millis: f64) -> Time {
    Time::from_millis(millis as i64)
}
