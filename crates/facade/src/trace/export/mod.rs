//! A folder of what a Slurm site's own commands print.

mod associations;
mod calendar;
mod config;
mod folder;
mod licences;
mod partitions;
mod pinned;
mod qos;
mod rules;
mod setting;
mod tres;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::Arc;

use calendar::{Event, Period, Reserved};
pub use folder::ExportError;
use folder::Folder;
use opportunistic::NodeId;
use pinned::Occurrence;
pub use pinned::Pinned;
use resource_types::{Interval, Span, Time};
use rules::Rules;
use setting::Scope;
pub use setting::{Setting, SettingError};

use super::error::quote;
use super::licences::Pools;
use super::logged_job::{Labels, LoggedJob};
use super::site::{Reach, SiteFacts};
use super::{Machine, ReadError, Reader, Trace};
use crate::cluster::Cluster;
use crate::node::NodeSpec;
use crate::sim::slurm::{Kind, Multifactor};
use crate::sim::{Job, Slurm};

/// A job that has missed so many more occurrences of its reservation goes on as ordinary work.
const MOST_LATER_OCCURRENCES: usize = 8;

/// The settings that affect scheduling and are not modelled, as Slurm names them.
type Unmodelled = BTreeSet<String>;

/// A Slurm site's jobs, nodes, settings, reservations and outages, from [`Reader::read_export`].
///
/// ```no_run
/// use allotter::queue::Policy;
/// use allotter::sim::Simulation;
/// use allotter::trace::Reader;
/// use allotter::Queue;
///
/// let export = Reader::new().read_export(|name| std::fs::File::open(format!("site/{name}")))?;
/// let mut cluster = export.machine().cluster(allotter::schema())?;
/// let (pinned, outages) = (export.reserve_on(&mut cluster), export.outages(&cluster));
/// let figures = Simulation::new(cluster, Queue::new(Policy::Easy), export.machine().slurm_placement())
///     .with_slurm(export.slurm().clone())
///     .with_pinned(&pinned)
///     .with_outages(outages)
///     .run(export.jobs(export.machine(), &pinned));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Export {
    /// What it was read with.
    reader: Reader,
    trace: Trace,
    machine: Machine,
    slurm: Slurm,
    reservations: Vec<Reserved>,
    events: Vec<Event>,
    period: Option<Interval>,
    notes: Vec<String>,
}

impl Reader {
    /// Reads `jobs.txt` and `nodes.txt`, and those of `config.txt`, `partitions.txt`, `associations.txt`, `qos.txt`,
    /// `licences.txt`, `reservations.txt`, `events.txt` and `period.txt` that are there. Settings that are not given have Slurm's defaults.
    ///
    /// `open` is given a file's name, and says [`NotFound`](io::ErrorKind::NotFound) of one that is not there.
    ///
    /// # Errors
    ///
    /// Reports the first file that cannot be read, with its line.
    pub fn read_export<R: Read>(
        &self,
        mut open: impl FnMut(&str) -> io::Result<R>,
    ) -> Result<Export, ExportError> {
        let mut folder = Folder::new(&mut open, self.clone(), &[]);
        let period = folder.optional("period.txt", Period::read)?;
        if let Some(zone) = period.as_ref().and_then(|period| period.zone.clone()) {
            folder.reader.zone = Some(zone);
        }
        let period = period.map(|period| period.interval);
        let (rules, facts) = Rules::read(&mut folder)?;
        let config = &rules.config;
        let listed = folder.optional("licences.txt", licences::read)?.unwrap_or_default();
        let pools = config.licences.iter().chain(&listed).map(|(name, count)| (&**name, *count));
        folder.reader.pools = Pools::new(pools.chain(self.pools.iter()));

        let mut machine = folder.required("nodes.txt", Self::read_nodes)?;
        let facts = SiteFacts::new(&machine, facts, period, config.counts_memory);
        let mut trace =
            folder.required("jobs.txt", |reader, input| reader.read_jobs_of(input, facts))?;
        let asked = trace.constraints.values().iter().flat_map(|constraints| &constraints.gres);
        let asked: BTreeSet<_> = asked.map(|(name, _)| &**name).collect();
        machine.keep_gres(|name| asked.contains(name));
        let origin = trace.unix_start().unwrap_or_default();
        let mut reservations = folder
            .optional("reservations.txt", |file| calendar::reservations(file, origin))?
            .unwrap_or_default();
        let reaches = std::mem::take(&mut trace.reaches);
        folder.notes.extend(name_reservations(&reservations, &reaches, &mut trace));
        calendar::date(&mut reservations, reaches, origin);
        let events = folder.optional("events.txt", |file| calendar::events(file, origin))?;
        let period =
            period.and_then(|period| calendar::rebased(period.start(), period.end(), origin));
        if let Some(period) = period {
            trace.begin_at(period.start());
        }

        let (hides_jobs, reader) = (config.hides_jobs, folder.reader.clone());
        let slurm = rules.into_slurm(&trace, &mut folder);
        let mut notes = folder.finish();
        notes.extend(only_one_user(&slurm, &trace).filter(|_| hides_jobs));
        notes.extend(unlisted(&slurm, &trace));
        notes.extend(without_nodes(&machine, &trace));
        let hosts: BTreeSet<_> = machine.nodes().map(NodeSpec::host).collect();
        if let count @ 1.. =
            events.iter().flatten().filter(|event| !hosts.contains(&*event.host)).count()
        {
            notes.push(format!("outages of nodes that nodes.txt lacks are passed over: {count}"));
        }
        Ok(Export {
            reader,
            trace,
            machine,
            slurm,
            reservations,
            events: events.unwrap_or_default(),
            period,
            notes,
        })
    }
}

