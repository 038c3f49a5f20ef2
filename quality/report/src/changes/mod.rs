//! Drawing a comparison of rows. `view` puts it into words, and `text` and the template lay those out.

mod text;
mod view;

use icegauge_common::Result;
use icegauge_common::changes::RowDiff;

pub use self::text::text;
use self::view::View;
use crate::dashboard::Frame;
use crate::templates;

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[("changes.html", include_str!("../../templates/changes.html"))];

/// One page that needs nothing else.
pub fn html(diff: &RowDiff) -> Result<String> {
    page(diff, None)
}

/// In a dashboard's frame, or else a file that stands alone.
pub(crate) fn page(diff: &RowDiff, frame: Option<&Frame>) -> Result<String> {
    templates::page("changes.html", View::new(diff), frame)
}
