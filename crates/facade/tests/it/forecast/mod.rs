//! `allotter forecast`.

mod cases;
mod promises;
mod sites;

use serde_json::Value;

/// Each waiting job's id, with the value of `key`.
fn column(forecast: &Value, key: &str) -> String {
    let cell = |job: &Value| format!("{} {}", job["id"].as_str().unwrap(), job[key]);
    forecast["jobs"].as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(", ")
}
