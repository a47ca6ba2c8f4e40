//! `allotter replay`.

use crate::command::Folder;

/// Four processors. Job 3 can pass job 2, job 4 has no run time, and job 5 is too large.
pub(crate) const LOG: &str = "\
; MaxProcs: 4
1 0 0 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1
2 10 90 50 4 -1 -1 -1 -1 -1 1 1 1 -1 -1 -1 -1 -1
3 20 0 500 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1
4 30 0 0 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1
5 40 0 10 9 -1 -1 9 60 -1 1 1 1 -1 -1 -1 -1 -1
";

#[test]
fn a_log_is_played_under_every_policy() {
    insta::assert_snapshot!(Folder::new().with("log.swf", LOG).transcript("replay log.swf"));
}

#[test]
fn json_and_the_schedule_give_every_decision() {
    let folder = Folder::new().with("log.swf", LOG);
    insta::assert_snapshot!(
        folder.run("replay log.swf --queue easy --json --schedule out.csv").stdout
    );
    insta::assert_snapshot!(folder.read("out.csv"));
}

#[test]
fn the_generated_workload_uses_every_part() {
    let arguments =
        "replay --queue easy --generate-nodes 32 --generate-tasks 3000 --lose-node-every 2h";
    insta::assert_snapshot!(Folder::new().transcript(arguments));
}

#[test]
fn bad_usage_has_status_2() {
    let cases = [
        "--queue lifo",
        "--placement worst",
        "--view-age 1y",
        "--queue easy,fifo --schedule out.csv",
    ];
    insta::assert_snapshot!(
        cases.map(|flags| Folder::new().transcript(&format!("replay {flags}"))).join("\n")
    );
}

#[test]
fn every_placement_plays_the_generated_workload() {
    let flags = "--generate-nodes 16 --generate-tasks 300 --queue easy --placement first-fit,spread,fgd,frag";
    let output = Folder::new().json(&format!("replay {flags}"));
    let runs = output["runs"].as_array().unwrap();
    assert_eq!(
        runs.iter().map(|run| &run["placement"]).collect::<Vec<_>>(),
        ["first-fit", "spread", "fgd", "frag"]
    );
    assert!(runs.iter().all(|run| run["jobs"] == runs[0]["jobs"] && run["skipped"] == 0));
}
