//! The limits of associations and QOS on what runs at once, as counters of the cluster.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::Time;

use super::{Kind, Qos, Slurm};
use crate::cluster::Cluster;
use crate::request::{Charge, CounterKey, JobId};
use crate::sim::Job;

/// A limit as the site has set it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Bound {
    pub(crate) kind: Kind,
    /// Whether it bounds the amount times the minutes that running jobs have left, as `GrpTRESRunMins` does.
    pub(crate) counts_minutes: bool,
    pub(crate) most: u64,
}

/// Whose running jobs are added up.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Scope {
    Association(usize),
    Qos(String),
    QosUser(String, String),
    QosAccount(String, String),
}

/// The limits of one scope.
pub(super) struct Scoped {
    scope: Scope,
    /// The scope in words.
    pub(super) name: String,
    /// Each with whether it binds, which it does not if one of the same kind that is set elsewhere takes its place.
    pub(super) bounds: Vec<(Bound, bool)>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct SiteCounters {
    opened: HashMap<(Scope, Bound), CounterKey>,
    /// The limits on minutes that running jobs count towards. A charge stays as it is while its job runs, so the counter grows instead
    /// by what the job has worked off.
    minutes: BTreeMap<CounterKey, Minutes>,
}

/// The amounts are in seconds.
#[derive(Debug, Clone)]
struct Minutes {
    capacity: u64,
    worked_off: u64,
    jobs: HashMap<JobId, Running>,
}

#[derive(Debug, Clone, Copy)]
struct Running {
    start: Time,
    work: Work,
    worked_off: u64,
}

/// What a job charges to a limit on minutes, and over how many seconds it works that off.
#[derive(Debug, Clone, Copy)]
pub(super) struct Work {
    counter: CounterKey,
    capacity: u64,
    amount: u64,
    seconds: u64,
}

/// One limit that some jobs count towards.
#[derive(Debug, Clone)]
pub(super) struct Limit {
    counter: CounterKey,
    bound: Bound,
    /// False if a limit of the same kind that is set elsewhere takes its place for these jobs.
    is_binding: bool,
}

impl Bound {
    /// Under a limit of zero too, a job may run alone.
    fn capacity(&self) -> u64 {
        self.most.saturating_mul(if self.counts_minutes { 60 } else { 1 }).max(1)
    }

    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "Slurm cuts it too"
    )]
    fn amount(&self, job: &Job, usage_factor: f64) -> u64 {
        let seconds = (job.request().time_limit().as_millis() / 1000) as f64 * usage_factor;
        self.kind.of(job).saturating_mul(if self.counts_minutes { seconds as u64 } else { 1 })
    }

    /// Whether `job` is above it on its own.
    pub(super) fn is_passed_by(&self, job: &Job, usage_factor: f64) -> bool {
        let most = if self.most == 0 { 0 } else { self.capacity() };
        self.kind.binds(job) && self.amount(job, usage_factor) > most
    }

    /// `name` is that of its scope.
    pub(super) fn words(&self, name: &str) -> String {
        let Self { kind, counts_minutes, most } = self;
        let unit = if *kind == Kind::Memory { "M" } else { "" };
        if *counts_minutes {
            format!("{name} may have {kind}={most}{unit} times minutes left to run")
        } else {
            format!("{name} may run {kind}={most}{unit} at once")
        }
    }

    fn measures_as(&self, other: &Self) -> bool {
        (&self.kind, self.counts_minutes) == (&other.kind, other.counts_minutes)
    }
}

impl Limit {
    /// `None` if the job has none of the kind. A job that passes a limit on its own did run, so the limit was not the same then. It
    /// fills the counter, and so may run alone.
    pub(super) fn charge(&self, job: &Job, usage_factor: f64) -> Option<(Charge, Option<Work>)> {
        let Self { counter, ref bound, is_binding } = *self;
        let (seconds, capacity) = (job.request().time_limit().as_millis() / 1000, bound.capacity());
        let amount = Some(bound.amount(job, usage_factor).min(capacity)).filter(|&all| all > 0)?;
        let work = bound.counts_minutes.then_some(Work { counter, capacity, amount, seconds });
        Some((Charge { counter, amount, is_binding: is_binding && bound.kind.binds(job) }, work))
    }
}

impl Slurm {
    /// The QOS whose limits apply to a job of this QOS and partition. Where two set the same limit, the first counts.
    pub(super) fn limiting_qos(&self, qos: &str, partition: &str) -> Vec<(&String, &Qos)> {
        let of_partition = self.partitions.get(partition).map_or("", |partition| &partition.qos);
        let mut all: Vec<_> = [of_partition, qos]
            .into_iter()
            .filter_map(|name| self.qos.get_key_value(name))
            .collect();
        all.dedup_by_key(|(name, _)| *name);
        if all.last().is_some_and(|(_, qos)| qos.overrides_partition) {
            all.reverse();
        }
        all
    }

