//! Tables as Slurm's options, other schedulers and public traces lay them out.

use std::fs;

use allotter::trace::Reader;
use insta::assert_snapshot;

use crate::command::Folder;

/// Each node with its size and then the warnings, or the error.
fn nodes(text: &str) -> String {
    let machine = match Reader::new().read_nodes(text.as_bytes()) {
        Ok(machine) => machine,
        Err(error) => return format!("error: {error}"),
    };
    let schema = allotter::schema();
    let nodes =
        machine.nodes().map(|node| format!("{} {}", node.host(), schema.display(node.capacity())));
    nodes.chain(machine.remarks().notes().map(str::to_owned)).collect::<Vec<_>>().join("\n")
}

/// Each job with its total and its number of containers and then the warnings, or the error.
fn jobs(text: &str, nodes: &str) -> String {
    let machine = Reader::new().read_nodes(nodes.as_bytes()).unwrap();
    let trace = match Reader::new().read_jobs(text.as_bytes()) {
        Ok(trace) => trace,
        Err(error) => return format!("error: {error}"),
    };
    let schema = allotter::schema();
    let jobs = trace.jobs(&machine).unwrap().map(|job| {
        let request = job.request();
        let containers: u32 = request.parts().iter().map(allotter::request::Part::gang).sum();
        format!("{} {} in {containers}", job.label(), schema.display(&request.total()))
    });
    let warnings = trace.remarks().notes().map(str::to_owned).chain(trace.notes_on(&machine));
    jobs.chain(warnings).collect::<Vec<_>>().join("\n")
}

const FOUR_NODES: &str = "name,count,cpus,memory,gpus\nn,4,32,100Gi,4";

const DELIMITERS: [&str; 19] = [
    "|#", "#|", "||", "^|^", ";;", "@", "#", "~~~", "!", "\u{1f}", "§", "<SEP>", "XXX", "_x_",
    " | ", ", ", ",", ";", "\t",
];

#[test]
fn sacct_may_have_any_delimiter() {
    let table = "JobID¦JobName¦Submit¦Start¦Elapsed¦NodeList¦ReqTRES¦AllocTRES¦MaxRSS
7¦NAME¦2027-03-15T09:00:00¦2027-03-15T09:00:00¦00:10:00¦n[1,3]¦cpu=3,mem=1G¦cpu=4,gres/gpu=2,mem=2G,node=2¦
8¦¦2027-03-15T09:00:00¦None¦00:00:00¦None assigned¦cpu=3,mem=1G¦¦\n";
    for delimiter in DELIMITERS {
        // People choose another delimiter because their jobs' names hold the usual one.
        let name = if [",", ", "].contains(&delimiter) { "a|b" } else { "a|b,c" };
        for table in [table.to_owned(), table.replace('\n', "¦\n")] {
            let text = table.replace('¦', delimiter).replace("NAME", name);
            assert_eq!(jobs(&text, FOUR_NODES), "7 memory=2Gi,cpu=4,gpu=2 in 2", "{text}");
        }
    }
    assert_snapshot!(
        jobs(&table.replace('¦', "@@").replace("NAME", "a@@b"), FOUR_NODES),
        @r#"error: line 2: the header has 9 columns, and this row has 10; does a name or another value hold a "@@"?"#
    );
}

#[test]
fn what_the_names_of_a_plain_table_share_is_no_delimiter() {
    for table in
        ["NODELIST|CPUS\nn|4", "Name,#CPUs,#GPUs\nn,4,0", "Node-ID;CPUs\nn;4", "Name, CPUs\nn,4"]
    {
        assert_eq!(nodes(table), "n cpu=4", "{table}");
    }
}

#[test]
fn the_tables_of_an_export_may_have_any_delimiter() {
    let replay = |delimiter: &str| {
        let mut folder = Folder::new();
        fs::create_dir(folder.path("site")).unwrap();
        for (name, text) in [
            (
                "jobs",
                "JobID|User|Account|QOS|Submit|Start|Elapsed|AllocTRES\n1|u|a|low|0|0|60|cpu=1,node=1\n2|u|a|low|0|60|60|cpu=1,node=1",
            ),
            ("nodes", "NodeName=n CPUTot=4 RealMemory=1"),
            ("qos", "Name|Priority\nlow|1"),
            (
                "associations",
                "Par Name|Account|User|GrpTRES|Share\n|root|||1\nroot|a||cpu=1,node=9|1\n|a|u||1",
            ),
        ] {
            folder = folder.with(&format!("site/{name}.txt"), text.replace('|', delimiter));
        }
        folder.json("replay site --queue slurm")["runs"][0]["max_wait_s"].as_f64()
    };
    for delimiter in DELIMITERS {
        assert_eq!(replay(delimiter), Some(60.0), "{delimiter:?}");
    }
}

