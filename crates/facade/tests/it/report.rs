//! `--report`.

use insta::assert_snapshot;

use crate::command::Folder;

/// The page without its head. Of each curve, a few points are kept.
fn page(folder: &Folder, arguments: &str) -> String {
    let outcome = folder.run(&format!("{arguments} --report out.html"));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let page = folder.read("out.html");
    assert!(!["<script", "src=", "href=", "url(", "NaN"].iter().any(|text| page.contains(text)));
    let body = &page[page.find("<h1>").unwrap()..page.find("<footer>").unwrap()];
    let shorten = |line: &str| match line.split('"').nth(1).filter(|_| line.starts_with("<poly")) {
        Some(points) => {
            line.replace(points, &points.split(' ').step_by(16).collect::<Vec<_>>().join(" "))
        }
        None => line.to_owned(),
    };
    body.lines()
        .filter(|line| !line.starts_with("<line"))
        .map(shorten)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_replay_shows_waits_and_use_over_time() {
    assert_snapshot!(page(&Folder::with_samples(), "replay log.swf --queue fifo,easy"));
}

#[test]
fn a_packing_shows_the_fill_curve_and_what_is_stranded() {
    let arguments = "pack pods.csv --nodes nodes.csv --placement best-fit --seeds 2";
    assert_snapshot!(page(&Folder::with_samples(), arguments));
}

#[test]
fn a_plan_shows_the_calendar() {
    let folder = Folder::new().with("plan.toml", include_str!("../../examples/reservations.toml"));
    assert_snapshot!(page(&folder, "plan plan.toml"));
}

#[test]
fn a_page_does_not_grow_with_time_or_recurrence() {
    let bookings = "[[reservation]]\nid = '<pulse>'\nresources = { cpu = 1 }\nstart = '2027-01-01'\n\
                    duration = '1s'\nevery = '1m'";
    for (length, label) in
        [("1s", ">00:00:01<"), ("90d", ">Jan 15<"), ("3000d", ">2030<"), ("9e9", ">2127<")]
    {
        let folder = Folder::new()
            .with("jobs.csv", format!("submit,duration,cpus\n2027-01-01,{length},1"))
            .with("nodes.csv", "name,cpus\nn,2")
            .with("b.toml", bookings);
        let page =
            page(&folder, "replay jobs.csv --nodes nodes.csv --reservations b.toml --queue easy");
        assert!(page.contains("&lt;pulse&gt;") && page.contains(label), "{page}");
        assert!(folder.read("out.html").len() < 60_000);
    }
}
