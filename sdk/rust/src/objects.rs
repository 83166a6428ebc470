use serde::de::DeserializeOwned;

use crate::{AnyObject, ReadError, Resource, host, read};

/// Which objects to list. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Query {
    pub(crate) namespace: String,
    pub(crate) labels: Vec<String>,
    pub(crate) fields: Vec<(String, String)>,
}

impl Query {
    /// Every object.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only those in this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Only those that a label selector matches, such as `tier=web`.
    pub fn labels(mut self, selector: &str) -> Self {
        self.labels.push(selector.into());
        self
    }

    /// Only those whose selectable field has this value. The host answers this from an index.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        self.fields.push((name.into(), value.into()));
        self
    }
}

/// A resource to read other objects from. They are read into any type that has the fields you need.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Objects {
    /// The core group is empty.
    pub group: String,
    /// Empty for the preferred version.
    pub version: String,
    /// The resource's plural name.
    pub plural: String,
}

fn typed<T: DeserializeOwned>(text: &str) -> Result<T, ReadError> {
    read::typed(text).map_err(|misfit| {
        let name = read::typed::<AnyObject>(text).unwrap_or_default().metadata.name;
        ReadError::Invalid(format!("the object {name:?} does not fit its type: {misfit}"))
    })
}

fn is_named(text: &str, (namespace, name): (&str, &str)) -> bool {
    text.contains(name)
        && read::typed(text)
            .is_ok_and(|AnyObject { metadata }| metadata.namespace == namespace && metadata.name == name)
}

impl Objects {
    /// Any resource that the plugin has a grant for.
    pub fn new(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into() }
    }

    /// The resource of `R`, in `R`'s version.
    pub fn of<R: Resource>(group: &str) -> Self {
        Self::new(group, R::VERSION, R::PLURAL)
    }

    /// The namespaced resources that the plugin may read.
    pub fn namespaced() -> Result<Vec<Self>, ReadError> {
        host::namespaced()
    }

    /// One object. `namespace` is ignored for a cluster-scoped resource.
    pub fn get<T: DeserializeOwned>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        host::get(self, namespace, name)?.as_deref().map(typed).transpose()
    }

    /// As [`Self::get`], under the name that every SDK has for this order of arguments.
    pub fn get_in<T: DeserializeOwned>(&self, namespace: &str, name: &str) -> Result<Option<T>, ReadError> {
        self.get(namespace, name)
    }

    /// The first object that matches.
    pub fn first<T: DeserializeOwned>(&self, query: &Query) -> Result<Option<T>, ReadError> {
        host::list(self, query, 1, "")?.0.first().map(|text| typed(text)).transpose()
    }

    /// Every object that matches.
    pub fn list<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, ReadError> {
        self.list_except(query, None)
    }

    /// The one that is left out, by namespace and name, need not fit the type.
    pub(crate) fn list_except<T: DeserializeOwned>(
        &self,
        query: &Query,
        left_out: Option<(&str, &str)>,
    ) -> Result<Vec<T>, ReadError> {
        let mut all = Vec::new();
        let mut after = String::new();
        loop {
            let (page, next) = host::list(self, query, 0, &after)?;
            all.extend(
                page.iter()
                    .filter(|text| !left_out.is_some_and(|own| is_named(text, own)))
                    .map(|text| typed(text))
                    .collect::<Result<Vec<T>, _>>()?,
            );
            if next.is_empty() {
                return Ok(all);
            }
            after = next;
        }
    }
}
