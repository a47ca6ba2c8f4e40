//! Small replays in which a limit, a guarantee or a reservation must keep its promise.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::command::Folder;

/// Each job's last start in seconds, and the number of preemptions, under `easy`.
fn replay(nodes: &str, tenants: &str, jobs: &str) -> (BTreeMap<String, u64>, u64) {
    let folder =
        Folder::new().with("nodes.csv", nodes).with("teams.toml", tenants).with("jobs.csv", jobs);
    let arguments = "jobs.csv --nodes nodes.csv --tenants teams.toml --queue easy";
    let report = folder.json(&format!("replay {arguments}"));
    (folder.starts(arguments), report["runs"][0]["preemptions"].as_u64().unwrap())
}

const ONE_NODE: &str = "name,cpus,gpus\nn,64,8\n";

fn guarantees(rules: &str, a: &str, b: &str) -> String {
    format!(
        "preempt = [{rules}]\ntenant = [{{ name = 'a', guarantee = {{ {a} }} }}, {{ name = 'b', guarantee = {{ {b} }} }}]"
    )
}

#[test]
fn one_wide_job_is_no_shield() {
    let jobs = "id,submit,duration,cpus,gpus,tenant\nwide,0,9000,8,8,b\nown,10,100,4,4,a\n";
    let (starts, stops) = replay(ONE_NODE, &guarantees("'reclaim'", "gpu = 7", "gpu = 1"), jobs);
    assert_eq!((starts["own"], starts["wide"], stops), (10, 110, 1));
}

#[test]
fn a_team_that_borrows_idle_cpus_reclaims_its_gpus() {
    let jobs = "id,submit,duration,cpus,gpus,tenant\nprep,0,9000,40,0,a\nguest,0,9000,8,8,b\nown,10,100,4,4,a\n";
    let (starts, stops) =
        replay(ONE_NODE, &guarantees("'reclaim'", "gpu = 4, cpu = 32", "gpu = 4"), jobs);
    assert_eq!((starts["own"], starts["prep"], stops), (10, 0, 1));
}

#[test]
fn cpus_go_with_a_guarantee_of_gpus_in_the_same_share() {
    let own_start = |theirs: &str, cpus: u32| {
        let jobs =
            format!("id,submit,duration,cpus,gpus,tenant\n{theirs}\nown,10,100,{cpus},4,a\n");
        replay(ONE_NODE, &guarantees("'reclaim'", "gpu = 4", "gpu = 4"), &jobs).0["own"]
    };
    assert_eq!(own_start("sliver,0,900,64,0.1,b", 32), 10);
    // More CPUs than go with four cards are not guaranteed.
    assert_eq!(own_start("sliver,0,900,64,0.1,b", 33), 900);
    // The job in proportion is safe, although its team's other job has taken that above its share.
    assert_eq!(own_start("fair,0,900,32,4,b\nprep,0,500,32,0,b", 32), 10);
    assert_eq!(own_start("fair,0,900,32,4,b\nours,0,500,32,0,a", 4), 500);
}

#[test]
fn reclaim_and_priority_combine() {
    let jobs = "id,submit,duration,cpus,gpus,tenant,priority\nlow,0,9000,4,4,a,9\nguest,0,9000,4,4,b,0\nurgent,10,100,8,8,a,0\n";
    let (starts, stops) =
        replay(ONE_NODE, &guarantees("'reclaim', 'priority'", "gpu = 8", ""), jobs);
    assert_eq!((starts["urgent"], stops), (10, 2));
}

#[test]
fn global_priority_stops_other_tenants_unless_they_are_within_their_guarantees() {
    let jobs = "id,submit,duration,cpus,gpus,tenant,priority\nbatch,0,900,1,8,a,9\nurgent,10,100,1,8,b,1\n";
    let start = |guarantee| {
        replay(ONE_NODE, &guarantees("'global-priority'", guarantee, ""), jobs).0["urgent"]
    };
    assert_eq!(["", "gpu = 7", "gpu = 8"].map(start), [10, 10, 900]);
}

