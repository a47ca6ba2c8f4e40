//! The readers of jobs and nodes.

use std::io::{self, Read, Write};

use allotter::request::Part;
use allotter::sim::Job;
use allotter::trace::{DateOrder, Format, Machine, ReadError, Reader, Remarks, ScaleError};
use allotter::{NodeId, NodeSet, Ratio, Span};
use flate2::Compression;
use flate2::write::GzEncoder;
use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SWF: &str = include_str!("../../examples/traces/log.swf");
const JOBS: &str = include_str!("../../examples/traces/jobs.csv");
const NODES: &str = include_str!("../../examples/traces/nodes.csv");
const PODS: &str = include_str!("../../examples/traces/pods.csv");
const SACCT: &str = include_str!("../../examples/traces/sacct.txt");
const SINFO: &str = include_str!("../../examples/traces/sinfo.txt");
const SLS: &str = include_str!("../../examples/traces/sls-jobs.json");
const TOPOLOGY: &str = include_str!("../../examples/traces/sls-topology.json");

fn machine(nodes: &str) -> Machine {
    Reader::new().read_nodes(nodes.as_bytes()).unwrap()
}

fn read(jobs: &str, nodes: &str) -> Vec<Job> {
    Reader::new().read_jobs(jobs.as_bytes()).unwrap().jobs(&machine(nodes)).unwrap().collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// Everything about a job but its line.
fn describe(job: &Job) -> String {
    let request = job.request();
    let set =
        |name, set: Option<&NodeSet>| set.map(|set| format!(" {name} {set:?}")).unwrap_or_default();
    let limit = Some(request.time_limit()).filter(|&limit| limit < Span::MAX);
    let part = |part: &Part| {
        let (apart, models) =
            (if part.is_apart() { " apart" } else { "" }, part.models().collect::<Vec<_>>());
        let models = (!models.is_empty()).then(|| format!(" of {}", models.join("|")));
        let (size, nodes) = (part.size(), set("on", part.eligible()));
        let size = allotter::schema().display(size).to_string();
        format!("{}{apart} {size}{}{nodes}", part.gang(), models.unwrap_or_default())
    };
    let level = |name, level: Option<&str>| {
        level.map(|level| format!(" {name} {level}")).unwrap_or_default()
    };
    format!(
        "{} #{} at {} for {}/{} waited {}: {}x{} {:?} p{}{}{}{}{}",
        job.label(),
        request.job(),
        job.submit_time(),
        job.run_time(),
        limit.map_or("-".to_owned(), |limit| limit.to_string()),
        job.recorded_wait().map_or("-".to_owned(), |wait| wait.to_string()),
        job.tasks(),
        request.parts().iter().map(part).collect::<Vec<_>>().join(" + "),
        request.class(),
        request.priority(),
        set("on", request.eligible()),
        set("near", request.preferred()),
        level("within", request.required_level()),
        level("near", request.preferred_level()),
    )
}

fn remarks(remarks: &Remarks) -> impl Iterator<Item = String> {
    let skipped = remarks.skipped().map(|(reason, count)| format!("skipped {count}: {reason}"));
    skipped.chain(remarks.notes().map(|note| format!("note: {note}")))
}

/// The jobs and remarks, or the error.
pub(crate) fn jobs_with(reader: &Reader, jobs: impl AsRef<[u8]>, nodes: &str) -> String {
    let trace = match reader.read_jobs(jobs.as_ref()) {
        Ok(trace) => trace,
        Err(error) => return format!("error: {error}"),
    };
    let jobs: Vec<_> = trace.jobs(&machine(nodes)).unwrap().collect();
    let start = trace.unix_start().map(|start| format!("starts at {}", start.as_secs_f64()));
    jobs.iter()
        .map(describe)
        .chain(start)
        .chain(remarks(trace.remarks()))
        .collect::<Vec<_>>()
        .join("\n")
}

fn jobs(jobs: impl AsRef<[u8]>) -> String {
    jobs_with(&Reader::new(), jobs, NODES)
}

fn nodes(text: &str) -> String {
    Reader::new()
        .read_nodes(text.as_bytes())
        .map_or_else(|error| format!("error: {error}"), |machine| listed(&machine))
}

fn listed(machine: &Machine) -> String {
    let schema = allotter::schema();
    let nodes = machine.nodes().map(|node| {
        format!(
            "{} [{}] [{}] {}",
            node.host(),
            node.rack(),
            node.model(),
            schema.display(node.capacity())
        )
    });
    nodes.chain(remarks(machine.remarks())).collect::<Vec<_>>().join("\n")
}

fn each(cases: &[&str], show: impl Fn(&str) -> String) -> String {
    cases.iter().map(|case| format!("{case:?}\n{}\n", show(case))).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_format_of_jobs_is_told_by_its_content() {
    let samples = [
        (SWF, "cpus,name\n16,pool"),
        (JOBS, NODES),
        (PODS, NODES),
        (SACCT, SINFO),
        (SLS, TOPOLOGY),
    ];
    assert_snapshot!(
        samples.map(|(jobs, nodes)| jobs_with(&Reader::new(), jobs, nodes)).join("\n\n")
    );
}

#[test]
fn every_format_of_nodes_is_told_by_its_content() {
    let openb = "sn,cpu_milli,memory_mib,gpu,model\na,64000,262144,2,P100\nb,32000,1024,0,";
    let ranges =
        "NODELIST CPUS MEMORY GRES\nlogin,r[1-2]n[09-10,7]x 4 3.2E+01 gpu:1,gpu:t4:2,tmp:9G";
    let unnamed = r#"[{"rack": "r", "nodes": [{}]}]"#;
    let samples = [
        NODES,
        SINFO,
        TOPOLOGY,
        openb,
        ranges,
        unnamed,
        "count,cores,RAM (GB),colour\n2,8,1.5,red",
    ];
    assert_snapshot!(samples.map(nodes).join("\n\n"));
    let own = Reader::new().read_jobs(SLS.as_bytes()).unwrap();
    assert_eq!(
        listed(own.machine().unwrap()),
        "node0 [rack0] [] memory=10Gi,cpu=10\nnode1 [rack0] [] memory=10Gi,cpu=10"
    );
}

#[test]
fn a_file_saved_another_way_reads_the_same() {
    for sample in [SWF, JOBS, PODS, SACCT, SLS] {
        let (first, second) = sample.split_at(sample.len() / 2);
        let variants = [
            format!("\u{feff}{sample}").into_bytes(),
            sample.replace('\n', "\r\n").into(),
            sample.replace('\n', "\r").into(),
            sample.replace('\n', "  \n \n").into(),
            sample.trim_end().into(),
            format!("# exported\n{sample}").into(),
            utf16(sample, u16::to_le_bytes),
            utf16(sample, u16::to_be_bytes),
            [gzip(first.as_bytes()), gzip(second.as_bytes())].concat(),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(jobs(variant), jobs(sample), "variant {index} of {sample}");
        }
        let note =
            "\nnote: line 1: \"Jobs by user, March\" is taken as a title; the jobs start at line 3";
        assert_eq!(jobs(format!("Jobs by user, March\n\n{sample}")), jobs(sample) + note);
    }
}

#[test]
fn a_table_may_have_any_separator_case_and_order() {
    let rewrite = |row: &dyn Fn(Vec<&str>) -> String| {
        JOBS.lines().map(|line| row(line.split(',').collect())).collect::<Vec<_>>().join("\n")
    };
    let (header, rows) = JOBS.split_once('\n').unwrap();
    let variants = [
        rewrite(&|cells| cells.join(";").replace('.', ",")),
        rewrite(&|cells| cells.join("\t")),
        rewrite(&|cells| cells.join(" | ") + "|"),
        rewrite(&|cells| format!("\"{}\"", cells.join("\", \""))),
        rewrite(&|cells| cells.into_iter().rev().collect::<Vec<_>>().join(",")),
        format!("{}\n---,---\n,,,\n{}", header.to_uppercase(), rows.replace("A100", "a100")),
        format!("{JOBS}# again\n\u{feff}{header}\n"),
    ];
    for variant in variants {
        assert_eq!(jobs(&variant), jobs(JOBS), "{variant}");
    }
    let as_csv = SACCT.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\"")));
    assert_eq!(jobs(as_csv.collect::<Vec<_>>().concat()), jobs(SACCT));
}

