//! A stored entry is used only by the format's version and the wire's together, so raising either one serves.

use icegauge_golden::{Layout, assert_pinned};
use icegauge_measure::task::WIRE_VERSION;

use super::{Body, FORMAT_VERSION, Head};
use crate::judge::Answer;
use crate::keys::Index;

#[test]
fn stored_partials_are_pinned() {
    let layout =
        Layout::binary().with::<Head>("head").with::<Body>("body").with::<Answer>("answer").with::<Index>("index");
    assert_pinned(&format!("stored-partial-{FORMAT_VERSION}-wire"), WIRE_VERSION, &layout.text());
}
