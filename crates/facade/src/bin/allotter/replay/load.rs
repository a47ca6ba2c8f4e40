//! Reads the files that the flags name.

use std::fs::File;
use std::path::Path;

use allotter::Time;
use allotter::config::{Zone, parse_tenants};
use allotter::trace::{Export, Generator, Setting, Trace};
use anyhow::{Context, Result};

use super::args::Args;
use crate::study::{self, Dates, Settings, Source, StandIn, Window, Workload};
use crate::{input, output};

pub(super) fn workload(args: &Args) -> Result<Workload> {
    let reservations = named(args.reservations.as_deref(), input::read_reservations)?;
    let tenants = named(args.tenants.as_deref(), |path| {
        input::read_toml(path, |text| parse_tenants(text, &allotter::schema()))
    })?;
    let zone = args.time_zone.as_ref().or(reservations.as_ref().map(|(file, _)| file.zone()));
    let zone = zone.cloned().unwrap_or(Zone::UTC);
    let (name, source) = if let Some(path) = &args.trace {
        input::require_one_standard_input([
            Some(path),
            args.nodes.as_ref(),
            args.what_if.add_nodes.as_ref(),
        ])?;
        (input::name(path), read(args, path, &zone)?)
    } else {
        let (nodes, tasks) = (args.generated.generate_nodes, args.generated.generate_tasks);
        let generator = Generator::new(args.seed).with_nodes(nodes).with_tasks(tasks);
        let name = format!("generated workload (seed {})", args.seed);
        (name, Source::Generated { generator, nodes, tasks })
    };
    let added = named(args.what_if.add_nodes.as_deref(), |path| {
        input::read_nodes(&args.input.reader(), path)
    })?;
    let dates = dates(zone, source.trace().and_then(Trace::unix_start), args)?;
    let settings = match (&source, args.folder()) {
        (Source::Exported(export, _), Some(folder)) => {
            let steps = args.what_if.steps_of_settings().into_iter();
            steps.map(|given| settings(given, export, folder)).collect::<Result<_>>()?
        }
        _ => Vec::new(),
    };
    let workload = Workload {
        name,
        nodes_name: args.nodes.as_deref().map(input::name),
        window: window(args, &dates)?,
        dates,
        source,
        added,
        reservations,
        tenants,
        stand_ins: args.what_if.stand_in.clone(),
        settings,
    };
    for warning in study::unfit_additions(&workload) {
        output::warn(&warning);
    }
    if let Some((StandIn { new, old, .. }, cause)) = study::useless_stand_in(&workload) {
        return Err(output::usage(format!(
            "--stand-in {new}={old}: {cause}; the new model comes first, as in --add-nodes new.csv --stand-in h100=a100:1.8"
        )));
    }
    Ok(workload)
}

/// The `logged` start overrules the flag's.
fn dates(zone: Zone, logged: Option<Time>, args: &Args) -> Result<Dates> {
    let given = args.trace_start.as_deref().map(|text| zone.parse(text));
    let given = given.transpose().context("--trace-start")?;
    if let Some(logged) = logged.filter(|&logged| given.is_some_and(|given| given != logged)) {
        let start = zone.show(logged);
        output::warn(&format!("--trace-start is ignored: the log's UnixStartTime is {start}"));
    }
    Ok(Dates { zone, origin: logged.or(given) })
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

/// Warns of each setting without which the site would schedule just the same.
fn settings(given: Vec<Setting>, export: &Export, folder: &Path) -> Result<Settings> {
    let with =
        |settings: &[Setting]| export.slurm_with(settings, |name| File::open(folder.join(name)));
    let slurm = with(&given).map_err(|error| output::usage(format!("--set {error}")))?;
    for setting in &given {
        let others: Vec<_> = given.iter().filter(|&other| other != setting).cloned().collect();
        if let Some(subject) = export.unused_subject(setting, &slurm) {
            output::warn(&format!("--set {setting}: no job in jobs.txt has {subject}"));
        } else if with(&others).is_ok_and(|without| without == slurm) {
            output::warn(&format!(
                "--set {setting} changes nothing: the site has it already, or another setting turns it off"
            ));
        }
    }
    Ok(Settings { given, slurm })
}

fn named<T>(
    path: Option<&Path>,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<Option<(T, String)>> {
    path.map(|path| Ok((read(path)?, input::name(path)))).transpose()
}

fn read(args: &Args, path: &Path, zone: &Zone) -> Result<Source> {
    let pools = args.licences.iter().map(|pool| (&pool.name, pool.count));
    let mut reader = args.input.reader().with_licences(pools);
    if zone.name() != Zone::UTC.name() {
        reader = reader.with_time_zone(zone.name())?;
    }
    let machine =
        args.nodes.as_deref().map(|nodes| input::read_nodes(&reader, nodes)).transpose()?;
    if args.folder().is_some() {
        let export = input::read_export(&reader, path, machine.as_ref())?;
        let machine = machine.unwrap_or_else(|| export.machine().clone());
        return Ok(Source::Exported(Box::new(export), machine));
    }
    let trace = input::read_jobs(&reader, path, machine.as_ref())?;
    let machine = machine.or_else(|| trace.machine().cloned()).or_else(|| {
        trace.peak_machine().inspect(|machine| {
            output::warn(
                "with no --nodes, the machine is one node the size of the trace's peak use",
            );
            input::warn_of_unknown(&trace, machine);
        })
    });
    let machine = machine.with_context(|| {
        format!(
            "{}: it has no `; MaxProcs:` line to give the machine's size; give --nodes",
            input::name(path)
        )
    })?;
    Ok(Source::Read(Box::new(trace), machine))
}
