//! Series around awkward clock changes, against the model.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rle_plan::ReserveError::OverCap;
use rle_plan::{
    Agent, AgentError, Cap, Interval, Kind, Plan, Reservation, Stage, StagedRequest, Time,
};

use super::intervals;
use super::model::{STEP, Series, change, series, series_near, steps};
use crate::{cpu, ms, seeded};

fn several(most_count: u64) -> impl Strategy<Value = Vec<(Series, u64)>> {
    let sized = move |change| vec((series_near(change, most_count), 1..4_u64), 2..6);
    change()
        .prop_flat_map(sized)
        .prop_filter("a skipped day", |all| all.iter().all(|(one, _)| one.has_distinct_last()))
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn occurrences_agree_with_the_calendar(series in prop_oneof![series(6), series(500)]) {
        prop_assume!(series.has_distinct_last());
        prop_assert_eq!(intervals(&series.reservation(1)), series.occurrences());
    }

    #[test]
    fn a_moved_series_keeps_its_new_local_time_and_its_gaps(
        series in series(60),
        skipped in 1..6_u64,
        by in prop_oneof![0..8_u64, 0..400_u64, 0..20_000_u64],
        is_later in any::<bool>(),
    ) {
        // An occurrence on a skipped day has become one of the next day, and moves as that.
        prop_assume!(!series.meets_a_skipped_day());
        let mut reservation = series.reservation(1);
        let skipped = Some(skipped).filter(|skipped| skipped + 1 < series.count);
        if let Some(index) = skipped {
            reservation.skip_occurrence(series.start_of(index))?;
        }
        let own = reservation.start();
        let start = if is_later { own + steps(by) } else { own - steps(by) };
        let Some(moved) = (if by == 0 { Some(series) } else { series.starting_at(start) }) else {
            prop_assert_eq!(reservation.starting_at(start)?.start(), start);
            return Ok(());
        };
        let kept = (0..moved.count).filter(|&index| Some(index) != skipped);
        let expected: Vec<_> = kept.filter_map(|index| moved.occurrence(index)).collect();
        prop_assert_eq!(intervals(&reservation.starting_at(start)?), expected);
    }

    #[test]
    fn a_plan_answers_as_for_the_listed_occurrences(
        all in several(40),
        window in select(&[0, 3, 48, 100, 336][..]),
        most in 1..5_u64,
    ) {
        let mut plan = Plan::new(cpu(5));
        plan.set_caps("a", [Cap::average(Kind::CPU, most, steps(window))])?;
        let mut listed = plan.clone();
        for (series, cores) in &all {
            let answer = plan.reserve(series.reservation(*cores).with_owner("a"));
            let expected = listed.reserve(series.listed(*cores).with_owner("a"));
            // A refusal may name any window that is over the cap.
            if !matches!((&answer, &expected), (Err(OverCap(_)), Err(OverCap(_)))) {
                prop_assert_eq!(answer, expected);
            }
        }
        for occurrence in all.iter().flat_map(|(series, _)| series.occurrences()) {
            prop_assert_eq!(plan.available_in(occurrence), listed.available_in(occurrence));
            prop_assert_eq!(plan.next_change(occurrence.end()), listed.next_change(occurrence.end()));
        }
    }

    #[test]
    fn an_agent_works_in_every_window(
        series in series(40),
        length in 1..5_u64,
        agent in select(&[Agent::Earliest, Agent::Latest][..]),
    ) {
        prop_assume!(series.has_distinct_last());
        let (length, windows) = (steps(length), series.occurrences());
        let stage = [Stage::new(cpu(1), length)];
        let request =
            StagedRequest::on_wall_clock(&series.first_interval(), stage, series.every, series.last())?;
        let too_short = windows.iter().position(|window| window.duration() < length);
        match (agent.propose(&Plan::new(cpu(1)), &request), too_short) {
            (Ok(proposal), None) => {
                let work = windows.iter().map(|window| {
                    let start = if agent == Agent::Latest { window.end() - length } else { window.start() };
                    Interval::starting(start, length).unwrap()
                });
                prop_assert_eq!(intervals(proposal.reservation()), work.collect::<Vec<_>>());
            }
            (Err(AgentError::DeadlineTooEarly { .. }), Some(0)) => {}
            (Err(AgentError::WindowShortened { arrival, .. }), Some(index)) => {
                prop_assert_eq!(arrival, windows[index].start());
            }
            other => prop_assert!(false, "{other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_search_passes_no_start_that_fits(all in several(8), moves_one in any::<bool>(), most in 1..4_u64) {
        let mut plan = Plan::new(cpu(3));
        plan.set_caps("a", [Cap::average(Kind::CPU, most, steps(60))])?;
        for (series, cores) in &all[1..] {
            plan.reserve(series.reservation(*cores).with_owner("a")).ok();
        }
        let mut wanted = all[0].0.reservation(all[0].1).with_owner("a");
        if let Some(last) = intervals(&wanted).pop().filter(|_| moves_one) {
            wanted.move_occurrence(last.start(), Interval::starting(last.start() + STEP, STEP)?)?;
        }
        let fits = |start: Time| {
            wanted.starting_at(start).is_ok_and(|moved: Reservation| plan.propose(moved).is_ok())
        };
        let starts = Interval::new(wanted.start() - steps(60), wanted.start() + steps(60))?;
        let grid = (0..120).map(|step| starts.start() + steps(step));
        let fitting: Vec<_> = grid.filter(|&start| fits(start)).collect();

        let earliest = plan.earliest_start(&wanted, starts);
        prop_assert!(earliest.is_none_or(|start| fits(start) && (start == starts.start() || !fits(start - ms(1)))));
        prop_assert!(fitting.iter().all(|&start| earliest.is_some_and(|earliest| earliest <= start)));
        let latest = plan.latest_start(&wanted, starts);
        prop_assert!(latest.is_none_or(|start| fits(start) && (start + ms(1) == starts.end() || !fits(start + ms(1)))));
        prop_assert!(fitting.iter().all(|&start| latest >= Some(start)));
    }

    #[cfg(feature = "serde")]
    #[test]
    fn a_stored_plan_keeps_its_clocks(all in several(300)) {
        let mut plan = Plan::new(cpu(100));
        for (series, cores) in &all {
            plan.reserve(series.reservation(*cores))?;
            plan.reserve(series.reservation(*cores).without_zone())?;
        }
        prop_assert_eq!(&serde_json::from_str::<Plan>(&serde_json::to_string(&plan)?)?, &plan);
        let bytes = postcard::to_allocvec(&plan).unwrap();
        prop_assert_eq!(postcard::from_bytes::<Plan>(&bytes).unwrap(), plan);
    }
}