impl Export {
    /// Its `jobs.txt`. [`Self::jobs`] gives them as the site ran them.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Its `nodes.txt`.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// How it schedules.
    pub fn slurm(&self) -> &Slurm {
        &self.slurm
    }

    /// How it would schedule with these settings. `open` gives the folder's files, as for [`Reader::read_export`]; the jobs are not read again.
    ///
    /// A job that is then above a limit on its own is refused, unless it is above one of the site's too: it did run, so those were not the same then.
    ///
    /// # Errors
    ///
    /// Refuses a value that is wrong or is not modelled, and a name that the files do not list. It needs `config.txt` for a key of that file.
    pub fn slurm_with<R: Read>(
        &self,
        settings: &[Setting],
        mut open: impl FnMut(&str) -> io::Result<R>,
    ) -> Result<Slurm, SettingError> {
        let mut folder = Folder::new(&mut open, self.reader.clone(), settings);
        let (rules, _) = Rules::read(&mut folder).map_err(|error| match error {
            ExportError::Read { cause: ReadError::BadRow { place, cause, .. }, .. } => {
                SettingError(format!("{place}: {cause}"))
            }
            error => SettingError(error.to_string()),
        })?;
        for setting in settings {
            rules.check(setting)?;
            if setting.scope.prefix().is_none() && folder.lacks("config.txt") {
                return Err(SettingError(format!("{setting}: the export has no config.txt")));
            }
        }
        // A reader that goes on past bad rows only notes a bad value.
        if let Some(note) = folder.notes.iter().find(|note| !self.notes.contains(note)) {
            return Err(SettingError(note.clone()));
        }
        let unchanged = Some(Arc::new(self.slurm.clone()));
        Ok(Slurm { unchanged, ..rules.into_slurm(&self.trace, &mut folder) })
    }

    /// What `setting` is about that no job has, such as `the QOS "high"`. A QOS also counts if a job's partition has it under `slurm`.
    pub fn unused_subject(&self, setting: &Setting, slurm: &Slurm) -> Option<String> {
        let (name, all) = (&*setting.name, self.trace.labels.values());
        let is_used = |labels: &Labels| {
            let listed = labels.terms.iter().flat_map(|terms| &terms.partitions).map(|own| &**own);
            let mut partitions = listed.chain([&*labels.partition]);
            match setting.scope {
                Scope::Partition => partitions.any(|own| own == name),
                Scope::Qos => {
                    labels.qos == name
                        || partitions
                            .any(|own| slurm.partitions.get(own).is_some_and(|own| own.qos == name))
                }
                Scope::User => labels.user == name,
                Scope::Site | Scope::Scheduler | Scope::Account => true,
            }
        };
        if !all.iter().any(is_used) {
            return Some(format!("the {} {}", setting.scope.prefix()?, quote(name)));
        }
        let kinds = tres::items(setting.cell()).ok().filter(|_| setting.field.contains("TRES"))?;
        kinds.into_iter().find_map(|(kind, _)| {
            let Ok(Kind::Named(name)) = kind else { return None };
            let has = |labels: &Labels| {
                labels.terms.as_ref().is_some_and(|terms| terms.amount(&name).is_some())
            };
            (!all.iter().any(has)).then(|| format!("the TRES {}", quote(&name)))
        })
    }

