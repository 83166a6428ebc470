//! Liens: an object annotated `liens.wasm-apiserver.io/HOLDER: REASON` cannot be deleted, and nor can its namespace,
//! until every such annotation is removed. Unlike a finalizer, a lien stops the deletion from starting.

use wasm_apiserver_sdk::prelude::*;

const PREFIX: &str = "liens.wasm-apiserver.io/";
/// Kept on every object that has a lien, so that a namespace's can be found without reading all that is in it.
const MARK: &str = "wasm-apiserver.io/has-lien";

struct Liens;

/// Who holds liens on the object, and why. None if nobody does.
fn holders(object: &AnyObject) -> Option<String> {
    let liens = object
        .metadata
        .annotations
        .iter()
        .filter_map(|(key, reason)| Some(format!("{} ({reason})", key.strip_prefix(PREFIX)?)));
    liens.reduce(|all, next| format!("{all}, {next}"))
}

#[hooks]
impl Policy for Liens {
    type Object = AnyObject;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::new(&[Operation::Create, Operation::Update, Operation::Delete], "*", "*")]
    }

    fn mutate(&self, object: &mut AnyObject, _old: Option<&AnyObject>, _: &Request) -> Result {
        match holders(object) {
            Some(_) => object.metadata.labels.insert(MARK.into(), "true".into()),
            None => object.metadata.labels.remove(MARK),
        };
        Ok(())
    }

    fn validate_delete(&self, object: &AnyObject, request: &Request) -> Result {
        if let Some(holders) = holders(object) {
            return Err(Error::forbidden(format!("it has a lien, held by {holders}")));
        }
        if !request.group.is_empty() || request.plural != "namespaces" {
            return Ok(());
        }
        for resource in Objects::namespaced()? {
            let marked = resource.list::<AnyObject>(&Query::all().namespace(&request.name).labels(MARK))?;
            if let Some((inner, holders)) =
                marked.iter().find_map(|inner| Some((&inner.metadata.name, holders(inner)?)))
            {
                return Err(Error::forbidden(format!(
                    "{} {inner:?} in it has a lien, held by {holders}",
                    resource.plural
                )));
            }
        }
        Ok(())
    }
}

export!(|_: NoConfig| plugin!().reads("*", "*").enforce(Liens));
