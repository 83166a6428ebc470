// +groupName=PLUGIN-NAME.example.com
// +versionName=v1
package main

import "wasm-apiserver.io/sdk/plugin"

// A web site, whose page is kept in a ConfigMap.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[0].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Site struct {
	plugin.Object `json:",inline"`
	Spec          Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

type Spec struct {
	// What the site is called.
	Title string `json:"title"`
}

type Status struct {
	Conditions plugin.Conditions `json:"conditions,omitempty"`
}

type ConfigMap struct {
	plugin.Object
	Data map[string]string `json:"data"`
}

// reconcile says what should exist for one site. The host makes it so, and keeps it so.
func reconcile(site *Site, call *plugin.Call) (plugin.Outcome, error) {
	page := ConfigMap{
		Object: plugin.Object{APIVersion: "v1", Kind: "ConfigMap", Metadata: plugin.Metadata{Name: call.Name}},
		Data: map[string]string{
			"index.txt": "Welcome to " + site.Spec.Title,
		},
	}
	call.SetCondition(&site.Status.Conditions, "Ready", true, "Published", "")
	return plugin.Outcome{
		Children: []any{page},
		Status:   site.Status,
		Events:   []plugin.Event{{Reason: "Published", Message: "The title is " + site.Spec.Title}},
	}, nil
}

func main() {
	plugin.Run(plugin.Plugin{
		Name:    "PLUGIN-NAME",
		Version: "0.1.0",
		Kinds:   []plugin.AnyKind{plugin.Kind[Site]{}},
		Controllers: []plugin.AnyController{plugin.Controller[Site]{
			For:       plugin.Objects[Site]{Group: "PLUGIN-NAME.example.com", Version: "v1", Plural: "sites"},
			Owns:      []plugin.Resource{{Version: "v1", Plural: "configmaps"}},
			Reconcile: reconcile,
		}},
	})
}
