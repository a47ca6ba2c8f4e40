//! What holds at any site, with every feature at once.

use proptest::prelude::*;
use proptest::sample::select;

use super::{PREEMPTS, Row, Run, date, row, runs, site};

/// What a job asks for beyond its size. A job may have several.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Wish {
    AfterTheLast,
    Licence,
    Fpga,
    Exclusive,
    Partitions,
    NotFirstNode,
    NewNode,
    Tasks,
    Throttled,
    Reserved,
    Cancelled,
}

const WISHES: [Wish; 11] = {
    use Wish::{
        AfterTheLast, Cancelled, Exclusive, Fpga, Licence, NewNode, NotFirstNode, Partitions,
        Reserved, Tasks, Throttled,
    };
    [
        AfterTheLast,
        Licence,
        Fpga,
        Exclusive,
        Partitions,
        NotFirstNode,
        NewNode,
        Tasks,
        Throttled,
        Reserved,
        Cancelled,
    ]
};

type Draw = (&'static str, &'static str, u32, u32, u32, Vec<Wish>);

fn any_job() -> impl Strategy<Value = Draw> {
    let (user, qos) = (select(&["u1", "u2", "u3"][..]), select(&["low", "normal", "high"][..]));
    (user, qos, 0..30_u32, 1..200_u32, 1..5_u32, prop::sample::subsequence(&WISHES[..], 0..4))
}

/// The record has the jobs one after another, so that it shows no more of an array at once than its throttle allows.
fn rows(draws: &mut [Draw]) -> Vec<Row> {
    let (mut rows, mut submit, mut free) = (Vec::<Row>::new(), 0, 0);
    for (number, (user, qos, gap, run, cpus, wishes)) in (1..).zip(draws) {
        // Only the first node has FPGAs, and the last job may not have run.
        let has_fpga = wishes.contains(&Wish::Fpga);
        wishes.retain(|wish| match wish {
            Wish::NotFirstNode | Wish::NewNode => !has_fpga,
            Wish::AfterTheLast => rows.last().is_some_and(|last| last.start.is_some()),
            _ => true,
        });
        submit += *gap;
        let start = free.max(submit);
        let mut job = Row {
            user,
            qos,
            eligible: submit,
            ..row(number.to_string(), submit, *run, *cpus, "").held_until(start)
        };
        let mut options = Vec::new();
        for wish in &*wishes {
            match wish {
                Wish::AfterTheLast => {
                    options.push(format!("-d afterany:{}", rows[rows.len() - 1].id));
                }
                Wish::Licence => options.push("-L cad:2".into()),
                Wish::Fpga => options.push("--gres=fpga:2".into()),
                Wish::Exclusive => options.push("--exclusive".into()),
                Wish::Partitions => options.push("-p rest,first,all".into()),
                Wish::NotFirstNode => options.push("-x n1".into()),
                Wish::NewNode => job.constraint = "new",
                Wish::Tasks => options.push(format!("-n {cpus}")),
                Wish::Throttled => {
                    job.id = format!("1000_{number}");
                    options.push("-a 1-99%2".into());
                }
                Wish::Reserved => job.reservation = "r",
                Wish::Cancelled => job = job.unstarted(Some(start + *run)),
            }
        }
        free = start + *run;
        rows.push(Row { options: Some(options.join(" ")), ..job });
    }
    rows
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(48))]

    #[test]
    fn every_job_runs_and_gets_what_it_asked_for(
        // Only a long log is calibrated.
        mut draws in prop_oneof![5 => prop::collection::vec(any_job(), 1..60), 1 => prop::collection::vec(any_job(), 260..280)],
        depths in select(&["bf_max_job_test=3", "bf_max_job_user=2", "bf_continue"][..]),
        flags in select(&["", "--calibrate", "--scale-load 3 --repeats 1", "--scale-nodes 2 --repeats 1", "--queue easy"][..]),
    ) {
        let rows = rows(&mut draws);
        let settings = format!("{PREEMPTS}Licenses = cad:5\nPriorityWeightFairShare = 100\nPriorityCalcPeriod = 01:00\nSchedulerParameters = {depths}");
        let site = site(4, &settings, &rows)
            .with("associations.txt", "ParentName|Account|User|Partition|Share|GrpTRES|GrpTRESRunMins\n|root|||1||\nroot|a|||1||\n|a|u1||1|node=2|\n|a|u2||1||cpu=60\n|a|u3||1||\n")
            .with("reservations.txt", format!("Name|TimeStart|TimeEnd|NodeName\nr|{}|{1}|n4\nr|{1}|{2}|n[3-4]\n", date(300), date(600), date(1200)));
        let runs = runs(&site, flags);
        let position = |run: &Run| rows.iter().position(|row| row.id == run.job).unwrap();
        let has = |run: &Run, wish| draws[position(run)].5.contains(&wish);
        let finished = |row: &Row| runs.iter().find(|run| run.job == row.id && run.outcome == "finished");
        for row in &rows {
            prop_assert_eq!(finished(row).is_some(), row.start.is_some(), "job {}", row.id);
        }
        for run in &runs {
            let is_on_first = run.node.split(' ').any(|node| node.starts_with("n1"));
            prop_assert!(!has(run, Wish::Fpga) || is_on_first);
            prop_assert!(!has(run, Wish::NewNode) || !is_on_first);
            prop_assert!(!has(run, Wish::NotFirstNode) || run.node.split(' ').all(|node| node != "n1"));
            prop_assert!(run.outcome != "preempted" || rows[position(run)].qos == "low");
            if has(run, Wish::AfterTheLast) {
                prop_assert!(finished(&rows[position(run) - 1]).unwrap().end_s <= run.start_s, "job {}", run.job);
            }

            let running: Vec<_> = runs.iter().filter(|other| (other.start_s..other.end_s).contains(&run.start_s)).collect();
            let count = |wish| running.iter().filter(|run| has(run, wish)).map(|run| &run.job).collect::<std::collections::BTreeSet<_>>().len();
            prop_assert!(count(Wish::Licence) <= 2 && count(Wish::Throttled) <= 2);
            let mut by_node = std::collections::BTreeMap::<_, Vec<&Run>>::new();
            for (node, run) in running.iter().flat_map(|run| run.node.split(' ').map(move |node| (node, run))) {
                by_node.entry(node).or_default().push(run);
            }
            for here in by_node.values() {
                prop_assert!(here.iter().map(|run| run.cpu_milli).sum::<u32>() <= 4000);
                prop_assert!(here.iter().filter(|run| has(run, Wish::Fpga)).count() <= 1);
                prop_assert!(here.len() == 1 || !here.iter().any(|run| has(run, Wish::Exclusive)));
            }
            let of_u1 = by_node.values().filter(|here| here.iter().any(|run| run.user == "u1")).count();
            let is_alone = running.iter().filter(|run| run.user == "u1").all(|one| running.iter().all(|other| other.user != "u1" || other.job == one.job));
            prop_assert!(of_u1 <= 2 || is_alone || flags == "--queue easy");
        }
    }
}
