//! Slurm's host lists.

/// The most names in a list, and the most bytes in one.
pub(crate) const MOST_NAMES: u32 = 1_000_000;
pub(crate) const LONGEST_NAME: usize = 255;

/// The names in a Slurm host list such as `login,n[01-16,20],r[1-2]c[1-4]`.
pub(crate) fn expand(list: &str) -> Option<Vec<String>> {
    let mut is_inside = false;
    let patterns = list.split(|c| {
        is_inside = (is_inside || c == '[') && c != ']';
        c == ',' && !is_inside
    });
    let mut all = Vec::new();
    for pattern in patterns {
        let room = MOST_NAMES as usize - all.len();
        // Each piece is a range and the text after it. They are all measured before any is spelled out.
        let mut pieces = pattern.trim().split('[');
        let prefix = pieces.next()?;
        let pieces = pieces.map(|piece| {
            piece.split_once(']').and_then(|(list, text)| Some((ranges(list)?, text)))
        });
        let pieces: Vec<_> = pieces.collect::<Option<_>>()?;
        let (mut count, mut length) = (1_usize, prefix.len());
        for (ranges, text) in &pieces {
            count = count.checked_mul(ranges.iter().map(|(numbers, _)| numbers.len()).sum())?;
            length += ranges.iter().map(|&(_, width)| width.max(10)).max()? + text.len();
        }
        if count > room || !(1..=LONGEST_NAME).contains(&length) {
            return None;
        }
        all.extend(pieces.iter().fold(vec![prefix.to_owned()], |names, (ranges, text)| {
            let mut grown = Vec::new();
            for name in names {
                for (numbers, width) in ranges {
                    grown.extend(
                        numbers.clone().map(|number| format!("{name}{number:0width$}{text}")),
                    );
                }
            }
            grown
        }));
    }
    Some(all)
}

/// Each range in the like of `01-16,20`, with the width of its numbers.
fn ranges(list: &str) -> Option<Vec<(std::ops::Range<u32>, usize)>> {
    let range = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let numbers = low.parse().ok()?..high.parse::<u32>().ok()?.checked_add(1)?;
        (!numbers.is_empty()).then_some((numbers, low.len()))
    };
    list.split(',').map(range).collect()
}
