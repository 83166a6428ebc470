use wasm_apiserver_sdk::prelude::*;

struct RequireTeam;

#[hooks]
impl Policy for RequireTeam {
    type Object = AnyObject;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::new(&[Operation::Create], "", "configmaps")]
    }

    fn validate(&self, object: &AnyObject, _old: Option<&AnyObject>, request: &Request) -> Result {
        // Kubernetes' own controllers make ConfigMaps too.
        if object.metadata.labels.contains_key("team") || request.user.starts_with("system:") {
            return Ok(());
        }
        Err(Error::forbidden("a ConfigMap needs the label team"))
    }
}

export!(|_: NoConfig| plugin!().enforce(RequireTeam));
