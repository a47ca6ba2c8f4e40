//! Cases on resource vectors, calculators and units.

use anyhow::{Context, Result, bail, ensure};
use resource_types::{Calculator, Kind, Limits, Ratio, Resource, Rounding, Unit};
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) fn check(case: &Value) -> Result<()> {
    let op = case["op"].as_str().context("no operation")?;
    let got = if op == "convert" { convert(case)? } else { compute(op, case)? };
    let expected = case.get("error").or(case.get("expect")).context("no expected value")?;
    let agrees = match (op, got.as_f64(), expected.as_f64()) {
        ("ratio", Some(got), Some(expected)) => (got - expected).abs() <= 1e-6 * expected,
        _ => got == *expected,
    };
    ensure!(agrees, "{op}: expected {expected}, got {got}");
    Ok(())
}

fn convert(case: &Value) -> Result<Value> {
    let unit = |key| String::deserialize(&case[key]).map(|symbol| symbol.parse::<Unit>());
    let (Ok(from), Ok(to)) = (unit("from")?, unit("to")?) else {
        return Ok(json!("unknown_unit"));
    };
    let converted = from.convert(u64::deserialize(&case["value"])?, to, Rounding::Down);
    Ok(converted.map_or(json!("overflow"), Value::from))
}

fn compute(op: &str, case: &Value) -> Result<Value> {
    let amounts = |key| Vec::<u64>::deserialize(&case[key]).with_context(|| format!("bad `{key}`"));
    let vector = |key| amounts(key).map(Resource::from_amounts);
    let calculator = match case["calc"].as_str() {
        Some("default") => Calculator::Memory,
        Some("dominant") | None => Calculator::Dominant,
        Some(other) => bail!("unknown calculator {other:?}"),
    };
    let rounding = if op.ends_with("_up") { Rounding::Up } else { Rounding::Down };
    let a = vector("a")?;

    let resource = match op {
        "add" => a.checked_add(&vector("b")?).context("overflow")?,
        "subtract" => a.checked_sub(&vector("b")?)?,
        "min" => a.each_min(&vector("b")?),
        "max" => a.each_max(&vector("b")?),
        "multiply_up" | "multiply_down" => {
            a.checked_scale(case["by"].to_string().parse()?, rounding).context("overflow")?
        }
        "round_up" | "round_down" => {
            a.checked_round(&vector("step")?, rounding).context("overflow")?
        }
        "normalize" => Limits::new()
            .with_minimum(vector("min")?)
            .with_maximum(vector("max")?)
            .with_increment(vector("step")?)
            .clamp(&a),
        "equals" => return Ok(json!(a == vector("b")?)),
        "fits_in" => return Ok(json!(a.fits_in(&vector("b")?))),
        "compare_to" => return Ok(json!(a.lexical_cmp(&vector("b")?) as i8)),
        "as_int" => return Ok(json!([a.get_i32(Kind::MEMORY), a.get_i32(Kind::CPU)])),
        "available_containers" => return Ok(json!(calculator.count(&vector("b")?, &a))),
        "ratio" => return Ok(json!(calculator.ratio(&a, &vector("b")?).map(Ratio::to_f64))),
        "compare" => {
            return Ok(json!(calculator.compare(&a, &vector("b")?, &vector("cluster")?) as i8));
        }
        _ => bail!("unknown operation {op:?}"),
    };
    if calculator == Calculator::Memory {
        return Ok(json!(resource.memory()));
    }
    let width = resource.width().max(amounts("a")?.len());
    Ok((0..width).map(|index| resource.amount_at(index)).collect())
}
