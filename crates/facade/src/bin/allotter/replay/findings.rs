//! What was asked and what was found, in sentences.

use crate::output::report::file_name;
use crate::study::{Group, Grouping, Run, Study, Target, Waits};
use crate::text::{self, alike};

/// How many groups stand for the few that wait the most.
const FEW: usize = 3;

/// What was asked, what was found, and what jobs wait for.
pub(super) fn opening(study: &Study<'_>) -> Vec<String> {
    let (asked, found) = match (study.question.is_what_if(), study.question.target) {
        (false, _) => plain(study),
        (true, None) => (what_if(study), changed(study)),
        (true, Some(target)) => (sizing(study, target), sized(study, target)),
    };
    [asked, found].into_iter().chain(causes(study)).collect()
}

/// How much of the waiting falls on a few groups.
pub(super) fn concentration(study: &Study<'_>) -> Option<String> {
    let (run, by) = (study.lead().first(), study.question.by?);
    let groups =
        run.groups.as_ref().filter(|groups| groups.len() > 2 * FEW && by != Grouping::Size)?;
    let of = |share: fn(&Group) -> f64, what: String| {
        let mut ranked: Vec<_> = groups.iter().collect();
        ranked.sort_by(|one, other| share(other).total_cmp(&share(one)));
        let sum: f64 = ranked[..FEW].iter().map(|group| share(group)).sum();
        (sum > 0.0).then(|| format!("{:.0}% of {what}", 100.0 * sum))
    };
    let recorded = of(|group| group.recorded_wait_share, "all recorded waiting".into());
    let replayed =
        of(|group| group.wait_share, format!("the waiting under {}", study.policies(run)));
    let shares = recorded.or(replayed)?;
    Some(format!("{FEW} of the {} account for {shares}.", text::counted(groups.len(), by.noun())))
}

fn plain(study: &Study<'_>) -> (String, String) {
    let (lead, runs) = (&study.lead().runs[0], study.comparisons.iter().map(|one| &one.runs[0]));
    let names = text::list(runs.clone().map(|run| study.policies(run)), "and");
    let asked = format!(
        "This replays {} under {names}, and changes nothing else.",
        text::counted(lead.waits.jobs, "job")
    );
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by(|one, other| one.waits.mean_wait_s.total_cmp(&other.waits.mean_wait_s));
    let found = match *runs {
        [best, .., worst] if best.waits.mean_wait_s < worst.waits.mean_wait_s => {
            let means = [best, worst].map(|run| run.waits.mean_wait_s);
            let ([least, most], [best, worst]) =
                (means.map(alike(means)), [best, worst].map(|run| study.policies(run)));
            format!(
                "The mean wait is shortest under {best}, at {least}, and longest under {worst}, at {most}."
            )
        }
        _ => {
            let waits = [lead.waits.mean_wait_s, lead.waits.p90_wait_s];
            let [mean, p90] = waits.map(alike(waits));
            format!("The mean wait is {mean}, and its 90th percentile is {p90}.")
        }
    };
    (asked, found)
}

fn what_if(study: &Study<'_>) -> String {
    let lead = study.lead();
    let size = |run: &Run| study.size(run);
    let today = lead
        .baseline
        .as_ref()
        .map(|baseline| format!(" in place of {}", size(baseline)))
        .unwrap_or_default();
    let resized =
        lead.runs.iter().filter(|run| run.change.growth.is_some() || run.change.copies > 0);
    let added = study
        .workload
        .added
        .as_ref()
        .map(|(_, name)| format!(", with those of {}", file_name(name)));
    let sizes = either(resized.map(size))
        .map(|sizes| format!("{sizes}{today}{}", added.unwrap_or_default()));
    format!(
        "This is a what-if: {}.",
        sizes.into_iter().chain(conditions(study)).collect::<Vec<_>>().join("; ")
    )
}

fn sizing(study: &Study<'_>, target: Target) -> String {
    let question = match &study.workload.added {
        Some((_, name)) => format!("how many copies of the nodes in {} keep", file_name(name)),
        None => "what size of machine keeps".to_owned(),
    };
    let scaled = either(
        study
            .lead()
            .runs
            .iter()
            .filter(|run| run.change.growth.is_some() && study.workload.added.is_some())
            .map(|run| text::factor(run.scale_nodes)),
    );
    let conditions = scaled
        .map(|factors| format!("the other nodes times {factors}"))
        .into_iter()
        .chain(conditions(study));
    let conditions = Some(text::list(conditions, "and"))
        .filter(|all| !all.is_empty())
        .map(|all| format!(", with {all}"));
    format!(
        "This is a what-if: {question} the {} to {} or less{}?",
        target.name(),
        text::exact(target.most()),
        conditions.unwrap_or_default()
    )
}

