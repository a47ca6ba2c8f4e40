//! Adds up jobs that were submitted to four systems, each as that system writes it.

use std::error::Error;
use std::time::{Duration, SystemTime};

use resource_types::{Dialect, Resource, Schema, Span, Time, Unit};

fn main() -> Result<(), Box<dyn Error>> {
    let schema =
        Schema::new(("memory", Unit::Mebi), ("cpu", Unit::Milli))?.with("gpu", Unit::One)?;
    let mut total = Resource::ZERO;
    for (dialect, text) in [
        (Dialect::Kubernetes, "memory=1.1Gi,cpu=500m,nvidia.com/gpu=1"),
        (Dialect::Slurm, "cpu=8,mem=15.63G,gres/gpu=2"),
        (Dialect::Yarn, "memory-mb=2048,vcores=2"),
        (Dialect::Yarn, "4096 mb, 4 vcores"),
        (Dialect::Jvm, "memory=512m,cores=1"),
        (Dialect::Jvm, "memory=512m,cpu=500m"),
    ] {
        match schema.parse(text, dialect) {
            Ok(size) => {
                println!("{text:<40}  {}", schema.display(&size));
                total += &size;
            }
            Err(refusal) => println!("{text:<40}  refused: {refusal}"),
        }
    }

    let now = Time::try_from(SystemTime::now())?;
    let limit = Span::try_from(Duration::from_mins(90))?;
    println!(
        "{} for {limit}, until {:?}",
        schema.display(&total),
        SystemTime::try_from(now + limit)?
    );
    Ok(())
}
