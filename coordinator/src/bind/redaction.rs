//! The columns whose values must stay out of every output, message and stored state. `redact` takes them out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use icegauge_checks::{RuleSet, sql_text};
use icegauge_common::Subject;
use icegauge_common::column_index::ColumnIndex;
use icegauge_common::request::Request;
use icegauge_common::schema::{ColumnName, Field, FieldId, Schema, Type};
use icegauge_common::{Context, Error, Result};
use icegauge_scan::plan::Opened;
use icegauge_table::metadata::Metadata;
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(crate) struct Redaction {
    everything: bool,
    /// With all the fields below those that were named.
    ids: HashSet<FieldId>,
    /// The top-level columns that are redacted in any other table, in lower case. It may be this table again, or hold
    /// the same values under the same name.
    names: HashSet<String>,
    /// The names of the folders that hold their values, in all the tables that the job has opened so far.
    folders: Arc<Mutex<BTreeSet<String>>>,
}

impl Redaction {
    pub(crate) fn new(request: &Request, rules: &RuleSet, table: &Opened) -> Result<Self> {
        let mut ids = HashSet::new();
        let mut names: HashSet<String> = rules.redact_elsewhere.iter().map(|name| name.to_lowercase()).collect();
        let named: Vec<_> =
            request.redact.iter().cloned().map(ColumnName::Text).chain(rules.redact.iter().cloned()).collect();
        let index = std::cell::LazyCell::new(|| ColumnIndex::new(&table.schema));
        for name in named {
            let column = index.find(&name).context(|| "cannot redact")?;
            names.insert(column.0[0].name.to_lowercase());
            ids.extend(column.with_descendants().iter().map(|column| column.field().id));
        }
        Ok(Self { everything: request.no_values, ids, names, folders: Arc::default() })
    }

    /// For a request that reads several tables, of which none need have a column.
    pub(crate) fn by_names(request: &Request) -> Self {
        Self {
            everything: request.no_values,
            names: request.redact.iter().flat_map(|name| top_level_names(name)).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn add_names(&mut self, rules: &RuleSet) {
        let all = rules.redact.iter().map(ToString::to_string).chain(rules.redact_elsewhere.iter().cloned());
        self.names.extend(all.flat_map(|name| top_level_names(&name)));
    }

    /// For another table that a rule reads.
    pub(crate) fn in_other(&self, schema: &Schema) -> Self {
        let columns =
            schema.columns().into_iter().filter(|column| self.names.contains(&column.0[0].name.to_lowercase()));
        let ids = columns.map(|column| column.field().id).collect();
        Self { everything: self.everything, ids, names: self.names.clone(), folders: self.folders.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.everything && self.names.is_empty()
    }

    /// Whether SQL may name a redacted column. It errs towards yes.
    pub(crate) fn is_named_in(&self, sql: &str) -> bool {
        self.everything || sql_text::possible_names(sql).any(|name| self.has_name(name))
    }

    /// Whether a top-level column of this name is redacted in any table, or holds a field that is.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.everything || self.names.contains(&name.to_lowercase())
    }

    pub(crate) fn hides(&self, id: FieldId) -> bool {
        self.everything || self.ids.contains(&id)
    }

    /// Whether any of the fields is hidden, or holds one that is.
    pub(crate) fn touches<'a>(&self, fields: impl IntoIterator<Item = &'a Field>) -> bool {
        fn holds(redaction: &Redaction, field: &Field) -> bool {
            redaction.hides(field.id) || field.ty.children().iter().any(|child| holds(redaction, child))
        }
        fields.into_iter().any(|field| holds(self, field))
    }

    /// The fields less all that is hidden. A list or a map goes whole.
    pub(crate) fn visible(&self, fields: &[Field]) -> Vec<Field> {
        let visible = |field: &Field| match &field.ty {
            _ if !self.touches([field]) => Some(field.clone()),
            Type::Struct(members) => Some(self.visible(members))
                .filter(|m| !m.is_empty())
                .map(|m| Field { ty: Type::Struct(m), ..field.clone() }),
            _ => None,
        };
        fields.iter().filter_map(visible).collect()
    }

    /// A query does not see a redacted column, and takes it for one that is not there.
    pub(crate) fn explain(&self, error: Error, schema: &Schema) -> Error {
        let is_missed = |field: &&Field| error.subject == Some(Subject::UnknownColumn(field.name.clone()));
        let hidden = schema.fields.iter().filter(|field| self.touches([*field])).find(is_missed);
        hidden.map_or(error.clone(), |field| {
            Error::new(format!("`{}` is redacted, so a query cannot read it", field.name))
        })
    }

    /// The names under which a table's folders may hold a redacted value: those of its partition fields, and any that
    /// the columns have had. Imported files keep the folders of another layout. [`Self::conceal`] hides them from now on.
    pub(crate) fn hidden_folders(&self, metadata: &Metadata) -> Vec<String> {
        if self.is_empty() {
            return Vec::new();
        }
        let fields = metadata.specs.values().flat_map(|spec| &spec.fields).filter(|field| self.hides(field.source_id));
        let columns =
            metadata.schemas.values().flat_map(Schema::columns).filter(|column| self.hides(column.field().id));
        let names = columns.flat_map(|column| [column.name(), column.field().name.clone()]);
        let folders: BTreeSet<String> = fields.map(|field| field.name.clone()).chain(names).collect();
        self.hide_folders(folders.iter().cloned());
        folders.into_iter().collect()
    }

    pub(crate) fn hide_folders(&self, names: impl Iterator<Item = String>) {
        self.folders.lock().extend(names);
    }

    /// Takes the values out of the folders that each text names.
    pub(crate) fn conceal<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        let folders: Vec<String> = self.folders.lock().iter().cloned().collect();
        if !folders.is_empty() {
            texts.into_iter().for_each(|text| *text = icegauge_scan::split::conceal(text, &folders));
        }
    }
}

/// Without a schema, a dot may be in a column's name or lead to a member.
fn top_level_names(name: &str) -> [String; 2] {
    [name, name.split('.').next().unwrap_or_default()].map(str::to_lowercase)
}
