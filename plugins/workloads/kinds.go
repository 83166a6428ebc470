package main

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/discovery/install"
	_ "k8s.io/kubernetes/pkg/apis/networking/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/policy/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"
	kubelet "k8s.io/kubernetes/pkg/kubelet/client"
	controllerrevision "k8s.io/kubernetes/pkg/registry/apps/controllerrevision/storage"
	daemonset "k8s.io/kubernetes/pkg/registry/apps/daemonset/storage"
	deployment "k8s.io/kubernetes/pkg/registry/apps/deployment/storage"
	replicaset "k8s.io/kubernetes/pkg/registry/apps/replicaset/storage"
	statefulset "k8s.io/kubernetes/pkg/registry/apps/statefulset/storage"
	autoscaler "k8s.io/kubernetes/pkg/registry/autoscaling/horizontalpodautoscaler/storage"
	cronjob "k8s.io/kubernetes/pkg/registry/batch/cronjob/storage"
	job "k8s.io/kubernetes/pkg/registry/batch/job/storage"
	endpoint "k8s.io/kubernetes/pkg/registry/core/endpoint/storage"
	limitrange "k8s.io/kubernetes/pkg/registry/core/limitrange/storage"
	node "k8s.io/kubernetes/pkg/registry/core/node/storage"
	volume "k8s.io/kubernetes/pkg/registry/core/persistentvolume/storage"
	volumeclaim "k8s.io/kubernetes/pkg/registry/core/persistentvolumeclaim/storage"
	pod "k8s.io/kubernetes/pkg/registry/core/pod/storage"
	podtemplate "k8s.io/kubernetes/pkg/registry/core/podtemplate/storage"
	replicationcontroller "k8s.io/kubernetes/pkg/registry/core/replicationcontroller/storage"
	endpointslice "k8s.io/kubernetes/pkg/registry/discovery/endpointslice/storage"
	ingress "k8s.io/kubernetes/pkg/registry/networking/ingress/storage"
	ingressclass "k8s.io/kubernetes/pkg/registry/networking/ingressclass/storage"
	networkpolicy "k8s.io/kubernetes/pkg/registry/networking/networkpolicy/storage"
	runtimeclass "k8s.io/kubernetes/pkg/registry/node/runtimeclass/storage"
	budget "k8s.io/kubernetes/pkg/registry/policy/poddisruptionbudget/storage"
	deviceclass "k8s.io/kubernetes/pkg/registry/resource/deviceclass/storage"
	resourceclaim "k8s.io/kubernetes/pkg/registry/resource/resourceclaim/storage"
	resourceclaimtemplate "k8s.io/kubernetes/pkg/registry/resource/resourceclaimtemplate/storage"
	resourceslice "k8s.io/kubernetes/pkg/registry/resource/resourceslice/storage"
	priorityclass "k8s.io/kubernetes/pkg/registry/scheduling/priorityclass/storage"
	csidriver "k8s.io/kubernetes/pkg/registry/storage/csidriver/storage"
	csinode "k8s.io/kubernetes/pkg/registry/storage/csinode/storage"
	csistoragecapacity "k8s.io/kubernetes/pkg/registry/storage/csistoragecapacity/storage"
	storageclass "k8s.io/kubernetes/pkg/registry/storage/storageclass/storage"
	volumeattachment "k8s.io/kubernetes/pkg/registry/storage/volumeattachment/storage"
	volumeattributesclass "k8s.io/kubernetes/pkg/registry/storage/volumeattributesclass/storage"

	"wasm-apiserver.io/sdk/internal/contract"
)

// kind is one resource, as Kubernetes' registry defines it.
type kind struct {
	schema.GroupKind
	plural string
	// The first is the storage version.
	versions []string
	store    *registry.Store
	// The store, with what the kind adds to it.
	resource rest.StandardStorage
	// The subresources that take the whole object, such as status.
	parts map[string]rest.Updater
	// Those that have a handler.
	actions []action
	fields  []contract.Field
	// Deleting it takes more than removing it.
	hasDeletionTerms bool
	isScalable       bool
}

var kinds []*kind

func newKind(resource rest.StandardStorage, err error) *kind {
	check(err)
	store := storeOf(resource)
	named, _, err := scheme.ObjectKinds(store.NewFunc())
	check(err)
	return &kind{
		GroupKind: named[0].GroupKind(), plural: store.DefaultQualifiedResource.Resource, versions: []string{"v1"},
		store: store, resource: resource, parts: map[string]rest.Updater{},
	}
}

func register(resource rest.StandardStorage, err error) *kind {
	own := newKind(resource, err)
	kinds = append(kinds, own)
	return own
}

