//! The formats of a report, by name and by file extension.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Html,
    Markdown,
    Junit,
    OpenLineage,
}

impl Format {
    pub const ALL: [Self; 6] = [Self::Text, Self::Json, Self::Html, Self::Markdown, Self::Junit, Self::OpenLineage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Html => "html",
            Self::Markdown => "markdown",
            Self::Junit => "junit",
            Self::OpenLineage => "openlineage",
        }
    }

    /// The format that a file's extension stands for.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy().to_ascii_lowercase();
        match Path::new(&name).extension()?.to_str()? {
            "txt" => Some(Self::Text),
            "json" if name.ends_with("openlineage.json") => Some(Self::OpenLineage),
            "json" => Some(Self::Json),
            "html" | "htm" => Some(Self::Html),
            "md" | "markdown" => Some(Self::Markdown),
            "xml" => Some(Self::Junit),
            _ => None,
        }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    /// A string, which `clap` takes as it is.
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| format!("`{name}` is no format; use one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_extensions() {
        for format in Format::ALL {
            assert_eq!(format.to_string().parse(), Ok(format));
        }
        assert!("pdf".parse::<Format>().unwrap_err().ends_with("text, json, html, markdown, junit, openlineage"));
        assert_eq!(Format::from_path("out/t.OpenLineage.json"), Some(Format::OpenLineage));
        assert_eq!(Format::from_path("out/a.b.HTML"), Some(Format::Html));
        assert_eq!((Format::from_path("a.xml"), Format::from_path("xml")), (Some(Format::Junit), None));
    }
}
