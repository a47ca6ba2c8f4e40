//! `allotter plan` on a busy calendar, against a tenth of its entries on a tenth of its GPUs.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use crate::inputs::{Input, allotter, written_once};
use crate::mix::Draws;
use crate::{Side, Suite};

pub(crate) fn rows(suite: &mut Suite) {
    // The first refuses about two entries in five, and seeks the nearest fit for each. The second refuses none.
    for (gpus, label) in [(640, "640"), (10_000, "10,000")] {
        let name = format!("plan a calendar of 10,000 entries, {label} GPUs");
        let sides = move || Ok([plan(10_000, gpus)?, plan(1000, gpus / 10)?]);
        suite
            .row(&name, "self, a tenth", 1.0 / 20.0, sides)
            .needs(&[Input::Command, Input::Scratch]);
    }
}

fn plan(entries: u64, gpus: u64) -> Result<Side> {
    let folder = written_once(&format!("calendar {entries} {gpus}"), |folder| {
        Ok(fs::write(folder.join("plan.toml"), calendar(entries, gpus)?)?)
    })?;
    let mut command = allotter("plan plan.toml")?;
    command.current_dir(folder);
    Ok(Side::command(command))
}

/// The entries start within 90 days in New York. Of every ten, three are series and two are left to an agent.
fn calendar(entries: u64, gpus: u64) -> Result<String> {
    let mut text = format!("time_zone = 'America/New_York'\ncapacity.gpu = {gpus}\n");
    let mut draws = Draws::new();
    let quoted = |time: DateTime| time.strftime("'%Y-%m-%d %H:%M'");
    for index in 0..entries {
        let offset = SignedDuration::from_hours(draws.below(24 * 90).try_into()?);
        let start = date(2027, 3, 1).at(0, 0, 0, 0) + offset;
        writeln!(text, "[[reservation]]\nid = 'r{index}'\nstart = {}", quoted(start))?;
        let (size, is_first_of_two) = (1 + draws.below(16), draws.below(2) == 0);
        match draws.below(10) {
            0..3 => {
                let (hours, every) =
                    (1 + draws.below(8), if is_first_of_two { "1d" } else { "1w" });
                writeln!(text, "resources.gpu = {size}\nduration = '{hours}h'\nevery = '{every}'")
            }
            3..5 => {
                let deadline = quoted(start + SignedDuration::from_hours(72));
                let agent = if is_first_of_two { "earliest" } else { "lowest-load" };
                let stage = "{ resources.gpu = 1, count = 32, gang = 8, duration = '2h' }";
                writeln!(text, "deadline = {deadline}\nagent = '{agent}'\nstage = [{stage}]")
            }
            _ => writeln!(text, "resources.gpu = {size}\nduration = '{}h'", 1 + draws.below(48)),
        }?;
    }
    Ok(text)
}
