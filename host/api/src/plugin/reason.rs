//! The reasons of a Plugin's conditions. `docs/reference/conditions.md` is generated from the comments here.

macro_rules! reasons {
    ($($condition:ident { $($(#[doc = $meaning:literal])+ $name:ident = $text:literal,)+ })+) => {
        $($($(#[doc = $meaning])+ pub const $name: &str = $text;)+)+

        /// For each condition, its reasons and what they mean.
        pub const ALL: &[(super::ConditionType, &[(&str, &str)])] =
            &[$((super::ConditionType::$condition, &[$(($text, concat!($($meaning),+))),+])),+];
    };
}

reasons! {
    Ready {
        /// True. The present spec is being served.
        SERVING = "Serving",
        /// A new plugin is being downloaded, compiled and checked. A large one takes minutes.
        PENDING = "Pending",
        /// The component cannot be downloaded or compiled, has another digest, or refuses its config. The message names
        /// the cause.
        LOAD_FAILED = "LoadFailed",
        /// No signer in `--plugin-trust` has signed it. Sign it, and install it again.
        NOT_TRUSTED = "NotTrusted",
        /// A CRD, another plugin or the cluster has one of its names. Install it with `--adopt` to take over a CRD, or
        /// choose another group.
        CONFLICT = "Conflict",
        /// It asks for more than `spec.grants` gives. Add the grants, or install it with `--grant`.
        GRANTS_MISSING = "GrantsMissing",
        /// The server's account may not read the cluster's objects that it needs. Add them to the chart's `readable`.
        CANNOT_READ = "CannotRead",
        /// Stored objects fail the upgrade check. Change them or the plugin.
        STORED_DATA_AT_RISK = "StoredDataAtRisk",
        /// It was accepted, but the elected replica cannot load it now. The message names the cause.
        NOT_RUNNING = "NotRunning",
        /// The server runs with `--disable-plugins`. Restart it without that flag.
        PLUGINS_DISABLED = "PluginsDisabled",
        /// Its objects are being handed back to CRDs. Let `plugin remove --to-crds` finish, or run it again.
        HELD = "Held",
        /// It is being removed, and its finalizers cannot be taken off their objects. The message names the cause.
        OBJECTS_NOT_RELEASED = "ObjectsNotReleased",
    }
    Available {
        /// True. The cluster's users can reach the plugin.
        REGISTERED = "Registered",
        /// The server is registering it with the cluster, which takes a moment.
        REGISTERING = "Registering",
        /// It cannot be registered, or kube-apiserver cannot reach the server. The message names the cause.
        NOT_REACHABLE = "NotReachable",
    }
    ObjectsValid {
        /// True. The plugin can read every stored object.
        CHECK_PASSED = "CheckPassed",
        /// The plugin was installed with `--force`, and the objects in `status.dataProblems` fail its check. Repair or
        /// delete them.
        UPGRADE_WAS_FORCED = "UpgradeWasForced",
    }
    CrdsVisible {
        /// True. The plugin no longer hides any CRD.
        NONE_HIDDEN = "NoneHidden",
        /// A CRD has been made in one of the plugin's group versions, where it gets no requests. Move it to another
        /// group or version.
        CRD_HIDDEN = "CRDHidden",
        /// The CRD of one of the plugin's own resources is marked as served, and has old objects. The plugin cannot be
        /// removed until you run `plugin install --adopt` again, or finish a hand-back.
        STALE_CRD = "StaleCRD",
    }
}
