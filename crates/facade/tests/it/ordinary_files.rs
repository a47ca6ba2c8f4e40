//! Files as sites really have them: each is read rightly, or refused with advice.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::command::Folder;

const SINFO: &str = "NODELIST|CPUS|MEMORY|GRES|PARTITION\nc[01-04]|32|128000|(null)|batch*";
const REPLAY: &str = "jobs --nodes nodes --queue easy";

fn site(jobs: &str, nodes: &str) -> Folder {
    Folder::new().with("jobs", jobs).with("nodes", nodes)
}

/// The schedule's names, submissions, starts and ends, and then standard error.
fn played(folder: &Folder, arguments: &str) -> String {
    let outcome = folder.run(&format!("replay {arguments} --schedule out.csv"));
    let schedule = if outcome.status == Some(0) { folder.read("out.csv") } else { String::new() };
    let row = |row: &str| row.split(',').take(4).collect::<Vec<_>>().join(" ") + "\n";
    schedule.lines().skip(1).map(row).collect::<String>() + &outcome.stderr
}

fn replay(jobs: &str, nodes: &str) -> String {
    played(&site(jobs, nodes), REPLAY)
}

fn swf(records: &[&str]) -> String {
    played(&Folder::new().with("jobs", records.join("\n")), "jobs --queue easy")
}

#[test]
fn what_slurm_did_not_allocate_or_record_is_said() {
    let jobs = "JobID|Submit|Start|End|Suspended|Timelimit|ReqTRES|AllocTRES
1|0|0|100|00:00:40|10|cpu=1,mem=128000M|cpu=1,node=1
2|0|0|100|00:00:00|1|cpu=1,mem=128000M|cpu=1,node=1";
    let folder = site(jobs, "NODELIST|CPUS|MEMORY|GRES\ng1|32|128000|gpu:4");
    assert_snapshot!(played(&folder, REPLAY));
    assert_eq!(folder.json(&format!("replay {REPLAY}"))["runs"][0]["cut_at_limit"], 1);
}

#[test]
fn the_repeated_hour_is_told_from_the_row_and_then_from_its_neighbours() {
    let in_berlin = |jobs: &str| {
        let jobs = jobs.replace('@', "2027-10-31T0");
        played(&site(&jobs, SINFO), &format!("{REPLAY} --time-zone Europe/Berlin"))
    };
    let files = [
        "JobID|Submit|Start|End|NCPUS\n1|@2:40|@2:40|@2:10|1",
        "id,submit,start,end\n1,@2:40,@2:10,@2:20",
        "JobID|Submit|Eligible|Start|Elapsed|NCPUS\n1|@2:40|@2:10|@2:15|60|1",
        "id,submit,start,end,duration\n1,@1:00,@1:00,@2:00,2h\n2,@2:30,@2:30,@3:00,30m",
        "id,submit,duration\n1,@2:50,1\n2,@2:05,1\n3,@2:55,1\n4,@3:00,1",
    ];
    assert_snapshot!(files.map(in_berlin).join("\n"));
}

#[test]
fn sacct_is_read_by_its_line_of_dashes() {
    let jobs = "\
JobID           JobName  Partition              Submit    Elapsed  Timelimit  AllocCPUS     MaxRSS
------------ ---------- ---------- ------------------- ---------- ---------- ---------- ----------
1             two words      batch 2024-03-04T00:00:00   00:30:00   01:00:00         32
1.batch           batch            2024-03-04T00:00:00   00:30:00                    32      1024K
2            a-long-na+      batch 2024-03-04T00:00:00 10-00:00:00 Partition+         32
";
    let cut = jobs.replace("words      batch", "words very-long+");
    assert_snapshot!([jobs, &cut].map(|jobs| replay(jobs, SINFO)).join("\n"));
}

