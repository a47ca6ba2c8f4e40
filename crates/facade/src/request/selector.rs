//! Choosing nodes by their labels.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, ops};

use smallvec::SmallVec;

/// A test of a node's [labels](crate::NodeSpec::with_labels), made of and, or and not. Clones cost O(1).
///
/// As text it has `&`, `|`, `!` and parentheses. As in Slurm, `&` and `|` apply from left to right, so `a|b&c` is `(a|b)&c`.
///
/// ```
/// use allotter::request::Selector;
///
/// let selector = (Selector::label("amd") | Selector::label("arm")) & !Selector::label("spot");
/// assert_eq!("amd|arm & !spot".parse(), Ok(selector.clone()));
/// assert!(selector.matches(|label| ["arm", "ib"].contains(&label)));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "Vec<Step>", into = "Vec<Step>"))]
pub struct Selector(Arc<Expression>);

#[derive(PartialEq, Eq)]
struct Expression {
    /// Hashed once, because a selector is part of the key of every decision on a request that has one.
    digest: u64,
    /// Each operator follows its operands, so that no depth of nesting needs recursion.
    steps: Box<[Step]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
enum Step {
    Label(Label),
    Not,
    And,
    Or,
}

/// The text of a label, after a digest that tells most labels apart at once.
#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "String", into = "String"))]
pub(crate) struct Label(u64, Arc<str>);

impl Label {
    pub(crate) fn as_str(&self) -> &str {
        &self.1
    }
}

impl<T: AsRef<str>> From<T> for Label {
    fn from(text: T) -> Self {
        Self(
            BuildHasherDefault::<DefaultHasher>::new().hash_one(text.as_ref()),
            text.as_ref().into(),
        )
    }
}

#[cfg(feature = "serde")]
impl From<Label> for String {
    fn from(label: Label) -> Self {
        label.as_str().into()
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

/// Text that is not a [`Selector`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} {}", found.map_or("at the end".into(), |found| format!("before {found:?}")))]
pub struct ParseSelectorError {
    expected: &'static str,
    found: Option<char>,
}

impl Selector {
    /// The nodes that have this label, spelt exactly.
    pub fn label(label: &str) -> Self {
        Self::new(vec![Step::Label(label.into())])
    }

    /// Whether it selects a node whose labels are those that `has` accepts.
    pub fn matches(&self, has: impl Fn(&str) -> bool) -> bool {
        self.selects(|label| has(label.as_str()))
    }

    pub(crate) fn selects(&self, has: impl Fn(&Label) -> bool) -> bool {
        self.fold(
            has,
            |value| !value,
            |left, is_and, right| {
                if is_and { left && right } else { left || right }
            },
        ) == Some(true)
    }

    /// The labels that it names, in the order in which they are written.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.0.steps.iter().filter_map(|step| match step {
            Step::Label(label) => Some(label.as_str()),
            Step::Not | Step::And | Step::Or => None,
        })
    }

    fn new(steps: Vec<Step>) -> Self {
        let mut hasher = DefaultHasher::new();
        steps.hash(&mut hasher);
        Self(Arc::new(Expression { digest: hasher.finish(), steps: steps.into() }))
    }

    /// Works out a value from the labels up. `join` is told whether its operator is `&`. Returns `None` unless the steps make one expression.
    fn fold<T>(
        &self,
        label: impl Fn(&Label) -> T,
        not: impl Fn(T) -> T,
        join: impl Fn(T, bool, T) -> T,
    ) -> Option<T> {
        let mut values = SmallVec::<[T; 8]>::new();
        for step in &self.0.steps {
            let value = match step {
                Step::Label(name) => label(name),
                Step::Not => not(values.pop()?),
                Step::And | Step::Or => {
                    let right = values.pop()?;
                    join(values.pop()?, *step == Step::And, right)
                }
            };
            values.push(value);
        }
        values.pop().filter(|_| values.is_empty())
    }
}

impl ops::BitAnd for Selector {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::new([&*self.0.steps, &other.0.steps, &[Step::And]].concat())
    }
}

impl ops::BitOr for Selector {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::new([&*self.0.steps, &other.0.steps, &[Step::Or]].concat())
    }
}

impl ops::Not for Selector {
    type Output = Self;

    fn not(self) -> Self {
        Self::new([&*self.0.steps, &[Step::Not]].concat())
    }
}

/// A label in text has no spaces, and none of `&|!()[]*,`, some of which mean more to Slurm than a selector can say.
impl FromStr for Selector {
    type Err = ParseSelectorError;

