//! Each user's and account's caps on what runs at once, from their peaks.
//!
//! Everyone has a peak, so one counts as a cap only where it was seen to bind: a job waited beside idle room while its owner was at the
//! week's peak, and started as soon as one of that owner's jobs had ended.

use std::collections::BTreeMap;

use allotter::{Span, Time};
use hashbrown::HashMap;

use super::levels::{self, Amounts, Levels, ONE_JOB};
use super::record::{Record, RecordedJob};
use crate::study::inferred::{Cap, Measure, Owner, WEEK, week_of};

/// How long a scheduler may take to start a job once it can.
const REACTION: Span = Span::from_mins(5);

/// A peak that binds so often is a cap.
const LEAST_SIGHTINGS: u32 = 2;

/// A peak of this share of an amount is as near to it as jobs of mixed sizes can be expected to come.
const NEARLY: f64 = 0.9;

/// An owner whose jobs have this share of their recorded waiting in the replay is held back by what the files say.
const ENFORCED: f64 = 0.8;

/// For each [`Owner`], the caps of each of the record's.
pub(super) struct Caps([Vec<Vec<Cap>>; 2]);

/// What was seen of one owner in one week.
struct Week {
    peak: Amounts,
    /// When a job last started that had waited beside idle room. Jobs that start together count once.
    last_start: Option<Time>,
    /// How many of those starts came as an end took each [`Measure`] off its peak.
    sightings: [u32; 3],
    /// How many did for none.
    others: u32,
}

impl Caps {
    pub(super) fn find(record: &Record) -> Self {
        // A wait that a user's cap explains is no evidence for the account's.
        let mut waited: Vec<_> = record
            .jobs
            .iter()
            .filter(|job| job.wait() >= REACTION && !job.has_conditions)
            .collect();
        Self(Owner::ALL.map(|kind| {
            let owners = &record.owners[kind as usize];
            let mut weeks: Vec<BTreeMap<i64, Week>> =
                owners.iter().map(|_| BTreeMap::new()).collect();
            waited.retain(|job| {
                let Some(owner) = job.owners[kind as usize] else { return true };
                !is_sighting(job, record, &owners[owner as usize].1, &mut weeks[owner as usize])
            });
            // The only account of a log stands for the machine.
            let has_others = kind == Owner::User || owners.len() > 1;
            let caps = |((name, levels), weeks): (&(String, _), _)| {
                let found = Measure::ALL.into_iter().filter(|_| has_others);
                found
                    .filter_map(|measure| cap(kind, name, measure, levels, weeks, record))
                    .collect()
            };
            owners.iter().zip(&weeks).map(caps).collect()
        }))
    }

    /// Whether the user of `job` has a cap on CPUs or GPUs.
    pub(super) fn has_one_on_size(&self, job: &RecordedJob) -> bool {
        let caps = job.user().map_or(&[][..], |user| &self.0[Owner::User as usize][user as usize]);
        caps.iter().any(|cap| cap.measure != Measure::Jobs)
    }

    /// Whether a cap would have kept `job` from starting at `time`, were the job `ahead` of it running too.
    pub(super) fn bind(
        &self,
        job: &RecordedJob,
        ahead: Option<&RecordedJob>,
        time: Time,
        record: &Record,
    ) -> bool {
        (0..Owner::ALL.len()).any(|kind| {
            let Some(owner) = job.owners[kind].map(|owner| owner as usize) else { return false };
            let caps = &self.0[kind][owner];
            !caps.is_empty() && {
                let mut used = *record.owners[kind][owner].1.at(time);
                for (used, more) in used.iter_mut().zip(ahead.into_iter().flat_map(|job| job.size))
                {
                    *used = used.saturating_add(more);
                }
                caps.iter().any(|cap| is_exceeded(cap.measure, job, &used, cap.at(time)))
            }
        })
    }

    /// These caps without those that the files may give already. Such a limit must not be inferred as well, or a what-if could not
    /// raise it. An owner keeps theirs only if the replay passes them all, and has much less of that owner's waiting than the record.
    pub(super) fn unenforced(&self, record: &Record) -> Self {
        Self([0, 1].map(|kind| {
            let mut missing = vec![0.0; self.0[kind].len()];
            for job in &record.jobs {
                if let Some((owner, replayed)) = job.owners[kind].zip(job.replayed) {
                    missing[owner as usize] +=
                        ENFORCED * job.wait().as_secs_f64() - replayed.as_secs_f64();
                }
            }
            let kept = |((caps, levels), missing): ((&Vec<Cap>, Levels), f64)| {
                let peak = peak(&levels, Time::MIN, Time::MAX);
                let is_passed = |cap: &Cap| peak[cap.measure as usize] > cap.most;
                if missing > 0.0 && caps.iter().all(is_passed) { caps.clone() } else { Vec::new() }
            };
            self.0[kind].iter().zip(record.replayed_levels(kind)).zip(missing).map(kept).collect()
        }))
    }