func registerWithStatus(resource rest.StandardStorage, status rest.Updater, err error) *kind {
	own := register(resource, err)
	own.parts["status"] = status
	return own
}

// Every kind embeds its store, and no interface leads to it.
func storeOf(resource rest.StandardStorage) *registry.Store {
	return reflect.ValueOf(resource).Elem().FieldByName("Store").Interface().(*registry.Store)
}

func (k *kind) in(version string) schema.GroupVersionKind { return k.WithVersion(version) }

func (k *kind) source() contract.Resource {
	return contract.Resource{Group: k.Group, Version: k.versions[0], Plural: k.plural}
}

func findKind(group, name string) *kind {
	for _, own := range kinds {
		if own.Group == group && own.Kind == name {
			return own
		}
	}
	panic(fmt.Sprintf("the plugin does not serve %s in the group %q", name, group))
}

func selectable(paths ...string) (fields []contract.Field) {
	for _, path := range paths {
		fields = append(fields, contract.Field{JSONPath: "." + path})
	}
	return fields
}

func registerKinds() {
	registerCore()
	registerApps()
	register(endpointslice.NewREST(scratch))
	registerWithStatus(ingress.NewREST(scratch))
	register(ingressclass.NewREST(scratch))
	register(networkpolicy.NewREST(scratch))
	register(runtimeclass.NewREST(scratch))
	registerWithStatus(budget.NewREST(scratch))
	registerWithStatus(autoscaler.NewREST(scratch)).versions = []string{"v2", "v1"}
	register(priorityclass.NewREST(scratch)).hasDeletionTerms = true

	register(storageclass.NewREST(scratch))
	register(volumeattributesclass.NewREST(scratch))
	register(must(csidriver.NewStorage(scratch)).CSIDriver, nil)
	register(must(csinode.NewStorage(scratch)).CSINode, nil)
	register(must(csistoragecapacity.NewStorage(scratch)).CSIStorageCapacity, nil)
	attachments := must(volumeattachment.NewStorage(scratch))
	registerWithStatus(attachments.VolumeAttachment, attachments.Status, nil)

	register(deviceclass.NewREST(scratch))
	registerWithStatus(resourceclaim.NewREST(scratch, namespaceClient{}))
	register(resourceclaimtemplate.NewREST(scratch, namespaceClient{}))
	register(resourceslice.NewREST(scratch)).fields = selectable("spec.nodeName", "spec.driver")
}

func registerCore() {
	podStorage := must(pod.NewStorage(scratch, nil, nil, budgetClient{}))
	pods := registerWithStatus(podStorage.Pod, podStorage.Status, nil)
	pods.parts["ephemeralcontainers"], pods.parts["resize"] = podStorage.EphemeralContainers, podStorage.Resize
	pods.actions, pods.hasDeletionTerms = podActions(podStorage), true
	pods.fields = append(
		selectable("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName",
			"status.phase", "status.podIP", "status.nominatedNodeName"),
		contract.Field{JSONPath: ".spec.hostNetwork", Default: "false"},
	)

	nodes := must(node.NewStorage(scratch, kubelet.KubeletClientConfig{}, nil))
	registerWithStatus(nodes.Node, nodes.Status, nil).fields = []contract.Field{{JSONPath: ".spec.unschedulable", Default: "false"}}

	controllers := registerWithStatus(replicationcontroller.NewREST(scratch))
	controllers.isScalable, controllers.hasDeletionTerms, controllers.fields = true, true, selectable("status.replicas")

	registerServices()
	register(endpoint.NewREST(scratch))
	register(limitrange.NewREST(scratch))
	register(podtemplate.NewREST(scratch))
	registerWithStatus(volume.NewREST(scratch))
	registerWithStatus(volumeclaim.NewREST(scratch))
}

func registerApps() {
	deployments := must(deployment.NewStorage(scratch))
	registerWithStatus(deployments.Deployment, deployments.Status, nil).isScalable = true
	replicaSets := registerWithStatus(replicaset.NewREST(scratch))
	replicaSets.isScalable, replicaSets.fields = true, selectable("status.replicas")
	registerWithStatus(statefulset.NewREST(scratch)).isScalable = true
	registerWithStatus(daemonset.NewREST(scratch))
	register(controllerrevision.NewREST(scratch))

	jobs := registerWithStatus(job.NewREST(scratch))
	jobs.hasDeletionTerms = true
	jobs.fields = []contract.Field{{Name: "status.successful", JSONPath: ".status.succeeded", Default: "0"}}
	registerWithStatus(cronjob.NewREST(scratch))
}
