use super::kind::{AGE, Kind};
use model::StrategyOptions;

pub fn kind() -> Kind {
    Kind {
        options: StrategyOptions {
            allow_create_on_update: true,
            allow_unconditional_update: false,
            ..StrategyOptions::BUILTIN
        },
        columns: &[("Holder", "string", ".spec.holderIdentity"), AGE],
        validate: |_, lease, errors| {
            for (key, least, rule) in
                [("leaseDurationSeconds", 1, "greater than 0"), ("leaseTransitions", 0, "greater than or equal to 0")]
            {
                if let Some(value) = lease["spec"][key].as_i64().filter(|value| *value < least) {
                    errors.invalid(format!("spec.{key}"), value, format!("must be {rule}"));
                }
            }
            Ok(())
        },
        ..Kind::namespaced("coordination.k8s.io/v1", "Lease")
    }
}
