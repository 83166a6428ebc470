package main

import (
	"encoding/json"
	"net/netip"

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

// They differ between servers, so this is nil in the snapshot.
var settings *serverSettings

func loadSettings() {
	if settings == nil {
		applySettings(host.Server())
	}
}

func applySettings(text []byte) {
	check(json.Unmarshal(text, &settings))
	capabilities.Setup(settings.AllowsPrivileged, 0)
	chooseServiceFamilies()
}
