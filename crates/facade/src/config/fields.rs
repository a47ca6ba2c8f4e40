//! TOML values that know where they stand, so that every error names its line, entry and key.

use std::fmt;

use crate::{Kind, Resource, Schema};
use resource_types::Dialect;
use rle_plan::Timeline;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, Result};

/// Shows `read` the top table of a file.
pub(super) fn read_document<T>(
    text: &str,
    read: impl FnOnce(&Fields<'_>) -> Result<T>,
) -> Result<T> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let lines = LineEnds::new(text);
    let document = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        let quote = text.lines().nth(line - 1).unwrap_or_default().trim();
        ConfigError::at(line, format_args!("{}, in `{quote:.80}`", error.message()))
    })?;
    read(&Field {
        lines: &lines,
        value: document.get_ref(),
        place: Place { line: 1, path: String::new() },
    })
}

/// The offsets of a text's line ends.
struct LineEnds(Vec<usize>);

impl LineEnds {
    fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

/// A line, and the entry and keys that lead to it.
#[derive(Debug, Clone)]
pub(super) struct Place {
    line: usize,
    path: String,
}

impl Place {
    pub(super) fn line(&self) -> usize {
        self.line
    }

    pub(super) fn error(&self, cause: impl fmt::Display) -> ConfigError {
        ConfigError::at(self.line, format_args!("{}{cause}", self.path))
    }
}

#[derive(Clone)]
pub(super) struct Field<'a, T = DeValue<'a>> {
    lines: &'a LineEnds,
    value: &'a T,
    pub(super) place: Place,
}

pub(super) type Fields<'a> = Field<'a, DeTable<'a>>;

impl<'a, T> Field<'a, T> {
    pub(super) fn error(&self, cause: impl fmt::Display) -> ConfigError {
        self.place.error(cause)
    }

    /// The same value, called `name` in errors.
    pub(super) fn named(mut self, name: impl fmt::Display) -> Self {
        self.place.path = format!("{name}: ");
        self
    }

    fn inner(&self, name: &str, offset: usize, value: &'a DeValue<'a>) -> Field<'a> {
        let path = format!("{}{name}: ", self.place.path);
        Field { lines: self.lines, value, place: Place { line: self.lines.at(offset), path } }
    }
}

impl<'a> Fields<'a> {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        self.value.iter().map(|(key, value)| {
            let name: &str = key.get_ref();
            (name, self.inner(name, key.span().start, value.get_ref()))
        })
    }

    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        let (name, value) = self.value.get_key_value(key)?;
        Some(self.inner(key, name.span().start, value.get_ref()))
    }

    pub(super) fn require(&self, key: &str) -> Result<Field<'a>> {
        self.get(key).ok_or_else(|| self.error(format_args!("`{key}` is missing")))
    }

    /// The items under `key`, of which there are none if it is absent.
    pub(super) fn list(&self, key: &str) -> Vec<Field<'a>> {
        self.get(key).map(|field| field.items()).unwrap_or_default()
    }

    /// Its keys and values, whatever the comments, spacing, quotes and order of keys. This text is stored, so its form
    /// must not change.
    pub(super) fn canonical(&self) -> Result<String> {
        let pair = |(key, field): (_, Field<'_>)| Ok(format!("{key}={}", field.canonical_value()?));
        let mut pairs: Vec<_> = self.iter().map(pair).collect::<Result<_>>()?;
        pairs.sort_unstable();
        Ok(format!("{{{}}}", pairs.join(",")))
    }

    /// Refuses any key but these.
    pub(super) fn allow(&self, keys: &[&str]) -> Result<()> {
        let Some((_, field)) = self.iter().find(|(key, _)| !keys.contains(key)) else {
            return Ok(());
        };
        Err(field.error(format_args!("unknown key; the keys here are {}", keys.join(", "))))
    }

    /// Refuses these keys, which make no sense `when`.
    pub(super) fn forbid(&self, keys: &[&str], when: &str) -> Result<()> {
        let found = keys.iter().find_map(|key| self.get(key));
        found.map_or(Ok(()), |field| Err(field.error(format_args!("it cannot be used {when}"))))
    }
}

