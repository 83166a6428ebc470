package main

import (
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"strconv"

	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/registry/core/service/ipallocator"
	"k8s.io/kubernetes/pkg/registry/core/service/portallocator"

	"wasm-apiserver.io/sdk/internal/host"
	"wasm-apiserver.io/sdk/workloads/ranges"
)

// A value is allocated for just as long as a stored Service has it. So nothing has to be released, and nothing can leak.
const allocationIndex = "allocated"

// One write may name only 100 guards, and a Service may have more ports than that, so values share them.
const guardCount = 90

// claim reports whether the value is free. If so, no other write can be told the same and be stored too.
func claim(value string) bool {
	if current.claimed[value] {
		return false
	}
	holders := must(host.List(services, host.Query{Fields: allocationIndex + "=" + value, Limit: 1}))
	if len(holders) > 0 {
		// Whatever comes of this write, it has not forgotten its guards. No other names this one.
		host.Guard(current.Namespace + "/" + current.Name)
		return false
	}
	host.Guard(strconv.Itoa(int(crc32.ChecksumIEEE([]byte(value)) % guardCount)))
	current.claimed[value] = true
	return true
}

type addressAllocator struct {
	ipallocator.Interface
	// Of its range, in the settings.
	index  int
	family core.IPFamily
}

func (a addressAllocator) IPFamily() core.IPFamily { return a.family }
func (addressAllocator) Release(net.IP) error      { return nil }

func (a addressAllocator) Allocate(wanted net.IP) error {
	address, _ := netip.AddrFromSlice(wanted)
	address = address.Unmap()
	if !ranges.HasHost(settings.ServiceClusterIPRanges[a.index], address) {
		return ipallocator.ErrMismatchedNetwork
	}
	if address == kubernetesAddress() && (current.Namespace != kubernetesNamespace || current.Name != kubernetesName) {
		return ipallocator.ErrAllocated
	}
	if !claim(address.String()) {
		return ipallocator.ErrAllocated
	}
	return nil
}

func (a addressAllocator) AllocateNext() (net.IP, error) {
	for address := range ranges.Addresses(settings.ServiceClusterIPRanges[a.index]) {
		if address != kubernetesAddress() && claim(address.String()) {
			return address.AsSlice(), nil
		}
	}
	return nil, ipallocator.ErrFull
}

type portAllocator struct{ portallocator.Interface }

func (portAllocator) Release(int) error { return nil }

func (portAllocator) Allocate(port int) error {
	first, last := settings.ServiceNodePortRange[0], settings.ServiceNodePortRange[1]
	if port < first || port > last {
		return &portallocator.ErrNotInRange{ValidPorts: fmt.Sprintf("%d-%d", first, last)}
	}
	if !claim(strconv.Itoa(port)) {
		return portallocator.ErrAllocated
	}
	return nil
}

func (portAllocator) AllocateNext() (int, error) {
	for port := range ranges.Ports(settings.ServiceNodePortRange[0], settings.ServiceNodePortRange[1]) {
		if claim(strconv.Itoa(port)) {
			return port, nil
		}
	}
	return 0, portallocator.ErrFull
}
