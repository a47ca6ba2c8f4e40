//! Where the agents put things.

use insta::assert_snapshot;
use proptest::collection::vec;
use proptest::prelude::*;
use rle_plan::{
    Agent, Cap, Interval, Kind, Order, Plan, Reservation, Resource, Span, Stage, StagedRequest,
};

use crate::{at, cpu, during, ms, once, onward, seeded};

/// Four cores: all taken over 20..30, and one over 0..20 and 30..50.
fn plan() -> Plan {
    let mut plan = Plan::new(cpu(4));
    plan.reserve(Reservation::once(during(0, 50), cpu(1))).unwrap();
    plan.reserve(Reservation::once(during(20, 30), cpu(3))).unwrap();
    plan
}

fn stage(cores: u64, duration: u64) -> Stage {
    Stage::new(cpu(cores), ms(duration))
}

fn outcome(plan: &Plan, agent: Agent, request: &StagedRequest) -> String {
    let proposal = match agent.propose(plan, request) {
        Ok(proposal) => proposal,
        Err(error) => return error.to_string(),
    };
    let held = proposal.reservation().occurrences(Interval::ALL).take(6);
    held.map(|(when, size)| format!("{} in {when}", size.cpu())).collect::<Vec<_>>().join(", ")
}

fn outcomes(plan: &Plan, request: &StagedRequest) -> String {
    let agents = [Agent::Earliest, Agent::Latest, Agent::LowestLoad];
    agents.map(|agent| format!("{agent:?}: {}", outcome(plan, agent, request))).join("\n")
}

fn two_stages(order: Order) -> String {
    let request = StagedRequest::new(during(0, 100), [stage(2, 15), stage(1, 10)]);
    outcomes(&plan(), &request.with_order(order))
}

