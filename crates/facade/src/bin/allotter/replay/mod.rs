//! `allotter replay`: plays a workload through time, and compares policies and what-ifs.

mod args;
mod charts;
mod findings;
mod json;
mod licences;
mod load;
mod page;
mod schedule;
mod story;
mod summary;
mod verdict;
mod what_if;
mod who;

use allotter::Cluster;
use allotter::queue::Policy;
use allotter::sim::Record;
use allotter::trace::Trace;
use anyhow::Result;
pub(crate) use args::Args;
use schedule::Schedule;

use crate::output::{self, OutputFile};
use crate::policies::{PlacementName, QueueName};
use crate::study::{EASY, Question, Study, Workload};
use crate::{input, text};

pub(crate) fn run(args: &Args) -> Result<()> {
    args.what_if.check()?;
    licences::check(&args.licences)?;
    let policies = policies(args)?;
    let exported: Vec<_> = args.folder().into_iter().flat_map(input::export_files).collect();
    let inputs =
        [&args.trace, &args.nodes, &args.what_if.add_nodes, &args.reservations, &args.tenants];
    let mut inputs = inputs.map(Option::as_deref).to_vec();
    inputs.extend(exported.iter().map(|file| Some(file.as_path())));
    output::require_distinct(&inputs, &[args.schedule.as_deref(), args.report.as_deref()])?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;

    let workload = load::workload(args)?;
    let question = question(args, &workload, policies)?;
    if question.policies.iter().any(|&(queue, _)| queue == QueueName::Slurm) {
        warn_of_settings(&workload);
    }
    let has_dependencies = workload.source.trace().is_some_and(Trace::has_dependencies);
    let schedule = args.schedule.as_deref().map(|path| Schedule::create(path, has_dependencies));
    let mut schedule = schedule.transpose()?;
    let study = play(&workload, &question, schedule.as_mut())?;
    study.warnings.iter().for_each(|warning| output::warn(warning));

    let story = story::story(&study);
    output::all_written([
        schedule.map_or(Ok(()), Schedule::finish),
        report.map_or(Ok(()), |file| page::page(&study, story.as_deref()).write(file)),
    ])?;
    if args.json {
        return output::print_json(&json::Output::new(&study));
    }
    print(&study)?;
    story.map_or(Ok(()), output::print)
}

fn question(
    args: &Args,
    workload: &Workload,
    policies: Vec<(QueueName, PlacementName)>,
) -> Result<Question> {
    let flags = &args.what_if;
    let (baseline, bare, what_ifs) = flags.changes(workload)?;
    if what_ifs.is_empty() && flags.repeats.is_some() {
        output::warn("--repeats is ignored, as there is no what-if");
    }
    Ok(Question {
        policies,
        baseline,
        bare,
        target: flags.size_for,
        calibrates: flags.calibrate || !(flags.no_calibrate || what_ifs.is_empty()),
        what_ifs,
        repeats: flags.repeats(workload),
        by: args.by,
        explained: args.explain.clone(),
        is_drawn: args.report.is_some(),
        is_patient: !args.queue.is_empty(),
        depth: args.depth,
        grace: args.grace,
        seed: args.seed,
        allocators: args.allocators.build(if workload.is_generated() { 4 } else { 0 }),
        faults: args.faults.faults(),
    })
}

fn play<'a>(
    workload: &'a Workload,
    question: &'a Question,
    schedule: Option<&mut Schedule>,
) -> Result<Study<'a>> {
    let bar = output::progress(
        || workload.source.length() * Study::replays(question),
        if question.target.is_some() { "sizing" } else { "replaying" },
    );
    let mut watcher = schedule.map(|schedule| {
        |record: Record<'_>, cluster: &Cluster| {
            if let Record::Ended { job, allocation, start, stopped, .. } = record {
                schedule.add(job, allocation, start, stopped, cluster);
            }
        }
    });
    Study::play(workload, question, &|done| bar.inc(done), watcher.as_mut().map(|one| one as _))
}

/// Warns of what the model of a site lacks, under its own settings and under each what-if's.
fn warn_of_settings(workload: &Workload) {
    let (name, Some(export)) = (&workload.name, workload.export()) else { return };
    for slurm in [export.slurm()].into_iter().chain(workload.settings.iter().map(|one| &one.slurm))
    {
        let unmodelled = slurm.unmodelled().collect::<Vec<_>>().join(", ");
        if !unmodelled.is_empty() {
            output::warn(&format!(
                "{name}: these settings affect scheduling and are not modelled: {unmodelled}"
            ));
        }
        if let Some(note) = export.note_on_fair_share(slurm) {
            output::warn(&format!("{name}: {note}"));
        }
    }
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
    if !what_if.set.is_empty() && queues != [QueueName::Slurm] {
        return Err(output::usage(
            "--set needs the folder of a site's export, and no queue but slurm, which has its settings",
        ));
    }
    let counts = [queues.len(), placements.len(), what_if.steps()];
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

fn print(study: &Study<'_>) -> Result<()> {
    let lines = |sentences: Vec<String>| {
        sentences.iter().map(|one| text::for_terminal(one)).collect::<Vec<_>>().join("\n")
    };
    let title = format!("{} on {}", study.workload.name, text::cluster(&study.scenario.cluster));
    let mut blocks = vec![lines(vec![title]), lines(verdict::sentences(study))];
    blocks.extend(study.question.is_what_if().then(|| lines(findings::opening(study))));
    blocks.extend(summary::tables(study).iter().map(ToString::to_string));
    if let Some(by) = study.question.by {
        blocks.extend(
            study
                .comparisons
                .iter()
                .map(|comparison| who::table(study, comparison, by).to_string()),
        );
    }
    blocks.push(lines(findings::concentration(study).into_iter().collect()));
    blocks.retain(|block| !block.is_empty());
    output::print(blocks.join("\n\n"))
}
