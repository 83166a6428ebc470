use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::backend::BackendHooks;
use crate::{Backend, Computed, Error, Errors, Request, Resource, Result, Selectable, edit, read, schema};

/// A kind in all its versions. `Hub` is the version that the others convert to and from, and is stored unless
/// [`Self::stored_in`] names another.
pub struct Api<Hub> {
    group: String,
    versions: Vec<Version<Hub>>,
    stored: &'static str,
    plural: Cow<'static, str>,
    backend: Option<BackendHooks>,
}

struct Version<Hub> {
    hooks: &'static dyn Hooks,
    read: fn(&str) -> Result<Hub>,
    write: fn(Hub) -> Result<String>,
    /// The version whose rules hold for this one too.
    hooks_from: Option<&'static str>,
}

impl<Hub: Resource> Api<Hub> {
    /// Serves `Hub` in this group.
    pub fn new(group: &str) -> Self {
        Self {
            group: group.into(),
            versions: Vec::new(),
            stored: Hub::VERSION,
            plural: Hub::PLURAL.into(),
            backend: None,
        }
        .version::<Hub>()
    }

    /// Stores nothing: the objects come from the hub's [`Backend`].
    pub fn computed(self, settings: Computed) -> Self
    where
        Hub: Backend,
    {
        Self { backend: Some(settings.of::<Hub>()), ..self }
    }

    /// Serves it under another plural name. Computed resources may share a kind, as the metrics of one API do.
    pub fn named(self, plural: &str) -> Self {
        Self { plural: plural.to_owned().into(), ..self }
    }

    /// Serves another version. It converts through `From` or `TryFrom` in both directions, and a write through it must
    /// pass the hub's schema and hooks as well as its own, unless it turns off [`Resource::HUB_RULES`].
    pub fn spoke<V>(self) -> Self
    where
        V: Resource + TryFrom<Hub, Error: Into<Error>> + TryInto<Hub, Error: Into<Error>>,
    {
        self.with::<V>(Some(if V::HUB_RULES { Hub::VERSION } else { V::VERSION }))
    }

    /// Stores objects in a version that has been added, and not in the hub.
    pub fn stored_in<V: Resource>(self) -> Self {
        Self { stored: V::VERSION, ..self }
    }

    /// Serves another version that has only its own hooks, and converts through `From`. Prefer [`Self::spoke`].
    pub fn version<V: Resource + From<Hub> + Into<Hub>>(self) -> Self {
        self.with::<V>(None)
    }

    /// [`Self::version`] and [`Self::stored_in`] together.
    pub fn stored_as<V: Resource + From<Hub> + Into<Hub>>(self) -> Self {
        self.version::<V>().stored_in::<V>()
    }

    fn with<V>(mut self, hooks_from: Option<&'static str>) -> Self
    where
        V: Resource + TryFrom<Hub, Error: Into<Error>> + TryInto<Hub, Error: Into<Error>>,
    {
        self.versions.push(Version {
            hooks: &Typed::<V>(PhantomData),
            read: |text| read::object::<V>(text)?.try_into().map_err(Into::into),
            write: |hub| Ok(serde_json::to_string(&V::try_from(hub).map_err(Into::into)?)?),
            hooks_from,
        });
        self
    }
}

/// What an object says that it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outline<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    #[serde(borrow)]
    metadata: &'a RawValue,
}

/// An [`Api`], on JSON.
pub(crate) trait Kind {
    fn manifest(&self) -> Value;
    fn hooks(&self, group: &str, version: &str, kind: &str) -> Option<&'static dyn Hooks>;
    fn convert(&self, object: &str, outline: &Outline<'_>, api_version: &str) -> Result<String>;
    fn backend(&self, group: &str, plural: &str) -> Option<&BackendHooks>;
}

impl<Hub: Resource> Kind for Api<Hub> {
    fn manifest(&self) -> Value {
        // A backend's hooks take the hub.
        let stored = if self.backend.is_some() { Hub::VERSION } else { self.stored };
        let describe = |version: &Version<Hub>| {
            let mut described = version.hooks.manifest(stored, self.versions.len() > 1);
            described["hooksFrom"] = version.hooks_from.into();
            described
        };
        let mut resource = json!({
            "group": self.group, "scope": if Hub::NAMESPACED { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": Hub::KIND, "plural": self.plural, "singular": Hub::SINGULAR,
                "shortNames": Hub::SHORT_NAMES, "categories": Hub::CATEGORIES,
            },
            "versions": self.versions.iter().map(describe).collect::<Value>(),
        });
        if let Some(backend) = &self.backend {
            resource["computed"] = backend.manifest();
        }
        resource
    }

