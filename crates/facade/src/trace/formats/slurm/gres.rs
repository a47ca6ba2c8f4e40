//! Slurm's lists of generic resources.

use resource_types::Dialect::Slurm;

use crate::trace::error::BadRow;
use crate::trace::machine::Machine;
use crate::trace::text::rows::Cell;

/// The GPUs, and the first model, in a list such as `gpu:a100:4(S:0-1),tmp:100G`.
pub(crate) fn gpus_in_gres(cell: Cell<'_>) -> Result<(u32, &str), BadRow> {
    let (mut cards, mut first_model) = (0_u32, "");
    for entry in cell.text.split(',') {
        let entry = entry.split('(').next().unwrap_or_default().trim();
        let mut words = entry.split(':').filter(|word| !word.eq_ignore_ascii_case("no_consume"));
        if !words.next().is_some_and(|name| cell.part(name).is_any_of("gpu gres/gpu")) {
            continue;
        }
        let (model, count) = match (words.next(), words.next()) {
            (Some(model), Some(count)) => (model, count),
            (Some(count), None) if count.bytes().all(|byte| byte.is_ascii_digit()) => ("", count),
            (model, _) => (model.unwrap_or_default(), "1"),
        };
        cards = cards.saturating_add(cell.part(count).count(Slurm, Machine::MAX_DEVICES)?);
        if first_model.is_empty() {
            first_model = model;
        }
    }
    Ok((cards, first_model))
}