impl<'a> Field<'a> {
    pub(super) fn table(&self) -> Result<Fields<'a>> {
        let value = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(Field { lines: self.lines, value, place: self.place.clone() })
    }

    /// A lone value stands for a list of one.
    fn items(&self) -> Vec<Self> {
        let Some(items) = self.value.as_array() else { return vec![self.clone()] };
        let item = |value: &'a toml::Spanned<DeValue<'a>>| Self {
            lines: self.lines,
            value: value.get_ref(),
            place: Place { line: self.lines.at(value.span().start), path: self.place.path.clone() },
        };
        items.iter().map(item).collect()
    }

    /// The value as [`Fields::canonical`] writes it. A list of one is the same as its item.
    fn canonical_value(&self) -> Result<String> {
        match self.value {
            DeValue::Table(_) => self.table()?.canonical(),
            DeValue::Array(_) => {
                let items: Vec<_> =
                    self.items().iter().map(Self::canonical_value).collect::<Result<_>>()?;
                Ok(if items.len() == 1 { items.concat() } else { format!("[{}]", items.join(",")) })
            }
            _ => Ok(format!("'{}'", self.text()?.trim().replace('\'', "''"))),
        }
    }

    /// A string, or a number or date written without quotes.
    pub(super) fn text(&self) -> Result<String> {
        match self.value {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string())),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Datetime(time) => Ok(time.to_string()),
            _ => Err(self.expected("a string or a number")),
        }
    }

    pub(super) fn parse<T, E: fmt::Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T> {
        parse(self.text()?.trim()).map_err(|cause| self.error(cause))
    }

    pub(super) fn name(&self) -> Result<String> {
        self.parse(|text| if text.is_empty() { Err("it is empty") } else { Ok(text.to_owned()) })
    }

    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        self.parse(|text| {
            let spelled = text.to_lowercase().replace(['_', ' '], "-");
            let found = choices.iter().find(|(name, _)| *name == spelled);
            found.map(|&(_, choice)| choice).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
                format!("{text:?} is not one of {}", names.join(", "))
            })
        })
    }

    /// The amounts that a table names, zeros included.
    pub(super) fn amounts(&self, schema: &Schema) -> Result<Vec<(Kind, u64)>> {
        self.amounts_or(schema, ", and [capacity] may declare others")
    }

    /// The same, with `advice` for a resource that is not known.
    pub(super) fn amounts_or(&self, schema: &Schema, advice: &str) -> Result<Vec<(Kind, u64)>> {
        let amount = |(name, field): (&str, Self)| {
            let kind = schema.kind(name).ok_or_else(|| {
                let known: Vec<_> = schema.types().map(|(_, name, _)| name).collect();
                field
                    .error(format_args!("unknown resource; there are {}{advice}", known.join(", ")))
            })?;
            match field.parse(|text| schema.parse_amount(kind, text, Dialect::Kubernetes))? {
                amount @ ..=Timeline::MAX_AMOUNT => Ok((kind, amount)),
                _ => Err(field.error(format_args!("{:?} is too large", field.text()?))),
            }
        };
        self.table()?.iter().map(amount).collect()
    }

    /// Amounts of which at least one is more than zero.
    pub(super) fn size(&self, schema: &Schema) -> Result<Resource> {
        let size = overlay(Resource::ZERO, &self.amounts(schema)?);
        if size.is_zero() { Err(self.error("it asks for nothing")) } else { Ok(size) }
    }

    fn expected(&self, what: &str) -> ConfigError {
        self.error(format_args!("expected {what}, not this {}", self.value.type_str()))
    }
}

/// `base` with these amounts in place of its own.
pub(super) fn overlay(base: Resource, amounts: &[(Kind, u64)]) -> Resource {
    amounts.iter().fold(base, |base, &(kind, amount)| base.with(kind, amount))
}
