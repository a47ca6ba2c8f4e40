//! Random trees of tenants.

use allotter::tenants::{Tenant, Tenants};
use allotter::{GPU, Kind};
use proptest::prelude::*;
use proptest::sample::select;

use crate::world::{TEAMS, span};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Team {
    /// An earlier team.
    pub(super) parent: Option<usize>,
    pub(super) weight: u32,
    /// With its children's.
    pub(super) guarantee: u64,
    pub(super) cpus: Option<u64>,
    pub(super) slots: Option<u64>,
    pub(super) jobs: Option<u64>,
}

#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each rule is on or off by itself")]
pub(crate) struct Org {
    /// The last is not listed.
    pub(super) teams: Vec<Team>,
    /// Slots of cards and then CPUs that are guaranteed for each CPU of a team's `guarantee`.
    pub(super) unit: (u64, u64),
    pub(super) has_half_life: bool,
    pub(super) reclaims: bool,
    pub(super) preempts_by_priority: bool,
    pub(super) preempts_globally: bool,
}

pub(crate) fn org() -> impl Strategy<Value = Org> {
    let limits = (
        prop::option::weighted(0.25, 0..8_u64),
        prop::option::weighted(0.15, select(&[500, 1000, 2000_u64])),
        prop::option::weighted(0.15, 1..4_u64),
    );
    let team = (prop::option::of(0..TEAMS), 1..4_u32, select(&[0, 0, 2, 4, 7_u64]), limits)
        .prop_map(|(parent, weight, guarantee, (cpus, slots, jobs))| Team {
            parent,
            weight,
            guarantee,
            cpus,
            slots,
            jobs,
        });
    (prop::collection::vec(team, TEAMS), any::<[bool; 3]>(), prop::bool::weighted(0.2)).prop_map(
        |(mut teams, [has_half_life, reclaims, preempts_by_priority], preempts_globally)| {
            for index in (0..TEAMS).rev() {
                let team = &mut teams[index];
                team.parent = team.parent.and_then(|parent| parent.checked_rem(index));
                team.cpus = team.cpus.map(|spare| team.guarantee + spare);
                if let Team { parent: Some(parent), guarantee, .. } = *team {
                    teams[parent].guarantee += guarantee;
                }
            }
            teams.push(Team {
                parent: None,
                weight: 1,
                guarantee: 0,
                cpus: None,
                slots: None,
                jobs: None,
            });
            Org {
                teams,
                unit: (0, 1),
                has_half_life,
                reclaims,
                preempts_by_priority,
                preempts_globally,
            }
        },
    )
}

impl Team {
    pub(super) fn has_limits(&self) -> bool {
        self.cpus.or(self.slots).or(self.jobs).is_some()
    }
}

impl Org {
    pub(crate) fn tenants(&self) -> Tenants {
        let listed = self.teams[..TEAMS].iter().enumerate().map(|(name, team)| {
            let mut tenant = Tenant::new(name.to_string())
                .with_weight(team.weight)
                .with_guarantee(GPU, team.guarantee * self.unit.0)
                .with_guarantee(Kind::CPU, team.guarantee * self.unit.1 * 1000);
            if let Some(parent) = team.parent {
                tenant = tenant.with_parent(parent.to_string());
            }
            if let Some(cpus) = team.cpus {
                tenant = tenant.with_limit(Kind::CPU, cpus * 1000);
            }
            if let Some(slots) = team.slots {
                tenant = tenant.with_limit(GPU, slots + team.guarantee * self.unit.0);
            }
            if let Some(jobs) = team.jobs {
                tenant = tenant.with_max_jobs(jobs);
            }
            tenant
        });
        let mut tenants =
            Tenants::new(listed).unwrap().with_half_life(span(4 * usize::from(self.has_half_life)));
        if self.reclaims {
            tenants = tenants.with_reclaim();
        }
        if self.preempts_by_priority {
            tenants = tenants.with_priority_preemption();
        }
        if self.preempts_globally {
            tenants = tenants.with_global_priority_preemption();
        }
        tenants
    }

    /// `team` and its ancestors.
    pub(super) fn path(&self, team: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(team), |&team| self.teams[team].parent)
    }

    pub(super) fn is_under(&self, team: usize, ancestor: usize) -> bool {
        self.path(team).any(|team| team == ancestor)
    }

    pub(super) fn without_limits(mut self) -> Self {
        for team in &mut self.teams {
            (team.cpus, team.slots, team.jobs) = (None, None, None);
        }
        self
    }

    pub(crate) fn without_preemption(self) -> Self {
        Self { reclaims: false, preempts_by_priority: false, preempts_globally: false, ..self }
    }
}
