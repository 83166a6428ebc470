# Keeps one worker for every ten messages in the queue "orders".
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: queue_depth
          selector: {matchLabels: {queue: orders}}
        target: {type: AverageValue, averageValue: "10"}
