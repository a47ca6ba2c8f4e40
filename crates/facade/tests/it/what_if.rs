//! `allotter replay` on an operator's files: what-if flags and explanations.

use insta::assert_snapshot;

use crate::command::Folder;

/// Each job's name and submit, start and end, in the order of the ends.
fn times(folder: &Folder, arguments: &str) -> String {
    let outcome = folder.run(&format!("replay {arguments} --schedule out.csv"));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let row = |line: &str| line.split(',').take(4).collect::<Vec<_>>().join(" ");
    folder.read("out.csv").lines().skip(1).map(row).collect::<Vec<_>>().join(", ")
}

#[test]
fn recorded_waits_stand_beside_the_simulated() {
    let folder = Folder::with_samples();
    assert_snapshot!(folder.transcript("replay sacct.txt --nodes sinfo.txt --queue fifo,easy"));
}

#[test]
fn an_swf_log_plays_the_same_on_nodes_as_on_its_pool() {
    let folder = Folder::with_samples().with("four.csv", "count,cpus\n4,4");
    assert_eq!(
        times(&folder, "log.swf"),
        "3 900 900 2100, 1 0 0 3600, 2 600 3600 5400, 4 1200 5400 14400"
    );
    assert_eq!(times(&folder, "log.swf --nodes four.csv"), times(&folder, "log.swf"));
}

#[test]
fn the_machine_the_load_and_the_window_can_be_changed() {
    let folder = Folder::new()
        .with("jobs.csv", "id,submit,duration,cpus\na,100,60,1\nb,110,60,1\nc,130,60,1")
        .with("nodes.csv", "count,cpus\n2,1");
    let with = |flags| times(&folder, &format!("jobs.csv --nodes nodes.csv {flags}"));
    assert_eq!(with(""), "a 100 100 160, b 110 110 170, c 130 160 220");
    assert_eq!(with("--scale-nodes +1"), "a 100 100 160, b 110 110 170, c 130 130 190");
    assert_eq!(with("--scale-nodes 150%"), with("--scale-nodes +1"));
    assert_eq!(with("--scale-nodes -1"), "a 100 100 160, b 110 160 220, c 130 220 280");
    assert_eq!(with("--scale-load 0.5"), "a 100 100 160, b 120 120 180, c 160 160 220");
    assert_eq!(with("--from 110s --scale-load 2"), "b 110 110 170, c 120 120 180");
    assert_eq!(with("--until 130s"), "a 100 100 160, b 110 110 170");
    assert_eq!(with("--trace-start 2027-03-01 --from 2027-03-01T00:02"), "c 130 130 190");
}

#[test]
fn the_generated_workload_can_be_changed_too() {
    let folder = Folder::new();
    let arguments = "replay --queue easy --generate-nodes 16 --generate-tasks 300";
    let title = folder.run(&format!("{arguments} --scale-nodes 2")).stdout;
    assert!(title.starts_with("generated workload (seed 1) on 32 nodes"), "{title}");
    let jobs =
        |flags| folder.json(&format!("{arguments} {flags}"))["runs"][0]["jobs"].as_u64().unwrap();
    let (early, late) = (jobs("--until 30m"), jobs("--from 30m"));
    assert!(early > 0 && late > 0 && early + late == jobs(""));
}

