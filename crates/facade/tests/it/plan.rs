//! `allotter plan`, and the same file in `allotter replay`.

use allotter::config::Reservations;
use allotter::{Interval, Span, Time};
use serde_json::{Value, json};

use crate::command::Folder;

const EXAMPLE: &str = include_str!("../../examples/reservations.toml");
const NEW_YORK: &str = "time_zone = 'America/New_York'";

/// Eight GPUs, and a line for each entry, with `;` between its keys.
fn file(top: &str, entries: &[&str]) -> String {
    let entries =
        entries.iter().map(|keys| format!("[[reservation]]\n{}\n", keys.replace("; ", "\n")));
    format!("{top}\n[capacity]\ngpu = 8\n{}", entries.collect::<String>())
}

fn answers(top: &str, entries: &[&str]) -> Value {
    Folder::new().with("r.toml", file(top, entries)).json("plan r.toml")["reservations"].take()
}

/// The occurrences whose starts begin with `prefix`, as "start end".
fn times(answer: &Value, prefix: &str) -> Vec<String> {
    let occurrences = answer["occurrences"].as_array().unwrap().iter();
    let times =
        occurrences.map(|one| [&one["start"], &one["end"]].map(|time| time.as_str().unwrap()));
    times
        .map(|both| both.join(" ").replace(":00Z", ""))
        .filter(|one| one.starts_with(prefix))
        .collect()
}

#[test]
fn the_example_prints_a_table_and_json() {
    let folder = Folder::new().with("r.toml", EXAMPLE);
    let runs = ["plan r.toml", "plan r.toml --json --occurrences 1"];
    insta::assert_snapshot!(runs.map(|arguments| folder.transcript(arguments)).join("\n"));
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let folder = Folder::new().with("a.toml", EXAMPLE).with("b.toml", windows);
    assert_eq!(folder.json("plan a.toml"), folder.json("plan b.toml"));
}

#[test]
fn skipped_and_repeated_local_times_occur_once() {
    let daily = |id, time| {
        format!(
            "id = '{id}'; resources.gpu = 1; start = '2027-03-01 {time}'; duration = '20m'; every = '1d'"
        )
    };
    let both = answers(NEW_YORK, &[&daily("a", "02:30"), &daily("b", "01:30")]);
    assert_eq!(times(&both[0], "2027-03-14"), ["2027-03-14T07:30 2027-03-14T07:50"]);
    assert_eq!(times(&both[0], "2027-03-15"), ["2027-03-15T06:30 2027-03-15T06:50"]);
    assert_eq!(times(&both[1], "2027-11-07"), ["2027-11-07T05:30 2027-11-07T05:50"]);
}

#[test]
fn a_start_that_names_a_zone_keeps_to_its_clock() {
    let class = "id = 'a'; resources.gpu = 8; start = '2027-03-08 09:00[America/New_York]'; \
        duration = '1h'; every = '1w'";
    for top in ["", "time_zone = 'Europe/London'"] {
        let answer = &answers(top, &[class])[0];
        assert_eq!(times(answer, "2027-03-08"), ["2027-03-08T14:00 2027-03-08T15:00"]);
        assert_eq!(times(answer, "2027-03-15"), ["2027-03-15T13:00 2027-03-15T14:00"]);
    }
}

