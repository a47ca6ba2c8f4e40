//! The policies that flags can name.

use std::fmt;
use std::str::FromStr;

use allotter::queue::Policy;
use allotter::{Cluster, Placement, Queue, Request};

/// Who goes next, and where.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Policies {
    pub(crate) queue: QueueName,
    pub(crate) order: OrderName,
    pub(crate) placement: PlacementName,
}

impl Policies {
    /// Under `slurm`, a simulation puts the site's own in its place.
    pub(crate) fn queue(self) -> Queue {
        let policy = if let QueueName::Policy(policy) = self.queue { policy } else { Policy::Easy };
        match self.order {
            OrderName::Arrival => Queue::new(policy),
            OrderName::ShortFirst => Queue::new(policy).with_short_first(),
        }
    }
}

/// The queue, with its order unless that is the usual one.
impl fmt::Display for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.order != OrderName::Arrival {
            write!(f, "{} ", self.order.name())?;
        }
        f.write_str(self.queue.name())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum OrderName {
    /// By priority, and then by arrival.
    Arrival,
    /// Within a priority, a job that is expected to be shorter may pass those that came a bounded time before it.
    ShortFirst,
}

impl OrderName {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Arrival => "arrival",
            Self::ShortFirst => "short-first",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueName {
    Policy(Policy),
    /// As an exported site is configured.
    Slurm,
}

impl QueueName {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Policy(policy) => policy.name(),
            Self::Slurm => "slurm",
        }
    }
}

impl FromStr for QueueName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("slurm") {
            Ok(Self::Slurm)
        } else {
            text.parse()
                .map(Self::Policy)
                .map_err(|error| format!("{error}; or slurm, for a site's folder"))
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum PlacementName {
    /// The first node that fits.
    FirstFit,
    /// The node left with the least CPU and GPU.
    BestFit,
    /// The node left with the most.
    Spread,
    /// Fragmentation gradient descent, the published baseline.
    Fgd,
    /// The node and GPU that will waste the least.
    Frag,
    /// Slurm's: the tightest run of neighbours, by weight.
    Slurm,
}

impl PlacementName {
    /// `sample` tells `fgd` and `frag` how often each shape of request occurs.
    pub(crate) fn build<'a>(
        self,
        cluster: &'a Cluster,
        sample: impl IntoIterator<Item = &'a Request>,
    ) -> Placement {
        match self {
            Self::FirstFit => Placement::first_fit(),
            Self::BestFit => Placement::best_fit(),
            Self::Slurm => Placement::slurm(),
            Self::Spread => Placement::spread(),
            Self::Fgd => Placement::fgd(cluster.nodes(), sample),
            Self::Frag => Placement::frag(cluster.nodes(), sample),
        }
    }
}
