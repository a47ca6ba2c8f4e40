//! When a `conservative` run that nobody asked for by name is given up.

const MOST_WAITING: usize = 2000;

/// Some seconds of work, in waiting tasks summed over the passes.
const LONG_RUN: usize = 8_000_000;

#[derive(Debug, Default)]
pub(crate) struct Patience {
    spent: usize,
    /// Whether it was `easy` whose backlog passed the limit.
    is_easy_too_deep: bool,
}

impl Patience {
    /// Whether to go on after a pass that left so many `waiting`. A backlog that grows slowly takes minutes to
    /// reach the limit, so a long run asks once whether that of `easy`, which is quick to play, stays within it.
    pub(crate) fn lasts(
        &mut self,
        waiting: usize,
        is_easy_within: impl FnOnce(usize) -> bool,
    ) -> bool {
        let was_short = self.spent < LONG_RUN;
        self.spent = self.spent.saturating_add(waiting);
        self.is_easy_too_deep =
            was_short && self.spent >= LONG_RUN && !is_easy_within(MOST_WAITING);
        waiting <= MOST_WAITING && !self.is_easy_too_deep
    }

    pub(crate) fn note(&self, placement: &str) -> String {
        let whose = if self.is_easy_too_deep { "easy's" } else { "its" };
        format!(
            "conservative with {placement} is left out, as {whose} backlog passed {MOST_WAITING} tasks and it \
             would be slow; --queue conservative plays it all the same"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_asks_once_about_easy() {
        for (is_within, expected) in [(true, 20_000), (false, 7999)] {
            let (mut patience, mut asked) = (Patience::default(), 0);
            let mut pass = |_: &u32| {
                patience.lasts(1000, |_| {
                    asked += 1;
                    is_within
                })
            };
            assert_eq!((0..20_000).take_while(&mut pass).count(), expected);
            assert_eq!(asked, 1);
        }
    }
}
