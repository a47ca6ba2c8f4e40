//! Who may preempt whom at a site, by QOS or by partition.

use resource_types::Span;

use super::Slurm;

/// A QOS preempts no more levels of others than this, which bounds the search of a list that runs in a circle.
const MOST_LEVELS: u8 = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Preemption {
    /// `None` if nobody is preempted.
    pub(crate) by: Option<PreemptBy>,
    /// For a QOS or partition that has none of its own.
    pub(crate) mode: Mode,
    /// `JobRequeue`: whether a job that does not say may run again.
    pub(crate) requeues: bool,
    /// For how long a job that has been requeued may not start.
    pub(crate) requeue_delay: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreemptBy {
    Qos,
    Partition,
}

/// What becomes of a victim.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Off,
    Cancel,
    Requeue,
}

/// How the jobs of one QOS or partition are preempted.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct AsVictim {
    /// `None` for the site's.
    pub(crate) mode: Option<Mode>,
    pub(crate) grace: Span,
}

/// What the jobs of one QOS and partition may do, and suffer.
#[derive(Debug, Clone, Default)]
pub(super) struct Rights {
    /// The [groups](Victim::group) that they may preempt.
    pub(super) over: Vec<usize>,
    /// How many levels of QOS lie below theirs. Slurm tries a job before those that it could preempt.
    pub(super) level: u8,
    /// `None` if nobody may preempt them.
    pub(super) victim: Option<Victim>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Victim {
    /// The position of its QOS or partition among those of the site.
    pub(super) group: usize,
    /// The priority of that QOS, or the tier of that partition. The lowest goes first.
    pub(super) priority: u32,
    pub(super) mode: Mode,
    pub(super) grace: Span,
}

impl Slurm {
    pub(super) fn rights(&self, qos: &str, partition: &str) -> Rights {
        let (own, groups): (_, Vec<_>) = match self.preemption.by {
            None => return Rights::default(),
            Some(PreemptBy::Qos) => (
                qos,
                self.qos.iter().map(|(name, qos)| (name, qos.priority, qos.as_victim)).collect(),
            ),
            Some(PreemptBy::Partition) => {
                let groups = self.partitions.iter();
                (partition, groups.map(|(name, own)| (name, own.tier, own.as_victim)).collect())
            }
        };
        let victims = groups.iter().enumerate().filter_map(|(group, &(name, priority, own))| {
            let mode =
                Some(own.mode.unwrap_or(self.preemption.mode)).filter(|&mode| mode != Mode::Off)?;
            Some((name, Victim { group, priority, mode, grace: own.grace }))
        });
        let over = victims.clone().filter(|(name, _)| self.outranks(own, name));
        let is_outranked = groups.iter().any(|(name, ..)| self.outranks(name, own));
        Rights {
            over: over.map(|(_, victim)| victim.group).collect(),
            level: if self.preemption.by == Some(PreemptBy::Qos) {
                self.levels_below(own)
            } else {
                0
            },
            victim: victims
                .clone()
                .find(|(name, _)| is_outranked && *name == own)
                .map(|(_, victim)| victim),
        }
    }

    /// Whether the QOS or partition called `one` may preempt `other`.
    fn outranks(&self, one: &str, other: &str) -> bool {
        if self.preemption.by == Some(PreemptBy::Qos) {
            return one != other
                && self
                    .qos
                    .get(one)
                    .is_some_and(|qos| qos.preempts.iter().any(|name| name == other));
        }
        let tier = |name| self.partitions.get(name).map(|partition| partition.tier);
        tier(other).is_some() && tier(one) > tier(other)
    }

    fn levels_below(&self, qos: &str) -> u8 {
        let mut names = vec![qos];
        for level in 0..MOST_LEVELS {
            let below =
                names.iter().filter_map(|&name| self.qos.get(name)).flat_map(|qos| &qos.preempts);
            names = below.map(String::as_str).collect();
            names.sort_unstable();
            names.dedup();
            if names.is_empty() {
                return level;
            }
        }
        MOST_LEVELS
    }
}
