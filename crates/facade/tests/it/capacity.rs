//! Baselines, groups, added nodes and sizes, each against plain replays.

use std::collections::BTreeMap;

use insta::assert_snapshot;
use serde_json::Value;

use crate::command::Folder;

const SITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/gpu-site");

/// With the sample site's log and nodes, and the nodes that it might buy.
fn site() -> Folder {
    let folder = ["jobs.txt", "nodes.txt"].into_iter().fold(Folder::new(), |folder, name| {
        folder.with(name, std::fs::read(format!("{SITE}/{name}")).unwrap())
    });
    folder.with("h100.csv", include_str!("../../examples/h100.csv"))
}

fn runs(folder: &Folder, flags: &str) -> Vec<Value> {
    let mut output = folder.json(&format!("replay jobs.txt --nodes nodes.txt {flags}"));
    std::mem::take(output["runs"].as_array_mut().unwrap())
}

fn without(mut run: Value, key: &str) -> Value {
    run.as_object_mut().unwrap().remove(key);
    run
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_baseline_is_the_plain_replay() {
    let folder = site().with("t.toml", "[[tenant]]\nname = 'vision'\nlimit = { gpu = 8 }");
    let cases = [
        ("", "--scale-nodes 1.5"),
        ("--from 2d --by user", "--scale-load 1.2"),
        ("", "--add-nodes h100.csv --stand-in h100=a100:2"),
        ("", "--tenants t.toml"),
        ("--tenants t.toml", "--scale-nodes +2"),
    ];
    for (both, what_if) in cases {
        let [plain, changed] = ["", what_if].map(|flags| {
            runs(&folder, &format!("--queue fifo,easy --no-calibrate {both} {flags}"))
        });
        assert_eq!(changed.len(), 2);
        for (plain, mut changed) in plain.into_iter().zip(changed) {
            assert_ne!(changed["total_wait_s"], plain["total_wait_s"]);
            // A baseline with tenants is judged without them, if the record is nearer to that.
            let plain = ["baseline", "change_range", "jobs_dropped", "trust"]
                .into_iter()
                .fold(plain, without);
            assert_eq!(without(changed["baseline"].take(), "trust"), plain, "{what_if}");
        }
    }
    assert_eq!(runs(&folder, "--queue easy --until 2d")[0].get("baseline"), None);
}

#[test]
fn a_sweep_is_each_of_its_steps() {
    let folder = site();
    let steps = [
        "1 --scale-nodes -1",
        "1 --scale-nodes 1.5",
        "1.2 --scale-nodes -1",
        "1.2 --scale-nodes 1.5",
    ];
    let alone =
        steps.map(|step| runs(&folder, &format!("--queue easy --scale-load {step}")).remove(0));
    assert_eq!(runs(&folder, "--queue easy --scale-nodes -1,1.5 --scale-load 1,1.2"), alone);
}

#[test]
fn groups_are_the_rows_of_the_schedule() {
    let folder = site();
    for by in ["user", "account", "tenant", "partition"] {
        let run =
            runs(&folder, &format!("--by {by} --schedule out.csv --scale-nodes +1")).remove(0);
        let schedule = folder.read("out.csv");
        let mut rows = schedule.lines().map(|row| row.split(',').collect::<Vec<_>>());
        let (header, mut groups) = (rows.next().unwrap(), BTreeMap::<_, Vec<[f64; 3]>>::new());
        for row in rows {
            let cell = |name| row[header.iter().position(|column| *column == name).unwrap()];
            let [submit, start, end, cpu, recorded] =
                ["submit_s", "start_s", "end_s", "cpu_milli", "recorded_wait_s"]
                    .map(|name| cell(name).parse::<f64>().unwrap());
            let used = (end - start) * cpu * cell("node").split(' ').count() as f64;
            groups.entry(cell(by)).or_default().push([start - submit, recorded, used]);
        }
        let sum = |jobs: &[[f64; 3]], index: usize| jobs.iter().map(|job| job[index]).sum::<f64>();
        let all = groups.values().flatten().copied().collect::<Vec<_>>();
        assert_eq!(run["groups"].as_array().unwrap().len(), groups.len());
        for group in run["groups"].as_array().unwrap() {
            let jobs = groups.get_mut(group["name"].as_str().unwrap()).unwrap();
            jobs.sort_by(|one, other| one[0].total_cmp(&other[0]));
            let expected = [
                ("jobs", jobs.len() as f64),
                ("total_wait_s", sum(jobs, 0)),
                ("p90_wait_s", jobs[(jobs.len() * 9).div_ceil(10) - 1][0]),
                ("wait_share", sum(jobs, 0) / sum(&all, 0)),
                ("recorded_wait_share", sum(jobs, 1) / sum(&all, 1)),
                ("cpu_share", sum(jobs, 2) / sum(&all, 2)),
            ];
            for (key, value) in expected {
                assert!((number(&group[key]) - value).abs() < 1e-6, "{key} of {group}");
            }
        }
    }
}

#[test]
fn a_size_meets_its_target_and_the_next_smaller_does_not() {
    let folder = site();
    for (target, key, most) in [
        ("p90=1h", "p90_wait_s", 3600.0),
        ("mean=2m", "mean_wait_s", 120.0),
        ("max=9d", "max_wait_s", 777_600.0),
    ] {
        let run =
            runs(&folder, &format!("--no-calibrate --repeats 1 --size-for {target}")).remove(0);
        let at = |size: String| {
            runs(&folder, &format!("--no-calibrate --repeats 1 --queue easy --scale-nodes {size}"))
                .remove(0)
        };
        assert_eq!(at(run["sizing"]["scale_nodes"].to_string()), without(run.clone(), "sizing"));
        let exact = at(format!("{}/{}", run["nodes"], run["baseline"]["nodes"]));
        assert_eq!(exact["start_checksum"], run["start_checksum"]);
        assert!(number(&run[key]) <= most && number(&run["sizing"]["replays"]) <= 12.0);
        let smaller = at(format!("{}/{}", number(&run["nodes"]) - 1.0, run["baseline"]["nodes"]));
        assert!(number(&smaller[key]) > most || smaller["jobs"] != run["jobs"], "{target}");
    }
}

#[test]
fn the_fewest_copies_are_those_of_a_plain_replay() {
    let folder = site();
    let run = runs(
        &folder,
        "--no-calibrate --add-nodes h100.csv --stand-in h100=a100:1.8 --size-for p99=4h",
    )
    .remove(0);
    let copies = run["sizing"]["copies"].as_u64().unwrap();
    let [fewer, enough] = [copies - 1, copies].map(|count| {
        std::fs::write(
            folder.path("some.csv"),
            folder.read("h100.csv").replace("h,1,", &format!("h,{count},")),
        )
        .unwrap();
        runs(&folder, "--no-calibrate --queue easy --add-nodes some.csv --stand-in h100=a100:1.8")
            .remove(0)
    });
    assert_eq!(enough["start_checksum"], run["start_checksum"]);
    assert!(number(&enough["p99_wait_s"]) <= 14_400.0 && number(&fewer["p99_wait_s"]) > 14_400.0);
}

fn cards() -> Folder {
    let jobs = "id,submit,duration,cpus,gpus,model,nodes,user\nfirst,0,100,1,1,a100,1,x\nsecond,0,100,1,1,A100,1,x\n\
                both,200,100,2,2,a100,2,x\nany,400,100,2,2,,2,x";
    Folder::new()
        .with("jobs.csv", jobs)
        .with("n.csv", "name,cpus,gpus,model\nn,4,1,a100")
        .with("new.csv", "name,cpus,memory,gpus,model,partition\nn,4,1Gi,1,H100,new")
}

#[test]
fn a_stand_in_sets_the_pace_unless_a_slower_card_does() {
    let folder = cards();
    let times = |speed| {
        folder.run(&format!("replay jobs.csv --nodes n.csv --add-nodes new.csv --stand-in h100=a100:{speed} --schedule out.csv"));
        let row = |row: &str| row.split(',').take(5).collect::<Vec<_>>().join(" ");
        folder.read("out.csv").lines().skip(1).map(row).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        times("2"),
        "second 0 0 50 n+1, first 0 0 100 n, both 200 200 300 n n+1, any 400 400 500 n n+1"
    );
    assert_eq!(
        times("0.5"),
        "first 0 0 100 n, second 0 0 200 n+1, both 200 200 400 n n+1, any 400 400 500 n n+1"
    );
}

#[test]
fn nodes_that_no_job_can_use_change_nothing_and_end_a_search() {
    let folder =
        site().with("t4.csv", "name,cpus,memory,gpus,model,partition\nt,64,512Gi,4,t4,other");
    let run = runs(&folder, "--add-nodes t4.csv --stand-in t4=a100:0.1 --queue easy").remove(0);
    assert_eq!(run["start_checksum"], run["baseline"]["start_checksum"]);
    let sizing = runs(&folder, "--add-nodes t4.csv --size-for p90=1h").remove(0)["sizing"].take();
    assert_eq!(
        (&sizing["obstacle"], &sizing["replays"]),
        (&"no job can use the added nodes".into(), &1.into())
    );
}

#[test]
fn a_pool_grows_by_what_is_added() {
    let folder = Folder::with_samples().with("more.csv", "count,cpus,memory\n2,4,1Gi");
    let [added, scaled] = ["--add-nodes more.csv", "--scale-nodes 1.5"]
        .map(|flags| folder.starts(&format!("log.swf {flags}")));
    assert!(added == scaled && added != folder.starts("log.swf"));
}

#[test]
fn every_warning_is_in_the_json_and_the_page() {
    let folder = cards().with(
        "jobs.csv",
        "id,submit,duration,cpus,gpus,model\n<a>,0,9,1,2,a100\nb,0,9,1,1,a100\nc,0,9,1,0,",
    );
    let arguments =
        "replay jobs.csv --nodes n.csv --add-nodes new.csv --by account --report out.html";
    let (stderr, json) = (folder.run(arguments).stderr, folder.json(arguments));
    let listed = json["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("warning: {}\n", one.as_str().unwrap()));
    assert_eq!(listed.collect::<Vec<_>>().concat(), stderr);
    let page = folder.read("out.html");
    assert!(
        page.contains(&format!("<summary>{} warnings", stderr.lines().count()))
            && page.contains("job &lt;a&gt;")
    );
    assert_snapshot!(stderr);
}

#[test]
fn answers_are_sentences_and_tables() {
    let folder = site().with("t.toml", "[[tenant]]\nname = 'vision'\nmax_jobs = 1");
    let cases = [
        "--queue easy --scale-nodes +2 --by user",
        "--queue easy --scale-load 0.8,1.1 --by size",
        "--size-for p90=1h --tenants t.toml",
    ];
    assert_snapshot!(
        cases
            .map(|flags| folder.transcript(&format!("replay jobs.txt --nodes nodes.txt {flags}")))
            .join("\n")
    );
}

#[test]
fn a_question_that_makes_no_sense_is_a_usage_error() {
    let folder = cards();
    let cases = [
        "--size-for 1h",
        "--size-for p80=1h",
        "--size-for p90=soon",
        "--size-for p90=1h --scale-nodes 2",
        "--stand-in h100",
        "--stand-in a100=A100:2",
        "--stand-in h100=a100:0",
        "--stand-in h100=a100:2",
        "--add-nodes new.csv --stand-in a100=h100:2",
        "--add-nodes new.csv --stand-in h100=a100:2,H100=a100:3",
        "--scale-nodes 1,2 --schedule out.csv",
    ];
    let error = |flags| {
        let outcome = folder.run(&format!("replay jobs.csv --nodes n.csv {flags}"));
        assert_eq!(outcome.status, Some(2), "{flags}");
        outcome.stderr.lines().find(|line| line.starts_with("error")).unwrap().to_owned()
    };
    assert_snapshot!(cases.map(error).join("\n"));
}
