//! The limits of associations and QOS on what runs at once, as counters of the cluster.

use hashbrown::HashMap;

use super::{Kind, Qos, Slurm, Tres};
use crate::cluster::Cluster;
use crate::request::{Charge, CounterKey};

pub(crate) type Limits = Tres<Option<u64>>;

/// Whose running jobs are added up.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Scope {
    Association(usize),
    Qos(String),
    QosUser(String, String),
    QosAccount(String, String),
}

/// The counters that have been opened, by their scope, kind and capacity.
#[derive(Debug, Clone, Default)]
pub(super) struct SiteCounters(HashMap<(Scope, Kind, u64), CounterKey>);

/// One limit that some jobs count towards.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit {
    counter: CounterKey,
    kind: Kind,
    capacity: u64,
    /// False if a limit of the same kind that is set elsewhere takes its place for these jobs.
    is_binding: bool,
}

impl Limit {
    /// A job that passes a limit on its own did run, so the limit was not the same then. It fills the counter, and so may
    /// run alone.
    pub(super) fn charge(self, job: &Tres<u64>) -> Charge {
        Charge {
            counter: self.counter,
            amount: job[self.kind].min(self.capacity),
            is_binding: self.is_binding,
        }
    }
}

impl SiteCounters {
    /// The limits that the jobs of this association, QOS and partition count towards. Where two set the same limit, the
    /// partition's QOS goes before the job's, and that before the associations.
    pub(super) fn limits(
        &mut self,
        slurm: &Slurm,
        association: usize,
        qos: &str,
        partition: &str,
        cluster: &mut Cluster,
    ) -> Vec<Limit> {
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
        let (mut found, mut set) = (Vec::new(), [Limits::default(); 3]);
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
                found.extend(self.open(&scope, &name, &[(limits, set)], cluster));
                *set = set.zip(*limits, Option::or);
            }
        }
        let [group_set, per_user_set, _] = &set;
        for id in std::iter::successors(Some(association), |&id| slurm.associations[id].parent) {
            let above = &slurm.associations[id];
            let user =
                above.user.as_ref().map(|user| format!("user {user:?} in ")).unwrap_or_default();
            let (name, limits) = (
                format!("{user}account {:?}", above.account),
                [(&above.group, group_set), (&above.own, per_user_set)],
            );
            found.extend(self.open(&Scope::Association(id), &name, &limits, cluster));
        }
        found
    }

    /// The limits of one scope, kind by kind and the lowest first. Each of `limits` comes with those that are set elsewhere
    /// and take its place.
    fn open(
        &mut self,
        scope: &Scope,
        name: &str,
        limits: &[(&Limits, &Limits)],
        cluster: &mut Cluster,
    ) -> Vec<Limit> {
        let mut opened = Vec::new();
        for kind in Kind::ALL {
            for (limits, elsewhere) in limits {
                let Some(limit) = limits[kind] else { continue };
                // Under a limit of zero too, a job may run alone.
                let (capacity, unit) = (limit.max(1), if kind == Kind::Memory { "M" } else { "" });
                let open = || {
                    cluster.open_counter(
                        format!("{name} may run {}={limit}{unit} at once", kind.name()),
                        capacity,
                    )
                };
                let counter = *self.0.entry((scope.clone(), kind, limit)).or_insert_with(open);
                opened.push(Limit {
                    counter,
                    kind,
                    capacity,
                    is_binding: elsewhere[kind].is_none(),
                });
            }
        }
        opened.sort_by_key(|limit| (limit.kind as usize, limit.capacity, !limit.is_binding));
        opened.dedup_by_key(|limit| limit.counter);
        opened
    }
}