    fn backend(&self, group: &str, plural: &str) -> Option<&BackendHooks> {
        self.backend.as_ref().filter(|_| group == self.group && plural == self.plural)
    }

    fn hooks(&self, group: &str, version: &str, kind: &str) -> Option<&'static dyn Hooks> {
        self.versions
            .iter()
            .map(|own| own.hooks)
            .find(|hooks| group == self.group && kind == Hub::KIND && hooks.version() == version)
    }

    fn convert(&self, object: &str, outline: &Outline<'_>, api_version: &str) -> Result<String> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Converted<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: &'a RawValue,
            #[serde(flatten)]
            body: BTreeMap<String, &'a RawValue>,
        }
        let find = |wanted: &str| {
            let found = self.versions.iter().find(|own| wanted.rsplit('/').next() == Some(own.hooks.version()));
            found.ok_or_else(|| Error::Broken(format!("{} has no version {wanted}", Hub::KIND)))
        };
        // A `None` is written as null, which the host drops wherever the schema has no null.
        let written = (find(api_version)?.write)((find(outline.api_version)?.read)(object)?)?;
        let Ok(mut body) = serde_json::from_str::<BTreeMap<String, &RawValue>>(&written) else {
            return Err(Error::Broken(format!("{} is not a struct", Hub::KIND)));
        };
        let relabelled = body.get("metadata").map(|metadata| relabel(outline.metadata, metadata)).transpose()?;
        body.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        Ok(serde_json::to_string(&Converted {
            api_version,
            kind: outline.kind,
            metadata: relabelled.as_deref().unwrap_or(outline.metadata),
            body,
        })?)
    }
}

/// A conversion may change labels and annotations, if the metadata came through it and was not made up on the way.
fn relabel(original: &RawValue, converted: &RawValue) -> Result<Box<RawValue>> {
    let converted: Value = serde_json::from_str(converted.get())?;
    let mut metadata: Value = serde_json::from_str(original.get())?;
    let came_through = ["name", "uid"].iter().any(|key| metadata[key].is_string() && converted[key] == metadata[key]);
    for key in ["labels", "annotations"].into_iter().filter(|key| came_through && converted[key].is_object()) {
        metadata[key] = converted[key].clone();
    }
    Ok(serde_json::value::to_raw_value(&metadata)?)
}

/// # Panics
/// If something is declared, and the hook that serves it is not written. That happens in `plugin build`.
fn require_hooks<R: Resource>() {
    let needs = [
        ("SUBRESOURCES", "subresource", !R::SUBRESOURCES.is_empty()),
        ("a column with no path", "cell", R::COLUMNS.iter().any(|column| column.json_path.is_empty())),
        (
            "a computed selectable field",
            "field",
            R::SELECTABLE.iter().any(|field| matches!(field, Selectable::Computed(_))),
        ),
    ];
    for (declared, hook, _) in needs.into_iter().filter(|(.., is_declared)| *is_declared) {
        assert!(
            R::ADD_THE_HOOKS_ATTRIBUTE.contains(&hook),
            "{} {} has {declared}, and no `fn {hook}`",
            R::KIND,
            R::VERSION
        );
    }
}

