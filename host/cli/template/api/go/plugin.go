// +groupName=PLUGIN-NAME.example.com
// +versionName=v1
package main

import "wasm-apiserver.io/sdk/plugin"

// A thing with a size.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Size,type=integer,JSONPath=`.spec.size`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Widget struct {
	plugin.Object `json:",inline"`
	Spec          Spec `json:"spec"`
}

type Spec struct {
	// How big it is. It can only grow.
	// +kubebuilder:validation:Minimum=0
	Size int32 `json:"size"`
}

func (widget *Widget) Validate(old *Widget, request *plugin.Request) error {
	var errors plugin.FieldErrors
	if old != nil && widget.Spec.Size < old.Spec.Size {
		errors.Invalid("spec.size", widget.Spec.Size, "may not shrink")
	}
	if widget.Spec.Size == 0 {
		request.Warn("this widget is empty")
	}
	return errors.Err()
}

func main() {
	plugin.Run(plugin.Plugin{
		Name:    "PLUGIN-NAME",
		Version: "0.1.0",
		Kinds:   []plugin.AnyKind{plugin.Kind[Widget]{Validate: (*Widget).Validate}},
	})
}