/// As `sinfo` prints it, with each value cut or padded to `width` and `gap` after all but the last.
fn at_width(rows: [[&str; 4]; 2], width: usize, gap: &str) -> String {
    rows.map(|row| row.map(|value| format!("{value:width$.width$}")).join(gap)).join("\n")
}

#[test]
fn a_value_that_sinfo_cut_is_refused() {
    let cut = [
        ("GRES", "gpu:nvidia_h100_80gb_hbm3:8"),
        ("GRES", "gpu:tesla_v100-sxm2:4"),
        ("GRES", "gpu:a100_80:4(S:0-1,3)"),
        ("GRES", "gpu:a100:2,gpu:v100s:2"),
        ("PARTITION", "a-partition-with-a-long-name"),
        ("AVAIL_FEATURES", "amd,infiniband,avx512"),
    ];
    for (name, value) in cut {
        let last = [["NODELIST", "CPUS", "MEMORY", name], ["g1", "8", "1024", value]];
        let inner = last.map(|[a, b, c, d]| [a, d, b, c]);
        let trimmed =
            at_width(last, 20, "").lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        let mut tables = vec![at_width(last, 20, ""), at_width(inner, 20, ""), trimmed];
        if name == "GRES" {
            tables.extend([
                at_width(inner, 20, " "),
                at_width(inner, 20, "|"),
                at_width(last, 15, " "),
            ]);
        }
        for table in &tables {
            let outcome = nodes(table);
            assert!(
                outcome.starts_with("error: line 2") && outcome.contains("cut short"),
                "{table}\n{outcome}"
            );
        }
    }
    let hosts =
        [["NODELIST", "CPUS", "MEMORY", "GRES"], ["node[001-016,020-064]", "8", "1024", "(null)"]];
    assert_snapshot!(nodes(&at_width(hosts, 20, "")));
}

#[test]
fn a_value_that_sinfo_may_have_cut_gets_a_warning() {
    let tables = [
        "NODELIST   CPUS MEMORY PARTITION\ngpu-node-0   64   1024 main\ngpu-node-0   64   1024 main",
        "NODELIST  |CPUS|MEMORY|GRES      \ng1        |64  |1024  |gpu:a100:1",
        "NODELIST   CPUS MEMORY TMP_DISK\ng1           64 103100        0",
    ];
    assert_snapshot!(tables.map(nodes).join("\n\n"));
}

#[test]
fn values_with_room_to_spare_are_read_in_silence() {
    let rows = [["NODELIST", "GRES", "CPUS", "MEMORY"], ["g1", "gpu:tesla_v100s_x:2", "8", "1024"]];
    let tables = [
        at_width(rows, 20, ""),
        at_width(rows, 30, " "),
        at_width(rows, 30, "|"),
        rows.map(|row| row.join(" ")).join("\n"),
        // Only the reason, which is not used, runs into the next column.
        at_width(
            [
                ["NODELIST", "REASON", "CPUS", "GRES"],
                ["g1", "its disk has failed again", "8", "gpu:2"],
            ],
            20,
            "",
        ),
    ];
    for table in tables {
        assert_eq!(nodes(&table).replace("memory=1Gi,", ""), "g1 cpu=8,gpu=2", "{table}");
    }
}

#[test]
fn a_value_that_sacct_cut_is_refused_or_counted() {
    let table = "\
JobID        QOS Submit    Elapsed  Timelimit  Suspended
----- ---------- ------ ---------- ---------- ----------
1         normal      0   00:01:00   01:00:00   00:00:00";
    let table =
        table.lines().zip([" NCPUS", " -----", "     1"]).map(|(row, end)| format!("{row}{end}\n"));
    let table = table.collect::<Vec<_>>().concat();
    let cuts =
        [("    normal", "interacti+"), ("  01:00:00", "365-00:00+"), ("  00:00:00", "10-00:00:+")];
    assert_snapshot!(
        cuts.map(|(whole, cut)| jobs(&table.replace(whole, cut), FOUR_NODES)).join("\n")
    );
}