    /// A sentence for the user if fair share counts under `slurm`, and the export is shorter than its half-life.
    pub fn note_on_fair_share(&self, slurm: &Slurm) -> Option<String> {
        let Multifactor { fair_share, half_life, .. } = slurm.multifactor;
        let submitted = self.trace.logged().next()?.0.submit;
        let length = self.period.map_or_else(
            || self.trace.last_submission().unwrap_or(submitted) - submitted,
            |period| period.end() - period.start(),
        );
        let fades = (!half_life.is_zero()).then_some(half_life);
        (fair_share > 0.0 && length < fades.unwrap_or(Span::MAX)).then(|| {
            let memory = fades.map_or("never forgets".into(), |span| format!("has a half-life of {span}"));
            format!(
                "the export covers {length} and fair share {memory}, so use from before it is missing; export a longer period"
            )
        })
    }

    /// The period that was exported, in the trace's time, if `period.txt` notes it. Jobs that were running when it
    /// began are [in place](Job::is_in_place), and those that were waiting arrive then, with their age.
    pub fn period(&self) -> Option<Interval> {
        self.period
    }

    /// The name of the zone that its dates were read in, if `period.txt` or the reader gave one.
    pub fn time_zone(&self) -> Option<&str> {
        self.reader.zone.as_ref()?.iana_name()
    }

    /// Sentences for the user on what was left out or assumed, beside the remarks of the trace and the machine.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    /// The settings in force that affect scheduling, are not at Slurm's defaults and are not modelled.
    pub fn unmodelled(&self) -> impl Iterator<Item = &str> {
        self.slurm.unmodelled()
    }

    /// Pins the site's reservations on `cluster`. A node that two name goes to maintenance, and else to the one with `OVERLAP`; equals share it.
    /// Give the result to [`Simulation::with_pinned`](crate::sim::Simulation::with_pinned).
    pub fn reserve_on(&self, cluster: &mut Cluster) -> Pinned {
        let mut pinned = Pinned::new(&self.reservations, cluster);
        pinned.note_strays(self.trace.logged().filter_map(|(job, labels)| {
            (!labels.reservation.is_empty()).then_some((&*labels.reservation, job.submit))
        }));
        pinned
    }

    /// When each node of `cluster` was out of service, from the period's start. An outage that had not ended does so with
    /// the log's last job, so that every job can run. Nodes that the export lacks are out while all of its own are.
    pub fn outages(&self, cluster: &Cluster) -> Vec<(NodeId, Interval)> {
        let end = |job: &LoggedJob| job.start().unwrap_or(job.submit).saturating_add(job.run);
        let last = self.trace.logged().map(|(job, _)| end(job)).max().unwrap_or_default();
        self.outages_until(cluster, |during| {
            Some(if during.end() < Time::MAX { during.end() } else { last })
        })
    }

    /// Like [`outages`](Self::outages), as they were known at `now`: those under way, which have no end.
    pub fn outages_at(&self, now: Time, cluster: &Cluster) -> Vec<(NodeId, Interval)> {
        self.outages_until(cluster, |during| during.contains(now).then_some(Time::MAX))
    }

    /// `end` says when an outage ends, unless it is left out.
    fn outages_until(
        &self,
        cluster: &Cluster,
        end: impl Fn(Interval) -> Option<Time>,
    ) -> Vec<(NodeId, Interval)> {
        let from = self.period.map_or(Time::ZERO, Interval::start);
        let outage = |event: &Event| {
            let until = end(event.during)?;
            let during = Interval::new(event.during.start().max(from), until).ok()?;
            Some((cluster.find_node(&event.host)?.id(), during))
        };
        let mut outages: Vec<_> = self.events.iter().filter_map(outage).collect();
        if cluster.nodes().count() > self.machine.nodes().len() {
            let own: BTreeSet<_> = self.machine.nodes().map(NodeSpec::host).collect();
            let added = || cluster.nodes().filter(|node| !own.contains(node.spec().host()));
            for during in calendar::shared_by(&outages, own.len()) {
                outages.extend(added().map(|node| (node.id(), during)));
            }
        }
        outages
    }

