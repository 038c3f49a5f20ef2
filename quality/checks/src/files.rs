//! Several rules files, and those that they include. The user's process reads them all, so that a coordinator opens
//! none.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use icegauge_common::request::Request;
use icegauge_common::schema::Schema;
use icegauge_common::yaml::{self, MAX_BYTES, Node, Variables};
use icegauge_common::{Context, Error, Result, location, near_match};

use crate::{Options, RuleSet, contract, keys, names, rules_in};

const MAX_FILES: usize = 256;
/// More than any rules file may be, so that the parser gives its own refusal.
const MOST_RULES_BYTES: u64 = 64 << 20;
const PIPED: &str = "standard input";

/// The request with these files, and all that they include; `-` is standard input. If one cannot be read, its `rules_error` says why.
pub fn read_files(request: Request, files: &[PathBuf]) -> Request {
    // Messages name a rule's file, and its relative paths start beside it.
    let names = files.iter().map(|file| if file.as_os_str() == "-" { PIPED.into() } else { file.to_string_lossy() });
    let paths: Result<Vec<String>> = names.map(|name| location::absolute(&name)).collect();
    let mut paths = match paths {
        Ok(paths) => paths.into_iter(),
        Err(error) => return request.with_rules(Some(Err(error))),
    };
    let piped =
        files.iter().zip(paths.as_slice()).find(|(file, _)| file.as_os_str() == "-").map(|(_, path)| path.clone());
    let mut request = Request { rules_file: paths.next(), more_rules_files: paths.collect(), ..request };
    let mut texts = BTreeMap::new();
    let read = |path: &str| {
        let is_piped = piped.as_deref() == Some(path);
        let text = if is_piped { text_of(std::io::stdin()).context(|| PIPED)? } else { read_text(Path::new(path))? };
        texts.insert(path.to_owned(), text.clone());
        Ok(text)
    };
    let walked = walk(&request, read, |_, _| Ok(()));
    request.rules = request.rules_file.as_ref().and_then(|first| texts.remove(first));
    Request { rules_texts: texts, rules_error: walked.err().map(|error| error.message), ..request }
}

/// The rules of all the request's files that its `only` picks, for a table of this name and schema. Those of a file come
/// before those of the files that it includes.
pub fn parse_files(request: &Request, table_name: &str, schema: &Schema) -> Result<RuleSet> {
    let options = &Options {
        table_name: table_name.to_owned(),
        object: request.object.clone(),
        variables: request.variables.clone(),
        schema: schema.clone(),
    };
    let first = request.rules_file.as_deref().unwrap_or_default();
    let read = |path: &str| {
        let text = if path == first { request.rules.as_ref() } else { request.rules_texts.get(path) };
        text.cloned().context(|| format!("{path}: the request does not hold this file"))
    };
    let mut all = RuleSet::default();
    walk(request, read, |path, root| {
        let RuleSet { mut rules, redact, redact_elsewhere, not_run } = rules_in(root, options)?;
        rules.iter_mut().for_each(|rule| rule.file = Some(path.to_owned()).filter(|path| !path.is_empty()));
        all.rules.extend(rules);
        all.redact.extend(redact);
        all.redact_elsewhere.extend(redact_elsewhere);
        all.not_run.extend(not_run);
        Ok(())
    })?;
    names::settle(&mut all.rules);
    let tags = || all.rules.iter().flat_map(|rule| &rule.tags);
    if let Some(unknown) = request.only.iter().find(|wanted| !tags().any(|tag| tag == *wanted)) {
        return Err(Error::new(format!("--only: no rule has the tag `{unknown}`{}", near_match(unknown, tags()))));
    }
    all.rules.retain(|rule| request.only.is_empty() || rule.tags.iter().any(|tag| request.only.contains(tag)));
    Ok(all)
}

/// Visits each file once, however often it is included. Rules that came as text alone have an empty path.
fn walk(
    request: &Request,
    mut read: impl FnMut(&str) -> Result<String>,
    mut visit: impl FnMut(&str, &Node) -> Result<()>,
) -> Result<()> {
    let first = request.rules_file.clone().or(request.rules.as_ref().map(|_| String::new()));
    let mut waiting: Vec<(String, Option<String>)> =
        first.iter().chain(&request.more_rules_files).rev().map(|path| (path.clone(), None)).collect();
    let (mut seen, mut bytes) = (HashSet::new(), 0);
    while let Some((path, includer)) = waiting.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        let text = read(&path).map_err(|error| includer.map_or(error.clone(), |includer| error.within(includer)))?;
        let name = if path.is_empty() { "the rules" } else { &path };
        let root = yaml::load(text.as_bytes()).context(|| name)?;
        bytes += text.len();
        if seen.len() > MAX_FILES || bytes > MAX_BYTES {
            return Err(Error::new(format!(
                "{name}: rules may come from up to {MAX_FILES} files, of {} MiB in all",
                MAX_BYTES >> 20
            )));
        }
        visit(&path, &root).context(|| name)?;
        let Some(include) = root.get("include").filter(|_| !contract::is_contract(&root)) else { continue };
        let includer = format!("{name}: line {}: `include`", include.line);
        let folder = if path.is_empty() { &request.base } else { location::split(&path).0 };
        let filled = include.filled(&Variables::new(request.variables.clone())).context(|| &includer)?;
        for typed in filled.items().iter().rev() {
            waiting.push((resolved(folder, &keys::words(typed).context(|| &includer)?), Some(includer.clone())));
        }
    }
    Ok(())
}

/// By its text alone, so that a coordinator comes to the same path.
fn resolved(folder: &str, typed: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(folder).join(typed).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
    }
    path.to_string_lossy().into_owned()
}

/// The text of a rules file, a contract or a project file.
pub fn read_text(file: &Path) -> Result<String> {
    text_of(std::fs::File::open(file).context(|| file.display())?).context(|| file.display())
}

fn text_of(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MOST_RULES_BYTES).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::new("it is not UTF-8 or UTF-16 text; save it as UTF-8")),
    }
}
