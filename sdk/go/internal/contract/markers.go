package contract

import (
	"encoding/json"
	"slices"
	"strings"
)

// Markers is what the build tool has read in a plugin's source.
type Markers struct {
	Resources []Definition
	// By the Go type's package path and name. Package main's path is "main".
	Types   map[string]KindVersion
	Configs map[string]json.RawMessage
	Grants  []Grant
	Roles   []RoleRule
	// In the order in which kube-apiserver would call them.
	Webhooks []Webhook
}

// KindVersion is one version of one of the resources.
type KindVersion struct {
	Resource int
	Version  string
}

// Webhook is one +kubebuilder:webhook marker.
type Webhook struct {
	Name, Path     string
	IgnoresFailure bool
	Rule           Rule
}

// GrantsBeyond leaves out the grants for a plugin's own resources, which it does not need.
func (m *Markers) GrantsBeyond(own []Definition) []Grant {
	return slices.DeleteFunc(slices.Clone(m.Grants), func(grant Grant) bool {
		plural, _, _ := strings.Cut(grant.Resource, "/")
		return slices.ContainsFunc(own, func(d Definition) bool { return d.Group == grant.Group && d.Names.Plural == plural })
	})
}
