//! Features, constraints, licences and dependencies in a replay.

use std::collections::BTreeMap;
use std::fmt::Write;

use allotter::queue::Policy;
use allotter::request::Sharing;
use allotter::resource_types::Kind;
use allotter::sim::{Allocators, Cause, Faults, Job, Record, Simulation};
use allotter::trace::Reader;
use allotter::{Interval, Placement, Queue, Request, Reservation, Span, Time};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use crate::command::Folder;
use crate::fixtures::{cluster, hour, hours, request, seeded, size};

const ONE_NODE: &str = "name,cpus\na,8\n";
const FEATURES: &str = "name,cpus,features\na,8,intel|ib\nb,8,amd|ib\nc,8,amd\n";
const EASY: &str = "jobs.csv --nodes nodes.csv --queue easy";

fn files(nodes: &str, jobs: &str) -> Folder {
    Folder::new().with("nodes.csv", nodes).with("jobs.csv", jobs)
}

/// Such as `a=0 b=100`, under `easy`.
fn starts(folder: &Folder, flags: &str) -> String {
    let starts = folder.starts(&format!("{EASY} {flags}"));
    starts.iter().map(|(job, start)| format!("{job}={start}")).collect::<Vec<_>>().join(" ")
}

/// The warnings or the error, and what was skipped.
fn complaints(folder: &Folder, flags: &str) -> String {
    let outcome = folder.run(&format!("replay {EASY} {flags}"));
    let skipped = outcome.stdout.lines().filter(|line| line.starts_with("skipped"));
    let skipped = skipped.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
    format!(
        "{}{}[status {}]\n",
        outcome.stderr,
        skipped.collect::<String>(),
        outcome.status.unwrap()
    )
}

#[test]
fn a_freed_job_has_its_old_place_and_waits_only_from_then() {
    let jobs = "id,submit,duration,cpus,after\na,0,100,2,\nb,0,200,2,\nc,1,100,4,a|b\nd,2,300,8,\n";
    let folder = files(ONE_NODE, jobs);
    assert_eq!(starts(&folder, ""), "a=0 b=0 c=200 d=300");
    assert!(
        folder.read("out.csv").lines().any(|row| row.starts_with("c,1,") && row.ends_with(",200"))
    );
    let report = folder.json(&format!("replay {EASY} --by size"));
    let run = &report["runs"][0];
    assert_eq!([&run["total_wait_s"], &run["groups"][1]["total_wait_s"]], [298.0, 0.0]);
    // The booking that the later job has by then stands.
    assert_eq!(folder.starts("jobs.csv --nodes nodes.csv --queue conservative")["c"], 500);
}

#[test]
fn a_parent_may_come_anywhere_and_end_in_any_way() {
    let after = |rows: &str| {
        starts(&files(ONE_NODE, &format!("id,submit,duration,limit,cpus,tasks,after\n{rows}")), "")
    };
    assert_eq!(after("b,0,10,,1,1,a\na,50,10,,1,1,\n"), "a=50 b=60");
    assert_eq!(after("a,0,10,,1,1,\nb,900,10,,1,1,a\n"), "a=0 b=900");
    assert_eq!(after("a,0,99,20,1,1,\nb,0,10,,1,1,a\n"), "a=0 b=20");
    assert_eq!(after("a,0,10,,5,3,\nb,0,10,,1,2,a\n"), "a=20 b=30");
    assert_eq!(after("a,0,10,,1,1,\nb,0,10,,1,1,a\na,70,10,,1,1,\n"), "a=70 b=80");
    assert_eq!(after("a,0,10,,1,1,\nb,0,0,,1,1,a\nc,0,10,,1,1,b\n"), "a=0 c=10");
    // The job that has a name is the first, and must not be taken for job 1.
    assert_eq!(after("x,0,99,,1,1,\n1,0,10,,1,1,none\n2,0,10,,1,1,1.0\n"), "1=0 2=10 x=0");
    assert_eq!(after("1.0,0,10,,1,1,\n2.0,0,10,,1,1,1\n"), "1.0=0 2.0=10");
    let numbered = "submit,duration,cpus,after\n0,0,1,\n0,10,1,\n0,10,1,2\n";
    assert_eq!(starts(&files(ONE_NODE, numbered), ""), "2=0 3=10");
}

