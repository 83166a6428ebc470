//! BanFlunder: refuses to create a Flunder whose name a Fischer disallows.

use wasm_apiserver_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// The API group that wardle serves. The default is wardle.k8s.io.
    group: Option<String>,
}

struct BanFlunder {
    group: String,
}

#[hooks]
impl Policy for BanFlunder {
    type Object = AnyObject;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::new(&[Operation::Create], &self.group, "flunders")]
    }

    fn validate(&self, flunder: &AnyObject, _old: Option<&AnyObject>, _: &Request) -> Result {
        let name = &flunder.metadata.name;
        let fischers = Objects::new(&self.group, "v1alpha1", "fischers");
        match fischers.first::<AnyObject>(&Query::all().field("disallowedFlunders", name))? {
            Some(fischer) => Err(Error::forbidden(format!(
                "BanFlunder: Fischer {:?} disallows the name {name:?}",
                fischer.metadata.name
            ))),
            None => Ok(()),
        }
    }
}

export!(|config: Config| {
    let group = config.group.unwrap_or("wardle.k8s.io".into());
    plugin!().reads(&group, "fischers").enforce(BanFlunder { group })
});

#[cfg(test)]
mod tests {
    use wasm_apiserver_sdk::testing::{Stored, serve};

    use super::*;

    #[test]
    fn only_a_disallowed_name_is_refused() {
        let fischer = Stored::from(json!({"metadata": {"name": "strict"}})).with_field("disallowedFlunders", "bad");
        serve(Objects::new("g", "v1alpha1", "fischers"), [fischer]);
        let judge = |name: &str| {
            let mut flunder = AnyObject::default();
            flunder.metadata.name = name.into();
            BanFlunder { group: "g".into() }.validate(&flunder, None, &Request::default())
        };
        assert_eq!(judge("good"), Ok(()));
        assert_eq!(judge("bad"), Err(Error::forbidden(r#"BanFlunder: Fischer "strict" disallows the name "bad""#)));
    }
}
