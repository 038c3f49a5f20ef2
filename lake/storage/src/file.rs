//! Reading and writing one file. Every error names it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use icegauge_common::location::Location;
use icegauge_common::{Error, ErrorKind, Result};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::store::Store;
use super::{Recent, http, ranges};

/// Requests in flight in this process. Each holds a socket, and the usual limit is 1,024 open files.
static IN_FLIGHT: Semaphore = Semaphore::const_new(256);

/// A length from a damaged footer must not be allocated, so a range above this is checked against the file's size.
const TRUSTED_LENGTH: u64 = 256 << 20;

#[derive(Clone)]
pub struct File {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
    pub location: Arc<str>,
    pub(super) writer: Arc<Store>,
    pub(super) bytes_read: Arc<AtomicU64>,
    pub(super) recent: Option<Arc<Recent>>,
}

impl File {
    /// Makes a request on a task of its own, which ends if the caller goes away.
    ///
    /// A caller may stop polling for any length of time, as a buffered stream does while its consumer is busy. Were the
    /// request part of the caller's future, it would keep its permit and its client's locks all that while, and the
    /// consumer could wait for them for ever.
    pub(super) async fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        make: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        let request = make(self.store.clone(), self.path.clone());
        let running = AbortOnDropHandle::new(tokio::spawn(async {
            let _permit = IN_FLIGHT.acquire().await;
            request.await
        }));
        running.await.map_err(Error::caused_by)?.map_err(|error| self.error(error))
    }

    pub(super) async fn head(&self) -> Result<ObjectMeta> {
        self.request(async |store, path| store.head(&path).await).await
    }

    pub async fn size(&self) -> Result<u64> {
        Ok(self.head().await?.size)
    }

    /// Its size, and when it was last written.
    pub async fn size_and_time(&self) -> Result<(u64, DateTime<Utc>)> {
        self.head().await.map(|found| (found.size, found.last_modified))
    }

    pub async fn exists(&self) -> Result<bool> {
        match self.size().await {
            Err(error) if error.is_not_found() => Ok(false),
            size => size.map(|_| true),
        }
    }

    pub async fn read(&self) -> Result<Bytes> {
        Ok(self.counted(self.request(async |store, path| store.get(&path).await?.bytes().await).await?))
    }

    /// Exactly these ranges, in their order. A range that passes the end of the file is an error.
    pub async fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(range) = ranges.iter().find(|range| range.start > range.end) {
            return Err(Error::new(format!("its metadata gives the byte range {range:?}")).in_file(&self.location));
        }
        let long_end =
            ranges.iter().filter(|range| range.end - range.start > TRUSTED_LENGTH).map(|range| range.end).max();
        if let Some(end) = long_end
            && end > self.size().await?
        {
            return Err(self.ends_before(end));
        }
        if Location::parse(&self.location).is_local() {
            let wanted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
            let answers = self.store.get_ranges(&self.path, &wanted).await.map_err(|error| self.error(error))?;
            let mut answers = answers.into_iter();
            let mut answer = |range: &Range<u64>| if range.is_empty() { None } else { answers.next() };
            return ranges.iter().map(|range| self.whole(range, answer(range).unwrap_or_default())).collect();
        }
        let requests = ranges::plan(ranges, ranges::GAP, ranges::REQUEST_SIZE);
        let answers = try_join_all(requests.iter().map(|request| self.fetch(request))).await?;
        Ok(ranges.iter().map(|range| ranges::take(range, &requests, &answers)).collect())
    }

    async fn fetch(&self, range: &Range<u64>) -> Result<Bytes> {
        if let Some(answer) = self.recalled(range) {
            return Ok(answer);
        }
        let wanted = range.clone();
        let answer = self.request(async move |store, path| store.get_range(&path, wanted).await).await?;
        self.whole(range, answer).map(|answer| self.kept(range, answer))
    }

    fn recalled(&self, range: &Range<u64>) -> Option<Bytes> {
        self.recent.as_ref()?.get(&self.location, range)
    }

    fn kept(&self, range: &Range<u64>, answer: Bytes) -> Bytes {
        self.recent.iter().for_each(|recent| recent.keep(&self.location, range, &answer));
        answer
    }

    fn whole(&self, range: &Range<u64>, answer: Bytes) -> Result<Bytes> {
        let is_whole = answer.len() as u64 == range.end - range.start;
        if is_whole { Ok(self.counted(answer)) } else { Err(self.ends_before(range.end)) }
    }

    fn ends_before(&self, end: u64) -> Error {
        Error::new(format!("it ends before byte {end}")).in_file(&self.location)
    }

    /// For a file on this machine, a handle and the file's size.
    pub async fn local(&self) -> Result<Option<(std::fs::File, u64)>> {
        if !Location::parse(&self.location).is_local() {
            return Ok(None);
        }
        let found = self.store.get(&self.path).await.map_err(|error| self.error(error))?;
        Ok(if let object_store::GetResultPayload::File(file, _) = found.payload {
            Some((file, found.meta.size))
        } else {
            None
        })
    }

    /// Counts bytes that are read through [`Self::local`].
    pub fn count(&self, bytes: u64) {
        self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
    }

    pub async fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range]).await?.remove(0))
    }

    /// The last `length` bytes, or all of a shorter file, and the true size. It takes one request when
    /// `recorded_size` is right. It never asks for a suffix, which Azure refuses.
    pub async fn read_tail(&self, recorded_size: u64, length: u64) -> Result<(Bytes, u64)> {
        let tail = |size: u64| size.saturating_sub(length)..size;
        // Under a range that no other read can have, since the answer also says that the file ends there.
        let as_tail = tail(recorded_size).start..u64::MAX;
        if let Some(bytes) = self.recalled(&as_tail) {
            let size = as_tail.start + bytes.len() as u64;
            return Ok((bytes, size));
        }
        let guess = GetOptions { range: Some(tail(recorded_size).into()), ..GetOptions::default() };
        let found = self.request(async move |store, path| {
            let found = store.get_opts(&path, guess).await?;
            let size = found.meta.size;
            Ok((if size == recorded_size { Some(found.bytes().await?) } else { None }, size))
        });
        let size = match found.await {
            Ok((Some(bytes), size)) => return Ok((self.kept(&as_tail, self.counted(bytes)), size)),
            // The guess may lie past the end. If the size is refused as well, the first answer says more.
            Err(error) if error.kind == ErrorKind::Fatal => self.size().await.map_err(|_| error)?,
            found => found?.1,
        };
        Ok((self.read_range(tail(size)).await?, size))
    }

    /// Replaces the file in one step: a reader sees the old bytes or the new.
    pub async fn write(&self, bytes: Bytes) -> Result<()> {
        self.request(async move |store, path| store.put(&path, bytes.into()).await.map(drop)).await
    }

    /// Of several writers at once, one succeeds, and the others fail with [`ErrorKind::Exists`]. A store that cannot
    /// promise that fails with [`ErrorKind::Unsupported`], and the file is not written.
    pub async fn create(&self, bytes: Bytes) -> Result<()> {
        let writer = self.writer.clone();
        let created = self.request(async move |_, path| Ok(writer.create(&path, bytes).await)).await?;
        created.map_err(|error| error.in_file(&self.location))
    }

    /// As [`Self::create`], for a file that nobody else is writing. Where the store cannot refuse to overwrite, it looks
    /// first and then writes, so it never serves for a commit.
    pub async fn create_unrivalled(&self, bytes: Bytes) -> Result<()> {
        match self.create(bytes.clone()).await {
            Err(error) if error.kind == ErrorKind::Unsupported => {}
            done => return done,
        }
        if self.exists().await? {
            return Err(Error::of_kind(ErrorKind::Exists, "it exists already").in_file(&self.location));
        }
        self.write(bytes).await
    }

    /// Deleting a file that is not there succeeds.
    pub async fn delete(&self) -> Result<()> {
        let writer = self.writer.clone();
        let deleted = self.request(async move |_, path| Ok(writer.delete(&path).await)).await?;
        deleted.map_err(|error| error.in_file(&self.location))
    }

    pub fn error(&self, error: object_store::Error) -> Error {
        http::explain(error).in_file(&self.location)
    }

    fn counted(&self, bytes: Bytes) -> Bytes {
        self.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, future};

    use crate::{Access, Storage};

    #[tokio::test]
    async fn reads_that_nobody_polls_keep_no_other_read_waiting() {
        let stored = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&stored, "bytes").unwrap();
        let file = Storage::new(Access::default()).file(stored.path().to_str().unwrap()).await.unwrap();
        let mut parked: Vec<_> = (0..1000).map(|_| file.read().boxed()).collect();
        parked.retain_mut(|read| tokio::task::unconstrained(read).now_or_never().is_none());
        assert!(parked.len() > 256);

        let another = tokio::time::timeout(Duration::from_secs(60), file.read()).await;
        assert_eq!(another.expect("the parked reads hold every permit").unwrap(), "bytes");
        assert!(future::try_join_all(parked).await.unwrap().iter().all(|bytes| bytes == "bytes"));
    }
}
