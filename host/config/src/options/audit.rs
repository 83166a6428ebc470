//! The flags of the audit log.

use std::path::PathBuf;

use clap::Args;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Audit")]
pub struct AuditOptions {
    /// Write audit events to this file, or to standard output with -
    #[arg(long, value_name = "FILE", requires = "audit_policy_file")]
    pub audit_log_path: Option<PathBuf>,
    /// Which requests to audit: an audit.k8s.io/v1 Policy
    #[arg(long, value_name = "FILE", requires = "audit_log_path")]
    pub audit_policy_file: Option<PathBuf>,
    /// Rotate the file at this size. 0 is 100, which also holds if only the flags below are given
    #[arg(long, value_name = "MEGABYTES", requires = "audit_log_path")]
    pub audit_log_maxsize: Option<u32>,
    /// Keep this many rotated files. 0 keeps all
    #[arg(long, value_name = "FILES", requires = "audit_log_path")]
    pub audit_log_maxbackup: Option<usize>,
    /// Keep rotated files for this long. 0 keeps them for ever
    #[arg(long, value_name = "DAYS", requires = "audit_log_path")]
    pub audit_log_maxage: Option<u16>,
    /// Compress rotated files with gzip
    #[arg(long, requires = "audit_log_path", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub audit_log_compress: Option<bool>,
}