#[test]
fn a_start_in_its_own_zone_puts_no_entry_past_the_horizon() {
    let plan =
        |entries: &[&str]| Folder::new().with("r.toml", file("", entries)).json("plan r.toml");
    let class = "id = 'a'; resources.gpu = 1; start = '2027-03-08 09:00[America/New_York]'; \
        duration = '1h'";
    for ends_or_ignores_the_clock in ["every = '1w'; until = '2040-01-01'", "every = '24h'"] {
        assert!(plan(&[&format!("{class}; {ends_or_ignores_the_clock}")])["horizon"].is_null());
    }
    for in_2050 in [
        "start = '2049-01-01'; duration = '365d'",
        "start = '2027-01-01'; duration = '1h'; deadline = '2050-01-01'",
        "start = '2027-01-01'; duration = '1h'; every = '1d'; until = '2050-01-01'",
        "intervals = [{ start = '2027-01-01', end = '2050-01-01' }]",
    ] {
        let other = format!("id = 'b'; resources.gpu = 1; {in_2050}");
        let horizon = &plan(&[&format!("{class}; every = '1w'"), &other])["horizon"];
        assert_eq!(horizon, "2060-01-01T00:00:00Z", "{in_2050}");
    }
}

#[test]
fn an_admitted_series_moves_by_elapsed_time() {
    let daily = "id = 'a'; resources.gpu = 1; start = '2027-03-13 09:00'; duration = '1h'; \
        every = '1d'";
    let reservations = Reservations::parse(&file(NEW_YORK, &[daily])).unwrap();
    let admissions = reservations.plan().unwrap();
    let moved = admissions[0].outcome().unwrap().starting_at(Time::ZERO).unwrap();
    let (second, _) = moved.occurrences(Interval::ALL).nth(1).unwrap();
    assert_eq!(second.start() - Time::ZERO, Span::from_hours(23));
}

#[test]
fn a_window_that_a_clock_change_shortens_is_refused() {
    let night = "id = 'a'; resources.gpu = 1; start = '2027-03-12 22:00'; \
        deadline = '2027-03-13 06:00'; duration = '8h'; every = '1d'";
    let reason = &answers(NEW_YORK, &[night])[0]["reason"];
    assert_eq!(reason, "a clock change leaves too little time after 2027-03-13 22:00 EST");
}

