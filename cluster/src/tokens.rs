//! Who a caller is, what it may do, and to which tables.

use std::collections::HashMap;
use std::path::Path;

use icegauge_common::footprint::Footprint;
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const LEAST_LENGTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Sees the jobs on its tables, and their results.
    Read,
    /// Also submits jobs, and cancels its own.
    Submit,
    /// Also writes to its tables.
    Write,
    /// Also cancels any job that it sees, and lists the workers.
    Admin,
    /// What the servers of a cluster show each other.
    Worker,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
}

/// `*`, folders, and names of catalogs, namespaces or tables. Each covers all that lies below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope(Vec<String>);

pub struct Tokens {
    /// By digest, so that the time of a look-up says nothing about a token.
    callers: HashMap<[u8; 32], Caller>,
    own: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenEntry {
    name: String,
    token: String,
    role: Role,
    tables: Option<Vec<String>>,
}

impl Tokens {
    pub fn read(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).map_err(Error::caused_by);
        text.and_then(|text| Self::parse(&text)).context(|| file.display())
    }

    fn parse(text: &str) -> Result<Self> {
        // The parser's own message may quote a token.
        let entries: Vec<TokenEntry> = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            Error::new(format!(
                "line {line}, column {column}: expected a JSON list of objects with `name`, `token`, \
                 `role` (read, submit, write, admin or worker) and `tables`"
            ))
        })?;
        let own = entries.iter().find(|entry| entry.role == Role::Worker).map(|entry| entry.token.clone());
        let mut callers = HashMap::new();
        for entry in entries {
            let (digest, name) = (Sha256::digest(&entry.token).into(), entry.name.clone());
            if callers.insert(digest, entry.caller().context(|| format!("the token `{name}`"))?).is_some() {
                return Err(Error::new(format!("the token `{name}` has the same secret as another")));
            }
        }
        Ok(Self { callers, own: own.context(|| "it needs a token of the role `worker`, for calls between servers")? })
    }

    pub fn authenticate(&self, token: &str) -> Option<Caller> {
        self.callers.get::<[u8; 32]>(&Sha256::digest(token).into()).cloned()
    }

    /// What this server shows to others: the first token of the role `worker`.
    pub(crate) fn own(&self) -> &str {
        &self.own
    }
}

impl TokenEntry {
    fn caller(self) -> Result<Caller> {
        if self.token.len() < LEAST_LENGTH || !self.token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::new(format!(
                "it must be at least {LEAST_LENGTH} ASCII characters with no spaces; `openssl rand -hex 32` makes one"
            )));
        }
        let scope = match (self.tables, self.role) {
            (Some(_), Role::Worker) => return Err(Error::new("a worker's token takes no `tables`; use --allow")),
            (Some(tables), _) => Scope(tables),
            (None, Role::Admin | Role::Worker) => Scope::everything(),
            (None, _) => return Err(Error::new("say which `tables` it may touch, or [\"*\"] for all")),
        };
        Ok(Caller { name: self.name, role: self.role, scope })
    }
}

impl Caller {
    /// The caller of a server that has no tokens, or a part of the server itself.
    pub fn trusted(name: &str) -> Self {
        Self { name: name.to_owned(), role: Role::Admin, scope: Scope::everything() }
    }
}

impl Scope {
    fn everything() -> Self {
        Self(vec!["*".into()])
    }

    pub fn is_everything(&self) -> bool {
        self.0.iter().any(|entry| entry == "*")
    }

