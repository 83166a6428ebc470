// +groupName=sites.example.com
package v1

import (
	"fmt"
	"strconv"
	"strings"

	"wasm-apiserver.io/sdk/plugin"
)

// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:selectablefield:JSONPath=.spec.host
type Site struct {
	plugin.Object `json:",inline"`
	Spec          Spec    `json:"spec"`
	Status        *Status `json:"status,omitempty"`
}

type Spec struct {
	Common `json:",inline"`
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^[^*]*$`
	Host string `json:"host"`
}

type Common struct {
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:ExclusiveMinimum=true
	// +optional
	Replicas int32 `json:"replicas"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^[0-9.e]+([MG]i)?$`
	Size Size `json:"size"`
	// +kubebuilder:default=false
	// +optional
	Paused bool `json:"paused"`
	// +kubebuilder:validation:Format=date-time
	Start string `json:"start,omitempty"`
	TTL   string `json:"ttl,omitempty"`
	// Go writes this even if it was absent.
	Cache Cache `json:"cache,omitempty"`
}

type Cache struct {
	// +kubebuilder:default=60
	Seconds *int32 `json:"seconds,omitempty"`
}

type Status struct {
	Conditions plugin.Conditions `json:"conditions,omitempty"`
}

// Size stands in for apimachinery's Quantity, which would take a minute to compile.
type Size struct {
	Bytes float64
	text  []byte
}

func (s Size) MarshalJSON() ([]byte, error) { return s.text, nil }

func (s *Size) UnmarshalJSON(text []byte) error {
	number, err := strconv.ParseFloat(strings.NewReplacer(`"`, "", "Mi", "", "Gi", "").Replace(string(text)), 64)
	if err != nil || number > 1e18 {
		return fmt.Errorf("must be a size")
	}
	for unit, factor := range map[string]float64{"Mi": 1 << 20, "Gi": 1 << 30} {
		if strings.Contains(string(text), unit) {
			number *= factor
		}
	}
	*s = Size{number, append([]byte{}, text...)}
	return nil
}
