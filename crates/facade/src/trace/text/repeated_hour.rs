//! Which of its two meanings a local time has in the hour that a clock change repeats.

use resource_types::{Span, Time};

/// The first and the last instant that a text may mean. Outside a repeated hour they are one.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) early: Time,
    pub(crate) late: Time,
}

/// Chooses among the readings of one file's rows.
#[derive(Default)]
pub(crate) struct RepeatedHour {
    previous_submit: Option<Time>,
    is_unsorted: bool,
    guesses: u64,
}

impl RepeatedHour {
    /// `times` are a job's as they happen, from its submission to its start and its end, and `between`
    /// is what the row says lies between the last two. The readings that agree with that win, then those
    /// that keep the rows in order, and then the early ones.
    pub(crate) fn choose<const N: usize>(
        &mut self,
        times: [Option<Reading>; N],
        between: Option<Span>,
    ) -> [Option<Time>; N] {
        // A choice has a bit for each time that is read late.
        let read = |choice: u32| -> [Option<Time>; N] {
            std::array::from_fn(|index| {
                times[index]
                    .map(|time| if choice >> index & 1 == 1 { time.late } else { time.early })
            })
        };
        let is_open = |index: &usize| times[*index].is_some_and(|time| time.early != time.late);
        let open: u32 = (0..N).filter(is_open).map(|index| 1 << index).sum();
        let mut choice = 0;
        if open != 0 {
            let misfit = |choice| misfit(&read(choice), between);
            let choices = (0..=open).filter(|choice| choice & !open == 0);
            let least = choices.clone().map(misfit).min();
            let best: Vec<_> = choices.filter(|&choice| Some(misfit(choice)) == least).collect();
            self.guesses += u64::from(best.len() > 1);
            let is_late = times[0].is_some_and(|submit| self.suggests_late(submit));
            choice = *best.iter().find(|&choice| is_late && choice & 1 == 1).unwrap_or(&best[0]);
        }
        let chosen = read(choice);
        if let Some(submit) = chosen[0] {
            self.is_unsorted |= self.previous_submit.replace(submit) > Some(submit);
        }
        chosen
    }

    pub(crate) fn note(&self) -> Option<String> {
        (self.guesses > 0).then(|| {
            format!(
                "jobs with a time in the hour that a clock change repeats, whose other times do not \
                 tell which is meant, so that it is guessed from the order of the rows: {}",
                self.guesses
            )
        })
    }

    fn suggests_late(&self, submit: Reading) -> bool {
        self.previous_submit.is_some_and(|previous| {
            let is_nearer =
                submit.late.saturating_since(previous) < previous.saturating_since(submit.early);
            submit.early < previous && (is_nearer || !self.is_unsorted)
        })
    }
}

/// How many of a job's times come before the one ahead of them, and how far the last two are from `between`.
fn misfit(times: &[Option<Time>], between: Option<Span>) -> (usize, u64) {
    let known = times.iter().flatten();
    let reversals = known.clone().zip(known.skip(1)).filter(|(one, next)| next < one).count();
    let error = match (times, between) {
        ([.., Some(start), Some(end)], Some(between)) => {
            end.saturating_since(*start).as_millis().abs_diff(between.as_millis())
        }
        _ => 0,
    };
    (reversals, error)
}