#[test]
fn all_stages_may_run_side_by_side() {
    assert_snapshot!(two_stages(Order::All), @"
    Earliest: 3 in [0, 10), 2 in [10, 15)
    Latest: 2 in [85, 90), 3 in [90, 100)
    LowestLoad: 2 in [50, 65), 1 in [65, 75)
    ");
}

#[test]
fn stages_in_order_may_leave_a_gap() {
    assert_snapshot!(two_stages(Order::InOrder), @"
    Earliest: 2 in [0, 15), 1 in [30, 40)
    Latest: 2 in [75, 90), 1 in [90, 100)
    LowestLoad: 2 in [50, 65), 1 in [65, 75)
    ");
}

#[test]
fn stages_without_a_gap_move_together() {
    assert_snapshot!(two_stages(Order::InOrderWithoutGap), @"
    Earliest: 2 in [30, 45), 1 in [45, 55)
    Latest: 2 in [75, 90), 1 in [90, 100)
    LowestLoad: 2 in [50, 65), 1 in [65, 75)
    ");
}

#[test]
fn of_any_stage_the_first_that_fits_is_taken() {
    let request = StagedRequest::new(during(0, 60), [stage(4, 11), stage(3, 25), stage(1, 1)]);
    assert_snapshot!(outcomes(&plan(), &request.with_order(Order::Any)), @"
    Earliest: 3 in [30, 55)
    Latest: 3 in [35, 60)
    LowestLoad: 3 in [30, 55)
    ");
}

#[test]
fn gangs_are_never_split() {
    let request = StagedRequest::new(during(0, 70), [stage(1, 10).with_count(8).with_gang(2)]);
    assert_snapshot!(outcomes(&plan(), &request), @"
    Earliest: 2 in [0, 10), 2 in [10, 20), 2 in [30, 40), 2 in [40, 50)
    Latest: 4 in [50, 60), 4 in [60, 70)
    LowestLoad: 2 in [0, 10), 2 in [10, 20), 2 in [50, 60), 2 in [60, 70)
    ");
    let request = request.with_order(Order::InOrderWithoutGap);
    assert_snapshot!(outcome(&plan(), Agent::Earliest, &request), @"4 in [50, 70)");
}

#[test]
fn a_recurring_request_needs_room_at_every_arrival() {
    let request = StagedRequest::new(during(-100, 0), [stage(4, 10)]);
    let twice = request.clone().recurring(ms(100)).until(at(0));
    assert_snapshot!(outcome(&plan(), Agent::Earliest, &twice), @"4 in [-50, -40), 4 in [50, 60)");
    let once = request.recurring(ms(100)).until(at(-1));
    assert_snapshot!(outcome(&plan(), Agent::Earliest, &once), @"4 in [-100, -90)");
}

#[test]
fn agents_keep_to_caps() {
    let mut plan = Plan::new(cpu(100));
    plan.set_caps("a", [Cap::at_once(Kind::CPU, 2), Cap::average(Kind::CPU, 1, ms(40))]).unwrap();
    let request = StagedRequest::new(during(0, 200), [stage(1, 10).with_count(6)]);
    assert_snapshot!(outcome(&plan, Agent::Earliest, &request.with_owner("a")), @"2 in [0, 10), 2 in [10, 20), 2 in [40, 50)");
}

#[test]
fn failures_say_why() {
    let why = |request: StagedRequest| outcome(&plan(), Agent::Earliest, &request);
    let one = |stage| StagedRequest::new(during(0, 40), [stage]);
    assert_snapshot!(why(StagedRequest::new(during(0, 40), [])), @"the request has no stages");
    assert_snapshot!(why(one(stage(1, 0))), @"stage 1 has a duration of zero");
    assert_snapshot!(why(one(stage(1, 5).with_count(5).with_gang(2))), @"stage 1 has 5 containers, which do not make whole gangs of 2");
    assert_snapshot!(why(one(stage(1, 5).with_count(5).with_gang(0))), @"stage 1 has 5 containers, which do not make whole gangs of 0");
    assert_snapshot!(why(one(stage(1, 41))), @"the deadline is too early: the stages need 41ms, and have 40ms");
    assert_snapshot!(why(one(stage(1, 21))), @"stage 1 finds no room before the deadline; at the first try: short by 1 at time 20 (cpu: 1 asked, 0 available); in the way: #1, #2");
    assert_snapshot!(why(one(stage(1, 5)).recurring(Span::ZERO)), @"the period, 0s, is shorter than the 40ms from arrival to deadline");
    assert_snapshot!(why(one(stage(1, 5)).recurring(ms(41))), @"the period, 41ms, does not divide the plan's longest period, 7d");
    assert_snapshot!(why(one(stage(1, 5)).recurring(ms(40)).until(at(-1))), @"it is to end at time -1, before its start at time 0");
    let late = StagedRequest::new(during(15, 45), [stage(1, 10), stage(1, 10)]);
    assert_snapshot!(why(late.with_order(Order::InOrder)), @"stage 2 has no time left, once the rest of the request is placed");

    let endless = StagedRequest::new(onward(0), [stage(4, 1).with_count(u32::MAX)]);
    assert_snapshot!(outcome(&plan(), Agent::Latest, &endless), @"planning as late as possible needs a deadline");
    assert_snapshot!(why(endless), @"stage 1 needs more than 16384 waves");
}

#[test]
fn the_quietest_time_is_given_up_if_it_crowds_out_a_stage() {
    // The first stage is quietest from 50, which would leave the second only 20 of its 25.
    let request = StagedRequest::new(during(30, 80), [stage(1, 10), stage(4, 25)]);
    assert_snapshot!(outcome(&plan(), Agent::LowestLoad, &request), @"1 in [30, 40), 4 in [50, 75)");
}

#[test]
fn until_limits_the_arrivals_and_not_the_starts() {
    let request = StagedRequest::new(during(100, 150), [stage(1, 10)]).recurring(ms(50));
    let until = |last| outcome(&plan(), Agent::Latest, &request.clone().until(at(last)));
    assert_snapshot!(until(100), @"1 in [140, 150)");
    assert_snapshot!(until(199), @"1 in [140, 150), 1 in [190, 200)");
    assert_snapshot!(until(200), @"1 in [140, 150), 1 in [190, 200), 1 in [240, 250)");
}

#[test]
fn a_quiet_time_leaves_room_for_the_stages_after_it() {
    let quietest = |window| {
        let request = StagedRequest::new(window, [stage(1, 10), stage(1, 15)]);
        outcome(&plan(), Agent::LowestLoad, &request.with_order(Order::InOrder))
    };
    assert_snapshot!(quietest(during(30, 70)), @"1 in [30, 40), 1 in [50, 65)");
    assert_snapshot!(quietest(onward(30)), @"1 in [50, 60), 1 in [60, 75)");
}

#[test]
fn gangs_that_fit_side_by_side_are_one_wave() {
    let request = StagedRequest::new(during(0, 10), [stage(1, 10).with_count(100_000)]);
    assert_snapshot!(outcome(&Plan::new(cpu(100_000)), Agent::Earliest, &request), @"100000 in [0, 10)");
}

#[test]
fn the_latest_agent_leaves_the_end_to_the_stage_that_needs_it() {
    let request = StagedRequest::new(during(30, 80), [stage(1, 10), stage(4, 25)]);
    assert_snapshot!(outcome(&plan(), Agent::Latest, &request), @"1 in [45, 55), 4 in [55, 80)");
}

#[test]
fn the_capacity_is_not_blamed_for_the_rest_of_the_request() {
    let request = StagedRequest::new(during(0, 15), [stage(3, 10), stage(3, 10)]);
    assert_snapshot!(outcome(&Plan::new(cpu(4)), Agent::Earliest, &request), @"stage 2 has no time left, once the rest of the request is placed");
}

#[test]
fn a_stage_short_of_both_time_and_room_is_told_of_the_time() {
    let request = StagedRequest::new(during(20, 45), [stage(1, 10), stage(4, 10)]);
    assert_snapshot!(outcome(&plan(), Agent::Earliest, &request.with_order(Order::InOrder)), @"stage 2 has no time left, once the rest of the request is placed");
}

#[test]
fn a_stage_of_many_waves_does_not_use_up_the_other_orders() {
    let mut plan = Plan::new(Resource::new(10, 8));
    plan.reserve(Reservation::once(onward(10), Resource::new(10, 0))).unwrap();
    let stages = [Stage::new(Resource::new(1, 1), ms(10)), stage(8, 1).with_count(1100)];
    let proposal =
        Agent::Earliest.propose(&plan, &StagedRequest::new(during(0, 2000), stages)).unwrap();
    assert_eq!(proposal.reservation().end(), at(1110));
}

const AGENTS: [Agent; 3] = [Agent::Earliest, Agent::Latest, Agent::LowestLoad];

/// Whether `stages`, each some cores for some ticks, can all be given a start within `free`.
fn can_be_arranged(free: &[u64], stages: &[(u64, u64)]) -> bool {
    let Some((&(cores, duration), rest)) = stages.split_first() else { return true };
    let duration = usize::try_from(duration).unwrap();
    (0..=free.len() - duration).any(|start| {
        let mut left = free.to_vec();
        let mut during = left[start..start + duration].iter_mut();
        during.all(|free| free.checked_sub(cores).map(|left| *free = left).is_some())
            && can_be_arranged(&left, rest)
    })
}

/// A plan of six cores, of which so many are free at each tick.
fn plan_with(free: &[u64]) -> Plan {
    let mut plan = Plan::new(cpu(6));
    for (tick, free) in (0..).zip(free) {
        plan.reserve(once(tick, tick + 1, 6 - free)).unwrap();
    }
    plan
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn five_unordered_gangs_get_times_whenever_there_are_any(
        free in vec(3..=6_u64, 8),
        stages in vec((1..5_u64, 1..5_u64), 2..=5),
    ) {
        let request = StagedRequest::new(during(0, 8), stages.iter().map(|&(cores, time)| stage(cores, time)));
        for agent in AGENTS {
            let is_placed = agent.propose(&plan_with(&free), &request).is_ok();
            prop_assert_eq!(is_placed, can_be_arranged(&free, &stages), "{:?}", agent);
        }
    }

    #[test]
    fn the_order_of_unordered_stages_makes_no_difference(
        free in vec(2..=6_u64, 14),
        (stages, shuffled) in vec((1..4_u64, 1..4_u64, 1..3_u32), 2..8)
            .prop_flat_map(|stages| (Just(stages.clone()), Just(stages).prop_shuffle())),
    ) {
        let plan = plan_with(&free);
        for agent in AGENTS {
            let [listed, shuffled] = [&stages, &shuffled].map(|stages| {
                let stages = stages.iter().map(|&(cores, time, count)| stage(cores, time).with_count(count));
                agent.propose(&plan, &StagedRequest::new(during(0, 14), stages)).ok()
            });
            prop_assert_eq!(listed, shuffled);
        }
    }
}
