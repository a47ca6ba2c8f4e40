//! The table of `--by`.

use std::collections::BTreeMap;

use crate::output::table::Table;
use crate::study::{Comparison, Group, Grouping, Study, share};
use crate::text;

/// The other groups share a row.
const MOST_ROWS: usize = 12;

/// What adds up over groups, in one run.
#[derive(Clone, Copy, Default)]
struct Sums {
    jobs: f64,
    waited: f64,
    wait_share: f64,
    cpu_share: f64,
    gpu_share: f64,
    recorded_jobs: f64,
    recorded: f64,
    recorded_share: f64,
}

/// A row for each of the groups with the largest share of the waiting, in any run or in the record.
pub(super) fn table(study: &Study<'_>, comparison: &Comparison, by: Grouping) -> Table {
    let (first, count) = (comparison.first(), comparison.all().count());
    let mut groups = BTreeMap::<_, Vec<Sums>>::new();
    for (index, run) in comparison.all().enumerate() {
        for group in run.groups.iter().flatten() {
            groups
                .entry((group.size, &*group.name))
                .or_insert_with(|| vec![Sums::default(); count])[index] = group.into();
        }
    }
    let mut rows: Vec<_> = groups
        .into_iter()
        .map(|((_, name), runs)| (if name.is_empty() { "(none)" } else { name }.to_owned(), runs))
        .collect();
    if by != Grouping::Size {
        let weight = |runs: &[Sums]| {
            runs.iter().map(|run| run.wait_share).fold(runs[0].recorded_share, f64::max)
        };
        rows.sort_by(|one, other| weight(&other.1).total_cmp(&weight(&one.1)));
        if rows.len() > MOST_ROWS {
            let rest = rows.split_off(MOST_ROWS - 1);
            let sums = (0..count)
                .map(|index| rest.iter().fold(Sums::default(), |sum, row| sum.plus(row.1[index])));
            rows.push((format!("{} others", rest.len()), sums.collect()));
        }
    }

    let (has_gpus, has_record) =
        (comparison.all().any(|run| run.gpu_utilisation > 0.0), first.recorded().is_some());
    let has_change =
        comparison.baseline.is_some() && matches!(&*comparison.runs, [run] if !run.drops_jobs());
    let names = comparison.baseline.iter().map(|_| "baseline".to_owned());
    let labels = comparison.runs.iter().map(|run| {
        if study.question.is_what_if() { study.label(run) } else { "replayed".to_owned() }
    });
    let names: Vec<_> = names.chain(labels).collect();
    // A sweep has too many runs to show each one's share.
    let sharing = if comparison.runs.len() == 1 { count } else { 1 };
    let recorded = || has_record.then(|| "recorded".to_owned());
    let heads = [("", "jobs".to_owned()), ("CPU", "use".to_owned())]
        .into_iter()
        .chain(has_gpus.then(|| ("GPU", "use".to_owned())));
    let shares = names[..sharing].iter().cloned().chain(recorded()).map(|name| ("waiting", name));
    let means =
        names.iter().cloned().chain(has_change.then(|| "change".to_owned())).chain(recorded());
    let (upper, lower): (Vec<_>, Vec<_>) =
        heads.chain(shares).chain(means.map(|name| ("mean wait", name))).unzip();

    let mut table = Table::default();
    table.row(&first.policies(), upper.into_iter().map(str::to_owned));
    table.row(by.noun(), lower);
    table.gap();
    for (name, runs) in rows {
        let own = runs.iter().find(|run| run.jobs > 0.0).unwrap_or(&runs[0]);
        let mean = |sum: f64, jobs: f64| (jobs > 0.0).then(|| share(sum, jobs));
        let (means, real) = (
            runs.iter().map(|run| mean(run.waited, run.jobs)).collect::<Vec<_>>(),
            mean(own.recorded, own.recorded_jobs),
        );
        let duration = text::alike(means.iter().copied().chain([real]).flatten());
        let show = |mean: Option<f64>| mean.map(&duration).unwrap_or_default();
        let shares = [own.cpu_share].into_iter().chain(has_gpus.then_some(own.gpu_share));
        let shares = shares
            .chain(runs[..sharing].iter().map(|run| run.wait_share))
            .chain(has_record.then_some(runs[0].recorded_share));
        let change = has_change.then(|| {
            means[0]
                .zip(means[1])
                .map(|(before, after)| text::change(before, after))
                .unwrap_or_default()
        });
        let cells = [format!("{:.0}", own.jobs)].into_iter().chain(shares.map(text::percent));
        table.row(
            &name,
            cells
                .chain(means.iter().copied().map(show))
                .chain(change)
                .chain(has_record.then(|| show(real))),
        );
    }
    table
}

impl From<&Group> for Sums {
    fn from(group: &Group) -> Self {
        let recorded_jobs = group.recorded_waits.jobs as f64;
        Self {
            jobs: group.waits.jobs as f64,
            waited: group.waits.total_wait_s,
            wait_share: group.wait_share,
            cpu_share: group.cpu_share,
            gpu_share: group.gpu_share,
            recorded_jobs,
            recorded: group.recorded_waits.mean_s * recorded_jobs,
            recorded_share: group.recorded_wait_share,
        }
    }
}

impl Sums {
    fn plus(self, other: Self) -> Self {
        Self {
            jobs: self.jobs + other.jobs,
            waited: self.waited + other.waited,
            wait_share: self.wait_share + other.wait_share,
            cpu_share: self.cpu_share + other.cpu_share,
            gpu_share: self.gpu_share + other.gpu_share,
            recorded_jobs: self.recorded_jobs + other.recorded_jobs,
            recorded: self.recorded + other.recorded,
            recorded_share: self.recorded_share + other.recorded_share,
        }
    }
}