#[test]
fn a_preempted_parent_has_not_ended_and_a_restart_waits_for_no_parent() {
    let jobs = "id,submit,duration,cpus,class,after\na,0,100,8,opportunistic,\nb,0,100,8,opportunistic,a\n\
                x,50,10,8,guaranteed,\ny,200,10,8,guaranteed,\n";
    assert_eq!(starts(&files(ONE_NODE, jobs), ""), "a=60 b=210 x=50 y=200");
}

#[test]
fn recorded_waits_count_from_the_recorded_end_of_the_parents() {
    let jobs = "id,submit,start,end,cpus,after\na,0,20,120,1,\nb,0,125,200,1,a\nc,0,50,60,1,a\n";
    let report = files(ONE_NODE, jobs).json(&format!("replay {EASY}"));
    assert_eq!(report["runs"][0]["recorded_waits"]["p50_s"], 5.0);
    insta::assert_snapshot!(report["warnings"], @r#"["jobs.csv: jobs whose recorded start is before the end of a job that they are after: 1"]"#);
}

#[test]
fn constraints_choose_nodes() {
    let jobs = "id,submit,duration,cpus,constraint\n1,0,100,8,amd&ib\n2,0,100,8,amd&ib\n3,0,100,8,intel|ib\n";
    assert_eq!(starts(&files(FEATURES, jobs), ""), "1=0 2=100 3=0");
    assert_eq!(starts(&files(FEATURES, jobs), "--scale-nodes 2"), "1=0 2=0 3=0");
    let scontrol = "NodeName=a CPUTot=8 RealMemory=1 AvailableFeatures=intel,ib\n\
                    NodeName=b CPUTot=8 RealMemory=1 AvailableFeatures=amd,ib\n";
    assert_eq!(starts(&files(scontrol, jobs), ""), "1=0 2=100 3=0");

    // Its CPUs are divided among the nodes that it may use, and not among the large ones.
    let nodes = "name,count,cpus,features\nbig,2,64,\nx,1,12,amd\ny,1,4,amd\n";
    let wide = "id,submit,duration,cpus,nodes,constraint\nwide,0,10,16,2,amd\n";
    assert_eq!(starts(&files(nodes, wide), ""), "wide=0");
}

#[test]
fn a_job_that_needs_every_licence_is_not_passed() {
    let jobs = "id,submit,duration,cpus,licences\ns1,0,100,1,solver:1\nW,1,50,1,solver:3\ns2,2,200,1,solver:1\nfree,3,500,1,\n";
    let folder = files(ONE_NODE, jobs);
    for flags in ["", "--scale-nodes 2", "--add-nodes nodes.csv"] {
        assert_eq!(
            starts(&folder, &format!("--licences solver=3 {flags}")),
            "W=100 free=3 s1=0 s2=150"
        );
    }
    let pooled = folder.json("replay jobs.csv --queue easy --licences solver=3 --scale-nodes 2");
    assert_eq!(pooled["runs"][0]["causes"]["licence"], 1.0);
    let sized = folder.json(&format!("replay {EASY} --licences solver=3 --size-for max=1s"));
    insta::assert_snapshot!(sized["runs"][0]["sizing"]["obstacle"], @r#""100% of the waiting is due to a licence, which more nodes do not change""#);
}

#[test]
fn files_are_read_as_people_write_them() {
    let plain = "id,submit,duration,cpus,constraint,licences,after\n\
                 a,0,10,1,amd&ib,solver:2|cad:1,\nb,0,20,1,,solver:1,\nc,0,10,8,intel|ib,,a|b\n";
    let expected = "a=0 b=10 c=30";
    assert_eq!(starts(&files(FEATURES, plain), "--licences solver=2,cad=1"), expected);
    let nodes = "Name;CPUs;Feature\na;8;Intel, IB\nb;8; AMD | ib |\nc;8;(null)\n";
    for jobs in [
        "ID;Submit;Duration;CPUs;Constraints;Licenses;Depends on\n\
         a;0;10;1; AMD & ib ;Solver | cad | solver : 1;-\nb;0;20;1;n/a;solver,cad:0;\nc;0;10;8;(intel | ib);none; a | b | a|\n",
        "job_id|submit|duration|cpus|constraint|licence|after\n\
         a|0|10|1|amd&ib|\"solver=2|cad\"|\nb|0|20|1||solver|\nc|0|10|8|\"intel|ib\"||a,b\n",
    ] {
        assert_eq!(starts(&files(nodes, jobs), "--licenses SOLVER:2 --licences cad=1"), expected);
    }
    // These two do not make a table of what sacct has printed.
    let sacct =
        "JobID|Submit|Elapsed|NCPUS|Constraints|Licenses\n7|2027-03-01T08:00:00|10:00|1|[a*2]|x\n";
    assert_eq!(starts(&files(FEATURES, sacct), ""), "7=0");
}

#[test]
fn bad_rows_and_jobs_that_can_never_start_are_named() {
    let mut text = String::new();
    for (rows, flags) in [
        ("a,0,9,1,,,\nb,0,9,1,,,a|zz\n", ""),
        ("a,0,9,1,,,a\n", ""),
        ("z,0,9,1,,,c\na,0,9,1,,,c\nb,0,9,1,,,a\nc,0,9,1,,,b\n", ""),
        ("z,0,9,1,,,c\na,0,9,1,,,c\nb,0,9,1,,,a\nc,0,9,1,,,b\nok,0,9,1,,,\n", "--skip-bad"),
        ("a,0,9,many,,,\nb,0,9,1,,,a\nc,0,9,1,,,b\nd,0,9,1,,,e\nok,0,9,1,,,\n", "--skip-bad"),
        ("a,0,9,1,,solver,\n", ""),
        ("a,0,9,1,,solvr:1,\n", "--licences solver=3,cad=4"),
        ("a,0,9,1,,solver:-1,\n", "--licences solver=3"),
        ("a,0,9,1,,solver:,\n", "--licences solver=3"),
        ("a,0,9,1,,,\n", "--licences solver=3"),
        ("a,0,9,1,,,\n", "--licences solver"),
        ("a,0,9,1,,,\n", "--licences solver=1,Solver=2"),
        ("a,0,9,1,amd&,,\n", ""),
        ("a,0,9,1,[amd*2],,\n", ""),
        ("a,0,9,1,intel&amd,,\nb,0,9,1,,solver:4,\nok,0,9,1,,,\n", "--licences solver=3"),
        ("c,0,9,1,,,b\nb,1,9,1,,,a\u{1b}\na\u{1b},2,9,99,,,\nd,3,9,1,,,c|ok\nok,0,9,1,,,\n", ""),
        ("a,0,9,1,,,\na,0,9,1,,,\nb,0,0,1,,,a\nc,0,9,1,,,b\n", ""),
    ] {
        let folder =
            files(FEATURES, &format!("id,submit,duration,cpus,constraint,licences,after\n{rows}"));
        writeln!(text, "{rows:?} {flags}\n{}", complaints(&folder, flags)).unwrap();
    }
    let featureless = files(ONE_NODE, "id,submit,duration,cpus,constraint\na,0,9,1,amd\n");
    text += &complaints(&featureless, "");
    let added = files(FEATURES, "id,submit,duration,cpus,constraint\na,0,9,1,amd\n");
    text +=
        &complaints(&added.with("new.csv", "name,cpus,features\nn,8,arm\n"), "--add-nodes new.csv");
    insta::assert_snapshot!(text);
}

#[test]
fn long_chains_and_circles_need_no_recursion() {
    let chain = |first: &str| {
        let mut jobs = format!("id,submit,duration,cpus,after\n{first}\n");
        (2..=30_000).for_each(|id| writeln!(jobs, "{id},0,1,1,{}", id - 1).unwrap());
        let report =
            files(ONE_NODE, &(jobs + "ok,0,1,1,\n")).json(&format!("replay {EASY} --skip-bad"));
        report["runs"][0]["skipped_by_reason"].clone()
    };
    assert_eq!(chain("1,0,1,1,30000"), json!({ "circle of dependencies": 30_000 }));
    assert_eq!(
        chain("1,9,1,99,"),
        json!({ "larger than the machine": 1, "after a job that can never start": 29_999 })
    );
}

#[test]
fn a_window_leaves_no_job_waiting_for_one_outside_it() {
    let jobs = "id,submit,duration,cpus,after\na,0,500,1,\ns,0,500,1,\ns,100,30,1,\nb,100,10,1,a|z\nc,100,10,1,b|s\nz,900,9,1,\n";
    let folder = files(ONE_NODE, jobs);
    assert_eq!(starts(&folder, "--from 50s --until 200s"), "b=100 c=130 s=100");
    assert!(complaints(&folder, "--from 50s --until 200s").contains("do not wait for that: 2"));
    assert_eq!(starts(&folder, "--scale-load 2"), "a=0 b=500 c=510 s=0 z=450");
}

#[test]
fn explanations_name_parents_and_licences() {
    let jobs = "id,submit,duration,cpus,constraint,licences,after\nfirst,0,100,1,,solver,\nwide,1,50,1,,solver:3,\n\
                prep,0,10,1,,,\nfetch,0,20,1,,,\nlast,2,200,1,amd&ib,solver|cad:2,prep|fetch\nhuge,5,9,99,,,\nlost,0,9,1,,,huge\n";
    let folder = files(FEATURES, jobs);
    let explain = |job| format!("replay {EASY} --licences solver=3,cad=2 --explain {job}");
    let story = |job| folder.run(&explain(job)).stdout.rsplit("\n\n").next().unwrap().to_owned();
    insta::assert_snapshot!(folder.transcript(&explain("last")) + &story("wide") + &story("lost"));
}

#[test]
fn a_slurm_site_heeds_all_three() {
    let jobs = "id,submit,duration,cpus,constraint,licences,after\n\
                a,0,100,8,intel,,\nb,0,50,8,intel,,\nc,0,10,1,,x,b\nd,140,60,1,,x,\n";
    let folder = Folder::new().with("nodes.txt", FEATURES).with("jobs.txt", jobs);
    let starts = folder.starts(". --queue slurm --licences x=1");
    assert_eq!([starts["b"], starts["c"]], [100, 200]);
    let report = folder.json("replay . --queue slurm --licences x=1");
    let run = &report["runs"][0];
    assert_eq!(run["total_wait_s"], 150.0);
    assert!((run["causes"]["licence"].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-9);
}

#[test]
fn pack_heeds_constraints_and_says_what_it_ignores() {
    let nodes = "name,cpus,gpus,features\na,8,2,ib\nb,8,2,\n";
    let folder = files(nodes, "id,cpus,gpus,constraint,licences,after\np,1,1,ib,solver,nobody\n");
    let report = folder.json("pack jobs.csv --nodes nodes.csv --seeds 1");
    assert_eq!(report["runs"][0]["allocated_pct"], 50.0);
    insta::assert_snapshot!(report["warnings"], @r#"["jobs.csv: column 5 (licences) is ignored, as it means nothing without times","jobs.csv: column 6 (after) is ignored, as it means nothing without times"]"#);
}

fn simulation(cpus: &[u64], policy: Policy) -> Simulation {
    let cluster = cluster(cpus.iter().map(|&cpus| size(cpus, 0)));
    Simulation::new(cluster, Queue::new(policy), Placement::first_fit()).with_causes()
}

fn for_an_hour(request: Request) -> Job {
    Job::new(request.with_time_limit(Span::HOUR), Time::ZERO, Span::HOUR)
}

#[test]
fn the_library_refuses_jobs_whose_parents_never_end() {
    let job = |name: &str, parent: &str| {
        for_an_hour(request(0, 1, 0)).with_name(name).awaited_as(name, 1).with_after([parent])
    };
    let jobs =
        [job("behind", "a"), job("a", "b"), job("b", "a"), job("c", "d"), job("d", "nobody")];
    let mut refused = Vec::new();
    let figures = simulation(&[4], Policy::Easy).run_with(jobs, |record, _| {
        if let Record::Refused { job, parent: Some(parent), .. } = record {
            refused.push(format!("{} for {parent}", job.label()));
        }
    });
    assert_eq!(refused, ["a for b", "behind for a", "b for a", "d for nobody", "c for d"]);
    assert_eq!(
        figures.refused().collect::<Vec<_>>(),
        [
            ("after a job that can never start", 3),
            ("after a job that is not played", 1),
            ("circle of dependencies", 1)
        ]
    );
}

#[test]
fn a_job_whose_reservation_passes_while_it_is_held_is_refused() {
    let mut cluster = cluster([size(4, 0)]);
    let reservation = cluster.reserve(Reservation::once(hours(0, 1), size(1, 0))).unwrap();
    let parent = Job::new(request(1, 1, 0), Time::ZERO, Span::from_hours(2)).awaited_as("1", 1);
    let child = for_an_hour(request(2, 1, 0).with_reservation(reservation)).with_after(["1"]);
    let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::first_fit())
        .run([parent, child]);
    assert_eq!(figures.refused().collect::<Vec<_>>(), [("not covered by its reservation", 1)]);
}

#[test]
fn alternatives_tasks_and_sharing_have_causes() {
    let causes = |requests: Vec<Request>| -> Vec<_> {
        let figures = simulation(&[4, 4], Policy::Fifo).run(requests.into_iter().map(for_an_hour));
        figures.causes().map(|(cause, seconds)| (cause, (seconds / 3600.0).round())).collect()
    };
    let (cpus, short) = (|cpus| request(0, cpus, 0), Cause::Short(Kind::CPU));
    // The third job could never have its first alternative, and its second fits behind the head.
    let either = request(0, 1, 1000).or(cpus(1));
    assert_eq!(
        causes(vec![cpus(1).with_tasks(6), cpus(4), either]),
        [(short, 1.0), (Cause::Turn, 1.0)]
    );
    let alone = cpus(1).with_sharing(Sharing::Nobody);
    assert_eq!(causes(vec![alone; 3]), [(Cause::Fragmentation, 1.0)]);
}

/// The features of three nodes of four CPUs.
const NODES: [&str; 3] = ["x", "x|y", "y|z"];

/// Each constraint, and the nodes that meet it.
const CONSTRAINTS: [(&str, &[usize]); 6] = [
    ("", &[0, 1, 2]),
    ("", &[0, 1, 2]),
    ("x&y", &[1]),
    ("x|z", &[0, 1, 2]),
    ("z|x&y", &[1, 2]),
    ("!y", &[0]),
];

const POOLS: [(&str, u64); 2] = [("p", 3), ("q", 1)];

#[derive(Debug, Clone)]
struct Row {
    submit: u32,
    run: u32,
    cpus: u32,
    tasks: u32,
    class: &'static str,
    constraint: usize,
    licences: [u64; 2],
    /// Each is taken modulo the row's own position, so there is no circle.
    parents: Vec<usize>,
}

fn row() -> impl Strategy<Value = Row> {
    // One job in twenty is too large, so that refusals occur.
    let cpus = prop_oneof![19 => 1..=4_u32, 1 => Just(5)];
    let class = prop_oneof![3 => Just("guaranteed"), 1 => Just("opportunistic")];
    let licences = prop_oneof![Just([0, 0]), (0..=3_u64, 0..=1_u64).prop_map(<[u64; 2]>::from)];
    (
        0..60_u32,
        1..30_u32,
        cpus,
        1..3_u32,
        class,
        0..CONSTRAINTS.len(),
        licences,
        vec(0..99_usize, 0..3),
    )
        .prop_map(|(submit, run, cpus, tasks, class, constraint, licences, parents)| Row {
            submit,
            run,
            cpus,
            tasks,
            class,
            constraint,
            licences,
            parents,
        })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_policy_heeds_parents_licences_and_constraints(
        rows in vec(row(), 1..20), slack in 0..20_u32, has_allocators: bool, has_faults: bool,
    ) {
        let parents = |job: usize| rows[job].parents.iter().filter_map(move |&parent| parent.checked_rem(job));
        let mut text = "id,submit,duration,limit,cpus,nodes,tasks,class,constraint,licences,after\n".to_owned();
        let mut is_playable = Vec::new();
        for (job, Row { submit, run, cpus, tasks, class, constraint, licences: [p, q], .. }) in rows.iter().enumerate() {
            let after = parents(job).map(|parent| format!("j{parent}")).collect::<Vec<_>>().join("|");
            let (constraint, limit) = (CONSTRAINTS[*constraint].0, run + slack);
            writeln!(text, "j{job},{submit},{run},{limit},{cpus},1,{tasks},{class},{constraint},p:{p}|q:{q},{after}").unwrap();
            is_playable.push(*cpus <= 4 && parents(job).all(|parent| is_playable[parent]));
        }
        let reader = Reader::new().with_licences(POOLS);
        let machine = reader.read_nodes(format!("cpus,features\n4,{}", NODES.join("\n4,")).as_bytes()).unwrap();
        let trace = reader.read_jobs(text.as_bytes()).unwrap();
        let position = |job: &Job| job.label().to_string()[1..].parse::<usize>().unwrap();

        for &policy in Policy::ALL {
            let cluster = machine.cluster(allotter::schema()).unwrap();
            let mut simulation = Simulation::new(cluster, Queue::new(policy), Placement::best_fit()).with_causes();
            if has_allocators {
                simulation = simulation.with_allocators(Allocators::new(2));
            }
            if has_faults {
                let faults = Faults::new(Interval::new(Time::ZERO, hour(1)).unwrap());
                simulation = simulation.with_faults(faults.with_node_losses(Span::MINUTE).with_repair(Span::from_secs(9)));
            }
            let (mut ends, mut last_starts, mut used) = (BTreeMap::new(), BTreeMap::new(), [0; 2]);
            let figures = simulation.run_with(trace.jobs(&machine).unwrap(), |record, cluster| match record {
                Record::Started { job: Some(job), allocation, .. } => {
                    let row = &rows[position(job)];
                    assert!(parents(position(job)).all(|parent| ends.contains_key(&parent)));
                    let host = cluster.node(allocation.sites()[0].node()).unwrap().spec().host();
                    assert!(CONSTRAINTS[row.constraint].1.iter().any(|node| host == format!("node-{}", node + 1)));
                    used = [0, 1].map(|pool| used[pool] + row.licences[pool]);
                    assert!(used[0] <= POOLS[0].1 && used[1] <= POOLS[1].1);
                }
                Record::Ended { job: Some(job), start, stopped, .. } => {
                    used = [0, 1].map(|pool| used[pool] - rows[position(job)].licences[pool]);
                    if stopped.is_none() {
                        let last = last_starts.entry(position(job)).or_insert(start);
                        *last = start.max(*last);
                    }
                }
                Record::Finished { job, wait, .. } => {
                    let ready = parents(position(job)).map(|parent| ends[&parent]).fold(job.submit_time(), Time::max);
                    assert_eq!(wait, Some(last_starts[&position(job)] - ready));
                    ends.insert(position(job), cluster.now());
                }
                _ => {}
            });
            prop_assert_eq!(&(0..rows.len()).map(|job| ends.contains_key(&job)).collect::<Vec<_>>(), &is_playable, "{:?}", policy);
            prop_assert_eq!(figures.refused().map(|(_, count)| count).sum::<u64>(), (rows.len() - ends.len()) as u64);
            let blamed: f64 = figures.causes().map(|(_, seconds)| seconds).sum();
            prop_assert!((blamed - figures.waits().total_secs()).abs() < 1e-6);
        }
    }
}