#[test]
fn names_keep_quotes_line_breaks_and_accents() {
    let names = |jobs: &[u8]| {
        let trace = Reader::new().read_jobs(jobs).unwrap();
        let jobs = trace.jobs(&machine(NODES)).unwrap();
        jobs.map(|job| (job.label().to_string(), job.line().unwrap())).collect::<Vec<_>>()
    };
    let found = names(b"id,start,end\n\"a,\"\"b\"\"\n\",0,1\ncaf\xc3\xa9,0,1\n#1,0,1\n007,0,1");
    assert_eq!(
        found,
        [("a,\"b\"".into(), 2), ("café".into(), 4), ("#1".into(), 5), ("007".into(), 6)]
    );
    assert_eq!(names(b"\xef\xbb\xbfid,start,end\ncaf\xc3\xa9,0,1"), [("café".into(), 2)]);
    assert_eq!(names("start,end,id\n0,1,caf\u{fffd}".as_bytes()), [("caf\u{fffd}".into(), 2)]);
    assert_eq!(
        names(b"name|start|end\n\"open|0|1\n\"a\"b|0|1"),
        [("\"open".into(), 2), ("\"a\"b".into(), 3)]
    );
}

#[test]
fn dates_have_many_spellings() {
    let start = |reader: &Reader, date: &str| {
        let trace = reader.read_jobs(format!("submit\tduration\n{date}\t1").as_bytes()).unwrap();
        trace.unix_start().map(|start| start.as_millis() / 1000)
    };
    let spellings = [
        "2024-03-15T22:05:00",
        "2024-03-15 22:05",
        "2024-03-15T23:05:00+01:00",
        "2024-03-15t22:05:00z",
        "2024/03/15 22:05:00 UTC",
        "15.03.2024 22:05",
        "15/03/2024 22:05:00.25",
        "3/15/2024 10:05 PM",
        "15-Mar-2024 17:05:00 -0500",
        "March 15, 2024 10:05:00 pm",
        "15 march 2024 22:05",
        "MARC. 15 2024 22:05",
        "2024-Mar-15 22:05",
        "2024/3/015 22:05",
        "1710540300",
        "1710540300000",
    ];
    for date in spellings {
        assert_eq!(start(&Reader::new(), date), Some(1_710_540_300), "{date}");
    }
    let oslo = Reader::new().with_time_zone("Europe/Oslo").unwrap();
    assert_eq!(start(&oslo, "2024-03-15 23:05"), Some(1_710_540_300));
    assert_eq!(start(&oslo, "15 Mar 2024 22:05 GMT"), Some(1_710_540_300));
    assert!(Reader::new().with_time_zone("Mars/Olympus").is_err());

    let (february, january) = (Some(1_706_745_600), Some(1_704_153_600));
    assert_eq!(start(&Reader::new().with_date_order(DateOrder::DayFirst), "01/02/2024"), february);
    assert_eq!(start(&Reader::new().with_date_order(DateOrder::MonthFirst), "01/02/2024"), january);
    assert_eq!(start(&Reader::new(), "01/02/2024\t1\n13/02/2024"), february);
    assert_eq!(start(&Reader::new(), "01/02/2024\t1\n01/13/2024"), january);
    assert_eq!(start(&Reader::new(), "1.2.2024"), february);
    assert_eq!(start(&Reader::new(), "Sept 5, 2024"), Some(1_725_494_400));
    for offset in ["1h", "1.5 h", "1h 30m 5s"] {
        assert_eq!(start(&Reader::new(), offset), None, "{offset}");
    }
    for (date, cause) in
        [("5 Marx 2024", "or a date"), ("32 Mar 2024", "not a day of the calendar")]
    {
        assert!(jobs(format!("submit,duration\n{date},1")).contains(cause), "{date}");
    }
}

