//! The flags that turn admission steps on and off.

use clap::Args;

use crate::SetupError;

#[derive(Debug, Clone, Default, Args)]
pub struct AdmissionOptions {
    /// Admission steps that must run. All do by default: NamespaceLifecycle, MutatingAdmissionWebhook, ValidatingAdmissionPolicy, ValidatingAdmissionWebhook, ResourceQuota (when aggregated) and the installed plugins
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub enable_admission_plugins: Vec<String>,
    /// Admission steps to leave out: the above, a plugin's name, or a step of one, such as the workloads plugin's ServiceAccount
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub disable_admission_plugins: Vec<String>,
}

/// The flags may spell the plugin `my-policy` as `MyPolicy`.
fn is_named(name: &str, flag: &str) -> bool {
    name.replace('-', "").eq_ignore_ascii_case(&flag.trim().replace('-', ""))
}

impl AdmissionOptions {
    pub fn is_enabled(&self, step: &str) -> bool {
        !self.disable_admission_plugins.iter().any(|disabled| is_named(step, disabled))
    }

    /// Refuses a step that is both enabled and disabled.
    pub fn check(&self) -> Result<(), SetupError> {
        match self.enable_admission_plugins.iter().find(|name| !self.is_enabled(name)) {
            Some(name) => Err(SetupError(format!(
                "{name:?} is in both --enable-admission-plugins and --disable-admission-plugins"
            ))),
            None => Ok(()),
        }
    }

    /// Refuses to enable a step that is not among `known`, and warns about disabling one.
    pub fn check_names(&self, known: &[&str]) -> Result<(), SetupError> {
        let is_unknown = |flag: &&String| !known.iter().any(|name| is_named(name, flag));
        for flag in self.disable_admission_plugins.iter().filter(is_unknown) {
            tracing::warn!(name = flag, "--disable-admission-plugins names nothing that is built in or installed");
        }
        match self.enable_admission_plugins.iter().find(is_unknown) {
            Some(flag) => Err(SetupError(format!(
                "--enable-admission-plugins: {flag:?} is neither built in nor an installed plugin"
            ))),
            None => Ok(()),
        }
    }
}
