//! Forecasts from tables.

use std::fmt::Write;

use insta::assert_snapshot;

use super::column;
use crate::command::Folder;

const FORECAST: &str = "forecast jobs.csv --nodes nodes.csv";

/// The jobs of u1 take ten minutes of their two hours.
const JOBS: &str = "\
id,user,team,submit,start,end,limit,cpus,after
1,u1,red,2027-03-01 08:00,2027-03-01 08:00,2027-03-01 08:10,2h,4,
2,u1,red,2027-03-01 08:10,2027-03-01 08:10,2027-03-01 08:20,2h,4,
3,u1,red,2027-03-01 08:20,2027-03-01 08:20,2027-03-01 08:30,2h,4,
4,u1,red,2027-03-01 08:30,2027-03-01 08:30,,2h,4,
5,u2,blue,2027-03-01 08:31,,,1h,4,3
6,u1,red,2027-03-01 08:32,,,2h,2,5
7,u2,blue,2027-03-01 08:33,,,1h,64,
8,u2,blue,2027-03-01 08:33,,2027-03-01 08:34,1h,1,
";

fn folder(jobs: &str) -> Folder {
    Folder::new().with("jobs.csv", jobs).with("nodes.csv", "name,cpus\nn1,4")
}

#[test]
fn each_waiting_job_has_its_place_reason_and_starts() {
    let folder = folder(JOBS);
    let flags = ["", "--job 6", "--user u2 --json", "--job 4,1", "--at 2027-03-01T08:05"];
    assert_snapshot!(flags.map(|flags| folder.transcript(&format!("{FORECAST} {flags}"))).concat());
}

#[test]
fn a_what_if_stands_beside_the_starts_without_it() {
    let maintenance = "[[reservation]]\nid = 'down'\nnodes = ['ALL']\nstart = '2027-03-01 09:00'\nduration = '3h'";
    let folder = folder(JOBS).with("down.toml", maintenance).with("more.csv", "name,cpus\nn2,8");
    let flags = ["--reservations down.toml", "--add-nodes more.csv"];
    assert_snapshot!(
        flags.map(|flags| folder.transcript(&format!("{FORECAST} --job 5,6 {flags}"))).concat()
    );
}

#[test]
fn what_cannot_be_forecast_is_refused() {
    let folder = folder(JOBS)
        .with("plain.csv", "submit,duration,cpus\n0,60,1")
        .with("bad.csv", "submit,start,end,limit\n5,,,soon");
    let own = [
        "--job 99",
        "--user nobody",
        "--at 2027-02-01",
        "--at tea",
        "--set bf_window=1",
        "--queue slurm",
        "--report jobs.csv",
    ];
    let others = [
        "forecast jobs.csv",
        "forecast plain.csv --nodes nodes.csv",
        "forecast bad.csv --nodes nodes.csv",
    ];
    let all =
        own.map(|flags| format!("{FORECAST} {flags}")).into_iter().chain(others.map(str::to_owned));
    assert_snapshot!(all.map(|arguments| folder.transcript(&arguments)).collect::<String>());
}

#[test]
fn a_job_behind_one_with_no_limit_has_a_likely_start_and_none_by_limits() {
    let forecast =
        folder("id,submit,start,end,cpus\na,0,0,600,4\nb,600,600,,4\nc,700,,,4").json(FORECAST);
    assert_eq!(
        [column(&forecast, "start_s"), column(&forecast, "likely_start_s")],
        ["c null", "c 500.0"]
    );
    assert!(column(&forecast, "reason").contains("jobs with no limit"));
}

#[test]
fn a_job_past_its_limit_is_taken_to_end_now_and_that_is_said() {
    let forecast =
        folder("id,submit,start,end,limit,cpus\na,0,0,,60,4\nb,700,,,60,4").json(FORECAST);
    assert_eq!(column(&forecast, "start_s"), "b 0.0");
    assert_eq!(
        forecast["warnings"][0],
        "jobs.csv: jobs that run past their limit, which are taken to end now: 1"
    );
}

#[test]
fn running_jobs_stay_where_the_order_of_their_starts_or_the_rules_would_not_put_them() {
    let jobs = "id,team,submit,start,limit,cpus,nodes\na,t,0,0,100,3,1\nb,t,1,1,100,3,1\nc,t,2,2,100,5,1\nd,t,3,3,100,5,1\ne,u,4,,100,2,1";
    let folder = folder(jobs)
        .with("nodes.csv", "count,cpus\n2,8")
        .with("teams.toml", "[[tenant]]\nname = 't'\nlimit.cpu = 1\n[[tenant]]\nname = 'u'");
    for flags in ["", "--tenants teams.toml"] {
        let forecast = folder.json(&format!("{FORECAST} {flags}"));
        assert_eq!(
            (&*column(&forecast, "start_s"), &forecast["running"]),
            ("e 96.0", &4.into()),
            "{forecast}"
        );
    }
}

#[test]
fn past_use_counts_towards_the_turns_of_tenants() {
    let jobs = "id,team,submit,start,end,limit,cpus\na,busy,0,0,5000,2h,4\nb,other,0,5000,,100,4\nc,busy,1,,,100,4\nd,idle,2,,,100,4";
    let folder = folder(jobs).with("teams.toml", "half_life = '1d'");
    assert_eq!(
        column(&folder.json(&format!("{FORECAST} --tenants teams.toml")), "start_s"),
        "d 100.0, c 200.0"
    );
}

