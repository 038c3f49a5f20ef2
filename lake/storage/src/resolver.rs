//! From the path that a table records for a file to where the file is.
//!
//! A recorded path is a file's identity, and deletes match on it. The resolved path is only for I/O. A table that is
//! opened away from its recorded location is read where it lies, and never from the old location.

use icegauge_common::encoding::fingerprint;
use icegauge_common::location::{self, Location};
use icegauge_common::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::{File, Storage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolver {
    /// The table's `location`, as its metadata has it.
    pub recorded: String,
    /// The folder in which the table was found, if that is somewhere else.
    pub moved_to: Option<String>,
    /// The user's `FROM`, `TO` pairs.
    pub maps: Vec<(String, String)>,
}

impl Resolver {
    /// The table's folder.
    pub fn root(&self) -> &str {
        self.moved_to.as_deref().unwrap_or(&self.recorded)
    }

    /// Where the file should be, without asking the store. `None` for a moved table's file that lay outside it.
    pub fn expected(&self, path: &str) -> Option<String> {
        let file = self.qualified(path);
        let table = Location::parse(&self.recorded);
        self.mapped(path).or_else(|| match &self.moved_to {
            Some(root) => inside(&file, &table).map(|rest| joined(root, &file, &rest)),
            None if file.is_local() => Some(path.to_owned()),
            None => Some(format!("{}://{}{}", file.scheme, file.authority, file.path)),
        })
    }

    /// Whether the file is sought in the table's folder when it is not where it is expected. A file that is mapped, or
    /// that is recorded in the folder in which the table still lies, can be nowhere else.
    pub fn may_be_elsewhere(&self, path: &str) -> bool {
        let is_plainly_inside = || path.strip_prefix(&self.recorded).is_some_and(|rest| rest.starts_with('/'));
        let is_inside =
            || is_plainly_inside() || self.qualified(path).below(&Location::parse(&self.recorded)).is_some();
        (self.moved_to.is_some() || !is_inside()) && self.mapped(path).is_none()
    }

    /// The file at `found_at`, or else where it is expected. It makes no request.
    pub async fn file(&self, storage: &Storage, path: &str, found_at: Option<&str>) -> Result<File> {
        match found_at.map(str::to_owned).or_else(|| self.expected(path)) {
            Some(location) => storage.file(&location).await,
            None => Err(Error::not_found(format!(
                "{path}: it is recorded outside the table's old location and is not under {}; \
                 say where it is with --map FROM=TO",
                self.root()
            ))),
        }
    }

    /// For a file that is not where it is expected: the one in the table's folder under the longest ending of its path.
    /// `size` is the recorded one, where there is one. The caller must see to it that no other path leads there too.
    pub async fn seek(&self, storage: &Storage, path: &str, size: Option<u64>) -> Result<Option<File>> {
        if !self.may_be_elsewhere(path) {
            return Ok(None);
        }
        let segments: Vec<&str> = Location::parse(path).segments().collect();
        for start in 0..segments.len() {
            let candidate = location::join(self.root(), &segments[start..].join("/"));
            let probed = async {
                let file = storage.file(&candidate).await?;
                Result::<_>::Ok((file.size().await?, file))
            };
            // A bare name is weak evidence: writers reuse names such as `part-0.parquet` between folders.
            let is_bare = start + 1 == segments.len() && self.expected(path).is_some();
            match probed.await {
                Err(error) if error.kind == ErrorKind::Transient => return Err(error),
                Ok((found, file)) if !is_bare || size == Some(found) => return Ok(Some(file)),
                _ => {}
            }
            // Without its partition folder, the path would be that of another partition's file.
            if segments[start].contains('=') {
                break;
            }
        }
        Ok(None)
    }

    /// Runs `read` on the file where it is expected, or else on the one that [`Self::seek`] finds.
    pub async fn with<T, F: Future<Output = Result<T>>>(
        &self,
        storage: &Storage,
        path: &str,
        size: Option<u64>,
        read: impl Fn(File) -> F,
    ) -> Result<T> {
        match async { read(self.file(storage, path, None).await?).await }.await {
            Err(missing) if missing.is_not_found() => read(self.seek(storage, path, size).await?.ok_or(missing)?).await,
            done => done,
        }
    }

    /// The same for all the spellings of one recorded path.
    pub fn identity(&self, path: &str) -> u128 {
        identity(&self.qualified(path))
    }

    /// The whole of a file.
    pub async fn read(&self, storage: &Storage, path: &str) -> Result<bytes::Bytes> {
        self.with(storage, path, None, |file| async move { file.read().await }).await
    }

    /// Some engines leave out the scheme and the host of the table's own file system.
    fn qualified<'a>(&'a self, path: &'a str) -> Location<'a> {
        if path.starts_with('/') { Location { path, ..Location::parse(&self.recorded) } } else { Location::parse(path) }
    }

    fn mapped(&self, path: &str) -> Option<String> {
        let file = self.qualified(path);
        let matches = self.maps.iter().filter_map(|(from, to)| Some((inside(&file, &Location::parse(from))?, to)));
        matches.min_by_key(|(rest, _)| rest.len()).map(|(rest, to)| joined(to, &file, &rest))
    }
}

/// The same for all the spellings of one location.
pub fn identity_of(location: &str) -> u128 {
    identity(&Location::parse(location))
}

fn identity(file: &Location) -> u128 {
    let is_clean = !file.path.contains("//") && !file.path.contains("./") && !file.path.ends_with(['/', '.']);
    if is_clean {
        return fingerprint(&(file.store(), file.path));
    }
    let root = if file.path.starts_with('/') { "/" } else { "" };
    fingerprint(&(file.store(), root.to_owned() + &file.segments().collect::<Vec<_>>().join("/")))
}

/// The error for two recorded paths that lead to one location.
pub fn collision(mut paths: [&str; 2], location: &str) -> Error {
    paths.sort_unstable();
    let [one, other] = paths;
    Error::new(format!(
        "{one} and {other} are two files, but both would be read at {location}; say where each is with --map FROM=TO"
    ))
}

/// A folder that has no scheme holds the file whatever its scheme and host.
fn inside(file: &Location, folder: &Location) -> Option<String> {
    if folder.scheme.is_empty() { file.path_below(folder) } else { file.below(folder) }
}

/// `rest` is the end of the file's path. A copy within object stores keeps the doubled slashes in it and before it.
fn joined(folder: &str, file: &Location, rest: &str) -> String {
    if !file.path.contains("//") || file.is_local() || Location::parse(folder).is_local() {
        return location::join(folder, rest);
    }
    let before = rest.rsplit('/').try_fold(file.path, |path, segment| path.trim_end_matches('/').strip_suffix(segment));
    match before {
        Some(before) => format!("{}{}", folder.trim_end_matches('/'), &file.path[before.trim_end_matches('/').len()..]),
        None => location::join(folder, rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_location_have_one_identity() {
        for spelling in ["file:/t/f", "file:///t//f", "/t/./f", "/t/f/"] {
            assert_eq!(identity_of(spelling), identity_of("/t/f"), "{spelling}");
        }
        assert_eq!(identity_of("s3a://b/t/f"), identity_of("s3://b/t/f"));
        assert!(["t/f", "s3://t/f", "/t./f"].iter().all(|other| identity_of(other) != identity_of("/t/f")));
    }

    #[test]
    fn the_longest_map_wins_and_then_the_location() {
        let maps = vec![("s3://b".into(), "/short".into()), ("s3a://b/ext".into(), "/long".into())];
        let resolver = Resolver { recorded: "hdfs://nn:8020/data/t".into(), moved_to: Some("/data/here".into()), maps };
        assert_eq!(resolver.expected("s3://b/ext/f").unwrap(), "/long/f");
        let copy = Resolver { recorded: "s3://b/t/".into(), moved_to: Some("gs://c/u/".into()), maps: Vec::new() };
        assert_eq!(copy.expected("s3://b/t//data//f").unwrap(), "gs://c/u//data//f");
        assert_eq!(resolver.expected("s3://b/ext2/f").unwrap(), "/short/ext2/f");
        assert_eq!(resolver.expected("/data/t/data/f").unwrap(), "/data/here/data/f");
        assert_eq!(resolver.expected("hdfs://nn:8020/data/t2/f"), None);
    }
}
