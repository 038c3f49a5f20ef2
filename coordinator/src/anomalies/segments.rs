use icegauge_common::Result;
impl super::Watch<'_> {
    pub(super) async fn add_segments(self, _: &mut icegauge_common::anomalies::Anomalies) -> Result<()> {
        Ok(())
    }
}
