//! `allotter pack`.

use insta::assert_snapshot;

use crate::command::Folder;

const PACK: &str = "pack pods.csv --nodes nodes.csv";

#[test]
fn placements_are_compared_in_a_table_and_as_json() {
    let folder = Folder::with_samples();
    assert_snapshot!(folder.transcript(&format!("{PACK} --placement spread,best-fit --seeds 3")));
    let output = folder.json(PACK);
    let run = &output["runs"][0];
    assert_eq!(
        (&run["placement"], &run["seeds"], &run["load"]),
        (&"frag".into(), &10.into(), &1.3.into())
    );
    let free: f64 =
        run["free_pct"].as_object().unwrap().values().map(|part| part.as_f64().unwrap()).sum();
    assert!((run["allocated_pct"].as_f64().unwrap() + free - 100.0).abs() < 1e-9);
}

#[test]
fn seeds_count_up_from_the_first_and_are_averaged() {
    let folder = Folder::with_samples();
    let placed = |flags| {
        folder.json(&format!("{PACK} {flags}"))["runs"][0]["allocated_pct"].as_f64().unwrap()
    };
    let [fifth, sixth, both] =
        ["--seed 5 --seeds 1", "--seed 6 --seeds 1", "--seed 5 --seeds 2"].map(placed);
    assert!((fifth - sixth).abs() > 0.1 && (fifth.midpoint(sixth) - both).abs() < 1e-9);
}

#[test]
fn placements_list_every_pod_offered() {
    let folder = Folder::with_samples();
    let output = folder.json(&format!("{PACK} --placement best-fit --placements out.csv"));
    assert_eq!(output["runs"][0]["seeds"], 1);
    assert_snapshot!(folder.read("out.csv"));
}

#[test]
fn two_nodes_of_eight_cards_take_80_of_81_small_asks() {
    let folder = Folder::new()
        .with("nodes.csv", "count,cpus,gpus\n2,96,8")
        .with("pods.csv", "cpus,gpus,count\n1,0.18,81");
    let output = folder.json(&format!("{PACK} --load 0.912 --seeds 1"));
    let run = &output["runs"][0];
    assert_eq!(
        [&run["pods_placed"], &run["pods_dropped"], &run["allocated_pct"]],
        [80.0, 1.0, 90.0]
    );
}

#[test]
fn what_cannot_be_packed_is_told() {
    let folder = Folder::with_samples().with("plain.csv", "name,cpus,memory,model\na,8,1Ti,x");
    let cases = [
        format!("{PACK} --placements out.csv --seeds 2"),
        format!("{PACK} --placements pods.csv"),
        format!("{PACK} --load 0"),
        format!("{PACK} --load 1e18"),
        "pack pods.csv --nodes plain.csv".to_owned(),
        "pack log.swf --nodes nodes.csv".to_owned(),
        "pack - --nodes -".to_owned(),
    ];
    assert_snapshot!(cases.map(|case| folder.transcript(&case)).join("\n"));
}
