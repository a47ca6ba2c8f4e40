//! How long jobs really run, learnt from those that have ended.

use std::collections::VecDeque;

use hashbrown::HashMap;
use resource_types::Span;

use crate::request::{GPU, Request};

/// How many ended jobs are remembered of each user, and of everybody.
const JOBS_PER_USER: usize = 32;
const JOBS_OF_ALL: usize = 128;

/// When there are so many users, the quarter of them whose last jobs ended first are forgotten.
const MOST_USERS: usize = 10_000;

/// A past job counts half as much if so many of its user's have ended since.
const HALVING_AGE: f32 = 8.0;

/// A past job counts half as much if its limit, or its size, is so many doublings away.
const HALVING_DISTANCE: f32 = 0.25;

/// Where a user's own jobs count for less than this, everybody's make up the rest. A newest job that is just alike counts 1.
const LEAST_WEIGHT: f32 = 1.0 / 32.0;

/// Shorter runs count as this long in an expected run time, so that one crash does not outweigh many runs.
pub(super) const SHORTEST: Span = Span::from_secs(10);

/// A model of how long jobs run. Time limits are poor guides to that, since most jobs end long before theirs.
///
/// It remembers the last 32 jobs of each user, and the last 128 of all. A past job counts for more the nearer its limit and size are to
/// those of the job in question, and the later it ended. So a job is judged by its user's jobs with the same limit, failing those by its user's
/// others, and failing those by everybody's. A job that names no user counts as its tenant's. It remembers at most 10,000 users, in about 1 kB each.
///
/// A [`Queue`](super::Queue) that [has one](super::Queue::with_run_times) teaches it and saves it. No booking or promise depends on it.
///
/// ```
/// use allotter::queue::RunTimes;
/// use allotter::{JobId, Request, Resource, Span};
///
/// let job = Request::new(JobId::new(1), Resource::new(0, 1000)).with_user("u1").with_time_limit(Span::DAY);
/// let mut model = RunTimes::new();
/// assert_eq!(model.expected(&job), Span::DAY);
///
/// let [short, long] = [Span::MINUTE, Span::HOUR];
/// for run in [short, long].repeat(10) {
///     model.learn(&job, run);
/// }
/// assert_eq!(model.outcomes(&job, Span::ZERO, 2), [short, long]);
/// // Once the job has run for five minutes, it is not one of the short ones.
/// assert_eq!(model.outcomes(&job, Span::from_mins(5), 2), [long, long]);
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "StoredRunTimes", into = "StoredRunTimes")
)]
pub struct RunTimes {
    users: HashMap<String, User>,
    /// The newest first.
    all: VecDeque<PastJob>,
    /// How many jobs it has learnt from.
    count: u64,
    longest_wait: Span,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct User {
    /// The newest first.
    jobs: VecDeque<PastJob>,
    /// The model's count when the newest ended.
    last: u64,
}

/// Limits and sizes are compared by their ratios, so they are kept as logarithms to base 2.
#[derive(Debug, Clone, Copy, PartialEq)]
struct PastJob {
    run: Span,
    log_run: f32,
    kind: JobKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
struct JobKind {
    /// Of milliseconds.
    log_limit: Log,
    log_size: Log,
}

/// A logarithm in 256ths, so that it is stored exactly.
type Log = u16;

const LOG_UNIT: f32 = 256.0;

/// The logarithm of [`Span::MAX`].
const NO_LIMIT: Log = 64 << 8;

impl RunTimes {
    /// A model that knows of no job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in a job that has ended after running for `run`. O(1), amortised.
    pub fn learn(&mut self, request: &Request, run: Span) {
        let job = PastJob::new(run, JobKind::of(request));
        self.count = self.count.saturating_add(1);
        remember(&mut self.all, job, JOBS_OF_ALL);
        let user = self.users.entry_ref(user_of(request)).or_default();
        remember(&mut user.jobs, job, JOBS_PER_USER);
        user.last = self.count;
        if self.users.len() > MOST_USERS {
            let mut lasts: Vec<_> = self.users.values().map(|user| user.last).collect();
            let oldest_kept = *lasts.select_nth_unstable(MOST_USERS / 4).1;
            self.users.retain(|_, user| user.last >= oldest_kept);
        }
    }

    /// Takes in that a job has started so long after its submission. The longest such wait sets how far a job may
    /// [pass another](super::Queue::with_short_first).
    #[inline]
    pub fn note_wait(&mut self, wait: Span) {
        self.longest_wait = self.longest_wait.max(wait);
    }

