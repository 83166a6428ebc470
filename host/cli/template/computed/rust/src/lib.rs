use wasm_apiserver_sdk::prelude::*;

const LABEL: &str = "PLUGIN-NAME.example.com/note";

/// A text. The server stores no notes: each is a view of a ConfigMap.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Note {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Spec {
    /// What the note says.
    text: String,
}

#[derive(Serialize, Deserialize)]
struct ConfigMap {
    metadata: Metadata,
    #[serde(default)]
    data: Spec,
}

fn config_maps() -> Objects {
    Objects::new("", "v1", "configmaps")
}

fn note(ConfigMap { metadata, data }: ConfigMap) -> Note {
    Note { metadata, spec: data }
}

/// The metadata has the ConfigMap's own resourceVersion, so a change that has come in between is not overwritten.
fn config_map(Note { mut metadata, spec }: Note) -> ConfigMap {
    metadata.labels.insert(LABEL.into(), "true".into());
    ConfigMap { metadata, data: spec }
}

#[hooks]
impl Resource for Note {
    const KIND: &str = "Note";
    const PLURAL: &str = "notes";
    const VERSION: &str = "v1";
    const COLUMNS: &[Column] = &[Column::string("Text").at(".spec.text"), Column::AGE];
}

#[hooks]
impl Backend for Note {
    fn get(request: &Request) -> Result<Option<Self>> {
        let found: Option<ConfigMap> = config_maps().get_in(&request.namespace, &request.name)?;
        Ok(found.filter(|found| found.metadata.labels.contains_key(LABEL)).map(note))
    }

    fn list(request: &Request, _: &Selection) -> Result<Vec<Self>> {
        let query = Query::all().namespace(&request.namespace).labels(LABEL);
        Ok(config_maps().list(&query)?.into_iter().map(note).collect())
    }

    fn create(self, _: &Request) -> Result<Self> {
        Ok(note(ConfigMap::deserialize(config_maps().create(config_map(self))?)?))
    }

    fn update(self, _old: Self, _: &Request) -> Result<Self> {
        Ok(note(ConfigMap::deserialize(config_maps().update(config_map(self))?)?))
    }

    fn delete(self, _: &Request) -> Result {
        Ok(config_maps().delete(self)?)
    }
}

export!(|_: NoConfig| {
    plugin!()
        .serve(Api::<Note>::new("PLUGIN-NAME.example.com").computed(Computed::default()))
        .may(&["get", "create", "update", "delete"], "", "configmaps")
});
