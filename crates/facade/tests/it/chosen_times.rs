//! Keeping the times that agents chose for a reservations file.

use allotter::config::{ChosenTimes, Reservations};

use crate::fixtures::{cluster, hour, size};

/// It needs four CPUs for two hours, between hours 10 and 20.
const STAGED: &str = "[[reservation]]\nid = 's'\nresources = { cpu = 4 }\nduration = '2h'\n\
                      start = '1970-01-01 10:00'\ndeadline = '1970-01-01 20:00'\n";

/// An entry that takes four CPUs for so many `hours`.
fn fixed(start: u32, hours: u32) -> String {
    format!(
        "[[reservation]]\nid = 'f'\nresources = {{ cpu = 4 }}\nstart = '1970-01-01 {start}:00'\nduration = '{hours}h'\n"
    )
}

/// The hour at which the last entry starts on a new cluster of so many `cpus`, and whether it is cut.
fn adopt(text: &str, cpus: u64, now: u32, chosen: &mut ChosenTimes) -> String {
    let (file, mut cluster) = (Reservations::parse(text).unwrap(), cluster([size(cpus, 0)]));
    cluster.advance(hour(now)).unwrap();
    let last = file.adopt_keeping(&mut cluster, chosen).unwrap().pop().unwrap();
    let Ok(times) = last.outcome() else { return "rejected".to_owned() };
    let is_cut = cluster.cut_reservations().any(|id| Some(id) == last.reservation_id());
    format!("{}{}", times.start().as_millis() / 3_600_000, if is_cut { " cut" } else { "" })
}

/// The staged entry has hour 13, since another had the hours before.
fn at_13() -> ChosenTimes {
    let mut chosen = ChosenTimes::default();
    assert_eq!(adopt(&(fixed(10, 3) + STAGED), 4, 0, &mut chosen), "13");
    chosen
}

#[test]
fn an_unchanged_entry_keeps_its_times_however_it_is_written() {
    let rewritten = "horizon = '1980-01-01'\ncapacity = { fpga = 1 }\n# A comment.\n\
        reservation = [{ deadline = \"1970-01-01 20:00\", start = '1970-01-01 10:00', \
        duration='2h', resources.cpu = '4', id = 's' }]";
    assert_eq!(adopt(rewritten, 8, 0, &mut at_13()), "13");
}

#[test]
fn a_changed_or_removed_entry_is_placed_afresh() {
    assert_eq!(adopt(&STAGED.replace("2h", "1h"), 4, 0, &mut at_13()), "10");
    assert_eq!(adopt(&format!("time_zone = 'Etc/GMT-1'\n{STAGED}"), 4, 0, &mut at_13()), "9");
    let mut chosen = at_13();
    adopt(&fixed(10, 3), 4, 0, &mut chosen);
    assert_eq!(adopt(STAGED, 4, 0, &mut chosen), "10");
}

#[test]
fn a_series_is_placed_afresh_only_for_a_horizon_that_the_file_states() {
    let series = format!("{STAGED}every = '1d'\n");
    let (zone, mut chosen) = ("time_zone = 'America/New_York'\n", ChosenTimes::default());
    assert_eq!(adopt(&format!("{zone}{}{series}", fixed(10, 3)), 4, 0, &mut chosen), "18");
    let earlier = fixed(10, 3).replace("1970-01-01 10", "1970-01-01 02");
    assert_eq!(adopt(&format!("{zone}{earlier}{series}"), 4, 0, &mut chosen), "18");
    assert_eq!(adopt(&format!("{zone}horizon = '1971-01-01'\n{series}"), 4, 0, &mut chosen), "15");
}

#[test]
fn lost_nodes_cut_it_and_do_not_move_it() {
    let mut chosen = at_13();
    assert_eq!(adopt(STAGED, 2, 0, &mut chosen), "13 cut");
    assert_eq!(adopt(STAGED, 4, 0, &mut chosen), "13");

    let (file, mut chosen) = (fixed(10, 3) + STAGED, ChosenTimes::default());
    assert_eq!(adopt(&file, 8, 0, &mut chosen), "10");
    assert_eq!(adopt(&file, 4, 0, &mut chosen), "10 cut");
}

#[test]
fn a_changed_entry_before_it_moves_it_until_it_begins() {
    let after = |start, hours, now| adopt(&(fixed(start, hours) + STAGED), 4, now, &mut at_13());
    assert_eq!(after(18, 1, 0), "13");
    assert_eq!(after(13, 2, 0), "10");
    // Hour 10 has passed.
    assert_eq!(after(13, 2, 12), "15");
    assert_eq!(after(13, 2, 13), "13 cut");
    assert_eq!(after(10, 10, 0), "13 cut");
}

#[test]
fn an_error_changes_nothing() {
    let text = fixed(10, 1) + &STAGED.replace("2h", "2d");
    let (mut cluster, mut chosen) = (cluster([size(4, 0)]), at_13());
    assert!(Reservations::parse(&text).unwrap().adopt_keeping(&mut cluster, &mut chosen).is_err());
    assert!(cluster.plan().is_empty());
    assert_eq!(chosen, at_13());
}

#[cfg(feature = "serde")]
#[test]
fn format_1_is_read_and_written() {
    let stored = serde_json::json!({"version": 1, "entries": {
        "{duration='3h',id='f',resources={cpu='4'},start='1970-01-01 10:00'} zone=UTC cpu#1": null,
        "{deadline='1970-01-01 20:00',duration='2h',id='s',resources={cpu='4'},start='1970-01-01 10:00'} zone=UTC cpu#1":
            {"owner": null, "once": [{"start": 46_800_000, "end": 54_000_000, "size": [0, 4000]}], "series": []},
    }});
    assert_eq!(serde_json::to_value(at_13()).unwrap(), stored);
    let read = |text: String| serde_json::from_str::<ChosenTimes>(&text);
    assert_eq!(read(stored.to_string()).unwrap(), at_13());
    assert!(read(stored.to_string().replace("54000000", "0")).is_err());
    assert!(read(stored.to_string().replace("\"version\":1", "\"version\":2")).is_err());
}
