//! `allotter replay --tenants`.

use crate::command::Folder;

const NODES: &str = "name,cpus,gpus,partition\nn1,64,8,gpu\n";

const JOBS: &str = "\
id,submit,duration,gpus,Team,User,partition
a1,0,2h,4,vision,u1,gpu
a2,0,2h,4,vision,u2,gpu
b1,1h,30m,4,speech,u3,gpu
b2,1h,30m,4,speech,u3,gpu
c1,1h,1h,8,Speech,,gpu
big,1h,1h,8,speech,u3,gpu
none,2h,1h,1,,,gpu
";

const TEAMS: &str = r#"
preempt = "Reclaim"
tenant = [
    { name = "vision", guarantee = { gpu = 4 } },
    { name = "speech", guarantee = { gpu = 4, memory = "1Gi" }, limit = { gpu = 4 } },
]
"#;

#[test]
fn teams_share_a_log_and_the_schedule_names_them() {
    let folder =
        Folder::new().with("nodes.csv", NODES).with("jobs.csv", JOBS).with("teams.toml", TEAMS);
    let replay =
        "replay jobs.csv --nodes nodes.csv --tenants teams.toml --schedule out.csv --explain b2";
    insta::assert_snapshot!(folder.transcript(replay) + &folder.read("out.csv"));
}

#[test]
fn each_format_gives_tenant_user_account_and_partition() {
    let csv = |columns: &str, cells: &str| format!("submit,duration,{columns}\n0,10,{cells}\n");
    let logs = [
        (csv("project,team,account,tenant,user", "p,t,a,x,u"), "x,u,a,"),
        (csv("project,team,account,tenant,owner", "p,t,a,,o"), "a,o,a,"),
        (csv("project,team,user,username", "p,t,u,v"), "t,u,,"),
        (csv("project,partition", "=p,gpu"), "'=p,,,gpu"),
        ("JobID|User|Account|Partition|Submit|Elapsed|AllocTRES\n1|u|a|gpu|2027-01-01T00:00:00|00:01:00|cpu=1\n".into(), "a,u,a,gpu"),
        ("1 0 0 10 1 -1 -1 1 10 -1 1 12 7 -1 -1 3 -1 -1\n".into(), "7,12,7,3"),
        ("1,0,0,10,1,-1,-1,1,10,-1,1,12.0,0,-1,-1,-1,-1,-1\n".into(), "0,12,0,"),
        ("1 0 0 10 1 -1 -1 1 10 -1 1 -1 -1 -1 -1 -1 -1 -1\n".into(), ",,,"),
    ];
    for (log, names) in logs {
        let folder = Folder::new().with("nodes.csv", NODES).with("log", &log);
        folder.json("replay log --nodes nodes.csv --schedule out.csv");
        assert_eq!(
            folder
                .read("out.csv")
                .lines()
                .last()
                .unwrap()
                .rsplit_once(',')
                .unwrap()
                .0
                .splitn(12, ',')
                .last(),
            Some(names),
            "{log}"
        );
    }
}

#[test]
fn a_bad_file_names_its_line() {
    let files = [
        "[[tenant]]\nname = 'a'\nparent = 'b'\n\n[[tenant]]\nname = 'b'\nparent = 'a'",
        "[[tenant]]\nname = 'a'\n\nparent = 'b'",
        "[[tenant]]\nname = 'a'\n[[tenant]]\nname = 'a'",
        "[[tenant]]\nname = 'a'\nweight = 0",
        "[[tenant]]\nname = 'a'\nweight = 1.5",
        "[[tenant]]\nname = 'a'\nguarantee = { gpu = 8 }\nlimit = { gpu = 4 }",
        "[[tenant]]\nname = 'b'\nparent = 'a'\nguarantee.gpu = 2\n[[tenant]]\nname = 'a'\nguarantee.gpu = 1",
        "[[tenant]]\nname = 'a'\nlimit = { gpus = 4 }",
        "[[tenant]]\nname = 'a'\nlimit = 4",
        "[[tenant]]\nname = 'a'\nmax_jobs = -1",
        "[[tenant]]\nname = 'a'\nhalf_life = '7d'",
        "[[tenant]]\nname = 'a'\nnamespaces = ['Team A']",
        "[[tenant]]\nname = 'a'\nnamespaces = ['x']\n[[tenant]]\nname = 'b'\nnamespaces = ['x']",
        "[[tenant]]\nweight = 2",
        "[[tenants]]\nname = 'a'",
        "half_life = '0s'",
        "half_life = 'a week'",
        "preempt = ['reclaim', 'fair']",
        "preempt = true",
        "[[tenant]\nname = 'a'",
    ];
    let errors = files.map(|file| {
        let outcome = Folder::new().with("teams.toml", file).run("replay --tenants teams.toml");
        assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""), "{file}");
        outcome.stderr
    });
    insta::assert_snapshot!(errors.concat());
}

#[test]
fn the_sample_file_fits_the_generated_workload() {
    let folder = Folder::new().with("teams.toml", include_str!("../../../examples/tenants.toml"));
    insta::assert_snapshot!(
        folder.transcript("replay --tenants teams.toml --queue fifo,easy --generate-tasks 3000")
    );
}