    fn from_str(mut text: &str) -> Result<Self, Self::Err> {
        let ends_label = |next: char| next.is_whitespace() || "&|!()[]*,".contains(next);
        // The operators that wait for their last operand, with `None` for an open parenthesis.
        let (mut steps, mut open) = (Vec::new(), Vec::<Option<Step>>::new());
        let mut wants_operand = true;
        loop {
            text = text.trim_start();
            let found = text.chars().next();
            let error = |expected| Err(ParseSelectorError { expected, found });
            let mut length = 1;
            match (wants_operand, found) {
                (true, Some('!')) => open.push(Some(Step::Not)),
                (true, Some('(')) => open.push(None),
                (true, Some(first)) if !ends_label(first) => {
                    length = text.find(ends_label).unwrap_or(text.len());
                    steps.push(Step::Label((&text[..length]).into()));
                    wants_operand = false;
                }
                (true, _) => return error("a label"),
                (false, Some(operator @ ('&' | '|'))) => {
                    open.push(Some(if operator == '&' { Step::And } else { Step::Or }));
                    wants_operand = true;
                }
                (false, Some(')')) if !open.is_empty() => drop(open.pop()),
                (false, None) if open.is_empty() => return Ok(Self::new(steps)),
                (false, None) => return error("')'"),
                (false, Some(_)) => return error("'&' or '|'"),
            }
            text = &text[length..];
            while let Some(operator) = open.pop_if(|top| !wants_operand && top.is_some()) {
                steps.extend(operator);
            }
        }
    }
}

/// It has parentheses wherever `&` and `|` meet, so it reads the same under any rule of precedence.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grouped = |(text, operator): (String, Option<char>)| match operator {
            Some(_) => format!("({text})"),
            None => text,
        };
        let text = self.fold(
            |label| (label.as_str().to_owned(), None),
            |operand| (format!("!{}", grouped(operand)), None),
            |left, is_and, right| {
                let operator = if is_and { '&' } else { '|' };
                let mut text = if left.1 == Some(operator) { left.0 } else { grouped(left) };
                text.push(operator);
                (text + &grouped(right), Some(operator))
            },
        );
        f.pad(&text.unwrap_or_default().0)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Selector").field(&self.to_string()).finish()
    }
}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.digest);
    }
}

#[cfg(feature = "serde")]
impl From<Selector> for Vec<Step> {
    fn from(selector: Selector) -> Self {
        selector.0.steps.to_vec()
    }
}

#[cfg(feature = "serde")]
impl TryFrom<Vec<Step>> for Selector {
    type Error = &'static str;

    fn try_from(steps: Vec<Step>) -> Result<Self, Self::Error> {
        Some(Self::new(steps))
            .filter(|selector| selector.fold(|_| (), |()| (), |(), _, ()| ()).is_some())
            .ok_or("the selector's labels and operators do not make one expression")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A selector over the labels 0 to 2, and its truth table, with a bit for each set of those.
    fn with_table() -> impl Strategy<Value = (Selector, u8)> {
        let label = |n: usize| (Selector::label(&n.to_string()), [0xaa, 0xcc, 0xf0][n]);
        (0..3_usize).prop_map(label).prop_recursive(4, 16, 2, |inner| {
            (inner.clone(), inner, 0..3).prop_map(|((one, x), (other, y), operator)| match operator
            {
                0 => (one & other, x & y),
                1 => (one | other, x | y),
                _ => (!one, !x),
            })
        })
    }

    proptest! {
        #![proptest_config(crate::queue::testing::seeded())]

        #[test]
        fn it_agrees_with_its_truth_table_and_reads_its_own_text((selector, table) in with_table()) {
            for set in 0..8 {
                let has = |label: &str| set >> label.parse::<u8>().unwrap() & 1 == 1;
                prop_assert_eq!(selector.matches(has), table >> set & 1 == 1);
            }
            prop_assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn text_is_read_from_left_to_right_or_refused_with_its_cause() {
        let texts =
            ["a|b&c", "a&b|c", " !!a & !(b|é) ", "", "a&", "a b", "(a", "a)", "a*2", "[a|b]"];
        let read = texts.map(|text| match text.parse::<Selector>() {
            Ok(selector) => selector.to_string(),
            Err(error) => error.to_string(),
        });
        insta::assert_snapshot!(read.join("\n"), @r"
        (a|b)&c
        (a&b)|c
        !!a&!(b|é)
        expected a label at the end
        expected a label at the end
        expected '&' or '|' before 'b'
        expected ')' at the end
        expected '&' or '|' before ')'
        expected '&' or '|' before '*'
        expected a label before '['
        ");
    }
}