#[test]
fn sinfo_may_repeat_columns_and_count_cores_by_socket() {
    let all = "AVAIL|ACTIVE_FEATURES|CPUS|TMP_DISK|FREE_MEM|AVAIL_FEATURES|GROUPS|OVERSUBSCRIBE|TIMELIMIT|MEMORY|HOSTNAMES|NODE_ADDR|\
PRIO_TIER|ROOT|JOB_SIZE|STATE|USER|VERSION|WEIGHT|S:C:T|NODES(A/I) |MAX_CPUS_PER_NODE |CPUS(A/I/O/T) |NODES |REASON |NODES(A/I/O/T) |GRES |\
TIMESTAMP |PRIO_JOB_FACTOR |DEFAULTTIME |PREEMPT_MODE |NODELIST |CPU_LOAD |PARTITION |PARTITION |ALLOCNODES |STATE |USER |CLUSTER |SOCKETS |CORES |THREADS \n\
up|ib|48|0|900|ib|all|NO|infinite|1024|host7|10.0.0.7|1|no|1-infinite|mix|Unknown|22.05.8|1|2:12:2|1/0 |UNLIMITED |4/44/0/48 |1 |none |1/0/0/1 |\
gpu:t4:2(S:0) |Unknown |1 |n/a |OFF |g7 |0.01 |main* |main |all |mixed |Unknown |N/A |2 |12 |2 ";
    let tables = [
        all,
        "NODELIST|CORES|CPUS|MEMORY|GRES|CPUS|MEMORY|GRES\ng7|12|48|1024|gpu:2|48|1024|gpu:2",
        "NODELIST SOCKETS CORES THREADS MEMORY GRES\ng7 2 12 2 1024 gpu:2",
        "HOSTNAMES S:C:T MEMORY GRES\ng7 2:12:2 1024 gpu:2",
        "nodelist,cores,memory,gpus\ng7,48,1024,2",
    ];
    for table in tables {
        assert_eq!(nodes(table), "g7 memory=1Gi,cpu=48,gpu=2", "{table}");
    }
    assert!(nodes("NODELIST CORES MEMORY\ng7 12 1024").contains("no column for cpus"));
    assert!(nodes("NODELIST S:C:T MEMORY\ng[1-2] 2:12+:2 1024").contains("several sizes"));
    assert!(nodes("name,cpus,cpus\ng7,1,2").contains("both mean cpus"));
}

#[test]
fn amounts_may_be_named_as_requests_or_capacities() {
    for names in [
        "cpu_request,memory_request_gib,gpu_request",
        "requested_cpus,Requested Memory (GiB),requested_gpus",
        "cpu_request_cores,mem_requested_gib,num_gpus_req",
        "num_cores_alloc,alloc_mem_gib,gpus_allocated",
        "req_cpus,req_memory_gib,req_gpus",
    ] {
        let table = format!("job_id,submit,duration,{names}\n1,0,1,6,2,3");
        assert_eq!(jobs(&table, FOUR_NODES), "1 memory=2Gi,cpu=6,gpu=3 in 1", "{names}");
    }
    for names in [
        "node_name,cpu_num,memory_capacity_gib,gpu_capacity_num",
        "server_id,cpu_capacity_cores,total_memory_gib,allocatable_gpus",
    ] {
        assert_eq!(nodes(&format!("{names}\nn,6,2,3")), "n memory=2Gi,cpu=6,gpu=3", "{names}");
    }
}

