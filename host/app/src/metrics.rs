//! Metrics about the process, its store and its files. Those that kube-apiserver also has keep its names.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use access::ServiceAccounts;
use model::Storage;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use rustix::time::{ClockId, clock_gettime};
use transport::Certificates;

/// The size is asked for ahead of a scrape, which must be answered while the store is away.
const SIZE_INTERVAL: Duration = Duration::from_secs(30);

pub struct ServerMetrics {
    pub started: SystemTime,
    pub certificates: Arc<Certificates>,
    pub service_accounts: Arc<ServiceAccounts>,
    pub is_leading: Arc<AtomicBool>,
    pub store_bytes: AtomicU64,
}

/// One series for each name. A file's name may hold anything, and a label may not.
fn by_label(
    label: &'static str,
    values: impl IntoIterator<Item = (String, i64)>,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.replace(|c: char| c.is_control() || "\"\\".contains(c), "_"))]).set(value);
    }
    family
}

impl ServerMetrics {
    pub async fn follow_store(self: Arc<Self>, storage: Arc<Storage>) {
        loop {
            if let Ok(bytes) = storage.store.size_in_bytes().await {
                self.store_bytes.store(bytes.unsigned_abs(), Ordering::Relaxed);
            }
            tokio::time::sleep(SIZE_INTERVAL).await;
        }
    }

    /// In the text format, without its last line.
    pub fn encode(&self) -> String {
        let mut registry = Registry::default();
        let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        registry.register(
            "process_cpu_seconds",
            "CPU time that the server has used",
            ConstCounter::new(cpu.as_secs_f64()),
        );
        let started = self.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let pages = std::fs::read_to_string("/proc/self/statm")
            .ok()
            .and_then(|line| line.split(' ').nth(1)?.parse::<u64>().ok());
        let gauges = [
            ("process_start_time_seconds", "When the server started", Some(started.as_secs())),
            (
                "process_resident_memory_bytes",
                "The server's resident memory",
                pages.map(|pages| pages * rustix::param::page_size() as u64),
            ),
            (
                "process_open_fds",
                "Open files and sockets",
                std::fs::read_dir("/proc/self/fd").ok().map(|all| all.count() as u64),
            ),
            (
                "process_max_fds",
                "The limit on open files and sockets",
                rustix::process::getrlimit(rustix::process::Resource::Nofile).current,
            ),
            (
                "apiserver_storage_size_bytes",
                "The size of the database. On etcd, that includes what others keep there",
                Some(self.store_bytes.load(Ordering::Relaxed)),
            ),
            (
                "leader_election_master_status",
                "1 if this replica runs the controllers",
                Some(self.is_leading.load(Ordering::Relaxed).into()),
            ),
            (
                "wasm_apiserver_key_rotation_in_progress",
                "1 from `rotate-keys start` until `rotate-keys finish`",
                Some(self.service_accounts.keys.is_rotating().into()),
            ),
        ];
        for (name, help, value) in gauges {
            value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value as i64)));
        }
        let expirations = by_label("certificate", self.certificates.expirations());
        registry.register(
            "wasm_apiserver_certificate_expiration_timestamp_seconds",
            "When a serving certificate expires",
            expirations,
        );
        let files =
            by_label("file", config::files::in_use().into_iter().map(|(name, is_in_use)| (name, is_in_use.into())));
        registry.register("wasm_apiserver_file_in_use", "0 if a certificate, a configuration or a file in `--plugin-dir` is not in use as it now stands. The log says why", files);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
        text
    }
}
