//! Files that are not in UTF-8: each is read in the encoding that is named, or refused where that matters.

use std::fs;

use allotter::trace::Reader;
use insta::assert_snapshot;

use crate::command::Folder;

const NODES: &str = "name,cpus,gpus\nn,8,1";

/// The jobs' names with spaces between, or the error.
fn names(reader: &Reader, jobs: &[u8]) -> String {
    let machine = Reader::new().read_nodes(NODES.as_bytes()).unwrap();
    reader.read_jobs(jobs).map_or_else(
        |error| error.to_string(),
        |trace| {
            let names = trace.jobs(&machine).unwrap().map(|job| job.label().to_string());
            names.collect::<Vec<_>>().join(" ")
        },
    )
}

fn in_encoding(name: &str) -> Reader {
    Reader::new().with_encoding(name).unwrap()
}

fn job_named(name: &[u8]) -> Vec<u8> {
    [b"id,start,end\n", name, b",0,1"].concat()
}

#[test]
fn a_file_is_read_in_the_encoding_that_is_named() {
    let cases: [(_, &[u8], _); 5] = [
        ("windows-1252", b"caf\xe9\x80", "café€"),
        ("ISO-8859-2", b"\xb3\xf3d\xbc", "łódź"),
        ("cp1251", b"\xec\xe8\xf0", "мир"),
        // The second byte of this character is a `|` in ASCII.
        ("shift_jis", b"\x83\x7c", "ポ"),
        ("utf8", "café".as_bytes(), "café"),
    ];
    for (encoding, bytes, name) in cases {
        assert_eq!(names(&in_encoding(encoding), &job_named(bytes)), name);
    }
    let unmarked: Vec<_> =
        "id,start,end\né,0,1".encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(names(&in_encoding("utf-16be"), &unmarked), "é");
}

#[test]
fn a_byte_order_mark_overrules_the_name() {
    let text = "\u{feff}id,start,end\né,0,1";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.as_bytes(), &utf16] {
        assert_eq!(names(&in_encoding("windows-1252"), file), "é");
    }
}

#[test]
fn bad_bytes_do_no_harm_where_nothing_is_read() {
    let files: [&[u8]; 7] = [
        b"Caf\xe9\n# caf\xe9\nid,start,end,comment,r\xe9f\n7,0,1,caf\xe9,\xff\n# \xe9",
        b"id,name,start,end,user,owner\n7,caf\xe9,0,1,ann,Ren\xe9",
        b"JobID|JobName|Submit|Elapsed|NCPUS|User\n7|caf\xe9|0|1|1|ann\n7.0|x|0|1|1|\xe9",
        b"; Note: caf\xe9\n7 0 0 60 1 -1 -1 1 60 -1 1 1 1 -1 1 -1 -1 -1 caf\xe9",
        b"// \xe9\n{\"job.id\":7,\"job.user\":\"\xe9\",\"job.start.ms\":0,\"job.tasks\":[{\"duration.ms\":1}]}",
        b"JobID  JobName Submit Elapsed NCPUS\n----- -------- ------ ------- -----\n7     \xe9t\xe9 a b      0       1     1",
        b"JobID  JobName Submit Elapsed NCPUS\n----- -------- ------ ------- -----\n7     a b c\xe3\x83+      0       1     1",
    ];
    for file in files {
        for reader in [Reader::new(), in_encoding("windows-1252")] {
            assert_eq!(names(&reader, file), "7", "{}", file.escape_ascii());
        }
    }
    let unused_field = b"7 0 0 60 1 3\xa0411 -1 1 60 -1 1 1 1 -1 1 -1 -1 -1";
    assert_eq!(names(&Reader::new(), unused_field), "7");
    let nodes = b"NodeName=n CPUTot=4 RealMemory=1 Owner=Ren\xe9 Reason=d\xe9faut";
    assert!(Reader::new().read_nodes(&nodes[..]).is_ok());
}

#[test]
fn bad_bytes_in_a_value_that_is_used_are_refused_with_their_line() {
    let jobs: [&[u8]; 9] = [
        &job_named(b"caf\xe9"),
        b"\xef\xbb\xbfid,start,end,user\n1,0,1,ann\n2,0,1,\"Ren\n\xe9\"",
        b"id,start,end,cpus\n1,0,1,1\xa0000",
        b"id,start,end,after\n1,0,1,caf\xe9",
        b"id,submit,dur\xe9ation\n1,0,1",
        b"JobID|Account|Submit|Elapsed|NCPUS\n1|g\xe9o|0|1|1",
        b"1 0 0 6\xa0000 1 -1 -1 1 60 -1 1 1 1 -1 1 -1 -1 -1",
        b"; MaxProcs: 1\xa0024",
        b"{\"job.start.ms\":0,\n\"job.id\":\"caf\xe9\",\"job.tasks\":[]}",
    ];
    let nodes: [&[u8]; 2] = [
        b"name,cpus,rack\nn,4,all\xe9e",
        b"NodeName=n CPUTot=4\n RealMemory=1\n Partitions=g\xe9o",
    ];
    let messages = (jobs.map(|file| names(&Reader::new(), file)).into_iter())
        .chain([names(&in_encoding("shift_jis"), &job_named(b"a\xff"))])
        .chain(nodes.map(|file| Reader::new().read_nodes(file).unwrap_err().to_string()));
    assert_snapshot!(messages.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_row_with_bad_bytes_can_be_skipped() {
    let jobs = b"id,start,end,user\n1,0,1,Ren\xe9\n2,0,1,ann";
    let trace = Reader::new().with_skip_bad(true).read_jobs(&jobs[..]).unwrap();
    assert_eq!((trace.len(), trace.remarks().skipped().collect()), (1, vec![("bad bytes", 1)]));
}

#[test]
fn the_flag_applies_to_every_file_of_jobs_or_nodes() {
    let mut folder = Folder::new()
        .with("jobs", b"id,submit,duration,cpus,gpus\ncaf\xe9,0,1,1,1")
        .with("nodes", b"name,cpus,gpus\nn\x9cud,8,1")
        .with("more", b"name,cpus,gpus\n\xe9cole,8,1");
    fs::create_dir(folder.path("site")).unwrap();
    let site: [(_, &[u8]); 3] = [
        ("jobs", b"JobID|QOS|Submit|Start|Elapsed|NCPUS\n1|\xe9t\xe9|0|0|60|1"),
        ("nodes", b"NodeName=n\x9cud CPUTot=4 RealMemory=1"),
        ("qos", b"Name|Priority\n\xe9t\xe9|1"),
    ];
    for (name, bytes) in site {
        folder = folder.with(&format!("site/{name}.txt"), bytes);
    }
    for command in
        ["replay jobs --nodes nodes --add-nodes more", "pack jobs --nodes nodes", "replay site"]
    {
        let refused = folder.run(command);
        assert_eq!(refused.status, Some(1), "{command}");
        assert!(refused.stderr.contains("--encoding windows-1252"), "{}", refused.stderr);
        let read = folder.run(&format!("{command} --encoding windows-1252"));
        assert_eq!(read.status, Some(0), "{}", read.stderr);
    }
    assert!(folder.starts("jobs --encoding latin1").contains_key("café"));
}

#[test]
fn an_unknown_encoding_is_bad_usage() {
    // The standard knows the second name, but only so as to refuse it.
    for name in ["klingon", "iso-2022-kr"] {
        let outcome = Folder::new().run(&format!("replay jobs --encoding {name}"));
        assert_eq!(outcome.status, Some(2));
        assert!(outcome.stderr.contains("such as windows-1252"), "{}", outcome.stderr);
    }
}
