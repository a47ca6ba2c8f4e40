//! How the jobs of a file become requests on one machine.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::Resource;
use rle_plan::ReservationId;

use super::division;
use super::error::UnknownReservation;
use super::hardware::Hardware;
use super::licences::{Licences, Pools};
use super::logged_job::{Constraint, Division, Labels, LoggedJob, NodeConstraints};
use super::machine::{BLOCK, MILLICORES, Machine, RACK, with_gres};
use super::split::{Alike, least_nodes, split, split_evenly, without};
use crate::request::{
    CounterId, JobId, NodeSet, Owner, Part, Request, SLOTS_PER_DEVICE, Selector, Sharing,
};
use crate::sim::{Details, Job};

/// Real logs have a few thousand shapes of job. One with more starts over.
const MOST_SHAPES: usize = 1 << 14;

/// All of a logged job that its request's parts and nodes follow from.
#[derive(PartialEq, Eq, Hash)]
struct LoggedShape {
    memory: u64,
    cpu: u64,
    cards: u32,
    slots: u16,
    nodes: u32,
    constraints_id: u32,
}

/// The lists of a trace, to which its jobs refer by position.
pub(super) struct Tables<'a> {
    pub(super) constraints: &'a [NodeConstraints],
    pub(super) labels: &'a [Labels],
    pub(super) features: &'a [Constraint],
    pub(super) licences: &'a [Licences],
    pub(super) pools: &'a Pools,
}

pub(super) struct RequestBuilder {
    /// Indexed by a job's `constraints_id`.
    resolved: Vec<ResolvedConstraints>,
    /// Indexed by its `labels_id`. Each builder has its own copies, so that threads do not share their counts.
    labels: Vec<SharedLabels>,
    /// Jobs of one shape share their parts.
    by_shape: HashMap<LoggedShape, Request>,
    is_one_node: bool,
    has_memory: bool,
    /// The CPU of the largest node.
    largest_cpu: u64,
    /// The CPU of the pieces that jobs are split into, if they are.
    piece: Option<u64>,
    /// The CPU that cannot be divided among nodes.
    cpu_unit: u64,
}

struct ResolvedConstraints {
    hardware: Arc<Hardware>,
    preferred: Option<NodeSet>,
    running_on: Vec<(NodeSet, u32)>,
    required: Option<NodeSet>,
    sharing: Sharing,
    division: Division,
    /// What each container needs of other generic resources.
    gres: Resource,
    cpu_share: Option<u64>,
    alternatives: Vec<u32>,
    reservation: Option<ReservationId>,
    within: Option<&'static str>,
    near: Option<&'static str>,
    selector: Option<Selector>,
    charges: Vec<(CounterId, u64)>,
    may_spread: bool,
}

struct SharedLabels {
    owner: Owner,
    details: Option<Arc<Details>>,
}

impl SharedLabels {
    fn new(Labels { tenant, user, account, partition, qos, terms, .. }: &Labels) -> Self {
        let [account, partition, qos] =
            [account, partition, qos].map(|name| (!name.is_empty()).then(|| name.as_str().into()));
        let details = Details {
            account,
            partition,
            qos,
            terms: terms.as_deref().cloned().map(Arc::new),
            ..Details::default()
        };
        Self {
            owner: Owner::new(tenant, user),
            details: (details != Details::default()).then(|| Arc::new(details)),
        }
    }
}

