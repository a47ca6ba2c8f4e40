//! JSON objects, one after another or in an array, with `//` comments as Hadoop's manual shows them.

use std::collections::BTreeMap;
use std::fmt::Display;

use resource_types::{Dialect, Span, Unit};
use serde_json::Value;

use super::lines::Lines;
use super::number;
use crate::trace::error::{BAD_BYTES, BadRow, NOT_TEXT, ReadError, encoding_hint, quote};

const LONGEST_OBJECT: usize = 64 << 20;

/// Whether a line looks like the start of such a file.
pub(crate) fn is_first_line(text: &str) -> bool {
    let text = text.trim();
    text == "[" || text.trim_start_matches(['[', ' ']).starts_with('{')
}

/// Shows `visit` each outermost object, with the line on which it starts. Only one is held at a time.
pub(crate) fn for_each_object(
    lines: &mut Lines<'_>,
    mut visit: impl FnMut(u64, Object<'_>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let malformed = |line, cause: &str| ReadError::Malformed { line, cause: cause.to_owned() };
    let (mut object, mut first, mut depth, mut array) = (String::new(), 0, 0_usize, None);
    let mut last_with_bad_bytes = 0;
    while let Some(line) = lines.next()? {
        let (text, has_bad_bytes) = line.text();
        if has_bad_bytes {
            last_with_bad_bytes = line.number;
        }
        let (mut in_string, mut is_escaped) = (false, false);
        for (at, c) in text.char_indices() {
            match c {
                _ if in_string => {
                    in_string = is_escaped || c != '"';
                    is_escaped = !is_escaped && c == '\\';
                }
                '/' if text[at..].starts_with("//") => break,
                '{' => {
                    first = if depth == 0 { line.number } else { first };
                    depth += 1;
                }
                _ if depth == 0 => {
                    match c {
                        '[' if array.is_none() => array = Some(line.number),
                        ']' if array.is_some() => array = None,
                        _ if c == ',' || c.is_whitespace() => {}
                        _ => {
                            let (shown, hint) = (quote(&text[at..]), encoding_hint(&text[at..]));
                            let cause = format!("{shown} is not a JSON object{hint}");
                            return Err(malformed(line.number, &cause));
                        }
                    }
                    continue;
                }
                '}' => depth -= 1,
                '"' => in_string = true,
                _ => {}
            }
            object.push(c);
            if depth == 0 {
                let value = serde_json::from_str(&object).map_err(|error| {
                    let message = error.to_string();
                    let cause = message.split(" at line ").next().unwrap_or_default();
                    let line = first + (error.line() as u64).saturating_sub(1);
                    malformed(line, &format!("it is not JSON: {cause}"))
                })?;
                visit(first, Object::new(&value, String::new(), last_with_bad_bytes >= first))?;
                object.clear();
            }
        }
        if object.len() > LONGEST_OBJECT {
            let most = (LONGEST_OBJECT >> 20) as u64;
            return Err(ReadError::TooLarge { line: first, what: "MiB in an object", most });
        }
        object.extend((depth > 0).then_some('\n'));
    }
    match (depth > 0).then_some(first).or(array) {
        Some(line) => {
            Err(malformed(line, "what opens here is not closed; the file seems to be cut short"))
        }
        None => Ok(()),
    }
}

/// Keys match in any case, and numbers may be in quotes.
pub(crate) struct Object<'a> {
    members: BTreeMap<String, &'a Value>,
    /// Where it lies within the outermost object.
    path: String,
    /// Whether some line of the outermost object has bad bytes.
    has_bad_bytes: bool,
}

impl<'a> Object<'a> {
    fn new(value: &'a Value, path: String, has_bad_bytes: bool) -> Self {
        let members = value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        Self {
            members: members.map(|(key, value)| (key.trim().to_lowercase(), value)).collect(),
            path,
            has_bad_bytes,
        }
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    pub(crate) fn error(&self, key: &str, cause: impl Display) -> BadRow {
        let problem = if self.has(key) { "bad" } else { "no" };
        BadRow::new(format_args!("{problem} {key}"), format_args!("{}key {key}", self.path), cause)
    }

    pub(crate) fn missing(&self, key: &str) -> BadRow {
        self.error(key, "it is missing")
    }

    /// Reads a string or a number. `read`'s complaint continues a sentence that begins with the text.
    pub(crate) fn get<T, E: Display>(
        &self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, BadRow> {
        let text = match self.members.get(key) {
            None => return Ok(None),
            Some(Value::String(text)) => text.trim().to_owned(),
            Some(Value::Number(number)) => number.to_string(),
            Some(_) => return Err(self.error(key, "it is neither text nor a number")),
        };
        if self.has_bad_bytes && text.contains(BAD_BYTES) {
            let hint = encoding_hint(&text);
            return Err(self.error(key, format_args!("{} {NOT_TEXT}{hint}", quote(&text))));
        }
        let value =
            read(&text).map_err(|cause| self.error(key, format_args!("{} {cause}", quote(&text))));
        value.map(Some)
    }

    pub(crate) fn count(&self, key: &str, most: u32) -> Result<Option<u32>, BadRow> {
        self.get(key, |text| number::count(text, Dialect::Yarn, most))
    }

    pub(crate) fn amount(&self, key: &str, bare: Unit, unit: Unit) -> Result<Option<u64>, BadRow> {
        // YARN reads the suffixes of memory as the JVM does, and has its own for other resources.
        let dialect = if bare == Unit::Mebi { Dialect::Jvm } else { Dialect::Yarn };
        self.get(key, |text| {
            let is_symbol = text.ends_with('i');
            number::amount(text, if is_symbol { Dialect::Yarn } else { dialect }, bare, unit)
        })
    }

    pub(crate) fn millis(&self, key: &str) -> Result<Option<Span>, BadRow> {
        self.get(key, |text| {
            if !number::is_decimal(text) {
                return Err("is not a number".to_owned());
            }
            number::span(text, Span::from_millis(1))
        })
    }

    /// The objects in a list that must be there. `item` is what messages call one.
    pub(crate) fn list(&self, key: &str, item: &str) -> Result<Vec<Self>, BadRow> {
        let list = self.members.get(key).ok_or_else(|| self.missing(key))?.as_array();
        let list = list.filter(|list| list.iter().all(Value::is_object));
        let list = list.ok_or_else(|| self.error(key, "it is not a list of objects"))?;
        Ok(list
            .iter()
            .zip(1..)
            .map(|(value, n)| Self::new(value, format!("{item} {n}, "), self.has_bad_bytes))
            .collect())
    }
}