#[test]
fn durations_and_amounts_have_many_spellings() {
    let job = |column: &str, cell: &str| {
        let others = if column.to_lowercase().starts_with("dur") { "cpus" } else { "duration" };
        read(&format!("submit;{others};{column}\n0;1;{cell}"), NODES).remove(0)
    };
    let spans = [
        ("duration", "5400"),
        ("duration", "1h30m"),
        ("duration", "1:30:00"),
        ("duration", "0-01:30"),
        ("duration", "PT90M"),
        ("duration", "5 400,0"),
        ("Duration (h)", "1,5"),
        ("duration_ms", "5.4e6"),
    ];
    for (column, cell) in spans {
        assert_eq!(job(column, cell).run_time(), Span::from_mins(90), "{cell}");
    }
    let amounts = [
        ("memory", "1000k", 1_000_000),
        ("memory", "1E", 10_u64.pow(18)),
        ("memory", "1E3", 1000),
        ("memory", "1,5Ki", 1536),
        ("memory", "1.234.567", 1_234_567),
        ("memory", "1,234.0", 1234),
        ("memory_gib", "2", 2 << 30),
        ("mem MB", "2", 2_000_000),
        ("memory_gib", "2Mi", 2 << 20),
    ];
    for (column, cell, bytes) in amounts {
        assert_eq!(job(column, cell).request().size().memory(), bytes, "{cell}");
    }
}