impl RequestBuilder {
    /// `sizes` are the jobs' CPUs, if they may run on any nodes that have so many between them.
    pub(super) fn new(
        machine: &Machine,
        tables: &Tables<'_>,
        sizes: Option<impl Iterator<Item = u64>>,
        cpu_unit: u64,
        reservation: impl Fn(&str) -> Option<ReservationId>,
    ) -> Self {
        let (mut index, is_one_node) = (machine.index(), machine.nodes().len() == 1);
        let (mut hardware, levels) =
            (HashMap::new(), [RACK, BLOCK].map(|level| index.has_level(level).then_some(level)));
        let counters = tables.pools.counters_among(&machine.pools);
        let (has_features, gres_kinds) = (machine.has_features(), machine.gres_kinds());
        let features = |wanted: &NodeConstraints| {
            wanted.features_id.filter(|_| has_features).map(|id| &tables.features[id as usize])
        };
        let for_sizes = |wanted: &NodeConstraints| {
            features(wanted)
                .filter(|own| own.spans_nodes || wanted.division.is_gang())
                .map(|own| &own.selector)
        };
        let resolve = |constraints: &NodeConstraints| ResolvedConstraints {
            hardware: Arc::clone(
                hardware
                    .entry((
                        constraints.models.clone(),
                        constraints.partitions.clone(),
                        constraints.named.clone(),
                        constraints.shards,
                        constraints.within,
                        constraints.division.is_gang(),
                        for_sizes(constraints),
                    ))
                    .or_insert_with(|| {
                        Arc::new(Hardware::new(
                            constraints,
                            for_sizes(constraints),
                            &mut index,
                            cpu_unit,
                        ))
                    }),
            ),
            within: constraints.within.filter(|&level| levels.contains(&Some(level))),
            near: constraints.near,
            may_spread: constraints.may_spread,
            selector: features(constraints)
                .filter(|_| !constraints.division.is_gang())
                .map(|wanted| wanted.selector.clone()),
            charges: (tables.licences[constraints.licences_id as usize].iter())
                .filter_map(|&(pool, count)| Some((counters[pool]?, count)))
                .collect(),
            preferred: index.named(&constraints.hosts),
            running_on: (constraints.running_on.iter())
                .filter_map(|(hosts, count)| Some((index.named(hosts)?, *count)))
                .collect(),
            required: constraints.named.as_ref().and_then(|hosts| index.named(&hosts.required)),
            sharing: constraints.sharing,
            division: constraints.division,
            gres: with_gres(Resource::ZERO, &constraints.gres, &gres_kinds),
            cpu_share: constraints.cpu_share,
            alternatives: constraints.alternatives.clone(),
            reservation: Some(&*constraints.reservation)
                .filter(|name| !name.is_empty())
                .and_then(&reservation),
        };
        let nodes = machine.nodes().map(|node| node.capacity().cpu() / MILLICORES * MILLICORES);
        Self {
            resolved: tables.constraints.iter().map(resolve).collect(),
            labels: tables.labels.iter().map(SharedLabels::new).collect(),
            by_shape: HashMap::new(),
            is_one_node,
            cpu_unit,
            has_memory: machine.has_memory(),
            largest_cpu: machine.nodes().map(|node| node.capacity().cpu()).max().unwrap_or(0),
            piece: sizes.filter(|_| !is_one_node).map(|sizes| nodes.chain(sizes).fold(0, gcd)),
        }
    }

    pub(super) fn check_reservations(
        &self,
        jobs: &[LoggedJob],
        constraints: &[NodeConstraints],
    ) -> Result<(), UnknownReservation> {
        let is_unknown = |id: usize| {
            self.resolved[id].reservation.is_none() && !constraints[id].reservation.is_empty()
        };
        let suspects = if (0..constraints.len()).any(is_unknown) { jobs } else { &[] };
        match suspects.iter().find(|logged| is_unknown(logged.constraints_id as usize)) {
            Some(&LoggedJob { line, constraints_id: id, .. }) => {
                Err(UnknownReservation { line, name: constraints[id as usize].reservation.clone() })
            }
            None => Ok(()),
        }
    }

