//! Which jobs of a table wait for which.
//!
//! A row's *parents* are the ids in its `after` cell. An id may stand on a later line, and on several, so nothing is
//! checked until the whole table has been read.

mod search;

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::Time;

use self::search::Fault;
use super::error::{BadRow, ReadError, quote};
use super::logged_job::LoggedJob;
use super::remarks::Remarks;
use super::text::rows::Cell;
use crate::sim::Job;

/// The most parents that the rows of a file may have between them.
const MOST_PARENTS: usize = 100_000_000;

/// Every row of a table that has an `after` column, as it was read.
#[derive(Debug, Default)]
pub(super) struct Graph {
    rows: Vec<Row>,
    /// The numbers of each row's parents, one row after another.
    parents: Vec<u32>,
    /// The ids by number, and the other way round.
    ids: Vec<Id>,
    numbers: HashMap<Arc<str>, u32>,
}

#[derive(Debug)]
struct Row {
    line: u64,
    id: u32,
    parents: Range<u32>,
    kind: RowKind,
    /// The position of the row before it that has the same id.
    namesake: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RowKind {
    Played,
    /// It is well formed, but there is nothing to play, as for a job that never started.
    Unplayed,
    Bad,
}

#[derive(Debug)]
struct Id {
    text: Arc<str>,
    /// The position of the last row that has it; `None` if it is only named as a parent.
    last_row: Option<u32>,
    /// Whether it is the like of `none`, and so means no parent unless a row has it.
    is_placeholder: bool,
}

/// The jobs that wait or are awaited, once the graph has been checked.
#[derive(Debug, Clone, Default)]
pub(super) struct Dependencies {
    /// In order of line.
    links: Vec<Link>,
    /// The numbers of each link's parents, one link after another.
    parents: Vec<u32>,
    /// By the number of their id.
    namesakes: Vec<Namesakes>,
    /// Whether every job is known to have run after its parents.
    were_met: bool,
}

#[derive(Debug, Clone)]
struct Link {
    line: u64,
    id: u32,
    parents: Range<u32>,
}

/// The jobs that are played under one id.
#[derive(Debug, Clone)]
struct Namesakes {
    id: Arc<str>,
    count: u32,
    is_awaited: bool,
    /// When the last of them ended on the real machine; [`Time::MIN`] if none tells.
    recorded_end: Time,
}

impl Graph {
    pub(super) fn add(
        &mut self,
        line: u64,
        id: &str,
        after: Option<Cell<'_>>,
        kind: RowKind,
    ) -> Result<(), ReadError> {
        let first = self.parents.len();
        for parent in after.into_iter().flat_map(|cell| cell.items().map(move |id| cell.part(id))) {
            let number = self.number(parent.text);
            self.ids[number as usize].is_placeholder = parent.is_unknown();
            self.parents.push(number);
        }
        let (id, position) = (self.number(id), narrow(self.rows.len()));
        let namesake = self.ids[id as usize].last_row.replace(position);
        let parents = within_limit(first..self.parents.len(), line)?;
        self.rows.push(Row { line, id, parents, kind, namesake });
        Ok(())
    }

    /// Reports the rows whose parents are unknown, bad or in a circle, at the `place` of their column, and takes those out of `jobs`.
    /// `jobs` are the rows that are played, in order.
    pub(super) fn finish(
        mut self,
        jobs: &mut Vec<LoggedJob>,
        place: &str,
        remarks: &mut Remarks,
    ) -> Result<Dependencies, ReadError> {
        self.match_decimals();
        let (order, faults) = search::sort(&self);
        // A row that only follows a bad one is never the first error, since mending the other mends both.
        let mut sorted: Vec<_> = faults.iter().map(|(&row, &fault)| (row, fault)).collect();
        sorted.sort_unstable_by_key(|&(row, fault)| (matches!(fault, Fault::Skipped(_)), row));
        for (position, fault) in sorted {
            let row = &self.rows[position as usize];
            // A row that is not played has been counted already.
            if row.kind == RowKind::Played || !remarks.skips_bad() {
                remarks.skip_or_fail::<()>(row.line, Err(self.bad_row(row, fault, place)))?;
            }
        }
        if !faults.is_empty() {
            let played = self.rows.iter().zip(0..).filter(|(row, _)| row.kind == RowKind::Played);
            let mut is_good = played.map(|(_, position)| !faults.contains_key(&position));
            jobs.retain(|_| is_good.next() == Some(true));
            faults.keys().for_each(|&position| self.rows[position as usize].kind = RowKind::Bad);
        }
        self.link(&order, jobs, remarks)
    }