/// The machine is idle, and yet every job has waited ten hours.
#[test]
fn waits_that_the_files_do_not_explain_make_likely_starts_later() {
    let mut jobs = "id,submit,start,end,limit,cpus\n".to_owned();
    for (id, submit) in (0..200).map(|id| (id, 3600 * id)) {
        writeln!(jobs, "{id},{submit},{},{},60,1", submit + 36_000, submit + 36_060).unwrap();
    }
    let forecast = folder(&jobs).json(&format!("{FORECAST} --at 199h30m --job 195"));
    let [start, earliest, latest] =
        ["start_s", "earliest_s", "latest_s"].map(|key| forecast["jobs"][0][key].as_f64().unwrap());
    assert!(
        start <= 60.0 && earliest > start && (earliest..latest).contains(&19_800.0),
        "{forecast}"
    );
    assert!(forecast["model_agreement"].as_f64() < Some(0.2));

    // Maintenance begins in half an hour and lasts ten days. No start is in it, and it does not multiply the misses.
    let down = "[[reservation]]\nid = 'down'\nnodes = ['ALL']\nstart = '2027-03-09 08:00'\nduration = '10d'";
    let flags = "--at 199h30m --job 195 --trace-start 2027-03-01 --reservations down.toml";
    let forecast = folder(&jobs).with("down.toml", down).json(&format!("{FORECAST} {flags}"));
    assert_eq!(
        [column(&forecast, "likely_start_s"), column(&forecast, "latest_s")],
        ["195 865800.0"; 2]
    );
}

#[test]
fn a_backtest_scores_the_jobs_that_waited() {
    let mut jobs = "id,submit,start,end,limit,cpus\n".to_owned();
    for (id, submit, start) in
        (0..100).map(|id| (id, 3600 * (id / 5), 3600 * (id / 5) + 600 * (id % 5)))
    {
        writeln!(jobs, "{id},{submit},{start},{},1h,4", start + 600).unwrap();
    }
    assert_snapshot!(folder(&jobs).transcript(&format!("{FORECAST} --backtest=40")));
}

#[test]
fn the_page_draws_each_job_and_keeps_names_as_text() {
    let folder = folder(&JOBS.replace("blue", "<b>").replace("u2", "<i>"));
    assert_eq!(folder.run(&format!("{FORECAST} --report page.html")).status, Some(0));
    let page = folder.read("page.html");
    assert_eq!(page.matches("<rect").count(), 3);
    assert!(page.contains("5 of &lt;i&gt;") && page.contains("&lt;b&gt;") && !page.contains("<b>"));
}

#[test]
fn the_state_is_read_as_people_write_it() {
    for jobs in [
        "id,submit,start,end,limit,cpus\nr,0,0,NaT,4h,4\nw,3600,NaT,NaT,1h,4",
        "id,submit,start,end,limit,cpus\nr,0,0,-1,4h,4\nw,3600,,-1,1h,4",
        "id,submit,start,walltime,cpus\nr,0,0,4h,4\nw,3600,,1h,4",
        "id,submit,start,elapsed,limit,cpus,state\nr,0,0,1h,4h,4,RUNNING\nx,5,,0,9h,4,CANCELLED by 7\nw,9,,0,1h,4,PENDING",
        "id,submit,wait,elapsed,limit,cpus,status\nr,0,0,3600,4h,4,running\nw,600,3000,0,1h,4,Queued",
        "id,submit,start,end,limit,cpus,state\nr,0,0,14400,4h,4,R\nw,3600,14400,18000,1h,4,PD",
    ] {
        assert_eq!(column(&folder(jobs).json(FORECAST), "start_s"), "w 10800.0", "{jobs}");
    }
}

#[test]
fn a_job_that_starts_by_preempting_names_its_victim_and_takes_no_place() {
    let jobs =
        "id,submit,start,limit,cpus,class\nspot,0,0,4h,4,opportunistic\na,5,,1h,4,\nb,9,,1h,4,";
    let forecast = folder(jobs).json(FORECAST);
    assert_eq!(forecast["jobs"][0]["reason"], "it starts by stopping job spot");
    assert_eq!(column(&forecast, "place"), "a null, b 1");
}

#[test]
fn one_recorded_wait_is_no_check_of_the_model_and_a_skipped_row_is_said() {
    let jobs = "id,submit,start,end,limit,cpus\na,0,0,3600,1h,4\nb,0,3600,,4h,4\nz,0,0,0,1h,1\nw,3700,,,1h,4";
    let forecast = folder(jobs).json(FORECAST);
    assert!(forecast["model_agreement"].is_null());
    assert_eq!(forecast["warnings"][0], "jobs.csv: rows skipped for no run time: 1");
}

#[test]
fn now_is_the_clock() {
    let forecast = folder("id,submit,limit\nw,2020-01-01,1h").json(&format!("{FORECAST} --at now"));
    assert!(forecast["jobs"][0]["waited_s"].as_f64() > Some(1e8));
}