    pub(super) fn build(&mut self, logged: &LoggedJob, components: &[LoggedJob]) -> Job {
        let (request, part_names) = if components.is_empty() {
            (self.shaped_request(logged), Vec::new())
        } else {
            let (request, part_names) = self.heterogeneous_request(logged, components);
            (self.constrained(request, logged), part_names)
        };
        let request = match self.request_as_it_runs(logged, components) {
            Some(exact) => self.constrained(exact, logged).or(request),
            None => request,
        };
        let SharedLabels { owner, details } = &self.labels[logged.labels_id as usize];
        let request = request
            .with_job(JobId::new(logged.id))
            .with_owner(owner.clone())
            .with_time_limit(logged.limit)
            .with_priority(logged.priority)
            .with_class(logged.class);
        let mut job = Job::new(request, logged.submit, logged.run)
            .with_tasks(logged.tasks)
            .with_line(logged.line);
        job.has_limit = logged.has_limit;
        job.details.clone_from(details);
        let mut hardware = [logged].into_iter().chain(components).map(|part| self.hardware(part));
        if let Some(speeds) = hardware.find_map(|hardware| hardware.speeds.as_ref()) {
            job.details_mut().speeds = Some(Arc::clone(speeds));
        }
        if let Some(name) = &logged.name {
            let is_gang = self.resolved[logged.constraints_id as usize].division.is_gang();
            job = match name.split_once('+').filter(|_| !components.is_empty() && !is_gang) {
                Some((number, _)) => job.with_name(number).with_part_names(part_names),
                None => job.with_name(name.clone()),
            };
        }
        let billings = [logged].into_iter().chain(components).filter_map(|part| part.billing);
        job.billing = billings.reduce(u32::saturating_add);
        if let Some(wait) = logged.wait {
            job = job.with_recorded_wait(wait);
        }
        job
    }

    /// A running gang with each container on the nodes that its row names, if any does. A preference for all those nodes
    /// would let placement pack the containers on some of them, and free the others.
    fn request_as_it_runs(&self, first: &LoggedJob, others: &[LoggedJob]) -> Option<Request> {
        let running_on = |job: &LoggedJob| &self.resolved[job.constraints_id as usize].running_on;
        let components = [first].into_iter().chain(others);
        components.clone().find(|component| !running_on(component).is_empty())?;
        let (mut placed, mut unplaced) = (Vec::new(), Vec::new());
        for component in components {
            let part = self.sized_request(component, None).parts()[0].clone();
            let mut left = part.gang();
            for (nodes, count) in running_on(component) {
                placed.push(part.clone().with_gang(*count).with_eligible(nodes.clone()));
                left -= count;
            }
            let eligible = self.hardware(component).eligible.iter().cloned();
            unplaced.extend(
                (left > 0).then(|| eligible.fold(part.with_gang(left), Part::with_eligible)),
            );
        }
        Some(request_of(JobId::new(first.id), placed.into_iter().chain(unplaced)))
    }

    /// For a job with no further components. Its id may be another's.
    fn shaped_request(&mut self, logged: &LoggedJob) -> Request {
        let &LoggedJob { memory, cpu, cards, slots, nodes, constraints_id, .. } = logged;
        let shape = LoggedShape { memory, cpu, cards, slots, nodes, constraints_id };
        if let Some(request) = self.by_shape.get(&shape) {
            return request.clone();
        }
        let in_partition = |&constraints_id: &u32| {
            self.request_on_nodes(&LoggedJob { constraints_id, ..logged.clone() })
        };
        let listed = self.resolved[constraints_id as usize].alternatives.iter().map(in_partition);
        let request = self.constrained(
            listed.reduce(Request::or).unwrap_or_else(|| self.request_on_nodes(logged)),
            logged,
        );
        if self.by_shape.len() == MOST_SHAPES {
            self.by_shape.clear();
        }
        self.by_shape.insert(shape, request.clone());
        request
    }

    /// Whether the job may take several nodes, and none that it may use has both its CPUs and its cards.
    /// Memory is no reason to take several, and a share of a card cannot be divided.
    pub(super) fn is_too_wide(&self, logged: &LoggedJob) -> bool {
        let (hardware, cpu) = (self.hardware(logged), logged.cpu / self.cpu_unit);
        let holds = |&([_, cpus, cards], _): &Alike| cpus >= cpu && cards >= logged.cards.into();
        self.resolved[logged.constraints_id as usize].may_spread
            && !self.is_one_node
            && (logged.cards == 0 || logged.slots == SLOTS_PER_DEVICE)
            && hardware.share.is_none()
            && !hardware.sizes.iter().flatten().any(holds)
    }

