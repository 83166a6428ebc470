url: http://prometheus.monitoring:9090
metrics:
  queue_depth: queue_depth
  requests_per_second: sum(rate(http_requests_total{namespace=$NAMESPACE,$SELECTOR}[2m]))