/// A [`Resource`], on JSON.
pub(crate) trait Hooks {
    fn version(&self) -> &'static str;
    fn manifest(&self, stored: &str, is_converted: bool) -> Value;
    fn defaults(&self, object: &str) -> Result<Option<String>>;
    fn prepare(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>>;
    fn validate(&self, request: &Request, object: &str, old: Option<&str>) -> Result;
    fn validate_delete(&self, request: &Request, object: &str) -> Result;
    fn subresource(
        &self,
        request: &Request,
        object: &str,
        body: Option<&str>,
    ) -> Result<(Option<Value>, Option<String>)>;
    fn cells(&self, object: &str) -> Result<String>;
    fn fields(&self, object: &str) -> Result<Vec<(String, String)>>;
}

struct Typed<R>(PhantomData<fn() -> R>);

pub(crate) fn computed_fields<R: Resource>(object: &R) -> Vec<(String, String)> {
    let names = R::SELECTABLE
        .iter()
        .filter_map(|field| if let Selectable::Computed(name) = field { Some(*name) } else { None });
    names.flat_map(|name| object.field(name).into_iter().map(move |value| (name.to_owned(), value))).collect()
}

impl<R: Resource> Hooks for Typed<R> {
    fn version(&self) -> &'static str {
        R::VERSION
    }

    fn manifest(&self, stored: &str, is_converted: bool) -> Value {
        require_hooks::<R>();
        let hooks = R::ADD_THE_HOOKS_ATTRIBUTE
            .iter()
            .filter(|name| ["defaults", "prepare", "validate", "validate_delete"].contains(name));
        json!({
            "name": R::VERSION, "served": R::SERVED, "storage": R::VERSION == stored,
            "deprecated": R::DEPRECATED.is_some(), "deprecationWarning": R::DEPRECATED,
            "schema": { "openAPIV3Schema": schema::of_resource::<R>() },
            "subresources": {
                "status": R::STATUS_SUBRESOURCE.then(|| json!({})), "custom": R::SUBRESOURCES,
                "scale": R::SCALE.map(|(spec, status)| {
                    json!({ "specReplicasPath": spec, "statusReplicasPath": status, "labelSelectorPath": R::SCALE_SELECTOR })
                }),
            },
            "additionalPrinterColumns": R::COLUMNS, "selectableFields": R::SELECTABLE,
            "checksType": is_converted || !R::ADD_THE_HOOKS_ATTRIBUTE.is_empty() || schema::is_loose::<R>(),
            "hooks": hooks.map(|name| name.replace('_', "-")).collect::<Value>(),
        })
    }

    fn defaults(&self, object: &str) -> Result<Option<String>> {
        let fill = |object: &mut R| {
            object.defaults();
            Ok(())
        };
        Ok(edit::change(object, fill)?.1)
    }

    fn prepare(&self, request: &Request, object: &str, old: Option<&str>) -> Result<Option<String>> {
        let old = read::optional(old)?;
        Ok(edit::change(object, |object: &mut R| object.prepare(old.as_ref(), request))?.1)
    }

    fn validate(&self, request: &Request, object: &str, old: Option<&str>) -> Result {
        let mut errors = Errors::default();
        read::object::<R>(object)?.validate(read::optional(old)?.as_ref(), request, &mut errors)?;
        errors.into_result()
    }

    fn validate_delete(&self, request: &Request, object: &str) -> Result {
        read::object::<R>(object)?.validate_delete(request)
    }

    fn subresource(
        &self,
        request: &Request,
        object: &str,
        body: Option<&str>,
    ) -> Result<(Option<Value>, Option<String>)> {
        edit::change(object, |object: &mut R| object.subresource(request, read::optional(body)?))
    }

    fn cells(&self, object: &str) -> Result<String> {
        let object: R = read::object(object)?;
        let cells = R::COLUMNS
            .iter()
            .filter(|column| column.json_path.is_empty())
            .map(|column| (column.name.to_owned(), object.cell(column.name)));
        Ok(Value::Object(cells.collect()).to_string())
    }

    fn fields(&self, object: &str) -> Result<Vec<(String, String)>> {
        Ok(computed_fields(&read::object::<R>(object)?))
    }
}