#[test]
fn times_come_from_whichever_columns_there_are() {
    assert_snapshot!(each(
        &[
            "submit,wait,end,cpus\n10,5,45,1\n11,,n/a,1",
            "submit,start,end,walltime,cpus\n10,15,45,60,1\n20,,50,60,1\n5,5,5,60,1",
            "arrival,walltime,limit,cpus,tasks,priority,prefer\n0,30,unlimited,1,3,-2.0,small|gone\n1,30,0,1,0,,",
            "start,duration,gpu_milli,nodes,memory\n0,30,500,,64",
        ],
        |case| jobs(case)
    ));
}

#[test]
fn older_sacct_columns_give_the_same_sizes() {
    assert_snapshot!(each(
        &[
            "JobID|Submit|Start|End|NCPUS|NNodes|ReqMem|ReqGRES\n\
             1|0|5|65|8|2|1000Kc|gpu:a100:2\n2|0|5|65|8|2|4Gn|gpu\n3|0|5|Unknown|8|2|0?|\n4|0|5|65|0|1|1|",
            "JobIDRaw|JobID|Start|Elapsed|TimelimitRaw|AllocTRES|AllocGRES\n\
             91|9_1|0|01:30|2|cpu=1K,gres/gpumem=8G,gres/gpu:t4=1,gres/gpu:a100=2|\n\
             92|9_2|0|01:30|UNLIMITED|cpu=1,mem=100|gpu:3",
        ],
        |case| jobs_with(&Reader::new(), case, SINFO)
    ));
}

