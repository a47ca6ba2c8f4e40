//! The text of `--explain`.

use std::fmt::Write;

use crate::study::{Dates, Step, Study};
use crate::text::for_terminal;

/// The job's steps in each run, if a job is explained.
pub(super) fn story(study: &Study<'_>) -> Option<String> {
    let label = study.question.explained.as_ref()?;
    let stories = study.comparisons.iter().flat_map(|one| &one.runs).map(|run| {
        let what_if = study.question.is_what_if().then(|| format!(", with {}", study.label(run)));
        let steps = run.explanation.as_deref().unwrap_or_default();
        text(label, &(run.policies() + &what_if.unwrap_or_default()), steps, &study.workload.dates)
    });
    Some(stories.collect::<Vec<_>>().join("\n"))
}

fn text(label: &str, run: &str, steps: &[Step], dates: &Dates) -> String {
    let times: Vec<_> = steps.iter().map(|step| dates.show(step.time)).collect();
    let width = times.iter().map(String::len).max().unwrap_or(0);
    let mut text = format!("\njob {} under {}", for_terminal(label), for_terminal(run));
    for (step, time) in steps.iter().zip(times) {
        let until = step.until.map(|until| format!(" until {}", dates.show(until)));
        let (event, detail) = (step.event, for_terminal(&step.detail));
        write!(text, "\n  {time:width$}  {event}{}: {detail}", until.unwrap_or_default()).ok();
    }
    text
}
