//! `allotter replay`: plays a workload through time, and compares policies and what-ifs.

mod args;
mod charts;
mod findings;
mod json;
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
use anyhow::{Context, Result};
pub(crate) use args::Args;
use schedule::Schedule;

use crate::load::{self, Files};
use crate::output::{self, OutputFile};
use crate::policies::{Policies, QueueName};
use crate::study::{Dates, EASY, Question, Study, Window, Workload};
use crate::text::{self, lines};

pub(crate) fn run(args: &Args) -> Result<()> {
    args.what_if.check()?;
    let files = args.files();
    let policies = policies(args, &files)?;
    files.check(&[args.schedule.as_deref(), args.report.as_deref()])?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;

    let mut workload = files.read()?;
    workload.window = window(args, &workload.dates)?;
    let question = question(args, &workload, policies)?;
    if question.policies.iter().any(|one| one.queue == QueueName::Slurm) {
        load::warn_of_settings(&workload, ", and play its end with --from");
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

fn question(args: &Args, workload: &Workload, policies: Vec<Policies>) -> Result<Question> {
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

fn window(args: &Args, dates: &Dates) -> Result<Window> {
    let time = |text: &Option<String>| text.as_deref().map(|text| dates.parse(text)).transpose();
    let (from, until) =
        (time(&args.from).context("--from")?, time(&args.until).context("--until")?);
    if from.zip(until).is_some_and(|(from, until)| from >= until) {
        return Err(output::usage("--from must be before --until"));
    }
    Ok(Window { from, until })
}

fn policies(args: &Args, files: &Files<'_>) -> Result<Vec<Policies>> {
    let what_if = &args.what_if;
    let queues = match &*args.queue {
        [] if files.folder().is_some() => vec![QueueName::Slurm],
        [] if args.schedule.is_some() || what_if.size_for.is_some() => vec![EASY],
        [] => Policy::ALL.iter().copied().map(QueueName::Policy).collect(),
        named => named.to_vec(),
    };
    let policies = files.policies(&queues, &args.order, &args.placement, args.depth)?;
    if args.schedule.is_some() && policies.len().max(what_if.steps()) > 1 {
        return Err(output::usage(
            "--schedule needs a single run: name one queue, one order and one placement, and no sweep",
        ));
    }
    Ok(policies)
}

fn print(study: &Study<'_>) -> Result<()> {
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
    blocks.push(lines(findings::concentration(study)));
    blocks.retain(|block| !block.is_empty());
    output::print(blocks.join("\n\n"))
}
