use wasm_apiserver_sdk::prelude::*;

/// A thing with a size.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Widget {
    spec: Spec,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// How big it is. It can only grow.
    size: u32,
}

#[hooks]
impl Resource for Widget {
    const KIND: &str = "Widget";
    const PLURAL: &str = "widgets";
    const VERSION: &str = "v1";
    const COLUMNS: &[Column] = &[Column::integer("Size").at(".spec.size"), Column::AGE];

    fn validate(&self, old: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        if old.is_some_and(|old| self.spec.size < old.spec.size) {
            errors.invalid("spec.size", self.spec.size, "may not shrink");
        }
        if self.spec.size == 0 {
            request.warn("this widget is empty");
        }
        Ok(())
    }
}

export!(|_: NoConfig| plugin!().serve(Api::<Widget>::new("PLUGIN-NAME.example.com")));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_widget_may_not_shrink() {
        let [new, old] = [1, 2].map(|size| Widget { spec: Spec { size } });
        let mut errors = Errors::default();
        new.validate(Some(&old), &Request::default(), &mut errors).unwrap();
        assert_eq!(errors.fields(), ["spec.size"]);
    }
}
