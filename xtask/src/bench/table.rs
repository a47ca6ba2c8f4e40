//! The rows as a Markdown table that also lines up in a terminal.

use super::row::Row;

const HEADING: [&str; 8] =
    ["work", "ours", "peer", "theirs", "ratio", "interval", "target", "result"];
const IS_FIGURE: [bool; 8] = [false, true, false, true, true, true, true, false];

type Cells = [String; 8];

pub(super) fn table(rows: &[Row]) -> String {
    let mut lines = vec![HEADING.map(String::from)];
    for rows in rows.chunk_by(|one, next| one.question.package == next.question.package) {
        lines.push_mut(Cells::default())[0] = format!("**{}**", rows[0].question.package);
        lines.extend(rows.iter().map(cells));
    }
    let widths: [usize; 8] = std::array::from_fn(|column| {
        lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });
    let rule =
        |column: usize| "-".repeat(widths[column] - 1) + if IS_FIGURE[column] { ":" } else { "-" };
    lines.insert(1, std::array::from_fn(rule));

    let line = |cells: &Cells| {
        let cells = cells.iter().zip(widths).zip(IS_FIGURE).map(|((cell, width), is_figure)| {
            if is_figure { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        format!("| {} |", cells.collect::<Vec<_>>().join(" | "))
    };
    let counts = ["met", "draw", "missed", "skipped", "failed"].into_iter().filter_map(|result| {
        let count = rows.iter().filter(|row| row.result == result).count();
        (count > 0).then(|| format!("{result}: {count}"))
    });
    format!(
        "{}\n\n{}\nA ratio is the peer's time over ours. A draw is a 95% interval that holds the target.",
        lines.iter().map(line).collect::<Vec<_>>().join("\n"),
        counts.collect::<Vec<_>>().join(", "),
    )
}

fn cells(row: &Row) -> Cells {
    let interval = |ends: [f64; 2]| ends.map(three_digits).join(" to ");
    [
        row.question.name.clone(),
        row.ours_ns.map(duration).unwrap_or_default(),
        row.question.peer.clone(),
        row.peer_ns.map(duration).unwrap_or_default(),
        row.ratio.map(three_digits).unwrap_or_default(),
        row.interval.map(interval).unwrap_or_default(),
        three_digits(row.question.target),
        match (&row.needs, row.result) {
            (Some(what), _) => format!("needs {what}"),
            (None, "missed" | "failed") => row.result.to_uppercase(),
            (None, result) => result.to_owned(),
        },
    ]
}

fn duration(nanos: f64) -> String {
    let larger =
        [(1e9, "s"), (1e6, "ms"), (1e3, "µs")].into_iter().find(|&(unit, _)| nanos >= unit);
    let (unit, symbol) = larger.unwrap_or((1.0, "ns"));
    format!("{} {symbol}", three_digits(nanos / unit))
}

fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.2].into_iter().filter(|&least| value < least).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::super::row::{Question, Round};
    use super::*;

    #[test]
    fn the_table_says_how_each_row_fared() {
        let row = |name, ours: f64, ratios: [f64; 3]| {
            Row::new(Question::named(name), &ratios.map(|ratio| Round::Times([ours, ours * ratio])))
        };
        let rows = [
            row("add", 500.0, [4.0, 4.0, 4.0]),
            // The logarithms have a deviation of ln 1.1, so the ends are 2.2 times 1.1 to the ±4.303 / √3.
            row("fit", 1.5, [2.0, 2.2, 2.42]),
            row("replay", 2e9, [0.012; 3]),
            Row::new(Question::named("pack"), &[Round::Missing("--traces".into())]),
        ];
        let expected = "\
| work     |    ours | peer |  theirs | ratio |       interval | target | result         |
| -------- | ------: | ---- | ------: | ----: | -------------: | -----: | -------------- |
| **leaf** |         |      |         |       |                |        |                |
| add      |  500 ns | rust | 2.00 µs |  4.00 |   4.00 to 4.00 |   2.00 | met            |
| fit      | 1.50 ns | rust | 3.30 ns |  2.20 |   1.74 to 2.79 |   2.00 | draw           |
| replay   |  2.00 s | rust | 24.0 ms | 0.012 | 0.012 to 0.012 |   2.00 | MISSED         |
| pack     |         | rust |         |       |                |   2.00 | needs --traces |

met: 1, draw: 1, missed: 1, skipped: 1
A ratio is the peer's time over ours. A draw is a 95% interval that holds the target.";
        assert_eq!(table(&rows), expected);
    }
}
