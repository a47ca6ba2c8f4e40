//! Models, groups, shards, domains and uneven jobs, from a site's files to the command's output.

use insta::assert_snapshot;

use crate::command::Folder;
use crate::trace::jobs_with;

const BACKFILLING: [&str; 2] = ["easy", "conservative"];

const TWO_RACKS: &str = "name,cpus,gpus,rack\na,8,8,r1\nb,8,8,r1\nc,8,8,r2\nd,8,8,r2";

const ONE_GANG: &str = "id,submit,duration,nodes,cpus,gpus,prefer,within
A,0,100,1,8,8,a,
C,0,900,1,8,8,c,
G,1,50,2,16,16,,rack
L,2,5000,1,8,8,,
M,3,5000,1,8,8,,";

/// Nodes with these CPUs and generic resources.
fn sinfo(nodes: &[(u32, &str)]) -> String {
    let row = |((cpus, gres), index): (&(u32, &str), u32)| {
        format!("n{index}|{cpus}|128000|{gres}|all*\n")
    };
    "NODELIST|CPUS|MEMORY|GRES|PARTITION\n".to_owned()
        + &nodes.iter().zip(1..).map(row).collect::<String>()
}

/// Jobs of an hour that come together, with these ids and TRES.
fn sacct(jobs: &[(&str, &str)]) -> String {
    let row =
        |(id, tres): &(&str, &str)| format!("{id}|2027-03-01T09:00:00|01:00:00|{tres}|{tres}\n");
    "JobID|Submit|Elapsed|ReqTRES|AllocTRES\n".to_owned()
        + &jobs.iter().map(row).collect::<String>()
}

fn folder(nodes: &str, jobs: &str) -> Folder {
    Folder::new().with("nodes", nodes).with("jobs", jobs)
}

/// In order of id, under both ways to backfill.
fn starts(nodes: &str, jobs: &str) -> Vec<u64> {
    let starts = |queue| folder(nodes, jobs).starts(&format!("jobs --nodes nodes --queue {queue}"));
    let [easy, conservative] = BACKFILLING.map(starts);
    assert_eq!(easy, conservative);
    easy.into_values().collect()
}

fn story(folder: &Folder, job: &str) -> String {
    let output = folder.run(&format!("replay jobs --nodes nodes --queue easy --explain {job}"));
    output.stdout[output.stdout.find("\njob ").unwrap()..].to_owned()
}

#[test]
fn cards_keep_their_own_models() {
    let nodes = sinfo(&[(32, "gpu:a100:2(S:0),gpu:t4:2(S:1)")]);
    let [t4, a100] =
        ["t4", "A100"].map(|model| format!("cpu=4,node=1,gres/gpu=2,gres/gpu:{model}=2"));
    assert_eq!(starts(&nodes, &sacct(&[("1", &t4), ("2", &a100), ("3", &a100)])), [0, 0, 3600]);
}

#[test]
fn a_mig_slice_is_a_card_of_its_profile() {
    let nodes = sinfo(&[(32, "gpu:a100:2,gpu:1g.10gb:14")]);
    let jobs = [
        ("1", "cpu=1,gres/gpu:a100=2"),
        ("2", "cpu=1,gres/gpu:1g.10gb=14"),
        ("3", "cpu=1,gres/gpu:a100=1"),
    ];
    assert_eq!(starts(&nodes, &sacct(&jobs)), [0, 0, 3600]);
}

#[test]
fn shards_are_shares_of_a_card() {
    let (shard, card) = ("cpu=1,gres/shard=1", "cpu=1,gres/gpu=1");
    let nodes = sinfo(&[(32, "gpu:h100:1,shard:h100:4")]);
    assert_eq!(starts(&nodes, &sacct(&[("1", "cpu=1,gres/shard=4"), ("2", card)])), [0, 3600]);
    let nodes = sinfo(&[(32, "gpu:t4:1,gpu:h100:1,shard:h100:3")]);
    let jobs = [("1", shard), ("2", shard), ("3", shard), ("4", card), ("5", shard)];
    assert_eq!(starts(&nodes, &sacct(&jobs)), [0, 0, 0, 0, 3600]);
}

#[test]
fn a_job_keeps_its_totals_on_unlike_nodes_and_when_they_do_not_divide() {
    let nodes = sinfo(&[(48, "gpu:4"), (16, "gpu:4"), (16, "gpu:1")]);
    let jobs = sacct(&[
        ("1", "cpu=64,mem=8G,node=2"),
        ("2", "cpu=10,mem=3G,node=3,gres/gpu=4"),
        ("3", "cpu=3,node=3,gres/gpu=9"),
        ("4", "cpu=2,node=2,gres/gpu=1"),
        ("5", "cpu=65,node=2"),
    ]);
    assert_snapshot!(jobs_with(&allotter::trace::Reader::new(), &jobs, &nodes));
    assert_eq!(
        starts(&sinfo(&[(48, ""), (16, "")]), &sacct(&[("1", "cpu=64,mem=8G,node=2")])),
        [0]
    );
}

#[test]
fn the_components_of_a_heterogeneous_job_start_together() {
    let nodes = sinfo(&[(8, ""), (8, "gpu:a100:2")]);
    let gpu = "cpu=4,node=1,gres/gpu:a100=2";
    let folder = folder(&nodes, &sacct(&[("11", gpu), ("12+0", "cpu=8,node=1"), ("12+1", gpu)]));
    let schedule = folder.transcript("replay jobs --nodes nodes --schedule -");
    assert_eq!(story(&folder, "12"), story(&folder, "12+1").replace("12+1", "12"));
    assert_snapshot!(schedule + &story(&folder, "12"));
}

