//! Plays a comparison again in other ways, to give each of its changes a range.

use hashbrown::HashSet;
use rayon::prelude::*;

use super::play::{Player, Variation};
use super::question::Question;
use super::range::{self, Range, Ranges};
use super::run::Run;
use super::scenario::Scenario;

/// The mean wait and its 90th percentile, in seconds.
type Figures = [f64; 2];

/// A model whose waits are over so many times the record's widens a range no further.
const MOST_FIT: f64 = 2.0;

/// A baseline, and its figures under each variation.
pub(crate) struct Repeats<'a> {
    player: Player<'a>,
    scenario: &'a Scenario<'a>,
    baseline: &'a Run,
    /// The model's figures over the record's, if there is one of all its jobs.
    fit: Option<Figures>,
    /// Those that move run times come first.
    varied: Vec<(Variation<'a>, Figures)>,
}

impl<'a> Repeats<'a> {
    /// `judged` is the run that is compared with the record.
    pub(crate) fn new(
        player: Player<'a>,
        scenario: &'a Scenario<'a>,
        baseline: &'a Run,
        judged: &Run,
    ) -> Self {
        let recorded = judged.recorded().filter(|waits| waits.jobs == judged.waits.jobs);
        let fit = recorded.map(|waits| {
            [judged.waits.mean_wait_s / waits.mean_s, judged.waits.p90_wait_s / waits.p90_s]
                .map(|ratio| ratio.clamp(0.0, MOST_FIT))
        });
        let own = Variation::default();
        let moved = (1..=player.question.repeats).map(|repeat| Variation { repeat, ..own });
        let unheld = player.inferred.has_holds().then_some(Variation { drops_holds: true, ..own });
        // What is inferred may stand in for the very rule that is changed.
        let Question { baseline: before, what_ifs, .. } = player.question;
        let changes_rules = what_ifs
            .iter()
            .any(|one| one.settings.is_some() || one.has_tenants != before.has_tenants);
        let plain = (changes_rules && !player.inferred.is_empty())
            .then_some(Variation { is_plain: true, ..own });
        let variations: Vec<_> = moved.chain(unheld).chain(plain).collect();
        let varied = variations.into_par_iter().map(|one| (one, figures(player, scenario, one)));
        Self { player, scenario, baseline, fit, varied: varied.collect() }
    }

    /// Gives `run`, which is of `scenario`, its ranges and the number of jobs that it drops.
    pub(crate) fn compare(&self, scenario: &Scenario<'_>, run: &mut Run) {
        let Self { player, baseline, .. } = *self;
        let already: HashSet<_> = baseline.refused.iter().collect();
        let dropped: HashSet<_> =
            run.refused.iter().filter(|job| !already.contains(job)).copied().collect();
        let [before, after] =
            [baseline, run].map(|run| [run.waits.mean_wait_s, run.waits.p90_wait_s]);
        let replayed = self.varied.par_iter().map(|&(variation, before)| {
            let is_same = scenario.change == self.scenario.change;
            [before, if is_same { before } else { figures(player, scenario, variation) }]
        });
        let mut pairs = vec![[before, after]];
        pairs.par_extend(replayed);
        if !dropped.is_empty() {
            // Others wait less for the mere lack of these jobs, which is no gain.
            let without = Variation { left_out: Some(&dropped), ..Variation::default() };
            pairs.push([figures(player, self.scenario, without), after]);
        }
        let [mean_wait, p90_wait] = [0, 1].map(|figure| {
            let changes: Vec<_> = pairs
                .iter()
                .map(|[before, after]| range::change(before[figure], after[figure]))
                .collect();
            let (samples, doubts) = changes.split_at(1 + player.question.repeats as usize);
            // The change may save as many seconds on the real machine, and those are another share of its waits.
            let of_record =
                self.fit.map(|fit| changes[0] * fit[figure]).filter(|change| change.is_finite());
            Range::new(samples, doubts.iter().copied().chain(of_record))
        });
        // Which jobs are preempted is much a matter of chance, so only their number counts.
        run.jobs_dropped = Some(dropped.len() + run.cancelled.saturating_sub(baseline.cancelled));
        run.change_range = Some(Ranges { mean_wait, p90_wait });
    }
}

fn figures(player: Player<'_>, scenario: &Scenario<'_>, variation: Variation<'_>) -> Figures {
    let waits = player.waits(scenario, variation);
    [waits.mean_secs(), waits.p90().as_secs_f64()]
}
