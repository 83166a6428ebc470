// Package v1beta1 is the preferred version, which has a field for each kind of reference.
// +groupName=wardle.k8s.io
package v1beta1

import "wasm-apiserver.io/sdk/plugin"

// An example object, which may refer to another Flunder or to a Fischer.
// +kubebuilder:object:root=true
type Flunder struct {
	plugin.Object `json:",inline"`
	Spec          *Spec   `json:"spec,omitempty"`
	Status        *Status `json:"status,omitempty"`
}

// What a Flunder refers to.
type Spec struct {
	// The name of another Flunder. It excludes fischerReference.
	FlunderReference string `json:"flunderReference,omitempty"`
	// The name of a Fischer. It excludes flunderReference.
	FischerReference string `json:"fischerReference,omitempty"`
	// Which reference is set: Flunder or Fischer.
	ReferenceType string `json:"referenceType,omitempty"`
}

// Not used.
type Status struct{}

// ValidateType is the rule that both versions have for referenceType.
func ValidateType(referenceType string, errors *plugin.FieldErrors) {
	if referenceType != "" && referenceType != "Flunder" && referenceType != "Fischer" {
		errors.Invalid("spec.referenceType", referenceType, "must be Flunder or Fischer")
	}
}

func (f *Flunder) Validate(*Flunder, *plugin.Request) error {
	if f.Spec == nil {
		return nil
	}
	var errors plugin.FieldErrors
	flunder, fischer, kind := f.Spec.FlunderReference, f.Spec.FischerReference, f.Spec.ReferenceType
	switch {
	case flunder != "" && fischer != "":
		errors.Invalid("spec.fischerReference", fischer, "cannot be set with flunderReference at the same time")
	case flunder != "" && kind != "Flunder":
		errors.Invalid("spec.flunderReference", flunder, "cannot be set if referenceType is not Flunder")
	case fischer != "" && kind != "Fischer":
		errors.Invalid("spec.fischerReference", fischer, "cannot be set if referenceType is not Fischer")
	case flunder == "" && kind == "Flunder":
		errors.Invalid("spec.flunderReference", "", "cannot be empty if referenceType is Flunder")
	case fischer == "" && kind == "Fischer":
		errors.Invalid("spec.fischerReference", "", "cannot be empty if referenceType is Fischer")
	}
	ValidateType(kind, &errors)
	return errors.Err()
}