#[test]
fn clock_changes_are_limited_in_a_file_and_for_waves() {
    // Up to this horizon the clock changes 4,000 times.
    let top = format!("{NEW_YORK}\nhorizon = '4027-01-01'");
    let weekly = |id| format!("id = '{id}'; start = '2027-01-04'; every = '1w'");
    let entries = (0..=100).map(|id| weekly(id) + "; resources.gpu = 1; duration = '1h'");
    let entries: Vec<_> = entries.collect();
    let entries: Vec<_> = entries.iter().map(String::as_str).collect();
    let error = Reservations::parse(&file(&top, &entries)).unwrap_err().to_string();
    assert!(error.contains(r#""100": the file's series span over 400000 clock"#), "{error}");

    let staged = weekly(0)
        + "; deadline = '2027-01-05'; stage = [{ resources.gpu = 8, count = 3, duration = '1h' }]";
    let reservations = Reservations::parse(&file(&top, &[&staged])).unwrap();
    let error = reservations.plan().unwrap_err().to_string();
    assert!(error.contains("its 3 waves are too many for 4000 clock changes"), "{error}");
}

#[test]
fn days_and_ends_follow_the_clock_and_hours_do_not() {
    let entry =
        |id, rest| format!("id = '{id}'; resources.gpu = 2; start = '2027-03-13 00:00'; {rest}");
    let all = answers(
        NEW_YORK,
        &[
            &entry(1, "duration = '1d'; every = '1d'"),
            &entry(2, "duration = '24h'; every = '1d'"),
            &entry(3, "end = '2027-03-13 06:00'; every = '1d'"),
            &entry(4, "duration = '6h'; every = '24h'"),
        ],
    );
    assert_eq!(times(&all[0], "2027-11-07"), ["2027-11-07T04:00 2027-11-08T05:00"]);
    assert_eq!(times(&all[1], "2027-03-14"), ["2027-03-14T05:00 2027-03-15T04:00"]);
    assert_eq!(times(&all[2], "2027-03-14"), ["2027-03-14T05:00 2027-03-14T10:00"]);
    assert_eq!(times(&all[3], "2027-03-15"), ["2027-03-15T05:00 2027-03-15T11:00"]);
}

#[test]
fn every_way_to_write_a_time_agrees() {
    let starts = [
        "'2027-03-01T22:00:00'",
        "2027-03-01 22:00:00",
        "2027-03-02T03:00:00Z",
        "'2027-03-01 21:00-06:00'",
        "'2027-03-01 21:00[America/Chicago]'",
    ];
    for start in starts {
        let entry = format!("id = 'a'; resources.gpu = 0.5; start = {start}; duration = '90m'");
        let answer = &answers(NEW_YORK, &[&entry])[0];
        assert_eq!(times(answer, ""), ["2027-03-02T03:00 2027-03-02T04:30"], "{start}");
        assert_eq!(answer["occurrences"][0]["resources"], json!({"gpu": "0.5"}));
    }
}

#[test]
fn until_a_date_includes_that_day_and_edits_touch_one_occurrence() {
    let entry = "id = 'a'; resources.gpu = 1; start = '2027-03-01 22:00'; duration = '1h'; \
        every = '1d'; until = '2027-03-04'; skip = '2027-03-02'; \
        move = { from = '2027-03-01 22:00', to = '2027-03-02 08:00', duration = '2h' }";
    assert_eq!(
        times(&answers("", &[entry])[0], ""),
        [
            "2027-03-02T08:00 2027-03-02T10:00",
            "2027-03-03T22:00 2027-03-03T23:00",
            "2027-03-04T22:00 2027-03-04T23:00",
        ]
    );
}

#[test]
fn one_collision_years_ahead_refuses_whichever_comes_second() {
    let weekly = "id = 'weekly'; resources.gpu = 6; start = '2027-03-01 22:00'; duration = '4h'; every = '1w'";
    let once = "id = 'once'; resources.gpu = 4; start = '2033-07-04 21:00'; duration = '2h'";
    for (top, at) in [("", "2033-07-04T22:00:00Z"), (NEW_YORK, "2033-07-05T02:00:00Z")] {
        for (entries, other, nearest) in
            [([weekly, once], "weekly", 20), ([once, weekly], "once", 23)]
        {
            let refused = &answers(top, &entries)[1];
            assert_eq!((&refused["admitted"], &refused["at"]), (&json!(false), &json!(at)));
            assert_eq!(refused["in_the_way"], json!([other]));
            let table = Folder::new().with("r.toml", file(top, &entries)).run("plan r.toml").stdout;
            let advice = table.split_once("nearest fit: ").unwrap().1;
            assert_eq!(advice[11..16], format!("{nearest}:00"), "{table}");
        }
    }
}

#[test]
fn the_end_of_the_horizon_is_no_nearest_time() {
    let most_of_the_day = |id| {
        format!(
            "id = '{id}'; resources.gpu = 6; start = '2027-03-01 02:00'; duration = '20h'; every = '1d'"
        )
    };
    let both = answers(
        &format!("{NEW_YORK}\nhorizon = '2027-06-01'"),
        &[&most_of_the_day(1), &most_of_the_day(2)],
    );
    assert_eq!(both[0]["end"], "2027-06-01T02:00:00Z");
    assert_eq!((&both[1]["admitted"], &both[1]["nearest"]), (&json!(false), &Value::Null));
}

#[test]
fn agents_orders_caps_pins_and_changing_capacity() {
    let top = "cap = [{ owner = 'ml', resources.gpu = 4 }, { owner = 'lab', resources.gpu = 1, average_over = '1d' }]\n\
        capacity_change = [{ start = '2027-03-20', resources.gpu = 2 }]";
    let staged = |id, day, rest| {
        format!(
            "id = '{id}'; start = '2027-03-{day} 00:00'; deadline = '2027-03-{day} 12:00'; {rest}"
        )
    };
    let two = "stage = [{ resources.gpu = 9, duration = '1h' }, { resources.gpu = 2, count = 6, gang = 2, duration = '2h' }]";
    let text = file(
        top,
        &[
            "id = 'base'; resources.gpu = 4; start = '2027-03-01 00:00'; duration = '6h'",
            &staged("quiet", "01", "resources.gpu = 2; duration = '2h'; agent = 'lowest-load'"),
            &staged("late", "01", "resources.gpu = 2; duration = '2h'; agent = 'latest'"),
            &staged("no-room", "01", "resources.gpu = 8; duration = '3h'"),
            &staged("either", "02", &format!("order = 'any'; {two}")),
            "id = 'greedy'; owner = 'ml'; resources.gpu = 5; start = '2027-03-03'; duration = '1h'",
            "id = 'long'; owner = 'lab'; resources.gpu = 8; start = '2027-03-04'; duration = '4h'",
            "id = 'pin'; nodes = ['a', 'b']; start = '2027-03-05'; duration = '4h'",
            "id = 'pin-too'; nodes = 'b'; resources.gpu = 4; start = '2027-03-05 03:00'; duration = '4h'",
            "id = \"red\\u001b[31m\"; resources.gpu = 4; start = '2027-03-20'; duration = '1h'",
        ],
    );
    insta::assert_snapshot!(Folder::new().with("r.toml", text).transcript("plan r.toml"));
}

#[test]
fn a_staged_series_keeps_to_the_local_window() {
    let entry = "id = 'a'; resources.gpu = 1; start = '2027-03-12 22:00'; deadline = '2027-03-13 06:00'; \
        duration = '1h'; every = '1d'; until = '2027-03-15'; agent = 'latest'";
    assert_eq!(
        times(&answers(NEW_YORK, &[entry])[0], ""),
        [
            "2027-03-13T10:00 2027-03-13T11:00",
            "2027-03-14T09:00 2027-03-14T10:00",
            "2027-03-15T09:00 2027-03-15T10:00",
            "2027-03-16T09:00 2027-03-16T10:00",
        ]
    );
}

#[test]
fn capacity_declares_further_resources() {
    let entry = "id = 'a'; resources.licence = 3; start = '2027-03-01'; duration = '1h'";
    let text = file("", &[entry]).replace("gpu = 8", "licence = 2");
    let output = Folder::new().with("r.toml", text).json("plan r.toml");
    let short = json!({"resource": "licence", "asked": "3", "available": "2"});
    assert_eq!(output["reservations"][0]["short"], short);
}

#[test]
fn errors_name_the_file_line_entry_and_cause() {
    let from = |rest| format!("id = 'a'; resources.gpu = 1; start = '2027-03-01 22:00'; {rest}");
    let entries = [
        "duration = '1h'; every = '0d'",
        "duration = '1m'; every = '11m'",
        "duration = '1ms'; every = '2ms'",
        "duration = '25h'; every = '1d'",
        "duration = '1h'; every = '1mo'",
        "duration = 4",
        "duration = '1000000w'",
        "end = '2027-03-01 21:00'",
        "end = '2027-02-30 21:00'",
        "end = '2027-03-02'; duration = '1h'",
        "duration = '1h'; every = '1d'; until = '2027-02-01'",
        "duration = '1h'; every = '1d'; until = '2040-01-01'",
        "duration = '1h'; until = '2040-01-01'",
        "duration = '1h'; every = '1d'; skip = ['2027-03-02 21:00']",
        "duration = '1h'; every = '1d'; move = { from = '2027-03-02', to = '2027-03-03 22:30' }",
        "duration = '4h'; deadline = '2027-03-01 23:00'",
        "duration = '1h'; deadline = '2027-03-02'; agent = 'soon'",
        "duration = '1h'; resources.tpu = 1",
        "duration = '1h'; resources.memory = '5GB'",
        "duration = '1h'; resources.cpu = -1",
        "duration = '1h'; resources.memory = '1e999999999'",
        "duration = '1h'; nodes = ['a', 'a']",
        "duraton = '1h'",
        "duration = 1h",
        "duration = '1h'; [[reservation]]; id = 'a'",
        "duration = '1h'; [[reservation]]; start = '2027-03-01'",
    ];
    let daily = from("duration = '1h'; every = '1d'");
    let broken_gang = "id = 'a'; start = '2027-03-01'; deadline = '2027-03-02'; \
        stage = { resources.gpu = 1, duration = '1h', count = 3, gang = 2 }";
    let others = [
        file("time_zone = 'Mars/Olympus'", &[]),
        file(&format!("{NEW_YORK}\nhorizon = '9000-01-01'"), &[&daily]),
        file("horizon = '2027-03-01'", &[&daily]),
        file("", &[broken_gang]),
        file(
            "",
            &[&from(
                "deadline = '2027-03-02'; every = '1d'; stage = { resources.gpu = 8, count = 300, duration = '1s' }",
            )],
        ),
        "[capacity]\nGPU = 8".to_owned(),
        String::new(),
    ];
    let texts = entries.map(|rest| file(NEW_YORK, &[&from(rest)])).into_iter().chain(others);
    let error = |text: Vec<u8>| {
        let outcome = Folder::new().with("r.toml", text).run("plan r.toml");
        assert_eq!((outcome.status, &*outcome.stdout), (Some(1), ""));
        outcome.stderr
    };
    let texts = texts.map(String::into_bytes).chain([b"\n# caf\xe9".to_vec()]);
    insta::assert_snapshot!(texts.map(error).collect::<String>());
}

#[test]
fn a_booking_delays_the_job_that_would_run_into_it() {
    // Four of eight processors for two hours, an hour after 2027-03-01 20:00 UTC.
    let log = "; MaxProcs: 8\n1 3600 0 7200 4 -1 -1 4 7200 -1 1 1 1 1 1 1 -1 -1\n";
    let nightly = "id = 'nightly'; resources.cpu = 6; start = '2027-03-01 22:00'; duration = '4h'; every = '1d'";
    let huge = "id = 'huge'; resources.cpu = 9; start = '2027-03-01'; duration = '1h'";
    let folder = Folder::new()
        .with("r.toml", file("", &[nightly, huge]))
        .with("dated.swf", format!("; UnixStartTime: 1803931200\n{log}"))
        .with("bare.swf", log);
    let runs = [
        "dated.swf",
        "dated.swf --trace-start 2020-01-01",
        "bare.swf --trace-start 2027-03-01T20:00",
        "bare.swf --trace-start 2020-01-01",
        "bare.swf",
    ];
    let transcripts = runs.map(|log| {
        let outcome = folder.run(&format!("replay {log} --reservations r.toml --schedule s.csv"));
        let schedule = if outcome.status == Some(0) { folder.read("s.csv") } else { String::new() };
        format!("{log}\n{}{schedule}", outcome.stderr)
    });
    insta::assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn unordered_stages_fit_in_whichever_order_they_are_listed() {
    let afternoon =
        "id = 'afternoon'; resources.gpu = 4; start = '2027-03-01 12:00'; duration = '2h'";
    let [narrow, wide] =
        [4, 8].map(|gpus| format!("{{ resources.gpu = {gpus}, duration = '2h' }}"));
    for stages in [format!("{narrow}, {wide}"), format!("{wide}, {narrow}")] {
        let both = format!(
            "id = 'both'; start = '2027-03-01 10:00'; deadline = '2027-03-01 14:00'; stage = [{stages}]"
        );
        let answer = &answers("", &[afternoon, &both])[1];
        assert_eq!(
            times(answer, ""),
            ["2027-03-01T10:00 2027-03-01T12:00", "2027-03-01T12:00 2027-03-01T14:00"]
        );
        assert_eq!(answer["occurrences"][0]["resources"]["gpu"], "8");
    }
}