    /// A table is covered by its name in a catalog, if it was opened by that, or by where it lies.
    pub fn covers(&self, name: Option<&str>, location: &str) -> bool {
        let covers = |entry: &String| {
            let prefix = entry.trim_end_matches('*');
            if is_folder(entry) {
                return lies_in(location, prefix);
            }
            let rest = name.and_then(|name| name.strip_prefix(prefix.trim_end_matches('.')));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.is_everything() || self.0.iter().any(covers)
    }

    /// Whether a job of this scope could have read those files. What another's job read is held to the same limits.
    pub fn allows(&self, footprint: &Footprint) -> bool {
        match self.folders().filter(|_| !self.is_everything()).map(|folders| real_folders(&folders)) {
            Some(own) => footprint.folders().all(|read| own.iter().any(|folder| lies_in(read, folder))),
            None => self.is_everything() || !footprint.is_mapped,
        }
    }

    /// The folders to which every read can be held, if the scope is made of nothing else.
    pub(crate) fn folders(&self) -> Option<Vec<String>> {
        self.0.iter().map(|entry| is_folder(entry).then(|| entry.trim_end_matches('*').to_owned())).collect()
    }
}

fn is_folder(entry: &str) -> bool {
    entry.contains('/')
}

fn lies_in(location: &str, folder: &str) -> bool {
    let below = Location::parse(location).below(&Location::parse(folder));
    below.is_some_and(|rest| !rest.split(['/', '\\']).any(|segment| segment == ".."))
}

/// The locations that both lists allow. `None` allows all.
pub(crate) fn allowed_by_both(a: Option<Vec<String>>, b: Option<Vec<String>>) -> Option<Vec<String>> {
    let (Some(a), Some(b)) = (&a, &b) else { return a.or(b) };
    let (a, b) = (real_folders(a), real_folders(b));
    let within = |inner: &[String], outer: &[String]| -> Vec<String> {
        inner.iter().filter(|folder| outer.iter().any(|other| lies_in(folder, other))).cloned().collect()
    };
    Some([within(&a, &b), within(&b, &a)].concat())
}

/// A link may lie in one folder and lead out of it.
fn real_folders(folders: &[String]) -> Vec<String> {
    let real = |folder: &String| {
        let path = Some(Location::parse(folder)).filter(Location::is_local)?.path;
        location::absolute(std::fs::canonicalize(path).ok()?.to_str()?).ok()
    };
    folders.iter().map(|folder| real(folder).unwrap_or_else(|| folder.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKER: &str = r#"{"name": "w", "role": "worker", "token": "0123456789abcdef"}"#;

    fn list(entries: &[&str]) -> Vec<String> {
        entries.iter().map(|entry| entry.to_string()).collect()
    }

    #[test]
    fn a_scope_covers_what_lies_below_it_and_no_more() {
        let scope = Scope(list(&["prod.sales.*", "s3://lake/hr"]));
        assert!(scope.covers(Some("prod.sales.orders"), "s3://other/t"));
        assert!(scope.covers(None, "s3a://lake/hr/people"));
        assert!(!scope.covers(Some("prod.sales2.orders"), "s3://lake/hr2"));
        assert!(!scope.covers(None, "prod.sales.orders"));
        assert!(!scope.covers(None, "s3://lake/hr/../finance"));
        assert!(!Scope(vec![]).covers(None, "/t"));
    }

    #[test]
    fn two_lists_allow_only_what_they_share() {
        let both = allowed_by_both(Some(list(&["s3://a", "s3://b/x"])), Some(list(&["s3://a/x", "s3://b", "s3://c"])));
        assert_eq!(both, Some(list(&["s3://b/x", "s3://a/x"])));
        assert_eq!(allowed_by_both(None, Some(vec![])), Some(vec![]));
    }

    #[test]
    fn a_bad_file_is_refused_without_its_secrets() {
        let entries = [
            (r#""secret-secret-secret""#, "line 1"),
            (r#"{"name": "a", "role": "read", "token": "secret-secret-secret"}"#, "which `tables`"),
            (r#"{"name": "a", "role": "admin", "token": "secret-"}"#, "at least 16"),
            (WORKER, "same secret"),
        ];
        for (entry, cause) in entries {
            let message = Tokens::parse(&format!("[{WORKER}, {entry}]")).err().unwrap().message;
            assert!(message.contains(cause) && !message.contains("secret-"), "{message}");
        }
        let tokens = Tokens::parse(&format!("\u{feff}[{WORKER}]\r\n")).unwrap();
        assert_eq!(tokens.authenticate("0123456789abcdef").unwrap().role, Role::Worker);
        assert!(tokens.authenticate("0123456789abcde").is_none());
    }
}
