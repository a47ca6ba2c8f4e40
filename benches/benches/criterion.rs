//! Criterion times our side of each row, in a group for each crate.

use std::time::Duration;

use criterion::Criterion;

/// The fewest that criterion takes. The facade's rows run for up to many seconds each time.
const SAMPLES_OF_LONG_WORK: usize = 10;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(30)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let suite = benches::suite();
    for rows in suite.own_work().chunk_by(|one, next| one.package() == next.package()) {
        let mut group = criterion.benchmark_group(rows[0].package());
        if rows[0].package() == "allotter" {
            group.sample_size(SAMPLES_OF_LONG_WORK);
        }
        for row in rows {
            // It is set up on first need, so a row that the filter leaves out costs nothing.
            let mut side = None;
            group.bench_function(row.name(), |bencher| {
                let side =
                    side.get_or_insert_with(|| row.ours().expect("the row cannot be set up"));
                bencher.iter_custom(|times| {
                    Duration::from_secs_f64(side.time(times).expect("the work failed") / 1e9)
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
