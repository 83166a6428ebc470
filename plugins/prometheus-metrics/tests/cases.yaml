- name: a selector goes into a bare metric's name as text
  config: &config
    url: http://prometheus:9090/
    metrics: {Queue_Depth: queue_depth, total: "sum(jobs{ns=$NAMESPACE,$SELECTOR})", whole: a or b}
  http:
    - url: &url http://prometheus:9090/api/v1/query
      query: {query: 'queue_depth{queue=~"a\\.b|c",zone!="x",tier!="",old=""}'}
      reply: &one
        body:
          data:
            resultType: vector
            result:
              - {metric: {__name__: queue_depth, queue: c, instance: "10.0.0.1:80"}, value: [1, "1.5"]}
  request:
    verb: list
    resource: queue_depth
    labelSelector: queue in (a.b,c),zone!=x,tier,!old
    object: &any {apiVersion: external.metrics.k8s.io/v1beta1, kind: ExternalMetricValue}
  expect:
    reply:
      kind: ExternalMetricValueList
      items: [{metricName: Queue_Depth, value: 1500m, metricLabels: {__name__: null, instance: "10.0.0.1:80"}}]

- name: a sum keeps its value although it has lost the selector's labels
  config: *config
  http:
    - url: *url
      query: {query: 'sum(jobs{ns="default",queue="a"})'}
      reply: {body: {data: {resultType: vector, result: [{metric: {}, value: [1, "12"]}]}}}
  request: {verb: list, resource: total, labelSelector: queue=a, object: *any}
  expect: {reply: {items: [{value: "12"}]}}

- name: a query with no place for the selector has its results filtered
  config: *config
  http: [{url: *url, query: {query: a or b}, reply: *one}]
  request: {verb: list, resource: whole, labelSelector: queue=other, object: *any}
  expect: {reply: {items: []}}

- name: a key that PromQL would read as syntax is refused
  config: *config
  request: {verb: list, resource: total, labelSelector: a-b/c=d, object: *any}
  expect: {error: {code: 400, message: cannot be the name of a Prometheus label}}

- name: NaN is an error, and not a zero
  config: *config
  http: [{url: *url, reply: {body: {data: {resultType: scalar, result: [1, NaN]}}}}]
  request: &plain {verb: list, resource: total, object: *any}
  expect: {error: {code: 502, message: not a number}}

- name: a page of HTML is not an empty list
  config: *config
  http: [{url: *url, reply: {body: <html>}}]
  request: *plain
  expect: {error: {code: 502, message: prometheus-metrics}}

- name: a source that is down
  config: *config
  http: [{url: *url, reply: down}]
  request: *plain
  expect: {error: {code: 503}}

- name: a source that is slow
  config: *config
  http: [{url: *url, reply: slow}]
  request: *plain
  expect: {error: {code: 504}}
