//! `allotter kube` against a scripted server. `cargo xtask e2e` runs it against a real one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::command::Folder;

#[test]
fn bad_input_stops_it_before_it_connects() {
    let early = "[[reservation]]\nid = 'a'\nresources.gpu = 1\nstart = '2027-03-01'\n\
        deadline = '2027-03-02'\nduration = '2d'";
    let twice =
        "[[tenant]]\nname = 'a'\nnamespaces = ['x']\n[[tenant]]\nname = 'b'\nnamespaces = ['x']";
    let folder = Folder::new().with("r.toml", early).with("t.toml", twice).with("empty", "");
    let cases = [
        ("kube", 1, "there is no --kubeconfig, and this is not inside a cluster"),
        ("kube --kubeconfig empty", 1, "error: empty: "),
        (
            "kube --reservations r.toml",
            1,
            "r.toml: line 1: reservation \"a\": the deadline is too early",
        ),
        ("kube --tenants t.toml", 1, "t.toml: line 6: tenant \"b\": "),
        ("kube --scheduler-name a/b", 2, "lower-case letters"),
        ("kube --lease-duration 0", 2, "from a second to an hour"),
        ("record out", 1, "there is no --kubeconfig, and this is not inside a cluster"),
        ("record out --kubeconfig empty", 1, "error: empty: "),
        ("record out --tenants t.toml", 1, "t.toml: line 6: tenant \"b\": "),
    ];
    for (line, status, message) in cases {
        let output = folder.command(line).env_clear().output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        assert!(stderr.contains(message), "{stderr}");
    }
}

/// Returns the first line of a request, having read all of it.
fn read_request(stream: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)]).ok()?;
    head.into_iter().next()
}

#[test]
fn an_expired_watch_and_throttling_are_routine() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (bound, binds) = mpsc::channel();
    thread::spawn(move || {
        let list =
            |version, items| json!({"metadata": {"resourceVersion": version}, "items": items});
        let node = json!({"metadata": {"name": "n"}, "status": {"allocatable": {"pods": "1"}}});
        let pod = json!({"metadata": {"name": "p", "namespace": "ns"}, "spec": {"schedulerName": "allotter"}});
        let (mut has_expired, mut refusals) = (false, vec![409, 429]);
        for mut stream in listener.incoming().map_while(Result::ok) {
            let Some(request) = read_request(&stream) else { continue };
            let has = |text| request.contains(text);
            // The pod is there only for a client that lists again.
            let (code, body) = if has("/leases") || has("/configmaps") {
                (200, json!({}))
            } else if has("/podgroups") {
                (404, json!({"code": 404}))
            } else if has("watch=true") && has("resourceVersion=old") {
                has_expired = true;
                (200, json!({"type": "ERROR", "object": {"status": "Failure", "code": 410}}))
            } else if has("watch=true") {
                let mark = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"resourceVersion": "new"}, "spec": {"containers": null}});
                (200, json!({"type": "BOOKMARK", "object": mark}))
            } else if has("/nodes") {
                (200, list("new", json!([node])))
            } else if has("GET /api/v1/pods") {
                (
                    200,
                    if has_expired { list("new", json!([pod])) } else { list("old", json!(null)) },
                )
            } else {
                let code = refusals.pop().unwrap_or(201);
                bound.send((request, code)).ok();
                (code, json!({"code": code}))
            };
            write!(stream, "HTTP/1.1 {code} -\r\nConnection: close\r\n\r\n{body}\n").ok();
        }
    });

    let config = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let folder = Folder::new().with("config", config.to_string());
    let mut command = folder.command("kube --kubeconfig config");
    let mut child = command.env_clear().stdout(Stdio::null()).spawn().unwrap();
    let seen: Vec<_> =
        (0..3).map_while(|_| binds.recv_timeout(Duration::from_mins(2)).ok()).collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    let bind = "POST /api/v1/namespaces/ns/pods/p/binding HTTP/1.1";
    assert_eq!(seen, [429, 409, 201].map(|code| (bind.to_owned(), code)));
}
