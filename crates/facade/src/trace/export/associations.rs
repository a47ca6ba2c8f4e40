//! `sacctmgr -P show assoc`: the tree of accounts and users.

use hashbrown::{HashMap, HashSet};
use resource_types::Dialect::Slurm;

use super::config::Config;
use super::folder::File;
use super::qos::{GROUP, UNMODELLED};
use super::setting::{Edits, Scope, Setting};
use super::tres::LimitColumns;
use super::{Unmodelled, tres};
use crate::sim::slurm::Association;
use crate::trace::Trace;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::text::header::Column;
use crate::trace::text::rows::Row;

static PARENT: Column = Column::plain("parentname parname");
static ACCOUNT: Column = Column::plain("account");
static USER: Column = Column::plain("user");
static PARTITION: Column = Column::plain("partition");
static SHARES: Column = Column::plain("share shares fairshare");
static JOBS: Column = Column::plain("maxjobs");
static OWN: LimitColumns = LimitColumns { jobs: &JOBS, lists: &[] };

const ROOT: &str = "root";
const MOST_LEVELS: usize = 100;

/// Each comes after its parent, and the first is the root.
pub(super) fn read(file: &mut File<'_>, config: &Config) -> Result<Vec<Association>, ReadError> {
    let mut others = vec![&PARTITION, &JOBS];
    others.extend(GROUP.columns());
    others.extend(UNMODELLED.map(|(column, _)| column));
    let settings = file.settings;
    let rows = file.table(&[&ACCOUNT, &USER, &PARENT, &SHARES], &others, |row, unmodelled| {
        association(row, settings, config, unmodelled)
    })?;
    let (mut tree, mut seen) = (vec![account(ROOT, None)], HashSet::new());
    let mut children = HashMap::<String, Vec<_>>::new();
    for (line, (parent, own)) in rows {
        if !seen.insert((own.account.clone(), own.user.clone(), own.partition.clone())) {
            let user =
                own.user.map(|user| format!("user {} of ", quote(&user))).unwrap_or_default();
            let cause = format!(
                "{user}account {} is listed twice; export one cluster's associations",
                quote(&own.account)
            );
            return Err(ReadError::Malformed { line, cause });
        } else if own.user.is_none() && own.account == ROOT {
            tree[0] = own;
        } else {
            children.entry(parent).or_default().push((line, own));
        }
    }
    let mut level = 0..1;
    for _ in 0..MOST_LEVELS {
        for parent in level.clone() {
            if tree[parent].user.is_none() {
                let below = children.remove(&tree[parent].account).unwrap_or_default();
                tree.extend(
                    below.into_iter().map(|(_, own)| Association { parent: Some(parent), ..own }),
                );
            }
        }
        level = level.end..tree.len();
    }
    match children.iter().map(|(parent, below)| (below[0].0, parent)).min() {
        Some((line, parent)) => {
            let cause = format!(
                "account {} is not listed, or does not lead to root within {MOST_LEVELS} levels",
                quote(parent)
            );
            Err(ReadError::Malformed { line, cause })
        }
        None => Ok(tree),
    }
}

/// Adds, with one share, the accounts and users that only the log knows: those that have been deleted since.
pub(super) fn with_users_of(
    tree: Option<Vec<Association>>,
    trace: &Trace,
    shares_count: bool,
    notes: &mut Vec<String>,
) -> Vec<Association> {
    let is_listed = tree.is_some();
    let mut tree = tree.unwrap_or_else(|| vec![account(ROOT, None)]);
    let key = |own: &Association| (own.account.clone(), own.user.clone(), own.partition.clone());
    let mut ids: HashMap<_, _> = tree.iter().map(key).zip(0..).collect();
    let mut added = Vec::new();
    for labels in trace.labels.values().iter().skip(1) {
        let user =
            Association { user: Some(labels.user.clone()), ..account(&labels.account, None) };
        let in_partition = (user.account.clone(), user.user.clone(), labels.partition.clone());
        if ids.contains_key(&key(&user)) || ids.contains_key(&in_partition) {
            continue;
        }
        let mut add = |own: Association| {
            *ids.entry(key(&own)).or_insert_with(|| {
                tree.push(own);
                tree.len() - 1
            })
        };
        let parent = add(account(&labels.account, Some(0)));
        add(Association { parent: Some(parent), ..user });
        added.push(labels);
    }
    if let Some(first) = added.first().filter(|_| is_listed || shares_count) {
        let (user, account) = (quote(&first.user), quote(&first.account));
        notes.push(format!(
            "associations.txt lacks {} of the log's users, such as {user} of account {account}; each has one share and no limit of its own",
            added.len()
        ));
    }
    tree
}

fn account(name: &str, parent: Option<usize>) -> Association {
    Association { parent, account: name.to_owned(), shares: Some(1), ..Association::default() }
}

/// With the name of the account above it.
fn association(
    row: &Row<'_>,
    settings: &[Setting],
    config: &Config,
    unmodelled: &mut Unmodelled,
) -> Result<(String, Association), BadRow> {
    let text = |column| row.get(column).map(|cell| cell.text.to_owned());
    let name = text(&ACCOUNT).ok_or_else(|| row.missing(&ACCOUNT))?;
    let mut own = Association {
        user: text(&USER),
        partition: text(&PARTITION).unwrap_or_default(),
        ..account(&name, None)
    };
    let edits = match &own.user {
        Some(user) => Edits::new(settings, Scope::User, user),
        None => Edits::new(settings, Scope::Account, &name),
    };
    if let Some(shares) = edits.get(SHARES.name()).map(Setting::cell).or(row.get(&SHARES)) {
        own.shares =
            (!shares.is_any_of("parent")).then(|| shares.count(Slurm, u32::MAX)).transpose()?;
    }
    if config.enforces_limits {
        tres::note_filled(row, &UNMODELLED, unmodelled);
        own.group = GROUP.read(row, &edits, unmodelled)?;
        // An account's `MaxJobs` is the default for its users, whose rows show it.
        if own.user.is_some() {
            own.own = OWN.read(row, &edits, unmodelled)?;
        }
    }
    let parent = if own.user.is_some() { name } else { text(&PARENT).unwrap_or(ROOT.to_owned()) };
    Ok((parent, own))
}
