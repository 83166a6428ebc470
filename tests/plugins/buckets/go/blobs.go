// +groupName=blobs.example.com
// +versionName=v1
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"wasm-apiserver.io/sdk/plugin"
)

// +kubebuilder:object:root=true
// +kubebuilder:selectablefield:JSONPath=`.size`
type Blob struct {
	plugin.Object `json:",inline"`
	Size          int32 `json:"size"`
}

// call gives the zero value for a 404, or for no body.
func call[T any](method string, request *plugin.Request, rest string, blob *Blob) (reply T, err error) {
	body, _ := json.Marshal(blob)
	sent, err := http.NewRequest(method, "http://blobs.invalid/"+request.Namespace+rest, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	response, err := http.DefaultClient.Do(sent)
	if err != nil || response.StatusCode == http.StatusNotFound || method == "DELETE" {
		return reply, err
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("answered with %d", response.StatusCode)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

func listBlobs(request *plugin.Request, selection plugin.Selection) (visible []*Blob, err error) {
	label := selection.Labels[0]
	found, err := call[[]*Blob]("GET", request, "?label="+label.Key+"+"+label.Operator+"&size="+selection.Fields["size"], nil)
	if err != nil {
		return nil, err
	}
	var actions []plugin.Action
	for _, blob := range found {
		actions = append(actions, plugin.Action{Verb: "get", Resource: "secrets/data", Namespace: request.Namespace, Name: blob.Metadata.Name})
	}
	answers, err := request.CanEach(actions)
	for index, isAllowed := range answers {
		if isAllowed {
			visible = append(visible, found[index])
		}
	}
	return visible, err
}

var blobs = plugin.Kind[Blob]{Backend: &plugin.Backend[Blob]{
	Verbs:         []string{"get", "list", "create", "patch", "delete"},
	Cache:         &plugin.Cache{Lifetime: time.Minute},
	WatchInterval: 1500 * time.Millisecond,
	Get:           func(r *plugin.Request) (*Blob, error) { return call[*Blob]("GET", r, "/"+r.Name, nil) },
	List:          listBlobs,
	Create:        func(blob *Blob, r *plugin.Request) (*Blob, error) { return call[*Blob]("PUT", r, "/"+r.Name, blob) },
	Update: func(blob, old *Blob, r *plugin.Request) (*Blob, error) {
		return call[*Blob]("PUT", r, fmt.Sprint("/", r.Name, "?was=", old.Size), blob)
	},
	Delete: func(blob *Blob, r *plugin.Request) error {
		r.Warn("it had %d", blob.Size)
		_, err := call[any]("DELETE", r, "/"+r.Name, nil)
		return err
	},
}}
