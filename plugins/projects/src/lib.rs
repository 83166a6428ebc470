//! A Project is a namespace as one user sees it. Nothing is stored: each user lists the namespaces that they may get.

use wasm_apiserver_sdk::prelude::*;

const RBAC: &str = "rbac.authorization.k8s.io";
const DISPLAY_NAME: &str = "projects.example.com/display-name";

/// A namespace that you may get. Creating one makes the namespace, and makes you its admin.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Project {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// A name for people.
    #[schemars(length(max = 200))]
    display_name: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Status {
    /// Active or Terminating.
    phase: Option<String>,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

impl From<Namespace> for Project {
    fn from(Namespace { mut metadata, status }: Namespace) -> Self {
        let display_name = metadata.annotations.remove(DISPLAY_NAME);
        Self { metadata, spec: Spec { display_name }, status }
    }
}

fn namespaces() -> Objects {
    Objects::new("", "v1", "namespaces")
}

/// A RoleBinding in a namespace gives rights over the Namespace itself.
fn on_namespace(verb: &str, name: &str) -> Action {
    Action::new(verb, "", "namespaces").namespace(name).name(name)
}

#[hooks]
impl Resource for Project {
    const KIND: &str = "Project";
    const PLURAL: &str = "projects";
    const VERSION: &str = "v1";
    const NAMESPACED: bool = false;
    const COLUMNS: &[Column] = &[
        Column::string("Display Name").at(".spec.displayName"),
        Column::string("Status").at(".status.phase"),
        Column::AGE,
    ];

    fn validate(&self, _: Option<&Self>, _: &Request, errors: &mut Errors) -> Result {
        let name = &self.metadata.name;
        if name.len() > 63 || name.contains('.') {
            errors.invalid("metadata.name", name, "must have at most 63 characters, and no dot");
        }
        if name.starts_with("kube-") {
            errors.forbidden("metadata.name", "names that begin with kube- are Kubernetes' own");
        }
        Ok(())
    }
}

#[hooks]
impl Backend for Project {
    fn get(request: &Request) -> Result<Option<Self>> {
        if !request.can(on_namespace("get", &request.name))? {
            return Ok(None);
        }
        Ok(namespaces().get::<Namespace>("", &request.name)?.map(Self::from))
    }

    fn list(request: &Request, selection: &Selection) -> Result<Vec<Self>> {
        let mut query = Query::all().labels(&selection.labels.to_string());
        if let Some(name) = selection.fields.get("metadata.name") {
            query = query.field("metadata.name", name);
        }
        let all: Vec<Namespace> = namespaces().list(&query)?;
        if request.can(Action::new("get", "", "namespaces"))? {
            return Ok(all.into_iter().map(Self::from).collect());
        }
        let answers = request.can_each(all.iter().map(|own| on_namespace("get", &own.metadata.name)))?;
        Ok(all.into_iter().zip(answers).filter(|(_, is_visible)| *is_visible).map(|(own, _)| own.into()).collect())
    }

    /// A namespace's labels choose its policies, so the user's own labels and annotations are not passed on.
    fn create(self, request: &Request) -> Result<Self> {
        let name = &self.metadata.name;
        let annotations = self.spec.display_name.map(|text| json!({ DISPLAY_NAME: text }));
        let made = namespaces().create(json!({ "metadata": { "name": name, "annotations": annotations } }))?;
        // In a dry run there is no namespace to bind in.
        if !request.dry_run {
            let binding = json!({
                "metadata": { "namespace": name, "name": "project-admin" },
                "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "admin" },
                "subjects": [{ "apiGroup": RBAC, "kind": "User", "name": request.user }],
            });
            if let Err(error) = Objects::new(RBAC, "v1", "rolebindings").create(binding) {
                // Otherwise the name would be taken by a namespace that its maker cannot see.
                namespaces().delete_in("", name)?;
                return Err(error.into());
            }
        }
        Ok(Namespace::deserialize(made)?.into())
    }

    fn update(self, old: Self, request: &Request) -> Result<Self> {
        let Metadata { name, labels, resource_version, .. } = &self.metadata;
        if *labels != old.metadata.labels {
            return Err(Error::forbidden("a project has its namespace's labels: change them there"));
        }
        if self.spec.display_name == old.spec.display_name {
            return Ok(old);
        }
        if !request.can(on_namespace("patch", name))? {
            return Err(Error::forbidden("only someone who may patch its namespace may rename a project"));
        }
        let annotations = json!({ DISPLAY_NAME: self.spec.display_name });
        let patch = json!({ "metadata": { "resourceVersion": resource_version, "annotations": annotations } });
        Ok(Namespace::deserialize(namespaces().patch_in("", name, patch)?)?.into())
    }

    fn delete(self, request: &Request) -> Result {
        if !request.can(on_namespace("delete", &self.metadata.name))? {
            return Err(Error::forbidden("only someone who may delete its namespace may delete a project"));
        }
        Ok(namespaces().delete(self)?)
    }
}

export!(|_: NoConfig| {
    let verbs = Computed::default().verbs(&["get", "list", "watch", "create", "update", "patch", "delete"]);
    plugin!()
        .serve(Api::<Project>::new("projects.example.com").computed(verbs))
        .may(&["get", "create", "patch", "delete"], "", "namespaces")
        .may(&["create"], RBAC, "rolebindings")
        .may_on(&["admin"], &["bind"], RBAC, "clusterroles")
});