#[test]
fn swf_has_parts_further_fields_and_perhaps_only_nodes() {
    let parts = swf(&[
        "; MaxNodes: 8",
        "1 0 0 60 8 -1 -1 8 200 -1 2 1 1 -1 1 -1 -1 -1",
        "1 -1 0 40 8 -1 -1 8 200 -1 3 1 1 -1 1 -1 -1 -1",
        "1 0 0 100 8 -1 -1 8 200 -1 1 1 1 -1 1 -1 -1 -1",
        "2 10 0 30 8 -1 -1 8 -1 -1 2 1 1 -1 1 -1 -1 -1",
        "3 10 0 5 8 -1 -1 8 -1 -1 1 1 1 -1 1 -1 -1 -1",
        "2 -1 0 20 8 -1 -1 8 -1 -1 4 1 1 -1 1 -1 -1 -1",
    ]);
    let record = "1 0 0 60 8 -1 -1 8 200 -1 1 1 1 -1 1 -1 -1 -1";
    let hosts = format!("{record} {{{}}} q_1d 1:ppn=8", ["7"; 18].join(","));
    let wide = swf(&["; MaxProcs: 8", "; MaxNodes: 1", &hosts]);
    let joined = swf(&["; MaxProcs: 8", record, &format!("{record} {record}")]);
    assert_snapshot!([parts, wide, joined].join("\n"));
}

#[test]
fn columns_may_have_the_names_of_public_logs() {
    let files = [
        "job_id,gpu_num,cpu_num,node_num,submit_time,duration\n1,8,1,1,0,60\n2,8,1,1,0,60",
        "job_id,wallclock_req,nodes_req,processors_req,gpus_req,mem_req,submit_time,run_time
1,50.0,1,1,0,100000.0,0,60.0\n2,90.0,1,1,0,100000.0,0,60.0",
        "job_id,submission_time,requested_number_of_resources,requested_time,starting_time,execution_time,waiting_time
1,0.000000,48,-1.000000,0.000000,60.000000,0\n2,0,48,90,60,60,60\n3,0,48,90,-1,-1,-1",
        "id,submit,duration,cpus,cpu_num\n1,0,60,1,48\n2,0,60,1,48",
        "id,submit,duration,cpus,memory\n1,0,60,1,64GB\n2,0,60,1,64 gb\n3,0,60,1,0.5KiB",
    ];
    let nodes = "name,cpus,memory,gpus\nn,48,128GB,8";
    assert_snapshot!(files.map(|jobs| replay(jobs, nodes)).join("\n"));
}

#[test]
fn yarn_counts_memory_in_powers_of_two() {
    let jobs = r#"{"job.start.ms":0,"job.tasks":[
        {"container.duration.ms":1000,"container.memory-mb":"512m"},
        {"container.duration.ms":1000,"container.memory-mb":"4G"},
        {"container.duration.ms":1000,"container.memory-mb":"1Gi"}]}"#;
    let trace = allotter::trace::Reader::new().read_jobs(jobs.as_bytes()).unwrap();
    let jobs = trace.jobs(&trace.peak_machine().unwrap()).unwrap();
    let sizes: Vec<_> = jobs.map(|job| job.request().total().memory()).collect();
    assert_eq!(sizes, [512 << 20, 4 << 30, 1 << 30]);
}

#[test]
fn only_date_columns_settle_the_order_and_only_once() {
    let files = [
        "1,01/02/2024,1,1,x\n2,03/02/2024,1,1,ticket 12-25-2023",
        "1,01/02/2024,1,1,ticket 12-25-2023\n2,13/02/2024,1,1,x",
        "1,13/02/2024,1,1,x\n2,02/14/2024,1,1,x",
    ];
    let read = |rows| replay(&format!("id,submit,duration,cpus,comment\n{rows}"), SINFO);
    assert_snapshot!(files.map(read).join("\n"));
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let jobs = [
        r#"{"meta": {"Slurm": {"release": "22.05.8"}}, "jobs": [{"job_id": 1}]}"#,
        "03/04/2024 09:00:00;E;12.server;user=ann queue=batch start=1709542800",
        "Job Id: 12.server\n    Job_Name = a",
    ];
    let nodes = ["# The site\nClusterName=a\nNodeName=c[1-4] CPUs=8", "NodeName=c[1-4] CPUs=8"];
    let messages = jobs.map(|jobs| replay(jobs, SINFO)).concat();
    assert_snapshot!(
        messages + &nodes.map(|nodes| replay("id,submit,duration\n1,0,1", nodes)).concat()
    );
}

