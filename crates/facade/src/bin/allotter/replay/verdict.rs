//! What comes before any figure: the jobs that a what-if loses, how far to trust it, and what was inferred.

use allotter::sim::Cause;

use crate::output::table::Table;
use crate::study::{
    Agreement, Calibration, Grouping, Inferred, LEAST_JOBS, Owner, Run, Study, Verdict,
};
use crate::text::{self, alike};

/// A group with less of the waiting is never named as the worst.
const LARGE: f64 = 0.02;

/// The page lists so many outages, losses of capacity and caps, of each.
const MOST_LISTED: usize = 8;

/// There are none for a run that loses no job and has no record.
pub(super) fn sentences(study: &Study<'_>) -> Vec<String> {
    let (run, trust) = (study.lead().judged(), study.lead().first().trust);
    let rule = |Verdict { trust, reason }| format!("is {}: {reason}.", trust.name());
    let first = match (loss(study), trust.map(rule)) {
        (Some(loss), Some(rule)) => Some(format!("{loss}, and trust {rule}")),
        (Some(loss), None) => Some(format!("{loss}.")),
        (None, rule) => rule.map(|rule| format!("Trust {rule}")),
    };
    let details = trust.map(|_| [agreement(study, run), calibration(study, run)]);
    first.into_iter().chain(details.into_iter().flatten().flatten()).collect()
}

fn loss(study: &Study<'_>) -> Option<String> {
    let counts = || study.comparisons.iter().flat_map(|one| &one.runs).map(|run| run.jobs_dropped);
    let most = counts().max()?.filter(|&most| most > 0)?;
    let some = if counts().all(|count| count == Some(most)) { "" } else { "up to " };
    Some(format!("This what-if loses {some}{} that the baseline ran", text::counted(most, "job")))
}

/// How near `run` comes to the recorded waits.
fn agreement(study: &Study<'_>, run: &Run) -> Option<String> {
    let subject = if study.question.is_what_if() { "baseline" } else { "replay" };
    let lacks = [
        (run.change != study.question.baseline).then(|| "tenants and reservations".to_owned()),
        study.question.faults.map(|_| "faults".to_owned()),
    ];
    let lacks = text::list(lacks.into_iter().flatten(), "or");
    let subject =
        if lacks.is_empty() { subject.to_owned() } else { format!("{subject} with no {lacks}") };
    let compare = |agreement: Agreement| {
        let means @ [replayed, recorded] = agreement.means();
        let [ours, theirs] = means.map(alike(means));
        format!("{ours} against a recorded {theirs} ({})", text::change(recorded, replayed))
    };
    let all = run.agreement()?;
    let some = if all.jobs < run.waits.jobs {
        format!(" of the {} with a record", text::counted(all.jobs, "job"))
    } else {
        String::new()
    };
    let tail = run.recorded().filter(|_| some.is_empty()).map(|recorded| {
        let waits = [run.waits.p90_wait_s, recorded.p90_s];
        let [ours, theirs] = waits.map(alike(waits));
        format!(", and the 90th percentile {ours} against {theirs}")
    });
    let is_large = |one: &Agreement| {
        one.recorded >= LARGE * all.recorded || one.replayed >= LARGE * all.replayed
    };
    let groups = run.agreements.iter().filter(|(name, one)| {
        !name.is_empty() && one.jobs < all.jobs && one.gap() > 0.0 && is_large(one)
    });
    let worst =
        groups.max_by(|one, other| one.1.gap().total_cmp(&other.1.gap())).map(|(name, one)| {
            let group = match study.question.by.unwrap_or(Grouping::User) {
                Grouping::Size => format!("jobs of {name}"),
                by => format!("{} {name:?}", by.noun()),
            };
            format!("; the mean is furthest off for {group}, with {}", compare(*one))
        });
    let (policies, worst) = (study.policies(run), worst.unwrap_or_default());
    Some(format!(
        "In the {subject} under {policies}, the mean wait{some} is {}{}{worst}.",
        compare(all),
        tail.unwrap_or_default()
    ))
}

