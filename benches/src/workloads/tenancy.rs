//! Whose the jobs of a mix are, and what each of those tenants may hold.

use std::fmt::Write;

use anyhow::Result;

use super::Size;
use super::mixed::CARDS;
use super::random::Random;
use super::tables::Job;

/// The tenants of a mix. Their rights are equal, and their demand is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenancy {
    /// Ten teams are each guaranteed a tenth of the cards, and reclaim it.
    Reclaim,
    /// The same ten teams also preempt by priority, of which there are three.
    Preempt,
    /// There is a team for every two nodes, which is guaranteed 16 cards and reclaims them.
    ManyGuarantees,
    /// There is a tenant of one user for every 20 jobs, which may hold 16 cards and run 4 jobs.
    UserLimits,
    /// Ten teams of 20 users may each hold an eighth of the cards.
    TeamLimits,
}

impl Tenancy {
    /// Gives a job a team and a user, and a priority if those preempt.
    pub(super) fn assign(self, job: &mut Job, size: Size, random: &mut Random) {
        let users = match self {
            Self::Reclaim | Self::Preempt | Self::ManyGuarantees => 3,
            Self::UserLimits => 1,
            Self::TeamLimits => 20,
        };
        let team = random.skewed_below(self.teams(size));
        job.team = Some(team);
        job.user = Some(team * users + random.within(0..=users - 1));
        job.priority = (self == Self::Preempt).then(|| random.one_of(&[0, 1, 1, 2, 2, 2]));
    }

    /// The file for `--tenants`.
    pub(super) fn toml(self, size: Size) -> Result<String> {
        let (teams, cards) = (self.teams(size), size.nodes * CARDS);
        let guarantee = format!("guarantee.gpu = {}", cards / teams);
        let (settings, rights) = match self {
            Self::Reclaim | Self::ManyGuarantees => {
                ("half_life = '1d'\npreempt = ['reclaim']\n", guarantee)
            }
            Self::Preempt => ("half_life = '1d'\npreempt = ['reclaim', 'priority']\n", guarantee),
            Self::UserLimits => ("", "limit.gpu = 16\nmax_jobs = 4".into()),
            Self::TeamLimits => ("", format!("limit.gpu = {}", cards / 8)),
        };
        let mut text = settings.to_owned();
        for team in 0..teams {
            writeln!(text, "[[tenant]]\nname = 't{team}'\n{rights}")?;
        }
        Ok(text)
    }

    fn teams(self, size: Size) -> u32 {
        match self {
            Self::Reclaim | Self::Preempt | Self::TeamLimits => 10,
            Self::ManyGuarantees => size.nodes / 2,
            Self::UserLimits => size.jobs / 20,
        }
    }
}