    /// A job that is too wide for one node, on the fewest that hold it, with at least a CPU on each.
    pub(super) fn spread(&self, logged: &LoggedJob) -> Option<LoggedJob> {
        /// Nodes of unlike shapes may need more than each amount alone does. The search gives up after so many more.
        const MOST_EXTRA_NODES: u32 = 64;
        if !self.is_too_wide(logged) {
            return None;
        }
        let memory = if self.has_memory { logged.memory } else { 0 };
        let total = |job: &LoggedJob| [memory, job.cpu / self.cpu_unit, job.cards.into()];
        let hardware = self.hardware(logged);
        let widest = hardware.with_cardless.as_deref().unwrap_or(hardware);
        let least = least_nodes(total(logged), &widest.sizes)?.max(2);
        let on = |nodes| LoggedJob {
            nodes,
            cpu: logged.cpu.max(u64::from(nodes) * MILLICORES),
            ..logged.clone()
        };
        (least..=least + MOST_EXTRA_NODES)
            .map(on)
            .find(|job| split(total(job), job.nodes, &self.hardware(job).sizes).is_some())
    }

    /// The job's containers on its eligible nodes, with each way to divide it among them.
    fn request_on_nodes(&self, logged: &LoggedJob) -> Request {
        let spread = self.spread(logged);
        let logged = spread.as_ref().unwrap_or(logged);
        let ResolvedConstraints { required, division, .. } =
            &self.resolved[logged.constraints_id as usize];
        let (even, hardware) = (self.sized_request(logged, None), self.hardware(logged));
        let total = even.total();
        let request = match (*division, required) {
            _ if self.is_one_node => even,
            (Division::Tasks(cpus), _) => division::tasks(even.job(), &total, cpus),
            (Division::Uneven(cpus), _) => {
                let largest = hardware.sizes.iter().flatten().map(|&([_, cpus, _], _)| cpus).max();
                let ways = division::uneven(&total, logged.nodes, cpus, largest.unwrap_or(0));
                ways.map(|parts| request_of(even.job(), parts))
                    .rfold(even.clone(), |rest, first| first.or(rest))
            }
            (Division::Even, Some(nodes)) => {
                request_of(even.job(), division::on_required(even.parts(), nodes))
            }
            (Division::Even, None) | (Division::Gang(_), _) => even,
        };
        hardware.eligible.iter().cloned().fold(request, Request::with_eligible)
    }

    fn constrained(&self, mut request: Request, logged: &LoggedJob) -> Request {
        let ResolvedConstraints {
            preferred,
            reservation,
            within,
            near,
            selector,
            charges,
            sharing,
            ..
        } = &self.resolved[logged.constraints_id as usize];
        // A job that fills any node has it to itself anyway, and that costs less.
        if *sharing != Sharing::Anyone
            && !self.is_one_node
            && request.least_size().cpu() < self.largest_cpu
        {
            request = request.with_sharing(*sharing);
        }
        if let Some(level) = within {
            request = request.within(level);
        }
        if let Some(level) = near {
            request = request.near(level);
        }
        if let Some(nodes) = preferred {
            request = request.with_preferred(nodes.clone());
        }
        if let Some(id) = *reservation {
            request = request.with_reservation(id);
        }
        if let Some(selector) = selector {
            request = request.with_selector(selector.clone());
        }
        charges
            .iter()
            .fold(request, |request, &(counter, count)| request.with_charge(counter, count))
    }

