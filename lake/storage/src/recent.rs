//! Answers that are kept for a reader who will ask the same again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// A location, and a range of its bytes.
type Request = (Arc<str>, Range<u64>);

/// It keeps what comes first. A scan that starts over would find nothing in a cache that kept the latest.
pub struct Recent {
    answers: Mutex<HashMap<Request, Bytes>>,
    make_room: Box<dyn Fn(u64) -> bool + Send + Sync>,
}

impl Recent {
    /// `make_room` says whether so many more bytes may be held.
    pub fn new(make_room: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        Self { answers: Mutex::default(), make_room: Box::new(make_room) }
    }

    pub(super) fn get(&self, location: &Arc<str>, range: &Range<u64>) -> Option<Bytes> {
        self.answers.lock().get(&(location.clone(), range.clone())).cloned()
    }

    pub(super) fn keep(&self, location: &Arc<str>, range: &Range<u64>, answer: &Bytes) {
        if (self.make_room)((answer.len() + location.len()) as u64) {
            self.answers.lock().insert((location.clone(), range.clone()), answer.clone());
        }
    }
}
