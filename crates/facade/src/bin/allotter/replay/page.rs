//! `--report`: what was asked and found, and then who waits, why, and when.

use super::charts::{self, Shown};
use super::{findings, summary, verdict, who};
use crate::output::report::{self, Colour, Page, Tone};
use crate::study::{Comparison, Run, Study, Trust};
use crate::text;

/// `story` is the text of `--explain`.
pub(super) fn page(study: &Study<'_>, story: Option<&str>) -> Page {
    let (workload, lead) = (study.workload, study.lead());
    let kind = if study.question.is_what_if() { "What-if on" } else { "Replay of" };
    let mut page = Page::new(
        &format!("{kind} {}", report::file_name(&workload.name)),
        &format!("On {}", text::cluster(&study.scenario.cluster)),
    );
    if let [first, details @ ..] = &*verdict::sentences(study) {
        let tone = match lead.first().trust.map(|verdict| verdict.trust) {
            Some(Trust::Good) => Tone::Good,
            Some(Trust::Rough) | None => Tone::Doubtful,
            Some(Trust::Poor) => Tone::Bad,
        };
        page.verdict(tone, first, &details.join(" "));
    }
    page.lead(&findings::opening(study).join(" "));

    let all = shown(study, study.comparisons.iter(), true);
    // Curves for every step under every policy would be a tangle.
    let few = if study.question.is_what_if() {
        shown(study, [lead].into_iter(), false)
    } else {
        all.clone()
    };
    let has_others = study.question.is_what_if() && study.comparisons.len() > 1;
    let note = if has_others {
        format!(" The policy is {}.", study.policies(lead.first()))
    } else {
        String::new()
    };
    charts::sweep(&mut page, study);
    charts::sizes_tried(&mut page, study);
    let ranges = if lead.baseline.is_some() {
        " A whisker is the range of the change from the baseline."
    } else {
        ""
    };
    page.chart(
        "Waits",
        &format!("From submission to start.{ranges}"),
        &charts::wait_bars(&all, lead.first()),
    );
    if all.iter().any(|one| one.run.waits.total_wait_s > 0.0) {
        page.chart(
            "Why they wait",
            "The share of all waiting that is due to each cause.",
            &charts::causes(&all),
        );
    }
    if let Some(by) = study.question.by {
        let tables: Vec<_> =
            study.comparisons.iter().map(|comparison| who::table(study, comparison, by)).collect();
        let caption = findings::concentration(study).unwrap_or_default()
            + " Use and waiting are shares of all.";
        page.tables("Who waits", caption.trim_start(), &tables);
    }
    let curves = charts::curves(&few, study);
    let caption =
        format!("The share of tasks that started within each time; higher is better.{note}");
    page.chart("How soon work starts", &caption, &charts::wait_curves(&curves));
    charts::over_time(&mut page, &study.scenario, &curves, &note);
    if let Some(table) = verdict::inferred_table(study) {
        page.tables(
            "Inferred from the record",
            "The files do not say these. --json lists them all.",
            &[table],
        );
    }
    if let Some(story) = story {
        page.text("One job", story);
    }
    page.tables("Figures", "", &summary::tables(study));
    page
}

/// Each run with its name and colour: that of its policies or, in a what-if, of its step.
fn shown<'a>(
    study: &Study<'_>,
    comparisons: impl ExactSizeIterator<Item = &'a Comparison>,
    has_every_step: bool,
) -> Vec<Shown<'a>> {
    let (mut shown, names_policies) = (Vec::new(), comparisons.len() > 1);
    for (index, comparison) in comparisons.enumerate() {
        let policies = study.policies(comparison.first());
        if !study.question.is_what_if() {
            shown.push(Shown {
                name: policies,
                colour: Colour::nth(index),
                run: comparison.first(),
                baseline: None,
            });
            continue;
        }
        let baseline = comparison.baseline.iter().map(|run| ("baseline".to_owned(), 0, run));
        // The steps of a long sweep share a colour, but for its last.
        let colour =
            |run: &Run| comparison.ends().position(|end| std::ptr::eq(end, run)).unwrap_or(0) + 1;
        let runs = if has_every_step {
            comparison.runs.iter().collect()
        } else {
            comparison.ends().collect::<Vec<_>>()
        };
        let what_ifs = runs
            .into_iter()
            .filter(|run| !run.is_withheld())
            .map(|run| (study.label(run), colour(run), run));
        shown.extend(baseline.chain(what_ifs).map(|(name, step, run)| Shown {
            name: if names_policies { format!("{policies}, {name}") } else { name },
            colour: Colour::nth(step),
            run,
            baseline: comparison.baseline.as_ref(),
        }));
    }
    shown
}
