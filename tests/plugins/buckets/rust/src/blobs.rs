use wasm_apiserver_sdk::http;
use wasm_apiserver_sdk::prelude::*;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Blob {
    #[serde(default)]
    metadata: Metadata,
    size: u32,
}

#[hooks]
impl Resource for Blob {
    const KIND: &str = "Blob";
    const PLURAL: &str = "blobs";
    const VERSION: &str = "v1";
    const SELECTABLE: &[Selectable] = &[Selectable::At(".size")];
}

fn call(method: &str, request: &Request, rest: &str) -> http::Request {
    http::Request::new(method, format!("http://blobs.invalid/{}{rest}", request.namespace))
}

#[hooks]
impl Backend for Blob {
    fn get(request: &Request) -> Result<Option<Self>> {
        let response = call("GET", request, &format!("/{}", request.name)).send()?;
        Ok(if response.code == 404 { None } else { response.successful()?.json()? })
    }

    fn list(request: &Request, selection: &Selection) -> Result<Vec<Self>> {
        let label = &selection.labels.match_expressions[0];
        let query = format!("?label={}+{:?}&size={}", label.key, label.operator, selection.fields["size"]);
        let all: Vec<Self> = call("GET", request, &query).send()?.json()?;
        let reading = |blob: &Self| {
            Action::new("get", "", "secrets/data").namespace(&request.namespace).name(&blob.metadata.name)
        };
        let answers = request.can_each(all.iter().map(reading))?;
        Ok(all.into_iter().zip(answers).filter_map(|(blob, is_allowed)| is_allowed.then_some(blob)).collect())
    }

    fn create(self, request: &Request) -> Result<Self> {
        Ok(call("PUT", request, &format!("/{}", request.name)).json(self).send()?.successful()?.json()?)
    }

    fn update(self, old: Self, request: &Request) -> Result<Self> {
        Ok(call("PUT", request, &format!("/{}?was={}", request.name, old.size))
            .json(self)
            .send()?
            .successful()?
            .json()?)
    }

    fn delete(self, request: &Request) -> Result {
        request.warn(format!("it had {}", self.size));
        call("DELETE", request, &format!("/{}", request.name)).send()?.successful()?;
        Ok(())
    }
}

pub fn api() -> Api<Blob> {
    let settings = Computed::default().verbs(&["get", "list", "create", "patch", "delete"]);
    Api::new("blobs.example.com").computed(settings.cache_per_user(60.0).watch_interval(1.5))
}