#[test]
fn a_job_may_name_a_booking_and_dates_are_in_the_bookings_zone() {
    let bookings = "time_zone = 'Asia/Tokyo'\n[[reservation]]\nid = 'night'\nresources = { cpu = 1 }\n\
                    start = '2027-03-01 22:00'\nduration = '1h'";
    let jobs = "id,submit,duration,cpus,reservation\nin,2027-03-01 21:50,60,1,night\nout,2027-03-01 21:50,1h,1,";
    let folder = Folder::new()
        .with("b.toml", bookings)
        .with("jobs.csv", jobs)
        .with("n.csv", "name,cpus\nn,1");
    let arguments = "jobs.csv --nodes n.csv --reservations b.toml";
    assert_eq!(times(&folder, arguments), "in 0 600 660, out 0 4200 7800");
    assert_snapshot!(folder.run("replay jobs.csv --nodes n.csv").stderr, @r#"error: jobs.csv: line 2: there is no reservation "night" among those admitted from --reservations"#);
}

#[test]
fn a_wait_is_explained_under_each_policy() {
    let folder = Folder::with_samples();
    let story = |arguments| {
        let stdout = folder.run(arguments).stdout;
        stdout[stdout.find("\njob ").unwrap()..].to_owned()
    };
    assert_snapshot!(
        [
            story(
                "replay log.swf --explain 4 --queue fifo,easy,conservative --time-zone Europe/Oslo"
            ),
            story("replay log.swf --explain 2 --queue easy --scale-nodes 0.75"),
            story("replay jobs.csv --nodes nodes.csv --explain train --queue easy"),
        ]
        .concat()
    );
    let output = folder.json("replay log.swf --explain 2 --queue easy");
    let step = &output["runs"][0]["explanation"][1];
    assert_eq!(
        (&step["event"], &step["time_s"], &step["until_s"]),
        (&"waiting".into(), &600.0.into(), &3600.0.into())
    );
}

#[test]
fn a_long_explanation_keeps_its_ends() {
    let folder = Folder::new().with("jobs.csv", "id,submit,duration,cpus,tasks\nmany,0,1,1,150");
    let output = folder.json("replay jobs.csv --explain many --queue easy");
    let steps = output["runs"][0]["explanation"].as_array().unwrap();
    assert_eq!(
        (steps.len(), &steps[100]["detail"], &steps[200]["event"]),
        (201, &"101 more steps".into(), &"finished".into())
    );
}

#[test]
fn questions_with_no_answer_are_told() {
    let folder = Folder::with_samples();
    let cases = [
        "log.swf --explain 99",
        "log.swf --scale-nodes +2",
        "log.swf --scale-nodes 0.01",
        "log.swf --scale-load 1e-12",
        "log.swf --from 2d",
        "log.swf --from 2h --until 1h",
        "log.swf --from soon",
        "pods.csv --nodes nodes.csv --until 2027-03-01",
        "pods.csv --nodes nodes.csv --scale-nodes 1e9",
        "--scale-nodes 0.1",
    ];
    assert_snapshot!(cases.map(|case| folder.transcript(&format!("replay {case}"))).join("\n"));
}

#[test]
fn faults_go_on_while_jobs_run_and_end_if_none_gets_through() {
    let folder = Folder::new()
        .with("jobs.csv", "id,submit,duration,cpus\na,0,2d,8\nb,0,2d,8")
        .with("nodes.csv", "count,cpus\n2,8");
    let arguments = "replay jobs.csv --nodes nodes.csv --queue easy --lose-node-every 1h";
    let run = folder.json(arguments)["runs"][0].take();
    let days = run["makespan_s"].as_f64().unwrap() / 86_400.0;
    assert!(run["jobs"] == 2 && run["interruptions"].as_u64() > Some(100), "{run}");
    assert!((20.0..23.0).contains(&days), "{days}");
    assert!(folder.run(arguments).stderr.contains("faults were ended"));
}

#[test]
fn a_scale_that_rounds_to_no_change_is_a_usage_error() {
    let folder = Folder::with_samples();
    let status = |flags| {
        folder.run(&format!("replay sacct.txt --nodes sinfo.txt --scale-nodes {flags}")).status
    };
    assert_eq!(["1.05", "2,0.99", "1,2"].map(status), [2, 2, 0].map(Some));
    assert_eq!(folder.run("replay --scale-nodes 0.999").status, Some(2));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_loses_no_other_output() {
    let folder = Folder::with_samples();
    for arguments in [
        "replay log.swf --schedule /dev/stdout --report kept",
        "replay log.swf --report /dev/stdout --schedule kept",
        "pack pods.csv --nodes nodes.csv --placements /dev/stdout --report kept",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(
            folder.command(arguments).stdout(writer).output().unwrap().status.success(),
            "{arguments}"
        );
        std::fs::remove_file(folder.path("kept")).unwrap();
    }
}

#[test]
fn an_output_may_not_be_the_file_on_standard_input() {
    let folder = Folder::with_samples();
    let (before, input) =
        (folder.read("log.swf"), std::fs::File::open(folder.path("log.swf")).unwrap());
    let output = folder.command("replay - --schedule log.swf").stdin(input).output().unwrap();
    assert_eq!((output.status.code(), folder.read("log.swf")), (Some(2), before));
}
