//! What some jobs held through time, in the record.

use allotter::Time;

/// Thousandths of jobs, CPUs and GPUs, in the order of [`Measure`](crate::study::inferred::Measure), and then bytes of memory.
pub(super) type Amounts = [u64; 4];

/// One job, in thousandths.
pub(super) const ONE_JOB: u64 = 1000;

/// Each time at which the amounts change, and what they are from then on.
#[derive(Debug, Clone)]
pub(super) struct Levels {
    times: Vec<Time>,
    amounts: Vec<Amounts>,
}

impl Default for Levels {
    fn default() -> Self {
        Self { times: vec![Time::MIN], amounts: vec![Amounts::default()] }
    }
}

impl Levels {
    /// Takes in that a job of `size` starts or ends. No change that it has taken in is later than `time`.
    pub(super) fn change(&mut self, time: Time, size: &Amounts, starts: bool) {
        let mut level = self.amounts[self.amounts.len() - 1];
        for (held, &amount) in level.iter_mut().zip(size) {
            *held = if starts { held.saturating_add(amount) } else { held.saturating_sub(amount) };
        }
        if self.times.last() == Some(&time) {
            self.amounts.pop();
        } else {
            self.times.push(time);
        }
        self.amounts.push(level);
    }

    /// After all that happens at `time`.
    pub(super) fn at(&self, time: Time) -> &Amounts {
        &self.amounts[self.position(time)]
    }

    /// The levels from `from` on and before `until`, each with the time at which it gave way to the next.
    pub(super) fn between(
        &self,
        from: Time,
        until: Time,
    ) -> impl Iterator<Item = (&Amounts, Time)> {
        let steps = (self.position(from)..self.times.len())
            .take_while(move |&step| self.times[step] < until);
        steps.map(|step| {
            (&self.amounts[step], self.times.get(step + 1).copied().unwrap_or(Time::MAX))
        })
    }

    /// The most of each amount from `from` on and before `until`.
    pub(super) fn peak(&self, from: Time, until: Time) -> Amounts {
        self.between(from, until).fold(Amounts::default(), |peak, (used, _)| each_max(peak, used))
    }

    fn position(&self, time: Time) -> usize {
        self.times.partition_point(|&own| own <= time) - 1
    }
}

pub(super) fn each_max(one: Amounts, other: &Amounts) -> Amounts {
    std::array::from_fn(|index| one[index].max(other[index]))
}

/// Whether `size` fits beside `used` in `capacity`.
pub(super) fn fits(size: &Amounts, used: &Amounts, capacity: &Amounts) -> bool {
    (0..size.len())
        .all(|index| size[index] == 0 || size[index].saturating_add(used[index]) <= capacity[index])
}