#[test]
fn swf_reads_with_decimals_and_other_separators() {
    let tail = " -1 1 1 1 -1 -1 -1 -1 -1";
    let record = format!("7 0.5 1.25 10.0004 2.0 0.03 -1 -1 2e1{tail}");
    for separator in [" ", "\t", ",", ";", " | "] {
        let found = jobs_with(&Reader::new(), record.replace(' ', separator), "cpus,name\n4,pool");
        assert_eq!(found, "7 #7 at 500 for 10s/20s waited 1s250ms: 1x1 cpu=2 Guaranteed p0");
    }
    let skipped =
        format!("; MaxRecords: 3\n1 -1 0 5 1 -1 -1 1 5{tail}\n2 0 0 5 -1 -1 -1 0 5{tail}");
    assert_snapshot!(jobs(skipped), @r"
    skipped 1: negative submit time
    skipped 1: no size
    note: it has 2 records and its header says 3, so it may be cut short
    ");
}

#[test]
fn an_swf_job_is_split_into_the_largest_pieces_that_waste_nothing() {
    let shapes = |nodes| {
        let shape = |job: &Job| (job.request().gang(), job.request().size().cpu());
        read(SWF, nodes).iter().map(shape).collect::<Vec<_>>()
    };
    assert_eq!(shapes("count,cpus\n4,4"), [(6, 2000), (8, 2000), (2, 2000), (1, 2000)]);
    assert_eq!(shapes("count,cpus\n4,5.5"), [(12, 1000), (16, 1000), (4, 1000), (2, 1000)]);
}

#[test]
fn constraints_are_resolved_against_the_machine() {
    let nodes = "name,cpus,model,partition\na,1,T4,x\nb,1,T4,y\nc,1,A100,y";
    let table = "submit,duration,model,partition\n0,1,t4,\n0,1,T4|T4,y\n0,1,T4|A100,\n0,1,H100,\n0,1,,\"x,z\"";
    let eligible =
        |job: &Job| Some(job.request().eligible()?.iter().map(NodeId::index).collect::<Vec<_>>());
    let found: Vec<_> = read(table, nodes).iter().map(eligible).collect();
    assert_eq!(found, [Some(vec![0, 1]), Some(vec![1]), None, Some(vec![]), Some(vec![0])]);

    let trace = Reader::new().read_jobs(SACCT.as_bytes()).unwrap();
    assert!(trace.unknown_to(&machine("name,cpus\na,1")).eq([
        "memory",
        "GPU models",
        "partitions"
    ]));
    assert_eq!(trace.unknown_to(&machine(SINFO)).count(), 0);
    assert_eq!(listed(&trace.peak_machine().unwrap()), "machine [] [] memory=300Gi,cpu=96,gpu=2");
}

#[test]
fn a_machine_scales_in_proportion() {
    let scaled = |nodes, factor: &str| machine(nodes).scaled(factor.parse().unwrap());
    let names = |factor| {
        let machine = scaled("name,count,cpus\na,4,8\nb,2,16", factor).unwrap();
        machine.nodes().map(allotter::NodeSpec::host).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("0.5"), "a-1 a-3 b-1");
    assert_eq!(names("1.5"), "a-1 a-2 a-3 a-4 b-1 b-2 a-1+1 a-3+1 b-1+1");
    assert_eq!(scaled(NODES, "0.09").unwrap_err(), ScaleError::TooSmall);
    assert_eq!(scaled(NODES, "200001").unwrap_err(), ScaleError::TooLarge);
    assert_eq!(scaled("cpus,gpus\n1,4096", "2000").unwrap_err(), ScaleError::TooLarge);
    let pool = Reader::new()
        .read_jobs(SWF.as_bytes())
        .unwrap()
        .machine()
        .unwrap()
        .scaled(Ratio::percent(110));
    assert_eq!(listed(&pool.unwrap()), "machine [] [] cpu=18");
}

#[test]
fn bad_jobs_are_named_by_line_column_and_cause() {
    let cells = |column: &str, cells: &[&str]| {
        let others = ["submit", "duration"].into_iter().filter(|&other| other != column);
        let (header, row): (Vec<_>, Vec<_>) = others.map(|other| (other, "1")).unzip();
        let table = |cell| format!("{};{column}\n{};{cell}", header.join(";"), row.join(";"));
        cells.iter().map(|cell| jobs(table(cell))).collect::<Vec<_>>().join("\n")
    };
    assert_snapshot!(
        [
            cells(
                "memory",
                &[
                    "100E",
                    "18446744073709551616",
                    "1e9223372036854775807",
                    "-9.5Gi",
                    "1Qi",
                    "1,234",
                    "1.234",
                    "lots"
                ]
            ),
            cells(
                "submit",
                &[
                    "01/02/2024",
                    "2024-02-30",
                    "15/03/24",
                    "1969-12-31",
                    "-1",
                    "1e11",
                    "noon",
                    "n/a",
                    "45366.5"
                ]
            ),
            cells("duration", &["1:30", "1:2:3:4", "1y", "-5m", "1e11", ""]),
            cells("gpus", &["1.5", "1e7"]),
            cells("tasks", &["1.5", "10001"]),
            cells("class", &["best"]),
            cells("priority", &["high"]),
            cells("start", &["0", "2024-03-15"]),
            cells("id", &["Total", "a;b"]),
        ]
        .join("\n")
    );
}

#[test]
fn bad_files_are_named_by_line_and_cause() {
    assert_snapshot!(each(
        &[
            "",
            "id,submit,duration",
            "hello",
            "PK\u{3}\u{4}",
            "id,cpus\na,1",
            "id,duration\na,1",
            "start,end,cpus,cores\n0,1,1,1",
            "id,start,end\n\"a,0,1\nb,0,1",
            "id,start,end\na,0,1\nb,0",
            "start,end,num_gpu,gpu_milli\n0,1,0,500",
            "JobID|Submit|AllocTRES\n1|0|cpu=1",
            "JobID|JobName|Start|Elapsed|AllocTRES|Comment\n1|a|b|0|5|cpu=1|",
            "JobID|Start|Elapsed|AllocTRES\n1|0|5|cpu=1,mem=4Q",
            "JobID|Start|Elapsed|AllocTRES\n1|0|5|cpu",
            "JobID|Start|End|NCPUS\n1|9|5|1",
            "; MaxProcs: many",
            "; MaxProcs: 4\n1 0 0 100 3 -1",
            "; MaxProcs: 4\n1 0 0 1OO 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1",
            "; MaxProcs: 4\n1 0 0 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 x",
            "; MaxProcs: 4\n1 0 0 99999999999999999999 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1",
            "; MaxProcs: 4\n-1 0 0 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1",
            "{\"job.start.ms\": 0,\n\"job.tasks\": [{}",
            "{\"job.start.ms\": 0, // when\n\"job.tasks\" []}",
            "{\"job.tasks\": []}",
            "{\"job.start.ms\": 0, \"job.tasks\": [{\"container.duration.ms\": 1}, {}]}",
            "{\"job.start.ms\": 0, \"job.tasks\": [{\"container.start.ms\": 2, \"container.end.ms\": 1}]}",
            "{\"job.start.ms\": 0, \"job.count\": 101, \"job.tasks\": [{\"count\": 100, \"duration.ms\": 1}]}",
            "{\"num.nodes\": 1e9}",
            "{\"num.nodes\": 1} oops",
        ],
        |case| jobs(case)
    ));
}

#[test]
fn bad_nodes_are_named_by_line_and_cause() {
    assert_snapshot!(each(
        &[
            "name,cpus",
            "name,memory\na,1Gi",
            "name,cpus\na,1\na,1",
            "name,cpus\nTotal,1",
            "name,cpus,gpus\na,1,4097",
            "name,cpus,count\na,1,1e9",
            "cpus,gpus,count\n1,4096,2000",
            "NODELIST|CPUS\nn[1-4]|32+",
            "NODELIST|CPUS|MEMORY\nn1|32|128.000",
            "NODELIST|CPUS\nn[1-9999][1-9999]|32",
            "NODELIST|CPUS\nn[4-1]|32",
            "{\"rack\": \"r\", \"nodes\": [{\"node\": \"a\", \"vcores\": -1}]}",
            "{\"rack\": \"r\", \"nodes\": [1]}",
        ],
        nodes
    ));
}

#[test]
fn the_format_can_be_forced() {
    let table = "JobID,Submit,Elapsed,NCPUS\n1.5,0,5,1\n2,0,5,1";
    let count = |format| {
        Reader::new().with_format(format).read_jobs(table.as_bytes()).ok().map(|trace| trace.len())
    };
    assert_eq!(
        [Format::Sacct, Format::Csv, Format::Swf, Format::Sls].map(count),
        [Some(1), Some(2), None, None]
    );
}

#[test]
fn utf16_that_ends_within_a_character_is_refused() {
    let whole = utf16("start,end,id\n0,1,a\u{1f680}", u16::to_le_bytes);
    for lost in [1, 2, 3, 5] {
        let outcome = jobs(&whole[..whole.len() - lost]);
        assert!(
            outcome.starts_with("error: line 2, column 3 (id)") && outcome.contains("not text"),
            "{outcome}"
        );
    }
}

#[test]
fn a_damaged_or_endless_file_is_refused() {
    let packed = gzip(SWF.as_bytes());
    assert_eq!(jobs(&packed[..packed.len() - 4]), "error: line 9: the gzip file is cut short");
    let mut damaged = packed.clone();
    damaged[packed.len() - 6] ^= 1;
    assert!(jobs(&damaged).contains(": the gzip file is damaged"));

    let error =
        |input: &mut dyn Read| Reader::new().with_skip_bad(true).read_jobs(input).unwrap_err();
    assert_eq!(error(&mut io::repeat(0)).to_string(), "line 1: past the limit of 1 MiB in a line");
    let counts = format!("start,end,tasks\n{}", "0,1,10000\n".repeat(101));
    assert_eq!(jobs(counts), "error: line 102: past the limit of 1000000 tasks added by counts");
    let comment = gzip(format!(";{}\n", "x".repeat(1 << 19)).as_bytes());
    let bomb = error(&mut &[packed, comment.repeat(100)].concat()[..]);
    assert!(matches!(bomb, ReadError::Io { line: ..30, .. }), "{bomb}");
    assert!(bomb.to_string().contains("expands past the limit of 100 times its size"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(64)
    })]

    /// Commas take a record past the one-pass reader, to the general one.
    #[test]
    fn both_readers_of_swf_records_agree(fields in prop::collection::vec((0..=10_u32).prop_flat_map(|digits| 0..10_i64.pow(digits)), 18), gap in "[ \t]{1,10}", small in -1..2_i64, at in 1..9_usize) {
        let mut fields = fields;
        fields[at] = small;
        let record = |separator: &str| fields.iter().map(i64::to_string).collect::<Vec<_>>().join(separator);
        let read = |separator: &str| jobs_with(&Reader::new(), record(separator), "cpus,name\n4,pool");
        prop_assert_eq!(read(&gap), read(","));
    }

    #[test]
    fn any_name_survives_quoting(name in "[a-z][ -~]{0,12}[!-~]", separator in "[,;|\t]") {
        let table = "id,start,end\n\"NAME\",3,5".replace(',', &separator);
        let job = read(&table.replace("NAME", &name.replace('"', "\"\"")), NODES).remove(0);
        prop_assert_eq!((job.label().to_string(), job.run_time()), (name, Span::from_secs(2)));
    }
}