#[test]
fn the_tenant_furthest_above_its_share_gives_way() {
    let jobs = "id,submit,duration,cpus,gpus,tenant\nb1,0,900,1,2,b\nb2,0,900,1,2,b\nb3,0,900,1,2,b\nc1,1,900,1,2,c\nown,10,100,1,2,a\n";
    let (starts, stops) = replay(ONE_NODE, &guarantees("'reclaim'", "gpu = 2", ""), jobs);
    assert_eq!((starts["own"], starts["c1"], stops), (10, 1, 1));
}

#[test]
fn of_like_jobs_the_one_stopped_least_often_goes() {
    let jobs = "id,submit,duration,cpus,gpus,tenant\nb1,0,900,1,4,b\nb2,1,900,1,4,b\nfirst,10,10,1,4,a\nsecond,50,10,1,4,a\n";
    let (starts, _) = replay(ONE_NODE, &guarantees("'reclaim'", "gpu = 4", ""), jobs);
    assert_eq!((starts["b2"], starts["b1"]), (20, 60));
}

#[test]
fn a_limit_is_kept_for_a_wide_job_and_holds_up_no_other_team() {
    let jobs = "id,submit,duration,cpus,gpus,tenant\nfirst,0,100,1,1,a\nwide,10,100,1,4,a\nshort,20,50,1,1,a\nlong,30,100,1,1,a\nother,40,900,1,4,b\n";
    let (starts, _) = replay(ONE_NODE, "tenant = [{ name = 'a', limit = { gpu = 4 } }]", jobs);
    assert_eq!(["wide", "short", "long", "other"].map(|job| starts[job]), [100, 20, 200, 40]);
}

#[test]
fn an_urgent_job_stops_nobody_for_room_that_is_free() {
    let jobs = "id,submit,duration,nodes,cpus,gpus,tenant,priority\nlow,0,10h,1,1,1,b,2\nwide,10,1h,2,2,16,a,2\nurgent,9h,20h,1,1,1,b,0\n";
    let (starts, stops) =
        replay("name,count,cpus,gpus\nn,2,64,8\n", "preempt = ['priority']", jobs);
    assert_eq!((starts["low"], starts["urgent"], stops), (0, 9 * 3600, 0));
}

#[test]
fn a_booking_that_lapses_behind_a_service_moves_to_jobs_that_end() {
    let mut jobs =
        "id,submit,duration,limit,cpus,gpus,prefer\nservice,0,100d,unlimited,1,1,n-1\n".to_owned();
    for hour in 0..200 {
        writeln!(jobs, "j{hour},{hour}h,4h,unlimited,1,2,n-2").unwrap();
    }
    jobs.push_str("wide,10h,1h,1h,1,8,\n");
    let start = replay("name,count,cpus,gpus\nn,2,64,8\n", "", &jobs).0["wide"];
    assert!(start <= (10 + 24 + 4) * 3600, "{start}");
}

#[test]
fn a_job_with_no_gpu_keeps_off_free_cards() {
    let jobs =
        "id,submit,duration,cpus,gpus\nfirst,0,900,4,2\nprep,1,900,12,0\nsecond,10,100,4,2\n";
    assert_eq!(replay("name,cpus,gpus\nplain,64,0\ncards,16,4\n", "", jobs).0["second"], 10);
}

#[test]
fn the_time_that_victims_take_to_leave_counts_against_a_reservation() {
    let jobs = "id,submit,duration,cpus,class\nspot,2027-03-01 08:00,90m,8,opportunistic\nown,2027-03-01 09:00,1h,8,guaranteed\n";
    for held in ["nodes = ['n']", "resources = { cpu = 8 }"] {
        let window = format!(
            "[[reservation]]\nid = 'work'\n{held}\nstart = '2027-03-01 10:00'\nduration = '1h'\n"
        );
        let folder = Folder::new()
            .with("nodes.csv", "name,cpus\nn,8\n")
            .with("jobs.csv", jobs)
            .with("window.toml", window);
        for queue in ["fifo", "greedy", "easy", "conservative"] {
            let start = |grace| {
                folder.starts(&format!("jobs.csv --nodes nodes.csv --reservations window.toml --queue {queue} --grace {grace}"))["own"]
            };
            assert_eq!(["0s", "10m"].map(start), [3600, 3 * 3600], "{held}, {queue}");
        }
    }
}