    /// How long a job that has yet to start is expected to run: the geometric mean of the jobs that it is judged by, in which
    /// none counts as under ten seconds. It is never above the job's limit, and is that limit if nothing has been learnt. O(1).
    pub fn expected(&self, request: &Request) -> Span {
        let (mut sum, mut total, kind) = (0.0, 0.0, JobKind::of(request));
        let (least, most) = (log2(SHORTEST.as_millis()), log2(request.time_limit().as_millis()));
        self.weigh(
            request,
            kind,
            |_| true,
            |job, weight| {
                sum += weight * (job.log_run + job.log_stretch(kind)).max(least).min(most);
                total += weight;
            },
        );
        if total > 0.0 && !request.is_permanent() {
            scaled(Span::from_millis(1), sum / total).min(request.time_limit())
        } else {
            request.time_limit()
        }
    }

    /// `count` equally likely run times of a job that has already run for `ran`, the shortest first. Each is the whole run, and none is above the limit.
    ///
    /// A small share lies anywhere up to the limit, as past jobs never show all that can happen. Of a job that has outlasted all that are remembered,
    /// only that share is left, so it most likely runs to its limit. If it has none, it is most likely halfway through.
    pub fn outcomes(&self, request: &Request, ran: Span, count: usize) -> Vec<Span> {
        let (kind, limit) = (JobKind::of(request), request.time_limit());
        let run_of = |job: &PastJob| scaled(job.run, job.log_stretch(kind)).min(limit);
        let mut runs = Vec::new();
        self.weigh(
            request,
            kind,
            |job| ran.is_zero() || run_of(job) > ran,
            |job, weight| runs.push((run_of(job), weight)),
        );
        let shares = (0..count).map(|index| (index as f32 + 0.5) / count as f32);
        if request.is_permanent() || (runs.is_empty() && limit == Span::MAX) {
            let is_known = !ran.is_zero() && !request.is_permanent();
            return shares
                .map(|share| if is_known { scaled(ran, -(1.0 - share).log2()) } else { limit })
                .collect();
        }
        add_doubt(&mut runs, ran, limit);
        runs.sort_by_key(|&(run, _)| run);
        let mut total = 0.0;
        for (_, weight) in &mut runs {
            total += *weight;
            *weight = total;
        }
        let at =
            |share| runs.partition_point(|&(_, below)| below < share * total).min(runs.len() - 1);
        shares.map(|share| runs[at(share)].0).collect()
    }

    pub(super) fn longest_wait(&self) -> Span {
        self.longest_wait
    }

    /// Shows `visit` each past job that is `relevant`, with how much it counts.
    #[inline]
    fn weigh(
        &self,
        request: &Request,
        kind: JobKind,
        relevant: impl Fn(&PastJob) -> bool,
        mut visit: impl FnMut(&PastJob, f32),
    ) {
        let (mut total, mut fading) = (0.0, 1.0);
        for job in self.users.get(user_of(request)).into_iter().flat_map(|user| &user.jobs) {
            if relevant(job) {
                let weight = 1.0 / (fading * job.kind.unlikeness(kind));
                visit(job, weight);
                total += weight;
            }
            fading += 1.0 / HALVING_AGE;
        }
        if total < LEAST_WEIGHT {
            let others = || self.all.iter().filter(|job| relevant(job));
            let whole: f32 = others().map(|job| 1.0 / job.kind.unlikeness(kind)).sum();
            let share = (LEAST_WEIGHT - total) / whole;
            others().for_each(|job| visit(job, share / job.kind.unlikeness(kind)));
        }
    }
}

impl PastJob {
    fn new(run: Span, kind: JobKind) -> Self {
        Self { run, log_run: log2(run.as_millis()), kind }
    }

    /// By how many doublings it would have run longer as a job of `kind`. Four times the limit goes with about twice the run.
    #[inline]
    fn log_stretch(&self, kind: JobKind) -> f32 {
        if kind.log_limit == NO_LIMIT || self.kind.log_limit == NO_LIMIT {
            return 0.0;
        }
        (f32::from(kind.log_limit) - f32::from(self.kind.log_limit)) / (2.0 * LOG_UNIT)
    }
}

impl JobKind {
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the logarithm of a u64 lies between 0 and 64"
    )]
    fn of(request: &Request) -> Self {
        let (total, log) = (request.total(), |number| (log2(number) * LOG_UNIT) as Log);
        let size = total.cpu().max(1).saturating_mul(total.get(GPU).max(1));
        Self { log_limit: log(request.time_limit().as_millis()), log_size: log(size) }
    }

    /// 1 for its like, and more the further apart they are.
    #[inline]
    fn unlikeness(self, other: Self) -> f32 {
        let factor = |one: Log, other: Log| {
            1.0 + f32::from(one.abs_diff(other)) / (HALVING_DISTANCE * LOG_UNIT)
        };
        factor(self.log_limit, other.log_limit) * factor(self.log_size, other.log_size)
    }
}