fn calibration(study: &Study<'_>, run: &Run) -> Option<String> {
    Some(match &study.calibration {
        Calibration::NotTried => return None,
        Calibration::TooFewJobs => {
            format!(
                "Nothing is inferred, as a log of under {LEAST_JOBS} jobs is too small to calibrate."
            )
        }
        Calibration::Incomplete => {
            "Nothing is inferred, as too many jobs have no recorded wait.".into()
        }
        Calibration::Found(inferred) if inferred.is_empty() => {
            "Nothing is inferred from the record.".into()
        }
        Calibration::Found(inferred) => {
            format!("Inferred from the record: {}.", summary(inferred, run))
        }
    })
}

fn summary(inferred: &Inferred, run: &Run) -> String {
    let outages = (!inferred.outages.is_empty()).then(|| {
        let seconds = inferred.pauses().map(|one| (one.end() - one.start()).as_secs_f64()).sum();
        format!(
            "{} of {} in all",
            text::counted(inferred.outages.len(), "outage"),
            text::approximate(seconds)
        )
    });
    let lost = (!inferred.lost_capacity.is_empty()).then(|| {
        format!("less capacity for {}", text::approximate(inferred.time_with_less().as_secs_f64()))
    });
    let owners = Owner::ALL.into_iter().zip(&inferred.caps).filter(|(_, all)| !all.is_empty());
    let owners =
        text::list(owners.map(|(owner, all)| text::counted(all.len(), owner.noun())), "and");
    let caps = (!owners.is_empty()).then(|| format!("caps on {owners}"));
    let holds = inferred.has_holds().then(|| {
        format!(
            "holds on {}, which are {:.0}% of the waiting and copy that part of the answer",
            text::counted(inferred.holds.len(), "job"),
            100.0 * run.causes.share(Cause::Hold)
        )
    });
    [outages, lost, caps, holds].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// The longest outages, the largest losses of capacity and the first caps, if any were inferred.
pub(super) fn inferred_table(study: &Study<'_>) -> Option<Table> {
    let Calibration::Found(inferred) = &study.calibration else { return None };
    let (dates, mut table) = (&study.workload.dates, Table::default());
    table.row("what", ["when, or whose", "how much"].map(str::to_owned));
    table.gap();
    let mut outages: Vec<_> =
        inferred.pauses().map(|one| (one.end() - one.start(), one.start())).collect();
    outages.sort_by(|one, other| other.cmp(one));
    let outages = outages
        .iter()
        .map(|&(length, start)| [dates.show(start), text::approximate(length.as_secs_f64())]);
    let mut losses = Vec::from_iter(&inferred.lost_capacity);
    losses.sort_by_key(|loss| loss.left);
    let losses = losses.iter().map(|loss| {
        let of = loss.partition.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        [dates.show(loss.during.start()), text::percent(1.0 - loss.left.to_f64()) + &of]
    });
    let caps = inferred.listed_caps().into_iter().map(|(owner, name, cap)| {
        let most = text::counted(cap.most as f64 / 1000.0, cap.measure.noun());
        let least =
            (cap.least() < cap.most).then(|| format!("{} to ", cap.least() as f64 / 1000.0));
        [format!("{} {name}", owner.noun()), least.unwrap_or_default() + &most]
    });
    let kinds: [(_, Vec<_>); 3] = [
        ("outage", outages.collect()),
        ("capacity lost", losses.collect()),
        ("cap", caps.collect()),
    ];
    let has_rows = kinds.iter().any(|(_, rows)| !rows.is_empty());
    for (what, rows) in kinds {
        let more = rows.len().saturating_sub(MOST_LISTED);
        rows.into_iter().take(MOST_LISTED).for_each(|cells| table.row(what, cells));
        if more > 0 {
            table.row(what, [format!("and {more} more")]);
        }
    }
    has_rows.then_some(table)
}