    /// Like [`Trace::jobs`], with each job in its reservation.
    pub fn jobs<'a>(
        &'a self,
        machine: &Machine,
        pinned: &'a Pinned,
    ) -> impl ExactSizeIterator<Item = Job> + use<'a> {
        let jobs = self.trace.jobs_in_no_reservation(machine);
        jobs.zip(self.trace.logged()).map(|(mut job, (logged, labels))| {
            job.is_in_place = self.period.is_some_and(|period| logged.submit < period.start());
            let mut occurrences = pinned.find(&labels.reservation, logged.submit);
            let Some(&Occurrence { during, pin, ref shared }) = occurrences.next() else {
                return job;
            };
            let later =
                occurrences.filter(|later| later.shared.is_none()).take(MOST_LATER_OCCURRENCES);
            job.details_mut().later_reservations = Some(later.map(|later| later.pin).collect());
            if let Some(shared) = shared {
                job = job.map_request(|request| request.confined_to(shared));
                job.details_mut().not_before = Some(during.start());
            }
            // Slurm lets a job start whatever time is left, and ends it with the reservation.
            let left = during.end().saturating_since(during.start().max(logged.submit));
            let limit = logged.limit.min(left.max(job.run_time()));
            job.map_request(|request| request.with_reservation(pin).with_time_limit(limit))
        })
    }
}

/// Puts the jobs in their reservations that `sacct` has not named one for. Returns a note if there are any.
fn name_reservations(
    reservations: &[Reserved],
    reaches: &[Reach],
    trace: &mut Trace,
) -> Option<String> {
    let (mut by_start, origin) =
        (BTreeMap::<_, Vec<_>>::new(), trace.unix_start().unwrap_or_default());
    for row in reservations {
        by_start.entry(row.during.start()).or_default().push(row);
    }
    let apparent =
        |reach: &Reach| Some((reach.line, calendar::apparent(&by_start, reach, origin)?));
    let names: BTreeMap<_, _> = reaches.iter().filter_map(apparent).collect();
    (!names.is_empty()).then_some(())?;
    for position in 0..trace.len() {
        if let Some(&name) = names.get(&trace.logged_jobs()[position].line) {
            trace.relabel(position, |labels| name.clone_into(&mut labels.reservation));
        }
    }
    Some(format!(
        "jobs taken to be in a reservation, as they became eligible when it opened and ran on its nodes: {}",
        names.len()
    ))
}

/// A note if the site has several users, and the log only one.
fn only_one_user(slurm: &Slurm, trace: &Trace) -> Option<String> {
    let logged: BTreeSet<_> = trace.logged().map(|(_, labels)| &*labels.user).collect();
    let listed = slurm.associations.iter().filter_map(|own| own.user.as_deref());
    let has_others = listed.filter(|&user| user != "root").any(|user| !logged.contains(user));
    let user = quote(logged.first().filter(|_| logged.len() == 1)?);
    // `PrivateData=users` hides the other associations too.
    let hint = if has_others { "" } else { ", if there are others" };
    Some(format!(
        "every job is of user {user}, and PrivateData=jobs hides those of other users{hint}; export as an operator"
    ))
}

/// Notes on the partitions and QOS that jobs name and their files do not.
fn unlisted(slurm: &Slurm, trace: &Trace) -> Vec<String> {
    let (mut partitions, mut qos) = (BTreeSet::new(), BTreeSet::new());
    for labels in trace.labels.values() {
        if !slurm.partitions.is_empty() && !slurm.partitions.contains_key(&labels.partition) {
            partitions.insert(&*labels.partition);
        }
        if !slurm.qos.is_empty() && !slurm.qos.contains_key(&labels.qos) {
            qos.insert(&*labels.qos);
        }
    }
    let note = |(file, names): (&str, BTreeSet<&str>)| {
        let names: Vec<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
        let first = quote(names.first()?);
        Some(format!(
            "names that jobs use and {file} lacks, such as {first}, give no priority and no limit: {}",
            names.len()
        ))
    };
    [("partitions.txt", partitions), ("qos.txt", qos)].into_iter().filter_map(note).collect()
}

/// A note on the partitions that jobs name and no node is in, as when they have been removed since.
fn without_nodes(machine: &Machine, trace: &Trace) -> Option<String> {
    let (mut index, names) =
        (machine.index(), trace.labels.values().iter().map(|labels| &*labels.partition));
    let mut names: BTreeSet<_> = names.collect();
    names.retain(|name| index.eligible("", name).is_some_and(|nodes| nodes.is_empty()));
    let first = quote(names.first()?);
    Some(format!(
        "partitions with no node in nodes.txt, such as {first}, whose jobs are skipped: {}",
        names.len()
    ))
}
