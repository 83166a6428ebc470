package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"wasm-apiserver.io/sdk/internal/contract"
)

// The Service through which Pods reach the server.
const (
	kubernetesNamespace = "default"
	kubernetesName      = "kubernetes"
	// A Lease expires with no write, so it has to be looked at again.
	endpointInterval = 10 * time.Second

	leaseNamespace     = "kube-system"
	leaseSelector      = "apiserver.kubernetes.io/identity=wasm-apiserver"
	endpointAnnotation = "wasm-apiserver.io/endpoint"
)

var leases = contract.Resource{Group: "coordination.k8s.io", Version: "v1", Plural: "leases"}

type object = map[string]any

func kubernetesAddress() netip.Addr { return settings.ServiceClusterIPRanges[0].Addr().Next() }

func kubernetesService(now time.Time) (*contract.Outcome, error) {
	address := kubernetesAddress().String()
	// A cluster IP cannot change, though the range may have.
	if present, err := get[corev1.Service](services, kubernetesNamespace, kubernetesName); err == nil {
		address = present.Spec.ClusterIP
	} else if !apierrors.IsNotFound(err) {
		return nil, err
	}
	port := object{"name": "https", "protocol": "TCP", "port": 443, "targetPort": settings.Address.Port()}
	service := child("v1", "Service", kubernetesName, object{"component": "apiserver", "provider": "kubernetes"})
	service["spec"] = object{"clusterIP": address, "ports": []any{port}}
	outcome := &contract.Outcome{Children: []any{service}}
	if !settings.ReconcilesEndpoints {
		return outcome, nil
	}
	replicas, err := liveReplicas(now)
	if len(replicas) > 0 {
		outcome.RequeueAfterSeconds = endpointInterval.Seconds()
	} else {
		// A server on the embedded store has no Lease.
		replicas = []netip.AddrPort{settings.Address}
	}
	family := discoveryv1.AddressTypeIPv4
	if strings.Contains(address, ":") {
		family = discoveryv1.AddressTypeIPv6
	}
	outcome.Children = append(outcome.Children, endpointsOf(replicas, family)...)
	return outcome, err
}

func liveReplicas(now time.Time) (replicas []netip.AddrPort, err error) {
	all, err := list[coordinationv1.Lease](leases, leaseNamespace, leaseSelector)
	for _, lease := range all {
		lifetime := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		isLive := lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) <= lifetime
		if address, err := netip.ParseAddrPort(lease.Annotations[endpointAnnotation]); err == nil && isLive {
			replicas = append(replicas, address)
		}
	}
	slices.SortFunc(replicas, netip.AddrPort.Compare)
	return slices.Compact(replicas), err
}

func child(apiVersion, kind, name string, labels object) object {
	return object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"namespace": kubernetesNamespace, "name": name, "labels": labels}}
}

// endpointsOf is the Endpoints, and an EndpointSlice for each port. Replicas seldom differ in that.
func endpointsOf(replicas []netip.AddrPort, family discoveryv1.AddressType) []any {
	byPort := map[uint16][]string{}
	for _, replica := range replicas {
		if replica.Addr().Is4() == (family == discoveryv1.AddressTypeIPv4) {
			byPort[replica.Port()] = append(byPort[replica.Port()], replica.Addr().String())
		}
	}
	endpoints := child("v1", "Endpoints", kubernetesName, object{discoveryv1.LabelSkipMirror: "true"})
	children, subsets := []any{endpoints}, []any{}
	for index, port := range slices.Sorted(maps.Keys(byPort)) {
		var addresses, members []any
		for _, address := range byPort[port] {
			addresses = append(addresses, object{"ip": address})
			members = append(members, object{"addresses": []string{address}, "conditions": object{"ready": true}})
		}
		ports := []any{object{"name": "https", "protocol": "TCP", "port": port}}
		subsets = append(subsets, object{"addresses": addresses, "ports": ports})
		name := kubernetesName
		if index > 0 {
			name = fmt.Sprint(name, "-", port)
		}
		slice := child("discovery.k8s.io/v1", "EndpointSlice", name, object{discoveryv1.LabelServiceName: kubernetesName})
		slice["addressType"], slice["endpoints"], slice["ports"] = family, members, ports
		children = append(children, slice)
	}
	endpoints["subsets"] = subsets
	return children
}

// listsLoopbackReplica reports whether a write of the controller's failed only because the server listens on loopback,
// which Kubernetes allows no endpoint. The server's own are listed all the same.
func (r *request) listsLoopbackReplica(err error) bool {
	isOwn := strings.HasPrefix(r.User, "system:plugin:") && r.Namespace == kubernetesNamespace && strings.HasPrefix(r.Name, kubernetesName)
	if !isOwn || !apierrors.IsInvalid(err) || (r.Kind != "Endpoints" && r.Kind != "EndpointSlice") {
		return false
	}
	for _, cause := range err.(apierrors.APIStatus).Status().Details.Causes {
		if !strings.Contains(cause.Message, "loopback") {
			return false
		}
	}
	return true
}