    /// The request, and the name of each of its parts.
    fn heterogeneous_request<'a>(
        &self,
        first: &'a LoggedJob,
        others: &'a [LoggedJob],
    ) -> (Request, Vec<&'a str>) {
        let (mut parts, mut names, mut taken) = (Vec::new(), Vec::new(), Vec::new());
        // Those on few nodes have the least choice.
        let mut components: Vec<_> = [first].into_iter().chain(others).enumerate().collect();
        components.sort_by_key(|(_, component)| component.nodes);
        let sized = |(position, component)| {
            (position, component, self.sized_request(component, Some(&mut taken)))
        };
        let mut requests: Vec<_> = components.into_iter().map(sized).collect();
        requests.sort_by_key(|&(position, ..)| position);
        for (_, component, request) in requests {
            let eligible = &self.hardware(component).eligible;
            for part in request.parts().iter().cloned() {
                parts.push(match eligible {
                    Some(nodes) => part.with_eligible(nodes.clone()),
                    None => part,
                });
                names.push(component.name.as_deref().unwrap_or_default());
            }
        }
        (request_of(JobId::new(first.id), parts), names)
    }

    fn hardware(&self, logged: &LoggedJob) -> &Hardware {
        let hardware = &self.resolved[logged.constraints_id as usize].hardware;
        let has_cardless =
            (1..logged.nodes).contains(&logged.cards) && logged.slots == SLOTS_PER_DEVICE;
        hardware.with_cardless.as_deref().filter(|_| has_cardless).unwrap_or(hardware)
    }

    /// `taken` has the containers of a heterogeneous job's other components, and gets these.
    fn sized_request(&self, logged: &LoggedJob, taken: Option<&mut Vec<Alike>>) -> Request {
        let (id, memory) = (JobId::new(logged.id), if self.has_memory { logged.memory } else { 0 });
        if let Some(piece) = self.piece {
            let pieces = u32::try_from(logged.cpu / piece).unwrap_or(u32::MAX);
            return Request::new(id, Resource::new(0, piece)).with_gang(pieces);
        }
        let hardware = self.hardware(logged);
        let (cards, slots) = match hardware.share {
            Some((cards, slots)) => (cards.saturating_mul(logged.nodes), slots),
            None => (logged.cards, logged.slots),
        };
        let ResolvedConstraints { gres, cpu_share, division, .. } =
            &self.resolved[logged.constraints_id as usize];
        let part = |size: Resource, cards| {
            let cpu = cpu_share.map_or(size.cpu(), |share| size.cpu() / MILLICORES * share);
            let part = Part::new(gres + &Resource::new(size.memory(), cpu));
            if cards == 0 {
                part
            } else {
                part.with_devices(cards, slots).with_filter(hardware.filter.clone())
            }
        };
        if let Division::Gang(count) = *division {
            let size = Resource::new(memory / u64::from(count), logged.cpu / u64::from(count));
            return Request::from_part(id, part(size, cards / count).with_gang(count));
        }
        if logged.nodes == 1 || self.is_one_node {
            if let Some(taken) = taken {
                taken.push(([memory, logged.cpu / self.cpu_unit, cards.into()], 1));
            }
            return Request::from_part(id, part(Resource::new(memory, logged.cpu), cards));
        }
        // A share is one of each node's cards.
        let (cards, nodes) = (u64::from(cards), u64::from(logged.nodes));
        let cards = if slots < SLOTS_PER_DEVICE { cards.next_multiple_of(nodes) } else { cards };
        let total = [memory, logged.cpu / self.cpu_unit, cards];
        // A byte or a thousandth of a CPU is not worth containers of two sizes.
        let round_up = |amount: u64| amount.div_ceil(nodes).saturating_mul(nodes);
        let rounded = [
            round_up(memory),
            if self.cpu_unit == 1 { round_up(logged.cpu) } else { total[1] },
            cards,
        ];
        let among = |machines: &[Vec<Alike>]| {
            let alike = split(rounded, logged.nodes, machines).filter(|sizes| sizes.len() == 1);
            alike.or_else(|| split(total, logged.nodes, machines))
        };
        let left = |taken: &[Alike]| {
            hardware.sizes.iter().map(|machine| without(machine, taken)).collect::<Vec<_>>()
        };
        let sizes =
            taken.as_ref().and_then(|taken| among(&left(taken))).or_else(|| among(&hardware.sizes));
        let sizes = sizes.unwrap_or_else(|| split_evenly(rounded, logged.nodes));
        if let Some(taken) = taken {
            taken.extend(&sizes);
        }
        let parts = sizes.into_iter().map(|([memory, cpu, cards], count)| {
            part(Resource::new(memory, cpu * self.cpu_unit), cards.try_into().unwrap_or(u32::MAX))
                .with_gang_apart(count)
        });
        request_of(id, parts)
    }
}

fn request_of(id: JobId, parts: impl IntoIterator<Item = Part>) -> Request {
    let mut parts = parts.into_iter();
    let first = parts.next().expect("a job has a component, and that a node");
    parts.fold(Request::from_part(id, first), Request::with_part)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
