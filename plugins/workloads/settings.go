package main

import (
	"encoding/json"
	"net/netip"
	"sync"

	"k8s.io/kubernetes/pkg/capabilities"

	"wasm-apiserver.io/sdk/internal/host"
)

// serverSettings are the server's flags.
type serverSettings struct {
	Address                netip.AddrPort `json:"address"`
	ServiceClusterIPRanges []netip.Prefix `json:"serviceClusterIPRanges"`
	ServiceNodePortRange   [2]int         `json:"serviceNodePortRange"`
	ReconcilesEndpoints    bool           `json:"reconcilesEndpoints"`
	AllowsPrivileged       bool           `json:"allowPrivileged"`
	DisabledAdmissionSteps []string       `json:"disabledAdmissionSteps"`
}

var settings serverSettings

// They differ between servers, so nothing may call this ahead of the snapshot.
var applySettings = sync.OnceFunc(func() {
	check(json.Unmarshal(host.Server(), &settings))
	capabilities.Setup(settings.AllowsPrivileged, 0)
	chooseServiceFamilies()
})
