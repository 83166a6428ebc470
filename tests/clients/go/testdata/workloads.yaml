# One valid object of each kind. The differential test varies them.
- apiVersion: v1
  kind: Pod
  spec: &pod
    containers:
      - name: web
        image: nginx:1.29
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        env: [{name: A, value: b}]
        resources: {limits: {cpu: 500m}}
        readinessProbe: {httpGet: {port: 80}}
        volumeMounts: [{name: data, mountPath: /data}]
    volumes: [{name: data, emptyDir: {}}]
- apiVersion: v1
  kind: PodTemplate
  template: &template {metadata: {labels: {app: web}}, spec: *pod}
- {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}
- {apiVersion: v1, kind: Node, spec: {podCIDR: 10.1.0.0/24}, status: {capacity: {cpu: "2"}}}
- {apiVersion: v1, kind: Service, spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {app: web}}}
- {apiVersion: v1, kind: Service, spec: {ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: v1, kind: PersistentVolume, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {memory: 1Gi}}]}}
- apiVersion: apps/v1
  kind: Deployment
  spec: &controlled {selector: {matchLabels: {app: web}}, template: *template}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: {matchExpressions: [{key: app, operator: In, values: [web, b]}]}, template: *template}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: *controlled}
- apiVersion: apps/v1
  kind: StatefulSet
  spec: {<<: *controlled, volumeClaimTemplates: [{metadata: {name: disk}, spec: *claim}]}
- {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: b}}
- apiVersion: batch/v1
  kind: Job
  spec: &job {template: {spec: {<<: *pod, restartPolicy: Never}}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 * * * *", jobTemplate: {spec: *job}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec: &autoscaler {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: {<<: *autoscaler, targetCPUUtilizationPercentage: 50}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {matchLabels: {app: other}}}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec: {rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/ingress}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {ingress: [{ports: [{port: 80}]}]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: runc}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: disk.example.com, parameters: {a: b}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: disk.example.com, nodeID: a}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a, capacity: 1Gi}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: disk.example.com, nodeName: a, source: {persistentVolumeName: a}}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {selectors: [{cel: {expression: "device.driver == 'a'"}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  spec: &devices {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *devices}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: gpu.example.com, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}}