/// Adds what no past job shows: that a job may run to its limit or, as likely, end at any time before. That counts as one more job, and
/// at most half as much as the weighted `runs`. With no limit, twice the longest of those stands in for one.
fn add_doubt(runs: &mut Vec<(Span, f32)>, ran: Span, limit: Span) {
    const STEPS: u16 = 16;
    let known: f32 = runs.iter().map(|&(_, weight)| weight).sum();
    let weight = if runs.is_empty() { 1.0 } else { (known / 2.0).min(1.0) };
    let longest = || runs.iter().map(|&(run, _)| scaled(run, 1.0)).max().unwrap_or(limit);
    let most = if limit < Span::MAX { limit } else { longest() };
    let step =
        Span::from_millis(most.checked_sub(ran).unwrap_or_default().as_millis() / u64::from(STEPS));
    runs.extend(
        (0..STEPS).map(|before| (most - step * before.into(), weight / 2.0 / f32::from(STEPS))),
    );
    runs.push((most, weight / 2.0));
}

fn user_of(request: &Request) -> &str {
    request.user().or(request.tenant()).unwrap_or_default()
}

fn remember(jobs: &mut VecDeque<PastJob>, job: PastJob, most: usize) {
    jobs.truncate(most - 1);
    jobs.push_front(job);
}

fn log2(number: u64) -> f32 {
    (number.max(1) as f32).log2()
}

/// `span`, doubled so many times.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it is positive, and saturating is fine"
)]
fn scaled(span: Span, doublings: f32) -> Span {
    Span::from_millis((span.as_millis() as f64 * f64::from(doublings).exp2()).round() as u64)
}

/// The stored form, which has what was learnt and nothing that follows from it.
#[cfg(feature = "serde")]
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(rename = "RunTimes", deny_unknown_fields)]
struct StoredRunTimes {
    /// In the order in which their last jobs ended. Every list of jobs has the newest first.
    users: Vec<(String, Vec<(Span, JobKind)>)>,
    all: Vec<(Span, JobKind)>,
    longest_wait: Span,
}

#[cfg(feature = "serde")]
impl From<RunTimes> for StoredRunTimes {
    fn from(model: RunTimes) -> Self {
        let store = |jobs: &VecDeque<PastJob>| jobs.iter().map(|job| (job.run, job.kind)).collect();
        let mut users: Vec<_> = model.users.iter().collect();
        users.sort_unstable_by_key(|(_, user)| user.last);
        Self {
            users: users
                .into_iter()
                .map(|(name, user)| (name.clone(), store(&user.jobs)))
                .collect(),
            all: store(&model.all),
            longest_wait: model.longest_wait,
        }
    }
}

