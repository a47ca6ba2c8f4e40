//! Shares a cluster between teams by dominant resource fairness, from sizes as their tools write them.

use std::error::Error;

use resource_types::{Calculator, Dialect, Limits, Resource, Schema, Unit};

struct Team {
    name: &'static str,
    task: Resource,
    tasks: u64,
}

impl Team {
    fn held(&self) -> Resource {
        &self.task * self.tasks
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let schema = Schema::default().with("gpu", Unit::One)?;
    let size = |text| schema.parse(text, Dialect::Kubernetes);
    let cluster = size("memory=1Ti,cpu=256,gpu=16")?;
    let limits = Limits::new()
        .with_increment(size("memory=1Gi")?)
        .with_maximum(size("memory=128Gi,cpu=32,gpu=4")?);

    let mut teams = Vec::new();
    for (name, text, dialect) in [
        ("etl", "memory=22500m,cpu=2", Dialect::Jvm),
        ("builds", "memory=2Gi,cpu=8", Dialect::Kubernetes),
        ("training", "memory=48G,cpu=6,gpu=2", Dialect::Slurm),
        ("genomics", "memory=512000,cpu=4", Dialect::Yarn),
    ] {
        match limits.normalize(&schema.parse(text, dialect)?) {
            Ok(task) => teams.push(Team { name, task, tasks: 0 }),
            Err(refusal) => println!("{name:<8}  refused: {refusal}"),
        }
    }

    // The next task goes to the team with the smallest dominant share, among those whose task fits.
    let mut free = cluster.clone();
    while let Some(team) = teams
        .iter_mut()
        .filter(|team| team.task.fits_in(&free))
        .min_by(|a, b| Calculator::Dominant.compare(&a.held(), &b.held(), &cluster))
    {
        free -= &team.task;
        team.tasks += 1;
    }

    for team in &teams {
        let share = Calculator::Dominant.ratio(&team.held(), &cluster).unwrap_or_default();
        let (name, tasks, percent) = (team.name, team.tasks, 100.0 * share.to_f64());
        println!("{name:<8}  {tasks:>2} of {}: {percent:.0}%", schema.display(&team.task));
    }
    println!("left: {}", schema.display(&free));
    Ok(())
}