/// A job on the whole cluster with a limit of 20 days, and then one with a limit of an hour.
fn beside(top: &str, entry: &str) -> Value {
    let jobs = "id,submit,duration,limit,cpus,nodes
long,2024-03-04 09:00,1h,20d,128,4
short,2024-03-04 09:00,1h,1h,128,4";
    let file = format!(
        "{top}\n[[reservation]]\nid = 'r'\nstart = '2024-03-04 09:30'\n{}",
        entry.replace("; ", "\n")
    );
    json!(site(jobs, SINFO).with("r.toml", file).starts(&format!("{REPLAY} --reservations r.toml")))
}

#[test]
fn pinned_nodes_may_be_host_lists_or_all() {
    for nodes in ["['c[01-04]']", "'c01,c[03-04]'", "'ALL'", "['ALL']"] {
        let starts = beside("", &format!("nodes = {nodes}; duration = '8h'"));
        assert_eq!(starts, json!({ "long": 30_600, "short": 34_200 }), "{nodes}");
    }
    let entry = |id, nodes| {
        format!("{{ id = '{id}', nodes = '{nodes}', start = '2027-03-01', duration = '1h' }}")
    };
    for [first, second] in [["ALL", "c[1-2]"], ["c[1-2]", "ALL"], ["ALL", "ALL"]] {
        let file = format!(
            "capacity = {{ cpu = 1 }}\nreservation = [{}, {}]",
            entry("a", first),
            entry("b", second)
        );
        let plan = Folder::new().with("r.toml", file).json("plan r.toml");
        assert_eq!(plan["reservations"][1]["in_the_way"], json!(["a"]), "{first} {second}");
    }
}

#[test]
fn a_job_that_fits_no_gap_does_not_wait_for_the_horizon() {
    for top in ["", "time_zone = 'Europe/Berlin'", "horizon = '2025-01-01'"] {
        for what in ["resources = { cpu = 32 }", "nodes = 'c01'"] {
            for every in ["1d", "24h", "1w", "2w", "3d", "50h"] {
                let starts = beside(top, &format!("{what}; duration = '6h'; every = '{every}'"));
                assert_eq!(starts, json!({ "short": 23_400 }), "{top} {what} {every}");
            }
        }
    }
    let ends = "resources = { cpu = 32 }; duration = '6h'; every = '1d'; until = '2024-03-05'";
    assert_eq!(beside("time_zone = 'Europe/Berlin'", ends)["long"], 109_800);
}

#[test]
fn a_series_keeps_any_period_and_its_own_clock() {
    let starts = |entry: &str| {
        let top = "time_zone = 'Europe/London'\ncapacity = { gpu = 8 }\n[[reservation]]\nid = 'r'";
        let file = format!(
            "{top}\nresources = {{ gpu = 8 }}\nduration = '1h'\n{}",
            entry.replace("; ", "\n")
        );
        let plan = Folder::new().with("r.toml", file).json("plan r.toml --occurrences 3");
        let occurrences = plan["reservations"][0]["occurrences"].as_array().unwrap().iter();
        occurrences.map(|one| &one["start"].as_str().unwrap()[5..16]).collect::<Vec<_>>().join(" ")
    };
    for (entry, expected) in [
        ("start = '2027-03-08 09:00'; every = '2w'", "03-08T09:00 03-22T09:00 04-05T08:00"),
        (
            "start = '2027-03-08 09:00'; every = '3d'; skip = '2027-03-11'",
            "03-08T09:00 03-14T09:00 03-17T09:00",
        ),
        (
            "start = '2027-03-08 09:00'; every = '5h'; until = '2027-03-08 15:00'",
            "03-08T09:00 03-08T14:00",
        ),
        (
            "start = '2027-03-08 09:00'; deadline = '2027-03-08 12:00'; agent = 'latest'; every = '2w'",
            "03-08T11:00 03-22T11:00 04-05T10:00",
        ),
        (
            "start = '2027-03-08T09:00:00[America/New_York]'; every = '1w'",
            "03-08T14:00 03-15T13:00 03-22T13:00",
        ),
    ] {
        assert_eq!(starts(entry), expected, "{entry}");
    }
}