/// Any form will do: what is beyond the bounds is the oldest, and is forgotten.
#[cfg(feature = "serde")]
impl From<StoredRunTimes> for RunTimes {
    fn from(StoredRunTimes { users, all, longest_wait }: StoredRunTimes) -> Self {
        let load = |jobs: Vec<_>, most| {
            jobs.into_iter().take(most).map(|(run, kind)| PastJob::new(run, kind)).collect()
        };
        let count = users.len() as u64;
        let newest = users.into_iter().rev().zip((1..=count).rev()).take(MOST_USERS);
        let user = |((name, jobs), last)| (name, User { jobs: load(jobs, JOBS_PER_USER), last });
        Self { users: newest.map(user).collect(), all: load(all, JOBS_OF_ALL), count, longest_wait }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use resource_types::Resource;

    use super::*;
    use crate::request::JobId;

    fn job(user: &str, cpus: u64, limit: Span) -> Request {
        let request = Request::new(JobId::new(1), Resource::new(0, 1000 * cpus));
        request.with_user(user).with_time_limit(limit)
    }

    #[test]
    fn a_job_is_judged_by_its_user_and_limit_then_by_its_user_and_then_by_all() {
        let (mut model, hours) = (RunTimes::new(), Span::from_hours);
        for _ in 0..16 {
            model.learn(&job("a", 1, hours(1)), Span::from_mins(50));
            model.learn(&job("a", 1, hours(16)), Span::MINUTE);
            (0..6).for_each(|_| model.learn(&job("b", 1, hours(64)), hours(30)));
        }
        let low = |user, limit| model.outcomes(&job(user, 1, hours(limit)), Span::ZERO, 2)[0];
        assert_eq!([low("a", 1), low("a", 16)], [Span::from_mins(50), Span::MINUTE]);
        assert_eq!([low("a", 64), low("new", 64)], [Span::from_mins(2), hours(30)]);
    }

    #[test]
    fn a_job_that_has_outlasted_all_runs_to_its_limit_or_as_long_again() {
        let mut model = RunTimes::new();
        model.learn(&job("a", 1, Span::DAY), Span::MINUTE);
        let outcome = |limit| model.outcomes(&job("a", 1, limit), Span::HOUR, 1)[0];
        assert_eq!([outcome(Span::DAY), outcome(Span::MAX)], [Span::DAY, Span::from_hours(2)]);
    }

    #[test]
    fn memory_is_bounded_and_the_users_seen_last_stay() {
        let mut model = RunTimes::new();
        for number in 0..3 * MOST_USERS {
            model.learn(&job(&number.to_string(), 1, Span::DAY), Span::HOUR);
            model.learn(&job("regular", 1, Span::DAY), Span::MINUTE);
            assert!(model.users.len() <= MOST_USERS);
        }
        assert!(model.users.contains_key(&*(3 * MOST_USERS - 1).to_string()));
        assert_eq!((model.users["regular"].jobs.len(), model.all.len()), (32, 128));
    }

    /// Each job that the newcomer is judged by, as its run and weight, straight from the whole history.
    fn obvious(past: &[(u8, u32, u32, u64)], (user, size, limit): (u8, u32, u32)) -> Vec<[f64; 2]> {
        let judge = |&(_, own_size, own_limit, run): &(u8, u32, u32, u64)| {
            let apart = |one: u32, other| 1.0 + 4.0 * f64::from(one.abs_diff(other));
            let run = run as f64 * 2_f64.powf((f64::from(limit) - f64::from(own_limit)) / 2.0);
            [run.min(f64::from(1 << limit)), 1.0 / apart(size, own_size) / apart(limit, own_limit)]
        };
        let own = past.iter().rev().filter(|job| job.0 == user).take(32).map(judge).zip(0_u8..);
        let mut jobs: Vec<_> =
            own.map(|([run, weight], age)| [run, weight / (1.0 + f64::from(age) / 8.0)]).collect();
        let all: Vec<_> = past.iter().rev().take(128).map(judge).collect();
        let total = |jobs: &[[f64; 2]]| jobs.iter().map(|job| job[1]).sum::<f64>();
        let share = (1.0 / 32.0 - total(&jobs)).max(0.0) / total(&all);
        jobs.extend(all.iter().map(|&[run, weight]| [run, weight * share]));
        jobs
    }

    proptest! {
        #[test]
        fn it_agrees_with_weighing_the_whole_history(
            // A user, the logarithms of a size and a limit, and a run.
            past in prop::collection::vec((0..4_u8, 0..5_u32, 14..26_u32, 1..1_u64 << 24), 1..200),
            new in (0..5_u8, 0..5_u32, 14..26_u32),
            ran in 1..1_u64 << 24,
        ) {
            let request = |user: u8, size: u32, limit: u32| job(&user.to_string(), 1 << size, Span::from_millis(1 << limit));
            let mut model = RunTimes::new();
            for &(user, size, limit, run) in &past {
                model.learn(&request(user, size, limit), Span::from_millis(run));
            }
            let (jobs, request) = (obvious(&past, new), request(new.0, new.1, new.2));
            let mean = |of: &dyn Fn(f64) -> f64| {
                jobs.iter().map(|&[run, weight]| weight * of(run)).sum::<f64>() / jobs.iter().map(|job| job[1]).sum::<f64>()
            };

            let expected = model.expected(&request).as_millis() as f64;
            prop_assert!((expected.ln() - mean(&|run| run.max(10_000.0).ln())).abs() < 0.001);
            let (known, limit) = (jobs.iter().map(|job| job[1]).sum::<f64>(), request.time_limit().as_millis() as f64);
            let doubt = (known / 2.0).min(1.0) / (known + (known / 2.0).min(1.0));
            for (outcome, share) in model.outcomes(&request, Span::ZERO, 5).into_iter().zip([0.1, 0.3, 0.5, 0.7, 0.9]) {
                let below = |margin: f64| {
                    let bound = outcome.as_millis() as f64 + margin;
                    let doubted = ((bound / limit * 16.0).floor() / 16.0).midpoint(f64::from(limit < bound));
                    (1.0 - doubt) * mean(&|run| f64::from(run < bound)) + doubt * doubted
                };
                prop_assert!(below(-1.0) <= share + 0.001 && share - 0.001 <= below(1.0));
            }
            let (ran, limit) = (Span::from_millis(ran), request.time_limit());
            for outcome in model.outcomes(&request, ran, 5) {
                prop_assert!(outcome <= limit && (outcome > ran || outcome == limit));
            }
        }
    }
}
