// +groupName=PLUGIN-NAME.example.com
// +versionName=v1
package main

import (
	"maps"

	"wasm-apiserver.io/sdk/plugin"
)

const label = "PLUGIN-NAME.example.com/note"

// A text. The server stores no notes: each is a view of a ConfigMap.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Text,type=string,JSONPath=`.spec.text`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Note struct {
	plugin.Object `json:",inline"`
	Spec          Spec `json:"spec"`
}

type Spec struct {
	// What the note says.
	Text string `json:"text"`
}

type configMap struct {
	Metadata plugin.Metadata `json:"metadata"`
	Data     Spec            `json:"data"`
}

var configMaps = plugin.Objects[configMap]{Version: "v1", Plural: "configmaps"}

// note is nil for a ConfigMap that is not one.
func (c *configMap) note() *Note {
	if c == nil {
		return nil
	}
	if _, isNote := c.Metadata.Labels[label]; !isNote {
		return nil
	}
	return &Note{Object: plugin.Object{Metadata: c.Metadata}, Spec: c.Data}
}

// The metadata has the ConfigMap's own resourceVersion, so a change that has come in between is not overwritten.
func (n *Note) configMap() *configMap {
	made := &configMap{Metadata: n.Metadata, Data: n.Spec}
	made.Metadata.Labels = map[string]string{label: "true"}
	maps.Copy(made.Metadata.Labels, n.Metadata.Labels)
	return made
}

var notes = &plugin.Backend[Note]{
	Get: func(request *plugin.Request) (*Note, error) {
		found, err := configMaps.Get(request.Namespace, request.Name)
		return found.note(), err
	},
	List: func(request *plugin.Request, _ plugin.Selection) (all []*Note, err error) {
		found, err := configMaps.List(plugin.Query{Namespace: request.Namespace, Labels: label})
		for _, own := range found {
			all = append(all, own.note())
		}
		return all, err
	},
	Create: func(note *Note, _ *plugin.Request) (*Note, error) {
		made, err := configMaps.Create(note.configMap())
		return made.note(), err
	},
	Update: func(note, _ *Note, _ *plugin.Request) (*Note, error) {
		changed, err := configMaps.Update(note.configMap())
		return changed.note(), err
	},
	Delete: func(note *Note, _ *plugin.Request) error { return configMaps.Delete(note.configMap()) },
}

func main() {
	plugin.Run(plugin.Plugin{
		Name:    "PLUGIN-NAME",
		Version: "0.1.0",
		Kinds:   []plugin.AnyKind{plugin.Kind[Note]{Backend: notes}},
		Grants:  []plugin.Grant{{Resource: "configmaps", Verbs: []string{"get", "create", "update", "delete"}}},
	})
}
