//! The tenants file, read and set on a cluster.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(tenants) = allotter::config::parse_tenants(text, &allotter::schema()) {
        allotter::Cluster::new(allotter::schema()).set_tenants(tenants);
    }
});
