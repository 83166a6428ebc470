# A Prometheus rule file. The chart puts in its own job and namespace.
groups:
  - name: wasm-apiserver
    rules:
      - alert: WasmApiserverDown
        expr: 'absent(up{job="wasm-apiserver"} == 1)'
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica can be scraped."}
      - alert: WasmApiserverReplicaDown
        expr: 'up{job="wasm-apiserver"} == 0'
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}
      - alert: WasmApiserverPluginNotReady
        expr: 'max by (plugin) (wasm_plugin_condition{job="wasm-apiserver",condition="Ready"}) == 0'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The plugin {{ $labels.plugin }} is not ready. `wasm-apiserver plugin list` says why."}
      - alert: WasmApiserverPluginCondition
        expr: 'max by (plugin, condition) (wasm_plugin_condition{job="wasm-apiserver",condition=~"Available|ObjectsValid|CRDsVisible"}) == 0'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The condition {{ $labels.condition }} of the plugin {{ $labels.plugin }} is false."}
      - alert: WasmApiserverPluginNotRunning
        expr: 'wasm_plugin_running{job="wasm-apiserver"} == 0 and on (plugin) wasm_plugin_condition{job="wasm-apiserver",condition="Ready"} == 1'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not run the plugin {{ $labels.plugin }}. Its log says why."}
      - alert: WasmApiserverControllerFailing
        expr: 'wasm_plugin_controller_failing_objects{job="wasm-apiserver"} > 0'
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The controller {{ $labels.plugin }}/{{ $labels.controller }} fails on some objects."}
      - alert: WasmApiserverNoLeader
        expr: 'max(leader_election_master_status{job="wasm-apiserver"}) == 0'
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica runs the controllers."}
      - alert: WasmApiserverErrors
        expr: 'sum(rate(apiserver_request_total{job="wasm-apiserver",code=~"5.."}[5m])) > 0.05 * sum(rate(apiserver_request_total{job="wasm-apiserver"}[5m]))'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "More than 5% of requests fail."}
      - alert: WasmApiserverFileNotInUse
        expr: 'wasm_apiserver_file_in_use{job="wasm-apiserver"} == 0'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "What {{ $labels.file }} now holds has been refused. The log says why."}
      - alert: WasmApiserverCertificateExpiring
        expr: 'wasm_apiserver_certificate_expiration_timestamp_seconds{job="wasm-apiserver"} - time() < 7 * 86400'
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A serving certificate expires within a week."}
      - alert: WasmApiserverStoreLarge
        expr: 'apiserver_storage_size_bytes{job="wasm-apiserver"} > 1.6e9'
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The store has passed 1.6 GB. etcd's default quota is 2 GiB."}
      - alert: WasmApiserverFewFileDescriptors
        expr: 'process_open_fds{job="wasm-apiserver"} > 0.8 * process_max_fds{job="wasm-apiserver"}'
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is running out of file descriptors."}