    /// The scopes that the jobs of this association, QOS and partition count in. A QOS's limit goes before the same of an association.
    pub(super) fn scopes(&self, association: usize, qos: &str, partition: &str) -> Vec<Scoped> {
        let own = &self.associations[association];
        let (user, account) = (own.user.as_deref().unwrap_or_default(), &own.account);
        let beside = |bounds: &[Bound], elsewhere: &[Bound]| -> Vec<_> {
            let binds = |bound: &Bound| !elsewhere.iter().any(|other| other.measures_as(bound));
            bounds.iter().map(|bound| (bound.clone(), binds(bound))).collect()
        };
        let (mut found, mut set) = (Vec::new(), <[Vec<Bound>; 3]>::default());
        for (name, Qos { group, per_user, per_account, .. }) in self.limiting_qos(qos, partition) {
            let scopes = [
                (Scope::Qos(name.clone()), group, format!("QOS {name:?}")),
                (
                    Scope::QosUser(name.clone(), user.into()),
                    per_user,
                    format!("user {user:?} in QOS {name:?}"),
                ),
                (
                    Scope::QosAccount(name.clone(), account.clone()),
                    per_account,
                    format!("account {account:?} in QOS {name:?}"),
                ),
            ];
            for ((scope, bounds, name), set) in scopes.into_iter().zip(&mut set) {
                found.push(Scoped { scope, name, bounds: beside(bounds, set) });
                set.extend_from_slice(bounds);
            }
        }
        let [group_set, per_user_set, _] = &set;
        for id in std::iter::successors(Some(association), |&id| self.associations[id].parent) {
            let above = &self.associations[id];
            let user =
                above.user.as_ref().map(|user| format!("user {user:?} in ")).unwrap_or_default();
            found.push(Scoped {
                scope: Scope::Association(id),
                name: format!("{user}account {:?}", above.account),
                bounds: [beside(&above.group, group_set), beside(&above.own, per_user_set)]
                    .concat(),
            });
        }
        found
    }
}

impl SiteCounters {
    /// The limits that the jobs of this association, QOS and partition count towards.
    pub(super) fn limits(
        &mut self,
        slurm: &Slurm,
        association: usize,
        qos: &str,
        partition: &str,
        cluster: &mut Cluster,
    ) -> Vec<Limit> {
        let scopes = slurm.scopes(association, qos, partition).into_iter();
        scopes.flat_map(|scope| self.open(scope, cluster)).collect()
    }

    pub(super) fn begin(&mut self, job: JobId, work: Work, start: Time) {
        let unused = || Minutes { capacity: work.capacity, worked_off: 0, jobs: HashMap::new() };
        let minutes = self.minutes.entry(work.counter).or_insert_with(unused);
        minutes.jobs.insert(job, Running { start, work, worked_off: 0 });
    }

    pub(super) fn end(&mut self, job: JobId, work: Work, cluster: &mut Cluster) {
        let Some(minutes) = self.minutes.get_mut(&work.counter) else { return };
        minutes.worked_off -= minutes.jobs.remove(&job).map_or(0, |job| job.worked_off);
        cluster.resize_counter(work.counter, minutes.capacity.saturating_add(minutes.worked_off));
        if minutes.jobs.is_empty() {
            self.minutes.remove(&work.counter);
        }
    }

    /// Takes off the limits on minutes what has been worked by `time`. Slurm does so whenever it calculates priorities.
    pub(super) fn work_off(&mut self, time: Time, cluster: &mut Cluster) {
        for (&counter, minutes) in &mut self.minutes {
            for Running { start, work, worked_off } in minutes.jobs.values_mut() {
                let ran = time.saturating_since(*start).as_millis() / 1000;
                let share =
                    u128::from(work.amount) * u128::from(ran) / u128::from(work.seconds.max(1));
                *worked_off = share.try_into().map_or(work.amount, |share| work.amount.min(share));
            }
            minutes.worked_off =
                minutes.jobs.values().map(|job| job.worked_off).fold(0, u64::saturating_add);
            cluster.resize_counter(counter, minutes.capacity.saturating_add(minutes.worked_off));
        }
    }

    /// The limits of one scope, kind by kind and the lowest first.
    fn open(
        &mut self,
        Scoped { scope, name, bounds }: Scoped,
        cluster: &mut Cluster,
    ) -> Vec<Limit> {
        let limit = |(bound, is_binding): (Bound, bool)| {
            let counts_nodes = bound.kind == Kind::Node && !bound.counts_minutes;
            let open = || cluster.open_counter(bound.words(&name), bound.capacity(), counts_nodes);
            let counter = *self.opened.entry((scope.clone(), bound.clone())).or_insert_with(open);
            Limit { counter, bound, is_binding }
        };
        let mut opened: Vec<_> = bounds.into_iter().map(limit).collect();
        opened.sort_by(|one, other| {
            (&one.bound, other.is_binding).cmp(&(&other.bound, one.is_binding))
        });
        opened.dedup_by_key(|limit| limit.counter);
        opened
    }
}
