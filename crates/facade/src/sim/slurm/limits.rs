//! The limits of associations and QOS on what runs at once.

use hashbrown::HashMap;

use super::{Kind, Qos, Slurm, Tres};
use crate::request::JobId;

pub(crate) type Limits = Tres<Option<u64>>;

/// Whose running jobs are added up.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Scope {
    Association(usize),
    Qos(String),
    QosUser(String, String),
    QosAccount(String, String),
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    numbers: HashMap<Scope, usize>,
    counters: Vec<Counter>,
}

#[derive(Debug)]
struct Counter {
    /// Such as `account "physics"`.
    name: String,
    used: Tres<u64>,
    /// The jobs that it was last found to hold back.
    held: Vec<JobId>,
}

/// A counter that a job adds to, and the limits there that bind it.
pub(super) type Charge = (usize, Limits);

/// The first limit that a job would pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Excess {
    counter: usize,
    kind: Kind,
    limit: u64,
}

impl Counters {
    /// For the jobs of this association, QOS and partition. Where two set the same limit, the partition's QOS goes
    /// before the job's, and that before the associations.
    pub(super) fn charges(
        &mut self,
        slurm: &Slurm,
        association: usize,
        qos: &str,
        partition: &str,
    ) -> Vec<Charge> {
        let own = &slurm.associations[association];
        let (user, account) = (own.user.as_deref().unwrap_or_default(), &own.account);
        let of_partition = slurm.partitions.get(partition).map_or("", |partition| &partition.qos);
        let mut all: Vec<_> = [of_partition, qos]
            .into_iter()
            .filter_map(|name| slurm.qos.get_key_value(name))
            .collect();
        all.dedup_by_key(|(name, _)| *name);
        if all.last().is_some_and(|(_, qos)| qos.overrides_partition) {
            all.reverse();
        }
        let (mut charges, mut set) = (Vec::new(), [Limits::default(); 3]);
        for (name, Qos { group, per_user, per_account, .. }) in all {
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
            for ((scope, limits, name), set) in scopes.into_iter().zip(&mut set) {
                if *limits != Limits::default() {
                    charges.push((self.number(scope, name), without(limits, set)));
                    *set = set.zip(*limits, Option::or);
                }
            }
        }
        let [group_set, per_user_set, _] = &set;
        for id in std::iter::successors(Some(association), |&id| slurm.associations[id].parent) {
            let above = &slurm.associations[id];
            if [above.group, above.own] == [Limits::default(); 2] {
                continue;
            }
            let (group, own) =
                (without(&above.group, group_set), without(&above.own, per_user_set));
            let limits = group.zip(own, |group, own| group.into_iter().chain(own).min());
            let user =
                above.user.as_ref().map(|user| format!("user {user:?} in ")).unwrap_or_default();
            charges.push((
                self.number(Scope::Association(id), format!("{user}account {:?}", above.account)),
                limits,
            ));
        }
        charges
    }

    /// A job that passes a limit on its own did run, so the limit was not the same then. It may run alone.
    pub(super) fn excess(&self, charges: &[Charge], job: &Tres<u64>) -> Option<Excess> {
        charges.iter().find_map(|&(counter, ref limits)| {
            let used = &self.counters[counter].used;
            Kind::ALL.into_iter().find_map(|kind| {
                let limit = limits[kind].filter(|_| used[kind] > 0 && job[kind] > 0)?;
                (used[kind].saturating_add(job[kind]) > limit).then_some(Excess {
                    counter,
                    kind,
                    limit,
                })
            })
        })
    }

    pub(super) fn describe(&self, Excess { counter, kind, limit }: Excess) -> String {
        let unit = if kind == Kind::Memory { "M" } else { "" };
        format!("{} may run {}={limit}{unit} at once", self.counters[counter].name, kind.name())
    }

    pub(super) fn hold(&mut self, job: JobId, excess: Excess) {
        self.counters[excess.counter].held.push(job);
    }

    pub(super) fn start(&mut self, charges: &[Charge], job: &Tres<u64>) {
        for &(counter, _) in charges {
            let used = &mut self.counters[counter].used;
            *used = used.zip(*job, u64::saturating_add);
        }
    }

    /// Returns the jobs that may no longer be held back.
    pub(super) fn end(&mut self, charges: &[Charge], job: &Tres<u64>) -> Vec<JobId> {
        let mut freed = Vec::new();
        for &(counter, _) in charges {
            let Counter { used, held, .. } = &mut self.counters[counter];
            *used = used.zip(*job, u64::saturating_sub);
            freed.append(held);
        }
        freed
    }

    fn number(&mut self, scope: Scope, name: String) -> usize {
        *self.numbers.entry(scope).or_insert_with(|| {
            self.counters.push(Counter { name, used: Tres::default(), held: Vec::new() });
            self.counters.len() - 1
        })
    }
}

/// The `limits` of the kinds that are not `set` elsewhere.
fn without(limits: &Limits, set: &Limits) -> Limits {
    limits.zip(*set, |limit, set| limit.filter(|_| set.is_none()))
}
