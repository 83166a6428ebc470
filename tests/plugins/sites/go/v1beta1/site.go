// +groupName=sites.example.com
package v1beta1

import (
	v1 "example.com/sites/v1"
	"wasm-apiserver.io/sdk/plugin"
)

// +kubebuilder:object:root=true
type Site struct {
	plugin.Object `json:",inline"`
	Spec          Spec       `json:"spec"`
	Status        *v1.Status `json:"status,omitempty"`
}

type Spec struct {
	v1.Common `json:",inline"`
	Domain    string `json:"domain"`
}

func (s *Site) ToHub() (*v1.Site, error) {
	if s.Spec.Domain == "*" {
		return nil, plugin.Invalid("spec.domain", "*", "v1 has no wildcards")
	}
	return &v1.Site{Spec: v1.Spec{Common: s.Spec.Common, Host: s.Spec.Domain}, Status: s.Status}, nil
}

func FromHub(hub *v1.Site) (*Site, error) {
	return &Site{Spec: Spec{Common: hub.Spec.Common, Domain: hub.Spec.Host}, Status: hub.Status}, nil
}
