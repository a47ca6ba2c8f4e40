//! `allotter pack`: fills a GPU cluster, and reports how much of it each placement gets used.

mod page;
mod placements;
mod summary;

use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use allotter::sim::{Job, Packed, Packing};
use allotter::{Cluster, Ratio};
use anyhow::{Context, Result};
use placements::Placements;
use rayon::prelude::*;
use summary::Run;

use crate::input::{self, Input};
use crate::output::{self, OutputFile};
use crate::policies::PlacementName;
use crate::text;

const EXAMPLES: &str = "\
Examples:
  allotter pack pods.csv --nodes nodes.csv
  allotter pack pods.csv --nodes nodes.csv --placement best-fit,fgd,frag --report pack.html
  allotter pack pods.csv --nodes nodes.csv --seed 7 --placements placements.csv";

/// Fill a GPU cluster, and report how much of it each placement gets used.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An openb pod list, or jobs in any format that replay reads; - is standard input.
    pods: PathBuf,

    /// The nodes: an openb node list, CSV, sinfo output or an SLS topology.
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,

    /// How to choose a node and its cards; repeat it to compare.
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "frag")]
    placement: Vec<PlacementName>,

    /// The GPU demand to offer, as a multiple of the cluster's GPUs.
    #[arg(long, value_name = "FACTOR", default_value = "1.3", value_parser = input::parse_factor)]
    load: Ratio,

    /// How many shuffles to average [default: 10; 1 with --placements].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    seeds: Option<u32>,

    /// The seed of the first shuffle; the others count up from it.
    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Print one JSON object instead of the table.
    #[arg(long)]
    json: bool,

    /// Write where each pod went to a CSV file. Needs one placement and one seed.
    #[arg(long, value_name = "FILE.csv")]
    placements: Option<PathBuf>,

    /// Write a page with charts, which needs no other file.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let seeds = args.seeds.unwrap_or(if args.placements.is_some() { 1 } else { 10 });
    if args.placements.is_some() && (seeds > 1 || args.placement.len() > 1) {
        let cause = "--placements needs a single run: name one placement and one seed";
        return Err(output::usage(cause));
    }
    let outputs = [&args.placements, &args.report].map(Option::as_deref);
    output::require_distinct(&[Some(&args.pods), Some(&args.nodes)], &outputs)?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;

    let (name, reader) = (input::name(&args.pods), args.input.reader().without_times());
    input::require_one_standard_input([Some(&args.nodes), Some(&args.pods)])?;
    let machine = input::read_nodes(&reader, &args.nodes)?;
    let trace = input::read_jobs(&reader, &args.pods, Some(&machine))?;
    let cluster = machine.cluster(allotter::schema()).with_context(|| input::name(&args.nodes))?;
    let pods: Vec<_> = trace.jobs(&machine).with_context(|| name.clone())?.collect();
    let models: HashMap<_, _> = pods.iter().map(Job::line).zip(trace.models()).collect();
    let copies = |pod: Job| iter::repeat_n(pod.clone(), pod.tasks() as usize);
    let pods: Vec<_> = pods.into_iter().flat_map(copies).collect();
    let skipped: BTreeMap<_, _> = trace.remarks().skipped().collect();

    let bar = output::progress(|| u64::from(seeds) * args.placement.len() as u64, "packing");
    let finished = Mutex::new(Ok(()));
    let pack = |placement: &allotter::Placement, seed: u32| -> Result<Packed> {
        let packing = Packing::new(&cluster, &pods, args.load, args.seed.wrapping_add(seed.into()))
            .with_context(|| format!("{name} on {}", input::name(&args.nodes)))?;
        let file = args.placements.as_deref().map(|path| Placements::create(path, &models));
        let mut file = file.transpose()?;
        let packed = packing.run_with(placement.clone(), |pod, sites| {
            if let Some(file) = &mut file {
                file.add(pod, sites, &cluster);
            }
        });
        if let Some(file) = file {
            *finished.lock().unwrap_or_else(PoisonError::into_inner) = file.finish();
        }
        bar.inc(1);
        Ok(packed)
    };
    let runs = args.placement.par_iter().map(|placement| {
        let placement = placement.build(&cluster, pods.iter().map(Job::request));
        let packed: Vec<_> =
            (0..seeds).into_par_iter().map(|seed| pack(&placement, seed)).collect::<Result<_>>()?;
        Ok(Run::new(placement.name(), args.load, &packed, &skipped))
    });
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    drop(bar);

    let setting = setting(pods.len(), &cluster, seeds);
    let report = report.map_or(Ok(()), |file| page::page(&name, &setting, &runs).write(file));
    output::all_written([finished.into_inner().unwrap_or_else(PoisonError::into_inner), report])?;
    if args.json {
        return output::print_runs(&runs);
    }
    output::print(format_args!(
        "{}: {setting}\n\n{}",
        text::for_terminal(&name),
        summary::table(&runs)
    ))
}

fn setting(pods: usize, cluster: &Cluster, seeds: u32) -> String {
    let (pods, seeds) = (text::counted(pods, "pod"), text::counted(seeds as usize, "seed"));
    format!("{pods} on {}; {seeds}", text::cluster(cluster))
}
