//! Splits a large API's types into modules, none of which needs one that needs it.

use std::collections::{BTreeMap, BTreeSet};

use super::naming::snake_case;
use super::types::{Shape, Types};

/// With no more lines of types than this, everything is in one file.
const ONE_FILE_LINES: usize = 300;
/// A type gets a module once it has this many lines, with those that only it uses.
const MODULE_LINES: usize = 150;
const SHARED: &str = "shared";
/// Words of Rust or Python that a type may be named after.
pub const KEYWORDS: &str = "abstract and as assert async await become box break class const continue crate def del do dyn elif else \
    enum except extern false final finally fn for from gen global if impl import in is lambda let loop macro match mod move mut \
    nonlocal not or override pass priv pub raise ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while with yield";

/// The module of each named type. The empty name stands for the plugin's main file.
pub struct Modules(Vec<String>);

impl Modules {
    /// `declarations` are the named types' source.
    pub fn of(types: &Types<'_>, declarations: &[String]) -> Self {
        let mut lines: Vec<usize> = declarations.iter().map(|source| source.lines().count()).collect();
        let mut homes = vec![String::new(); lines.len()];
        if lines.iter().sum::<usize>() <= ONE_FILE_LINES {
            return Self(homes);
        }
        let uses = |index: usize| types.named[index].shape.uses();
        let first_user = |index| (index..homes.len()).find(|user| uses(*user).any(|used| used == index));
        let owners: Vec<Option<usize>> = (0..homes.len()).map(first_user).collect();
        let mut is_head = vec![true; homes.len()];
        for (index, owner) in owners.iter().enumerate() {
            if let Some(owner) = owner.filter(|_| lines[index] < MODULE_LINES) {
                lines[owner] += lines[index];
                is_head[index] = false;
            }
        }
        // Users come first in this order, so each type's place is settled before those of the types that it uses.
        let mut wanted_by: Vec<BTreeSet<String>> = vec![BTreeSet::new(); homes.len()];
        for index in (0..homes.len()).rev() {
            let users = std::mem::take(&mut wanted_by[index]);
            homes[index] = match users.first() {
                _ if users.contains(SHARED) => SHARED.into(),
                Some(only) if !is_head[index] => {
                    if users.len() == 1 {
                        only.clone()
                    } else {
                        SHARED.into()
                    }
                }
                _ => module_name(&types.named[index].name),
            };
            for used in uses(index) {
                wanted_by[used].insert(homes[index].clone());
            }
        }
        Self(homes)
    }

    /// Each module's types, by index. The main file is always among them.
    pub fn contents(&self) -> BTreeMap<&str, Vec<usize>> {
        let mut contents = BTreeMap::from([("", Vec::new())]);
        self.0.iter().enumerate().for_each(|(index, home)| contents.entry(home).or_default().push(index));
        contents
    }

    /// The names that a module needs from each of the others.
    pub fn imports(&self, types: &Types<'_>, module: &str) -> BTreeMap<&str, String> {
        let mut names: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for used in self.shapes(types, module).flat_map(Shape::uses).filter(|used| self.0[*used] != module) {
            names.entry(&self.0[used]).or_default().insert(&types.named[used].name);
        }
        names.into_iter().map(|(home, names)| (home, names.into_iter().collect::<Vec<_>>().join(", "))).collect()
    }

    pub fn shapes<'t>(&self, types: &'t Types<'_>, module: &str) -> impl Iterator<Item = &'t Shape> {
        let own =
            types.named.iter().zip(&self.0).filter(move |(_, home)| *home == module).map(|(named, _)| &named.shape);
        own.chain(types.roots.iter().filter(move |_| module.is_empty()).map(|root| &root.shape))
    }
}

fn module_name(type_name: &str) -> String {
    let name = snake_case(type_name);
    if KEYWORDS.split_whitespace().any(|keyword| keyword == name) { name + "_" } else { name }
}
