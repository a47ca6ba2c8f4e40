//! `allotter replay`: plays a workload through time, and compares policies and what-ifs.

mod additions;
mod args;
mod backlog;
mod charts;
mod dates;
mod explain;
mod findings;
mod groups;
mod history;
mod licences;
mod page;
mod play;
mod refusals;
mod reservations;
mod run;
mod scenario;
mod schedule;
mod search;
mod sizing;
mod study;
mod summary;
mod target;
mod tenants;
mod waits;
mod what_if;
mod who;
mod window;
mod workload;

use allotter::queue::Policy;
use allotter::trace::Export;
use anyhow::Result;
pub(crate) use args::Args;
use play::EASY;
use run::Comparison;
use study::Study;
use workload::Workload;

use crate::input;
use crate::output::{self, OutputFile, text};
use crate::policies::{PlacementName, QueueName};

pub(crate) fn run(args: &Args) -> Result<()> {
    args.what_if.check()?;
    licences::check(&args.licences)?;
    let pairs = policies(args)?;
    let exported: Vec<_> = args.folder().into_iter().flat_map(input::export_files).collect();
    let inputs =
        [&args.trace, &args.nodes, &args.what_if.add_nodes, &args.reservations, &args.tenants];
    let mut inputs = inputs.map(Option::as_deref).to_vec();
    inputs.extend(exported.iter().map(|file| Some(file.as_path())));
    output::require_distinct(&inputs, &[args.schedule.as_deref(), args.report.as_deref()])?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;

    let workload = Workload::load(args)?;
    let unmodelled: Vec<_> = workload.export().into_iter().flat_map(Export::unmodelled).collect();
    if !unmodelled.is_empty() && pairs.iter().any(|&(queue, _)| queue == QueueName::Slurm) {
        output::warn(&format!(
            "{}: these settings affect scheduling and are not modelled: {}",
            workload.name,
            unmodelled.join(", ")
        ));
    }
    let study = Study::play(&workload, &pairs)?;
    let story = story(&study);
    report.map(|file| page::page(&study, story.as_deref()).write(file)).transpose()?;
    if args.json {
        return output::print_runs(
            &study.comparisons.iter().flat_map(Comparison::each).collect::<Vec<_>>(),
        );
    }
    print(&study)?;
    story.map_or(Ok(()), output::print)
}

fn policies(args: &Args) -> Result<Vec<(QueueName, PlacementName)>> {
    let (is_export, what_if) = (args.folder().is_some(), &args.what_if);
    let queues = match &*args.queue {
        [] if is_export => vec![QueueName::Slurm],
        [] if args.schedule.is_some() || what_if.size_for.is_some() => vec![EASY],
        [] => Policy::ALL.iter().copied().map(QueueName::Policy).collect(),
        named => named.to_vec(),
    };
    let placements = match &*args.placement {
        [] if is_export => &[PlacementName::Slurm],
        [] => &[PlacementName::BestFit],
        named => named,
    };
    if !is_export && queues.contains(&QueueName::Slurm) {
        return Err(output::usage(
            "--queue slurm needs the folder of a site's export, which has its settings",
        ));
    }
    let counts =
        [queues.len(), placements.len(), what_if.scale_nodes.len(), what_if.scale_load.len()];
    if args.schedule.is_some() && counts.iter().any(|&count| count > 1) {
        return Err(output::usage(
            "--schedule needs a single run: name one queue and one placement, and no sweep",
        ));
    }
    if args.depth > Some(1) && !queues.contains(&EASY) && !queues.contains(&QueueName::Slurm) {
        output::warn("--depth is ignored, as it applies to easy alone");
    }
    Ok(queues
        .iter()
        .flat_map(|&queue| placements.iter().map(move |&placement| (queue, placement)))
        .collect())
}

/// The text of `--explain`.
fn story(study: &Study<'_>) -> Option<String> {
    let label = study.workload.args.explain.as_ref()?;
    let stories = study.comparisons.iter().flat_map(|one| &one.runs).map(|run| {
        let what_if =
            study.unchanged.map(|_| format!(", with {}", study.label(run))).unwrap_or_default();
        let steps = run.explanation.as_deref().unwrap_or_default();
        explain::text(label, &(run.policies() + &what_if), steps, &study.workload.dates)
    });
    Some(stories.collect::<Vec<_>>().join("\n"))
}

fn print(study: &Study<'_>) -> Result<()> {
    let lines = |sentences: Vec<String>| {
        sentences.iter().map(|one| text::for_terminal(one)).collect::<Vec<_>>().join("\n")
    };
    let title = format!("{} on {}", study.workload.name, text::cluster(&study.scenario.cluster));
    let mut blocks = vec![lines(vec![title])];
    blocks.extend(study.unchanged.map(|_| lines(findings::opening(study))));
    blocks.extend(summary::tables(study).iter().map(ToString::to_string));
    if let Some(by) = study.workload.args.by {
        blocks.extend(
            study
                .comparisons
                .iter()
                .map(|comparison| who::table(study, comparison, by).to_string()),
        );
    }
    blocks.push(lines(
        findings::concentration(study).into_iter().chain(findings::trust(study)).collect(),
    ));
    blocks.retain(|block| !block.is_empty());
    output::print(blocks.join("\n\n"))
}
