// Package v1alpha1 is the stored version, which has one field for both kinds of reference.
// +groupName=wardle.k8s.io
package v1alpha1

import (
	"example.com/wardle/v1beta1"
	"wasm-apiserver.io/sdk/plugin"
)

// An example object, which may refer to another Flunder or to a Fischer.
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
type Flunder struct {
	plugin.Object `json:",inline"`
	Spec          *Spec           `json:"spec,omitempty"`
	Status        *v1beta1.Status `json:"status,omitempty"`
}

// What a Flunder refers to.
type Spec struct {
	// The name of another Flunder, or of a Fischer.
	Reference string `json:"reference,omitempty"`
	// What the reference names: Flunder (the default) or Fischer.
	ReferenceType string `json:"referenceType,omitempty"`
}

// A list of names that new Flunders may not have.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type Fischer struct {
	plugin.Object `json:",inline"`
	// The names.
	DisallowedFlunders []string `json:"disallowedFlunders,omitempty"`
}

func (f *Flunder) Default() {
	if f.Spec != nil && f.Spec.Reference != "" && f.Spec.ReferenceType == "" {
		f.Spec.ReferenceType = "Flunder"
	}
}

func (f *Flunder) Validate(*Flunder, *plugin.Request) error {
	if f.Spec == nil {
		return nil
	}
	var errors plugin.FieldErrors
	if kind := f.Spec.ReferenceType; (kind == "Flunder" || kind == "Fischer") && f.Spec.Reference == "" {
		errors.Invalid("spec.reference", "", "cannot be empty if referenceType is "+kind)
	}
	v1beta1.ValidateType(f.Spec.ReferenceType, &errors)
	return errors.Err()
}

func (f *Flunder) ToHub() (*v1beta1.Flunder, error) {
	hub := &v1beta1.Flunder{Status: f.Status}
	if f.Spec != nil {
		hub.Spec = &v1beta1.Spec{ReferenceType: f.Spec.ReferenceType, FlunderReference: f.Spec.Reference}
		if f.Spec.ReferenceType == "Fischer" {
			hub.Spec.FlunderReference, hub.Spec.FischerReference = "", f.Spec.Reference
		}
	}
	return hub, nil
}

func FromHub(hub *v1beta1.Flunder) (*Flunder, error) {
	f := &Flunder{Status: hub.Status}
	if hub.Spec != nil {
		f.Spec = &Spec{ReferenceType: hub.Spec.ReferenceType, Reference: hub.Spec.FlunderReference}
		if hub.Spec.ReferenceType == "Fischer" {
			f.Spec.Reference = hub.Spec.FischerReference
		}
	}
	return f, nil
}