    fn number(&mut self, id: &str) -> u32 {
        if let Some(&number) = self.numbers.get(id) {
            return number;
        }
        let (text, number) = (Arc::<str>::from(id), narrow(self.ids.len()));
        self.numbers.insert(Arc::clone(&text), number);
        self.ids.push(Id { text, last_row: None, is_placeholder: false });
        number
    }

    /// Takes the parent `7.0` for the job `7`, and the other way round. A data frame writes a column of numbers so if it has empty cells.
    fn match_decimals(&mut self) {
        for parent in &mut self.parents {
            let Id { text, last_row: None, .. } = &self.ids[*parent as usize] else { continue };
            let whole = text.strip_suffix(".0").unwrap_or(text);
            if whole.parse::<u64>().is_ok() {
                let other = if whole == &**text { &format!("{whole}.0") } else { whole };
                *parent = self.numbers.get(other).copied().unwrap_or(*parent);
            }
        }
        self.numbers = HashMap::new();
    }

    fn rows_of(&self, id: u32) -> impl Iterator<Item = &Row> {
        let row = |position: Option<u32>| Some(&self.rows[position? as usize]);
        std::iter::successors(row(self.ids[id as usize].last_row), move |last| row(last.namesake))
    }

    fn bad_row(&self, row: &Row, fault: Fault, place: &str) -> BadRow {
        let (parent, reason, complaint) = match fault {
            Fault::Unknown(parent) => {
                (parent, "unknown id in after", "is an unknown id: no row has it")
            }
            Fault::Circle(parent) if parent == row.id => {
                (parent, "circle of dependencies", "makes a circle: it is this job's own id")
            }
            Fault::Circle(parent) => (
                parent,
                "circle of dependencies",
                "makes a circle: that job waits for this one, directly or through others",
            ),
            Fault::Skipped(parent) => (parent, "after a bad row", "is the id of a bad row"),
        };
        let parent = quote(&self.ids[parent as usize].text);
        BadRow::new(reason, place, format_args!("{parent} {complaint}"))
    }

