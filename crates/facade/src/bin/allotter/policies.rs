//! The policies that flags can name.

use allotter::Placement;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum PlacementName {
    /// The first node that fits.
    FirstFit,
    /// The node left with the least CPU and GPU.
    BestFit,
    /// The node left with the most.
    Spread,
}

impl PlacementName {
    pub(crate) fn build(self) -> Placement {
        match self {
            Self::FirstFit => Placement::first_fit(),
            Self::BestFit => Placement::best_fit(),
            Self::Spread => Placement::spread(),
        }
    }
}
