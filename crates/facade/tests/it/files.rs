//! How the command reads and writes files, pipes and terminals.

use std::io::Write;
use std::process::Stdio;

use insta::assert_snapshot;

use crate::command::Folder;

#[test]
fn a_bad_row_stops_the_run_unless_it_is_skipped() {
    let folder = Folder::new().with("jobs.csv", "id,start,end\na,10,20\nb,30,0\n,40,50\n");
    let cases = ["replay jobs.csv", "replay jobs.csv --skip-bad --queue easy"];
    assert_snapshot!(cases.map(|case| folder.transcript(case)).join("\n"));
}

#[test]
fn a_trace_that_cannot_be_played_is_told() {
    let record = "1 0 0 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1\n";
    let folder = Folder::with_samples()
        .with("bare.swf", record)
        .with("cut.swf", format!("; MaxProcs: 4\n{record}{}", &record[..20]))
        .with("cut.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03")
        .with("idle.csv", "start,end,cpus\n5,5,1");
    let cases = [
        "bare.swf",
        "cut.swf",
        "cut.gz",
        "idle.csv",
        "log.swf --format csv",
        "log.swf --nodes log.swf",
    ];
    assert_snapshot!(cases.map(|case| folder.transcript(&format!("replay {case}"))).join("\n"));
    assert_eq!(folder.json("replay bare.swf --nodes nodes.csv")["runs"][0]["jobs"], 1);
    let missing = folder.run("replay missing.swf");
    assert!(missing.status == Some(1) && missing.stderr.starts_with("error: missing.swf: "));
}

#[test]
fn a_trace_may_come_from_standard_input() {
    let folder = Folder::with_samples();
    let mut command = folder.command("replay - --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(folder.read("log.swf").as_bytes()).unwrap();
    assert_eq!(
        child.wait_with_output().unwrap().stdout,
        folder.run("replay log.swf --json").stdout.as_bytes()
    );
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    for arguments in [
        "replay log.swf",
        "replay log.swf --schedule -",
        "replay log.swf --report -",
        "completions zsh",
    ] {
        let (folder, (reader, writer)) = (Folder::with_samples(), std::io::pipe().unwrap());
        drop(reader);
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{arguments}");
    }
}

#[test]
fn a_failed_run_leaves_its_outputs_alone() {
    let folder = Folder::new()
        .with("bad.csv", "start,end\n1,x")
        .with("out.html", "old")
        .with("out.csv", "old");
    assert_eq!(folder.run("replay bad.csv --report out.html --schedule out.csv").status, Some(1));
    assert_eq!([folder.read("out.html"), folder.read("out.csv")], ["old", "old"]);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 3);
    assert_eq!(folder.run("replay bad.csv --report ./bad.csv").status, Some(2));
    assert_eq!(folder.run("replay bad.csv --report new --schedule new").status, Some(2));
    assert!(
        folder
            .run("replay --report no/out.html")
            .stderr
            .starts_with("error: cannot write no/out.html: ")
    );
}

#[test]
fn a_killed_run_leaves_no_draft() {
    let folder = Folder::new();
    let mut command = folder.command("replay - --format swf --report out.html");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the command has opened its output and begun to read.
    let mut input = child.stdin.take().unwrap();
    input.write_all("; a comment\n".repeat(100_000).as_bytes()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(folder.path("").read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn an_output_may_be_a_link_or_standard_output() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::with_samples().with("real.csv", "old");
    fs::set_permissions(folder.path("real.csv"), Permissions::from_mode(0o600)).unwrap();
    for (link, target) in [("link", "real.csv"), ("dangling", "new.csv"), ("circle", "circle")] {
        symlink(target, folder.path(link)).unwrap();
    }
    let table = folder.run("replay log.swf --schedule link").stdout;
    let schedule = folder.read("real.csv");
    assert!(schedule.starts_with("job,submit_s") && folder.path("link").is_symlink());
    assert_eq!(folder.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    folder.run("replay log.swf --schedule dangling");
    assert_eq!(folder.read("new.csv"), schedule);
    assert_eq!(folder.run("replay log.swf --schedule circle").status, Some(1));
    assert_eq!(folder.run("replay log.swf --schedule /dev/null").stdout, table);

    let both = fs::File::create(folder.path("both")).unwrap();
    folder.command("replay log.swf --schedule /dev/stdout").stdout(both).status().unwrap();
    assert_eq!(folder.read("both"), schedule + &table);
}

#[test]
fn names_stay_text_everywhere() {
    let names = ["<script>alert(1)</script>", "=1+1", "\u{1b}[2J\u{9b}x"];
    let rows = names.map(|name| format!("{name},0,5,1,1\n")).concat();
    let folder = Folder::new()
        .with("<b>.csv", format!("id,submit,duration,cpus,gpus\n{rows}\u{1b}[0m,0,5,99,0"))
        .with("nodes.csv", "name,cpus,gpus\n@<i>,4,4");
    let outputs = "--schedule out.csv --report out.html";
    for (name, flags) in names.into_iter().zip(["", "", "--json"]) {
        let outcome = folder
            .run(&format!("replay <b>.csv --nodes nodes.csv {outputs} --explain {name} {flags}"));
        let page = folder.read("out.html");
        assert!(
            !["<script", "<b>", "@<i>"].iter().any(|tag| page.contains(tag))
                && page.contains("@&lt;i&gt;")
        );
        assert!(![outcome.stdout, outcome.stderr, page].concat().contains(['\u{1b}', '\u{9b}']));
    }
    assert_snapshot!(folder.read("out.csv"));
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::new();
    for command in ["", "replay", "pack", "plan", "completions"] {
        assert!(
            folder.run(&format!("{command} --help")).stdout.contains("Examples:\n  "),
            "{command}"
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            folder.run(&format!("completions {shell}")).stdout.contains("scale-nodes"),
            "{shell}"
        );
    }
}