    /// Gives every user a cap that nobody ever passed and that two users were seen at. Sites set such limits for all, and one that did
    /// not show on a full machine may well bind on a larger.
    pub(super) fn share_among_users(&mut self, record: &Record) {
        let (users, all) =
            (&record.owners[Owner::User as usize], &mut self.0[Owner::User as usize]);
        let peaks = users.iter().map(|(_, levels)| peak(levels, Time::MIN, Time::MAX));
        let highest =
            peaks.fold(Amounts::default(), |highest, own| levels::each_max(highest, &own));
        for measure in Measure::ALL {
            let most = highest[measure as usize];
            let is_at_it =
                |cap: &&Cap| cap.measure == measure && cap.most as f64 >= NEARLY * most as f64;
            if all.iter().flatten().filter(is_at_it).count() < 2
                || is_machine(measure, most, record)
            {
                continue;
            }
            for ((name, _), caps) in users.iter().zip(&mut *all) {
                if caps.iter().all(|cap| cap.measure != measure) {
                    caps.push(Cap::new(Owner::User, name, measure, most, BTreeMap::new()));
                }
            }
        }
    }

    /// For each [`Owner`], the caps of those that have any.
    pub(super) fn by_name(&self, record: &Record) -> [HashMap<String, Vec<Cap>>; 2] {
        [0, 1].map(|kind| {
            let all =
                record.owners[kind].iter().zip(&self.0[kind]).filter(|(_, caps)| !caps.is_empty());
            all.map(|((name, _), caps)| (name.clone(), caps.clone())).collect()
        })
    }
}

/// Whether `job` waited for its owner's peak, and if so counts that in its week.
fn is_sighting(
    job: &RecordedJob,
    record: &Record,
    levels: &Levels,
    weeks: &mut BTreeMap<i64, Week>,
) -> bool {
    let just_before = levels.between(job.start.saturating_sub(REACTION), job.start);
    let Some((used, until)) = just_before.max_by_key(|&(used, _)| used) else { return false };
    let is_freed = until <= job.start;
    if !record.had_room(job, until.min(job.start).saturating_sub(Span::from_millis(1))) {
        return false;
    }
    let number = week_of(job.start);
    let week = weeks.entry(number).or_insert_with(|| {
        let start = Time::from_millis(number * WEEK.as_millis().cast_signed());
        Week {
            peak: peak(levels, start, start.saturating_add(WEEK)),
            sightings: [0; 3],
            last_start: None,
            others: 0,
        }
    });
    let binds = Measure::ALL
        .map(|measure| is_freed && is_exceeded(measure, job, used, week.peak[measure as usize]));
    let is_sighting = binds.contains(&true);
    if week.last_start.replace(job.start) != Some(job.start) {
        week.sightings.iter_mut().zip(binds).for_each(|(count, binds)| *count += u32::from(binds));
        week.others += u32::from(!is_sighting);
    }
    is_sighting
}

fn cap(
    kind: Owner,
    name: &str,
    measure: Measure,
    levels: &Levels,
    weeks: &BTreeMap<i64, Week>,
    record: &Record,
) -> Option<Cap> {
    let index = measure as usize;
    // Where most starts come at other times, those at the peak are chance.
    let weeks = weeks.iter().filter(|(_, week)| 2 * week.sightings[index] >= week.others);
    if weeks.clone().map(|(_, week)| week.sightings[index]).sum::<u32>() < LEAST_SIGHTINGS {
        return None;
    }
    let most = peak(levels, Time::MIN, Time::MAX)[index];
    // Jobs of one size are at the peak of every measure together, so a week goes to the first that was seen most often.
    let is_likeliest = |week: &Week| {
        let likeliest = (0..week.sightings.len()).rev().max_by_key(|&own| week.sightings[own]);
        likeliest == Some(index) && week.sightings[index] >= LEAST_SIGHTINGS
    };
    let lower = weeks.filter(|(_, week)| is_likeliest(week) && week.peak[index] < most);
    let weeks: BTreeMap<_, _> = lower.map(|(&number, week)| (number, week.peak[index])).collect();
    let is_cap = most > 0 && !(is_machine(measure, most, record) && weeks.is_empty());
    is_cap.then(|| Cap::new(kind, name, measure, most, weeks))
}

/// Whether a peak is only the machine's own size.
fn is_machine(measure: Measure, peak: u64, record: &Record) -> bool {
    peak as f64 > NEARLY * record.lanes[0].capacity[measure as usize] as f64
}

/// A job that runs alone may be above a cap on size, so its size does not count.
fn peak(levels: &Levels, from: Time, until: Time) -> Amounts {
    let counted = |used: &Amounts| if used[0] > ONE_JOB { *used } else { [used[0], 0, 0, 0] };
    let all = levels.between(from, until).map(|(used, _)| counted(used));
    all.fold(Amounts::default(), |peak, used| levels::each_max(peak, &used))
}

fn is_exceeded(measure: Measure, job: &RecordedJob, used: &Amounts, most: u64) -> bool {
    let [size, used] = [job.size, *used].map(|amounts| amounts[measure as usize]);
    size > 0 && used > 0 && used.saturating_add(size) > most
}
