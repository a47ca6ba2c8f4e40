//! What a pod's containers ask for together.

use super::amounts::Amounts;
use super::pod_json::{Container, PodObject, PodSpec};

/// One request of the claim by which a DRA driver serves an extended resource.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExtendedRequest {
    pub(crate) name: String,
    pub(crate) count: u64,
    /// The containers that get its devices.
    pub(crate) containers: Vec<String>,
}

/// What the pod takes of a node, its place among the node's `pods` included.
pub(super) fn effective(pod: &PodObject) -> Amounts {
    let PodObject { spec, status, .. } = pod;
    let resize = status.condition("PodResizePending");
    let is_infeasible = resize.is_some_and(|resize| resize.reason == "Infeasible");
    // A resize in progress holds the most of what is asked, allocated and in force, each summed over the pod. One that
    // can never be had is not counted.
    let none = Amounts::default();
    let asked = |amounts| if is_infeasible { &none } else { amounts };
    let actual = |container: &Container| {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        statuses.find(|actual| actual.name == container.name)
    };
    let allocated = |container| {
        actual(container)
            .and_then(|one| one.allocated_resources.given())
            .unwrap_or(asked(&container.resources.requests))
    };
    let in_force = |container| {
        actual(container)
            .and_then(|one| one.resources.requests.given())
            .unwrap_or_else(|| allocated(container))
    };

    let mut whole = sum(spec, |container| asked(&container.resources.requests));
    if !status.container_statuses.is_empty() || !status.init_container_statuses.is_empty() {
        whole = whole.max(&sum(spec, allocated)).max(&sum(spec, in_force));
    }
    // The pod's own status includes its overhead.
    let of_pod = status
        .allocated_resources
        .clone()
        .max(&status.resources.requests)
        .merge(&spec.overhead, u64::saturating_sub);
    for (name, &amount) in &spec.resources.requests.0 {
        let actual = of_pod.0.get(name).copied().filter(|&actual| actual > 0);
        whole.0.insert(
            name.clone(),
            actual.map_or(amount, |actual| if is_infeasible { actual } else { actual.max(amount) }),
        );
    }
    whole.0.insert("pods".to_owned(), 1);
    whole.plus(&spec.overhead)
}

/// The most that a pod's containers need at once.
fn sum<'a>(spec: &'a PodSpec, requests: impl Fn(&'a Container) -> &'a Amounts) -> Amounts {
    let (mut sidecars, mut starting) = (Amounts::default(), Amounts::default());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            sidecars = sidecars.plus(requests(container));
        } else {
            starting = starting.max(&sidecars.clone().plus(requests(container)));
        }
    }
    spec.containers.iter().fold(sidecars, |sum, one| sum.plus(requests(one))).max(&starting)
}

/// Divides a pod's amount of `resource` among requests. Each container that lasts has its own. An init container borrows those of the
/// containers that start after it, and what it needs beyond them is a request that all init containers share.
pub(super) fn extended(spec: &PodSpec, resource: &str) -> Vec<ExtendedRequest> {
    let all = spec.init_containers.iter().chain(&spec.containers).enumerate();
    let asking = all.filter_map(|(index, container)| {
        let count = container.resources.requests.get(resource);
        (count > 0).then_some((index, container, count))
    });
    let (lasting, starting): (Vec<_>, Vec<_>) = asking.partition(|(index, container, _)| {
        *index >= spec.init_containers.len() || container.is_sidecar()
    });
    let own = |&(index, container, count): &(usize, &Container, u64)| ExtendedRequest {
        name: format!("container-{index}-request-0"),
        count,
        containers: vec![container.name.clone()],
    };
    let mut requests: Vec<_> = lasting.iter().map(own).collect();
    let mut shared =
        ExtendedRequest { name: "init-containers".to_owned(), count: 0, containers: Vec::new() };
    for (index, container, mut lacking) in starting {
        for (request, (later, ..)) in requests.iter_mut().zip(&lasting) {
            if *later > index && lacking > 0 {
                request.containers.push(container.name.clone());
                lacking = lacking.saturating_sub(request.count);
            }
        }
        if lacking > 0 {
            shared.containers.push(container.name.clone());
            shared.count = shared.count.max(lacking);
        }
    }
    requests.extend((shared.count > 0).then_some(shared));
    requests
}