    /// `order` has every id after those that it waits for.
    fn link(
        self,
        order: &[u32],
        jobs: &[LoggedJob],
        remarks: &mut Remarks,
    ) -> Result<Dependencies, ReadError> {
        let played = || self.rows.iter().filter(|row| row.kind == RowKind::Played).zip(jobs);
        let none = |id: &Id| Namesakes {
            id: Arc::clone(&id.text),
            count: 0,
            is_awaited: false,
            recorded_end: Time::MIN,
        };
        let mut namesakes: Vec<_> = self.ids.iter().map(none).collect();
        for (row, job) in played() {
            let all = &mut namesakes[row.id as usize];
            let end = job.start().map_or(Time::MIN, |start| start.saturating_add(job.run));
            (all.count, all.recorded_end) = (all.count + 1, all.recorded_end.max(end));
        }

        // A row that is not played hands its own parents on, so that a step which took no time does not break a chain.
        let (mut parents, mut handed_on) = (Vec::new(), HashMap::<u32, Range<u32>>::new());
        let mut resolve = |rows: &[&Row], handed_on: &HashMap<u32, Range<u32>>| {
            let first = parents.len();
            for row in rows {
                for &parent in slice(&self.parents, &row.parents) {
                    parents.extend((namesakes[parent as usize].count > 0).then_some(parent));
                    if let Some(Range { start, end }) = handed_on.get(&parent) {
                        parents.extend_from_within(*start as usize..*end as usize);
                        within_limit(first..parents.len(), row.line)?;
                    }
                }
            }
            let mut own = parents.split_off(first);
            own.sort_unstable();
            own.dedup();
            parents.append(&mut own);
            within_limit(first..parents.len(), rows[0].line)
        };
        for &id in order {
            let rows: Vec<_> =
                self.rows_of(id).filter(|row| row.kind == RowKind::Unplayed).collect();
            if !rows.is_empty() {
                handed_on.insert(id, resolve(&rows, &handed_on)?);
            }
        }
        let mut links = Vec::with_capacity(jobs.len());
        for (row, _) in played() {
            links.push(Link { line: row.line, id: row.id, parents: resolve(&[row], &handed_on)? });
        }

        for ((row, job), link) in played().zip(&links) {
            let (mut waits_for_several, mut started_early) = (false, false);
            for &parent in slice(&parents, &link.parents) {
                let all = &mut namesakes[parent as usize];
                all.is_awaited = true;
                waits_for_several |= all.count > 1;
                started_early |= job.start().is_some_and(|start| start < all.recorded_end);
            }
            let named = slice(&self.parents, &row.parents);
            if named.iter().any(|parent| handed_on.contains_key(parent)) {
                remarks.count(
                    "jobs after one that is not played, which wait only for what that waits for",
                );
            }
            if waits_for_several {
                remarks
                    .count("jobs after an id that several rows have, which wait for all of those");
            }
            if started_early {
                remarks.count(
                    "jobs whose recorded start is before the end of a job that they are after",
                );
            }
        }
        links.retain(|link| !link.parents.is_empty() || namesakes[link.id as usize].is_awaited);
        Ok(Dependencies { links, parents, namesakes, were_met: false })
    }
}

impl Dependencies {
    /// From each job's line, its position in `names` and those of its parents, in order of line. All were met, and it has no recorded ends.
    pub(super) fn of(
        names: Vec<Arc<str>>,
        jobs: impl Iterator<Item = (u64, usize, Vec<usize>)>,
    ) -> Self {
        let none = |id| Namesakes { id, count: 0, is_awaited: false, recorded_end: Time::MIN };
        let mut all = Self {
            namesakes: names.into_iter().map(none).collect(),
            were_met: true,
            ..Self::default()
        };
        for (line, name, mut parents) in jobs {
            parents.sort_unstable();
            parents.dedup();
            parents.truncate(MOST_PARENTS - all.parents.len());
            let first = narrow(all.parents.len());
            for parent in parents {
                all.namesakes[parent].is_awaited = true;
                all.parents.push(narrow(parent));
            }
            all.namesakes[name].count += 1;
            all.links.push(Link {
                line,
                id: narrow(name),
                parents: first..narrow(all.parents.len()),
            });
        }
        all.links
            .retain(|link| !link.parents.is_empty() || all.namesakes[link.id as usize].is_awaited);
        all
    }

    pub(super) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Gives `job`, which is made from `logged`, its parents and the name by which it is awaited.
    #[inline]
    pub(super) fn apply(&self, logged: &LoggedJob, job: &mut Job) {
        if let Ok(position) = self.links.binary_search_by_key(&logged.line, |link| link.line) {
            self.apply_link(&self.links[position], logged, job);
        }
    }

    fn apply_link(&self, link: &Link, logged: &LoggedJob, job: &mut Job) {
        let own = &self.namesakes[link.id as usize];
        let parents = slice(&self.parents, &link.parents).iter();
        let parents = parents.map(|&parent| &self.namesakes[parent as usize]);
        let ready = parents.clone().map(|all| all.recorded_end).fold(logged.submit, Time::max);
        job.recorded_wait = logged.start().map(|start| start.saturating_since(ready));
        let details = job.details_mut();
        details.parents = parents.map(|all| Arc::clone(&all.id)).collect();
        details.parents.sort_unstable();
        details.frees_dependants = self.were_met;
        details.awaited = own.is_awaited.then(|| (Arc::clone(&own.id), own.count));
    }
}

fn slice<'a>(numbers: &'a [u32], range: &Range<u32>) -> &'a [u32] {
    &numbers[range.start as usize..range.end as usize]
}

fn within_limit(parents: Range<usize>, line: u64) -> Result<Range<u32>, ReadError> {
    if parents.end > MOST_PARENTS {
        return Err(ReadError::TooLarge { line, what: "dependencies", most: MOST_PARENTS as u64 });
    }
    Ok(narrow(parents.start)..narrow(parents.end))
}

fn narrow(position: usize) -> u32 {
    position.try_into().expect("a file has fewer lines and dependencies")
}
