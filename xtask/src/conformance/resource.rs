pub(super) fn check(_: &serde_json::Value) -> anyhow::Result<()> {
    anyhow::bail!("unknown operation")
}