/// The changes, other than to the number of nodes.
fn conditions(study: &Study<'_>) -> Vec<String> {
    let (workload, runs, before) = (study.workload, &study.lead().runs, study.question.baseline);
    let loads = either(
        runs.iter().filter(|run| run.change.load.is_some()).map(|run| text::factor(run.scale_load)),
    );
    let stand_ins = workload.stand_ins.iter().map(|one| {
        format!(
            "{} standing in for {} at {} times the speed",
            one.new,
            one.old,
            text::factor(one.speed.to_f64())
        )
    });
    let tenants = workload
        .tenants
        .as_ref()
        .filter(|_| !before.has_tenants)
        .map(|(_, name)| format!("the tenants of {}", file_name(name)));
    let reservations = workload.reservations.as_ref().filter(|_| !before.has_reservations);
    let reservations =
        reservations.map(|(_, name)| format!("the reservations of {}", file_name(name)));
    let loads = loads.map(|loads| format!("jobs arriving {loads} times as fast"));
    let steps = workload.settings.iter();
    let settings = steps.clone().take(1).flat_map(|first| first.given.iter().enumerate()).map(
        |(index, first)| {
            let values = either(steps.clone().map(|step| step.given[index].value().to_owned()));
            format!("{}={}", first.key(), values.unwrap_or_default())
        },
    );
    stand_ins.chain(loads).chain(settings).chain(tenants).chain(reservations).collect()
}

/// Each value once; `None` if there are none.
fn either(values: impl Iterator<Item = String>) -> Option<String> {
    let mut distinct = Vec::new();
    for value in values {
        distinct.extend((!distinct.contains(&value)).then_some(value));
    }
    match &*distinct {
        [] => None,
        [first, _, _, _, .., last] => Some(format!("{first} to {last}")),
        _ => Some(text::list(distinct, "or")),
    }
}

fn changed(study: &Study<'_>) -> String {
    let lead = study.lead();
    let (show, policies) =
        (alike(lead.all().map(|run| run.waits.mean_wait_s)), study.policies(lead.first()));
    let before = lead.baseline.as_ref().map(|baseline| baseline.waits.mean_wait_s);
    let after = lead.ends().map(|run| {
        let change = before.zip(run.change_range).map(|(before, ranges)| match ranges.mean_wait {
            _ if run.drops_jobs() => " (of fewer jobs, so it does not compare)".to_owned(),
            range if range.is_noise => format!(" (no change; range {range})"),
            range => format!(" ({}; range {range})", text::change(before, run.waits.mean_wait_s)),
        });
        let label = (lead.runs.len() > 1).then(|| format!(" with {}", study.label(run)));
        format!(
            "{}{}{}",
            show(run.waits.mean_wait_s),
            change.unwrap_or_default(),
            label.unwrap_or_default()
        )
    });
    let after = text::list(after, "and");
    match before.map(&show) {
        Some(before) => format!(
            "Under {policies}, the mean wait goes from {before} in the replayed baseline to {after}."
        ),
        None => format!("Under {policies}, the mean wait is {after}."),
    }
}

/// One clause for each run, since each has an answer of its own.
fn sized(study: &Study<'_>, target: Target) -> String {
    let answers =
        study.comparisons.iter().flat_map(|one| one.runs.iter().map(move |run| (one.first(), run)));
    let is_scaled = study.workload.added.is_none();
    let answers = answers.map(|(baseline, run)| {
        let (waits, label) = ([run, baseline].map(|run| target.of(&Waits::from(&run.waits))), study.label(run));
        let ([after, before], policies) = (waits.map(alike(waits)), study.policies(run));
        let size = match run.change.copies {
            _ if is_scaled && run.change.growth.is_none() => "today's size".to_owned(),
            _ if is_scaled => format!("{} times today's size", text::factor(run.scale_nodes)),
            0 => "no copy".to_owned(),
            1 => "1 copy".to_owned(),
            copies => format!("{copies} copies"),
        };
        let amounts = if study.workload.is_pooled() { String::new() } else { format!(" ({})", text::amounts(&run.capacity)) };
        let sizing = run.sizing.clone().unwrap_or_default();
        match sizing.obstacle {
            None => format!("Under {policies} it takes {size}: with {label}{amounts} that wait is {after}, against {before} in the replayed baseline."),
            Some(obstacle) if sizing.is_withheld => format!("Under {policies} no size is given: {obstacle}."),
            Some(obstacle) if sizing.is_held_up => format!("Under {policies} no size is given: with {label} that wait is still {after}, and {obstacle}."),
            Some(obstacle) if run.waits.jobs == 0 || target.is_met_by(&Waits::from(&run.waits)) => format!("Under {policies} no size does: {obstacle}."),
            Some(obstacle) => format!("Under {policies} no size does: even with {label} that wait is {after}, and {obstacle}."),
        }
    });
    answers.collect::<Vec<_>>().join(" ")
}

fn causes(study: &Study<'_>) -> Option<String> {
    let lead = study.lead();
    let ranked = lead.first().causes.ranked();
    let (&(_, name, share), rest) = ranked.split_first()?;
    let next = rest
        .first()
        .filter(|next| next.2 >= 0.1)
        .map(|(_, name, share)| format!(", and {:.0}% to {name}", 100.0 * share));
    let run = if lead.baseline.is_some() {
        "In the baseline".to_owned()
    } else {
        format!("Under {}", study.policies(lead.first()))
    };
    Some(format!(
        "{run}, {:.0}% of the waiting is due to {name}{}.",
        100.0 * share,
        next.unwrap_or_default()
    ))
}
