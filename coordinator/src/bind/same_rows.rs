//! The two sides of `same_rows`.

use icegauge_checks::Rule;
use icegauge_checks::checks::same_rows::SameRows;
use icegauge_common::{Error, Result};

use super::{Binder, Need};

impl Binder<'_> {
    pub(super) async fn same_rows_need(&mut self, _: &Rule, _: &SameRows) -> Result<Need> {
        Err(Error::new("not built"))
    }
}