#[test]
fn a_rack_is_kept_for_a_gang_and_the_other_is_used() {
    assert_eq!(starts(TWO_RACKS, ONE_GANG), [0, 0, 100, 2, 150]);
    assert_snapshot!(story(&folder(TWO_RACKS, ONE_GANG), "G"));
}

#[test]
fn jobs_that_straddle_groups_or_domains_are_counted() {
    let nodes = "name,cpus,gpus,GPU groups,rack,block\na,8,8,2,r1,b1\nb,8,8,2,r2,b1\nc,8,8,2,r3,b2";
    let jobs =
        "submit,duration,nodes,gpus,near\n0,1,1,4,\n10,1,1,6,\n20,1,2,2,Block\n30,1,3,3,rack";
    let straddled =
        &folder(nodes, jobs).json("replay jobs --nodes nodes --queue easy")["runs"][0]["straddled"];
    assert_eq!(*straddled, serde_json::json!({"gpu_groups": 1, "racks": 2, "blocks": 1}));

    let (sockets, three) =
        (sinfo(&[(8, "gpu:a100:4(S:0-1)")]), sacct(&[("1", "cpu=1,gres/gpu=3")]));
    let runs = folder(&sockets, &three).json("replay jobs --nodes nodes --queue easy");
    assert_eq!(runs["runs"][0]["straddled"]["gpu_groups"], 1);
}

#[test]
fn what_is_wrong_ignored_or_guessed_is_said() {
    let (job, within) =
        ("submit,duration\n0,1", |level| format!("submit,duration,within\n0,1,{level}"));
    let shard = sacct(&[("1", "cpu=1,gres/shard=1")]);
    let cases = [
        ("name,cpus,gpus,gpu_groups\na,8,8,3".to_owned(), job.to_owned()),
        ("name,cpus,gpus,gpu_groups\na,8,8,two".to_owned(), job.to_owned()),
        ("name,cpus,gpus,gres\na,8,3,\"gpu:t4:1,gpu:a100:1\"".to_owned(), job.to_owned()),
        (sinfo(&[(8, "gpu:2(S:1-0)")]), job.to_owned()),
        (TWO_RACKS.to_owned(), within("row")),
        (TWO_RACKS.to_owned(), within("block")),
        ("name,cpus,rack,block\na,8,1,x\nb,8,1,y".to_owned(), within("rack")),
        (sinfo(&[(8, "gpu:2")]), shard.clone()),
        (sinfo(&[(8, "gpu:1,shard:4"), (8, "gpu:1,shard:8")]), shard),
        (
            sinfo(&[(8, "gpu:a100:1,gpu:t4:1")]),
            sacct(&[("1", "cpu=1,gres/gpu:a100=1,gres/gpu:t4=1")]),
        ),
    ];
    let said = |(nodes, jobs): (String, String)| {
        folder(&nodes, &jobs).run("replay jobs --nodes nodes --queue easy").stderr
    };
    assert_snapshot!(cases.map(said).join("--\n"));
}

#[test]
fn a_job_is_divided_for_the_nodes_that_it_can_get_together() {
    let racks = "name,cpus,rack\na,48,r1\nb,16,r1\nc,48,r2\nd,16,r2";
    assert_eq!(starts(racks, "submit,duration,nodes,cpus,within\n0,1,2,64,rack"), [0]);
    let components = sacct(&[("5+0", "cpu=40,node=2"), ("5+1", "cpu=48,node=1")]);
    assert_eq!(starts(&sinfo(&[(48, ""), (48, ""), (16, "")]), &components), [0, 0]);
    let two_with_cards = sinfo(&[(8, "gpu:t4:1"), (8, "gpu:t4:1"), (8, ""), (8, "")]);
    assert_eq!(starts(&two_with_cards, &sacct(&[("1", "cpu=4,node=4,gres/gpu:t4=2")])), [0]);
}

#[test]
fn an_odd_byte_makes_no_second_size() {
    let folder = folder(
        "name,count,cpus,memory\nn,3,8,8Gi",
        "submit,duration,nodes,cpus,memory\n0,1,3,8,16Gi",
    );
    folder.run("replay jobs --nodes nodes --schedule out.csv");
    assert_eq!(folder.read("out.csv").lines().count(), 2);
}

#[test]
fn shards_and_mps_are_counted_apart() {
    let nodes = sinfo(&[(8, "gpu:1,mps:100"), (8, "gpu:1,shard:8G")]);
    let (half, third) = ("cpu=1,gres/shard=4G", "cpu=1,gres/mps=33");
    let jobs = [("1", half), ("2", half), ("3", half), ("4", third), ("5", third), ("6", third)];
    assert_eq!(starts(&nodes, &sacct(&jobs)), [0, 0, 3600, 0, 0, 0]);
}

#[test]
fn a_gang_preempts_whichever_of_its_nodes_has_the_card() {
    let tenants =
        "preempt = ['reclaim', 'priority']\n[[tenant]]\nname = 't'\nguarantee = { gpu = 1 }";
    let jobs = "id,submit,duration,nodes,cpus,gpus,priority,tenant\nA,0,1000,2,64,1,5,t\nU,10,10,2,64,1,0,t";
    for nodes in ["name,cpus,gpus\na,48,1\nb,16,0", "name,cpus,gpus\na,48,0\nb,16,1"] {
        let folder = folder(nodes, jobs).with("t.toml", tenants);
        assert_eq!(folder.starts("jobs --nodes nodes --tenants t.toml")["U"], 10);
    }
}
