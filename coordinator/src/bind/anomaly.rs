//! What must be measured for `anomaly`.

use icegauge_checks::Rule;
use icegauge_checks::checks::anomaly::Anomaly;
use icegauge_common::{Error, Result};

use super::{Binder, Need};

impl Binder<'_> {
    pub(super) async fn anomaly_need(&mut self, _: &Rule, _: &Anomaly) -> Result<Need> {
        Err(Error::new("not built"))
    }
}
