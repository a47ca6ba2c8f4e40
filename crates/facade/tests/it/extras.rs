//! What a job of a script may ask beyond its [`Task`]: a selector, counters, another alternative, tasks, nodes to itself, and conditions.

use allotter::queue::Conditions;
use allotter::request::{Selector, Sharing};
use allotter::{Cluster, JobId, Request};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::scheduler::pick;
use crate::world::{Host, Task, span, task};

pub(crate) const COUNTERS: [&str; 2] = ["solver", "array"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Extras {
    selector: Option<&'static str>,
    charges: [u64; 2],
    alternative: Option<Task>,
    tasks: Option<u32>,
    sharing: Sharing,
    is_held: bool,
    delay: usize,
    /// Each with whether it must succeed.
    after: Vec<(Index, bool)>,
}

pub(crate) fn extras() -> impl Strategy<Value = Extras> {
    let sometimes = prop::option::weighted;
    let needs = (
        sometimes(0.25, select(&["p0", "!p0", "p1&!m0", "m1|wide", "p0|m0&wide"])),
        [select(&[0, 0, 0, 1, 1, 2, 3]), select(&[0, 0, 0, 0, 1, 1, 1])],
        prop::option::weighted(0.2, task()),
        prop::option::weighted(0.2, 2..7_u32),
        prop_oneof![8 => Just(Sharing::Anyone), 1 => Just(Sharing::SameUser), 1 => Just(Sharing::Nobody), 1 => Just(Sharing::Alike)],
    );
    let after = prop_oneof![3 => Just(Vec::new()), 1 => prop::collection::vec(any::<(Index, bool)>(), 1..3)];
    (needs, prop::bool::weighted(0.05), select(&[0, 0, 0, 0, 0, 0, 0, 2, 5]), after).prop_map(
        |((selector, charges, alternative, tasks, sharing), is_held, delay, after)| Extras {
            selector,
            charges,
            alternative,
            tasks,
            sharing,
            is_held,
            delay,
            after,
        },
    )
}

impl Extras {
    pub(crate) fn add_to(
        &self,
        mut request: Request,
        hosts: &[Host],
        cluster: &Cluster,
    ) -> Request {
        if let Some(tasks) = self.tasks {
            request = request.with_tasks(tasks);
        }
        if let Some(selector) = self.selector {
            request = request.with_selector(selector.parse::<Selector>().unwrap());
        }
        if let Some(other) = self.alternative {
            request = request.or(other.request(0, hosts, &[]));
        }
        for (name, amount) in COUNTERS.into_iter().zip(self.charges) {
            if let Some(counter) = cluster.counter(name) {
                request = request.with_charge(counter.id, amount);
            }
        }
        request.with_sharing(self.sharing)
    }

    /// It waits for some of the `known` jobs.
    pub(crate) fn conditions(&self, known: &[JobId], cluster: &Cluster) -> Conditions {
        let mut conditions = Conditions::new().not_before(cluster.now() + span(self.delay));
        for &(index, must_succeed) in &self.after {
            if let Some(&job) = pick(index, known.iter()) {
                conditions = if must_succeed {
                    conditions.after_success(job)
                } else {
                    conditions.after(job)
                };
            }
        }
        if self.is_held { conditions.held() } else { conditions }
    }
}
