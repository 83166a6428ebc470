package main

import (
	"context"
	"net"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/registry/core/service/ipallocator"
	service "k8s.io/kubernetes/pkg/registry/core/service/storage"

	"wasm-apiserver.io/sdk/internal/contract"
)

var services = contract.Resource{Version: "v1", Plural: "services"}

// The registry fixes its IP families when it is made, which takes too long for a request. So there is one for each
// choice: whether the first is IPv6, and whether there is a second.
var servicesByFamilies = map[[2]bool]kind{}

func registerServices() {
	for _, families := range [][]core.IPFamily{
		{core.IPv6Protocol, core.IPv4Protocol}, {core.IPv6Protocol}, {core.IPv4Protocol, core.IPv6Protocol}, {core.IPv4Protocol},
	} {
		allocators := map[core.IPFamily]ipallocator.Interface{}
		for index, family := range families {
			allocators[family] = addressAllocator{index: index, family: family}
		}
		resource, status, _, err := service.NewREST(scratch, families[0], allocators, portAllocator{}, endpointsDeleter{}, nil, nil)
		own := newKind(resource, err)
		own.parts["status"], own.hasDeletionTerms, own.fields = status, true, selectable("spec.clusterIP", "spec.type")
		servicesByFamilies[[2]bool{families[0] == core.IPv6Protocol, len(families) == 2}] = *own
	}
	kinds = append(kinds, new(servicesByFamilies[[2]bool{}]))
}

func chooseServiceFamilies() {
	ranges := settings.ServiceClusterIPRanges
	*findKind("", "Service") = servicesByFamilies[[2]bool{ranges[0].Addr().Is6(), len(ranges) == 2}]
}

// allocatedValues are a Service's addresses and ports, for the index that the allocators ask.
func allocatedValues(text []byte) (values [][2]string, err error) {
	object, _, err := decode(text)
	if err != nil {
		return nil, err
	}
	spec := object.(*core.Service).Spec
	for _, text := range spec.ClusterIPs {
		if address := net.ParseIP(text); address != nil {
			values = append(values, [2]string{allocationIndex, address.String()})
		}
	}
	for _, port := range append(spec.Ports, core.ServicePort{NodePort: spec.HealthCheckNodePort}) {
		if port.NodePort != 0 {
			values = append(values, [2]string{allocationIndex, strconv.Itoa(int(port.NodePort))})
		}
	}
	return values, nil
}

// endpointsDeleter is how the registry deletes a Service's Endpoints with it.
type endpointsDeleter struct{ rest.Getter }

func (endpointsDeleter) Delete(_ context.Context, name string, _ rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	current.FollowUps = append(current.FollowUps, contract.FollowUp{Resource: findKind("", "Endpoints").source(), Name: name, Delete: options})
	return nil, true, nil
}
