//! What is kept from run to run, in a folder or on an object store.

mod history;
mod lock;
mod record;
pub(crate) mod reuse;

use std::time::Duration;

use icegauge_common::{Result, location};
use icegauge_storage::{Access, Storage};

pub(crate) use self::history::{KEPT_COMMITS, run_id};
pub use self::history::{Redactions, table_key};
pub use self::lock::{Holder, Lock};
pub use self::record::RECORD_VERSION;

#[derive(Clone)]
pub struct State {
    pub storage: Storage,
    pub root: String,
    /// How long runs are kept. `None` keeps them for ever.
    pub retention: Option<Duration>,
}

impl State {
    pub fn open(root: &str, access: Access) -> Result<Self> {
        Ok(Self { storage: Storage::new(access), root: location::absolute(root)?, retention: None })
    }
}