#[test]
fn what_a_public_trace_leaves_to_be_assumed_is_said() {
    let tables = [
        "job_name,start_time,end_time,inst_num,plan_cpu,plan_mem,plan_gpu\na,0,1,2,600.0,2,50.0",
        "job_name,start_time,end_time,plan_cpu,plan_mem\na,0,1,50,0.3",
        "id,submit,duration,cpu_request,cpu_limit,memory_request,gpu_mem_request\na,0,1,2,4,120.0,16",
        "id,submit,duration,cpus,cpu_request\na,0,1,2,4",
    ];
    let machines =
        ["machine,cap_cpu,cap_mem,cap_gpu\nm,96,512,8", "name,cpus,gpus_allocated\nn,4,2"];
    let outcomes =
        tables.map(|table| jobs(table, FOUR_NODES)).into_iter().chain(machines.map(nodes));
    assert_snapshot!(outcomes.collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn a_job_too_wide_for_a_node_takes_the_fewest_that_hold_it() {
    let mixed = "name,count,cpus,memory,gpus,model,features
big,1,64,100Gi,8,A,\nsmall,4,16,100Gi,2,B,ib\nplain,2,128,100Gi,0,,";
    let containers = |columns: &str, values: &str| {
        let outcome = jobs(&format!("id,submit,duration,{columns}\n1,0,1,{values}"), mixed);
        let count: u32 =
            outcome.lines().next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        assert_eq!(outcome.contains("fewest nodes"), count > 1, "{outcome}");
        count
    };
    for (columns, values, expected) in [
        ("gpus", "8", 1),
        ("gpus", "10", 2),
        ("gpus", "13", 4),
        ("cpus", "129", 2),
        ("cpus", "300", 3),
        ("cpus,gpus", "100,1", 2),
        ("cpus,memory", "200,250Gi", 3),
        ("gpus,model", "6,B", 3),
        ("cpus,constraint", "40,ib", 3),
        // These are left as they are, and can never start.
        ("gpus", "17", 1),
        ("gpus,nodes", "10,1", 1),
        ("cpus,memory", "2,150Gi", 1),
        ("cpus,gpus", "100,0.5", 1),
        ("num_gpu,gpu_milli", "10,1000", 1),
    ] {
        assert_eq!(containers(columns, values), expected, "{columns} {values}");
    }
    assert_snapshot!(jobs(
        "JobID|Submit|Elapsed|NCPUS\n1|0|60|4\n2|0|60|65\n3|0|60|65",
        "name,count,cpus\nn,4,32"
    ));

    let folder = Folder::new().with("nodes", FOUR_NODES);
    let folder = folder.with("jobs", "id,submit,duration,gpus\na,0,50,1\nb,1,50,12\nc,2,50,16");
    let starts = folder.starts("jobs --nodes nodes --queue fifo");
    assert_eq!(starts.into_values().collect::<Vec<_>>(), [0, 1, 51]);
}

#[test]
fn the_files_of_other_schedulers_are_named() {
    let files = [
        (
            "LSF",
            "\"JOB_FINISH\" \"9.13\" 1709546400 12 500 33554434 1 1709542800 0 0 1709542860 \"ann\" 1 2 3",
        ),
        ("LSF", "#1709542000\n\"JOB_NEW\" \"10.108\" 1709542800 12"),
        ("LSF", "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"),
        ("LSF", "\nAccounting information about jobs that are: \n  - submitted by all users."),
        ("LSF", "Job <12>, User <ann>, Project <default>, Status <DONE>"),
        ("LSF", "{\n\"COMMAND\":\"bjobs\",\n\"JOBS\":1,\n\"RECORDS\":[]}"),
        ("LSF", "HOST_NAME   STATUS   JL/U   MAX  NJOBS"),
        (
            "Grid Engine",
            "# Version: 8.1.9\nall.q:n1:staff:ann:mesh:12:sge:0:1709542800:1709542860:1709546400:0:0:3540",
        ),
        ("Grid Engine", "==========================\nqname        all.q\nhostname     n1"),
        ("Grid Engine", "job-ID  prior   name   user   state submit/start at"),
        (
            "HTCondor",
            "000 (012.000.000) 2024-03-04 09:00:00 Job submitted from host: <10.0.0.1:9618>\n...",
        ),
        ("HTCondor", "Args = \"\"\nClusterId = 12\nOwner = \"ann\""),
        ("HTCondor", "[\n{\n\"ClusterId\": 12\n}\n]"),
        ("HTCondor", " ID     OWNER   SUBMITTED   RUN_TIME     ST COMPLETED   CMD"),
        ("PBS", "Job id    Name   User   Time Use S Queue"),
        ("PBS", "n1\n     Mom = n1\n     ntype = PBS\n     state = free"),
        ("Kubernetes", "apiVersion: v1\nitems:\n- kind: Pod"),
    ];
    for (scheduler, file) in files {
        for message in [jobs(file, FOUR_NODES), nodes(file)] {
            assert!(message.contains(scheduler) && message.contains("as CSV"), "{file}\n{message}");
        }
    }
    assert_eq!(jobs("ID OWNER SUBMITTED RUN_TIME CPUS\n1 ann 0 60 2", FOUR_NODES), "1 cpu=2 in 1");
}
