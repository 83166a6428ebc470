// A kind in the core group with the manners of Kubernetes' own, straight on the contract. It tests the server's side of
// what the workloads plugin uses, without the minutes that Kubernetes takes to compile. A Gadget's annotations, and the
// body of its /poke, say what its hooks are to answer.
package main

import (
	"encoding/json"
	"errors"
	"strings"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/host"
)

const definitions = `{"example.Part": {"type": "object", "properties": {"name": {"type": "string"}, "port": {"type": "integer"}}}}`

const schema = `{"openAPIV3Schema": {"type": "object", "properties": {"status": {"type": "string"}, "note": {"type": "string"},
	"parts": {"type": "array", "items": {"$ref": "#/definitions/example.Part"}, "x-kubernetes-patch-strategy": "merge",
		"x-kubernetes-patch-merge-key": "name", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name", "port"]}}}}`

type gadget struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Metadata   map[string]any   `json:"metadata"`
	Parts      []map[string]any `json:"parts,omitempty"`
	Note       string           `json:"note,omitempty"`
	Status     string           `json:"status,omitempty"`
}

func read(text []byte) (own gadget, err error) {
	if err := json.Unmarshal(text, &own); err != nil {
		return own, &contract.Refusal{Fields: []contract.FieldError{{Reason: "Unreadable", Detail: err.Error()}}}
	}
	return own, nil
}

func (g gadget) told(key string) string {
	annotations, _ := g.Metadata["annotations"].(map[string]any)
	text, _ := annotations[key].(string)
	return text
}

func describe() (*contract.Manifest, error) {
	return &contract.Manifest{Name: "gadgets", Definitions: []byte(definitions), AdmissionSteps: []string{"Polish"}, Resources: []contract.Definition{{
		Scope: "Namespaced", Names: contract.Names{Kind: "Gadget", Plural: "gadgets"},
		Strategy: contract.Strategy{
			IsTyped: true, HasOwnNames: true, HasOwnGeneration: true, HasOwnStatus: true, TakesProtobuf: true,
			HasPatchStrategies: true, HasDeletionTerms: true, AllowsUnconditionalUpdate: true,
		},
		Versions: []contract.Version{{
			Name: "v1", Served: true, Storage: true, Schema: []byte(schema), Hooks: []string{"defaults", "prepare"},
			SelectableFields: []contract.Field{{JSONPath: ".note", Default: "none"}},
			Subresources: contract.Subresources{Status: []byte("{}"), Custom: []contract.Subresource{
				{Name: "poke", Verbs: []string{"create"}, Body: contract.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Poke"}},
				{Name: "note", IsWholeObject: true},
			}},
		}},
	}}}, nil
}

func prepare(request *contract.Request, text, _ []byte) ([]byte, error) {
	own, _ := read(text)
	if own.told("refuse") != "" {
		return nil, &contract.Refusal{Code: 403, Message: own.told("refuse")}
	}
	if own.told("echo") != "" {
		own.Note = request.Subresource + string(host.Server())
	}
	_ = json.Unmarshal([]byte(own.told("prepareFollowUps")), &request.FollowUps)
	own.Metadata["generation"] = len(own.Parts)
	return json.Marshal(own)
}

func main() {
	guest.Serve(&contract.Hooks{
		Start:    func(*contract.Markers) error { return nil },
		Check:    func() ([]string, error) { return nil, nil },
		Describe: describe,
		Prepare:  prepare,
		Default:  func(text []byte) ([]byte, error) { _, err := read(text); return nil, err },
		Decode: func(body []byte) ([]byte, error) {
			name, isOurs := strings.CutPrefix(string(body), "k8s\x00")
			if !isOurs {
				return nil, errors.New("it has no prefix")
			}
			return json.Marshal(gadget{APIVersion: "v1", Kind: "Gadget", Metadata: map[string]any{"name": name}})
		},
		DeletionTerms: func(request *contract.Request, text, _ []byte) (any, error) {
			own, _ := read(text)
			_ = json.Unmarshal([]byte(own.told("followUps")), &request.FollowUps)
			if own.told("terms") == "" {
				return struct{}{}, nil
			}
			return json.RawMessage(own.told("terms")), nil
		},
		Subresource: func(request *contract.Request, _, body []byte) ([]byte, []byte, error) {
			var poke struct{ FollowUps []contract.FollowUp }
			err := json.Unmarshal(body, &poke)
			request.FollowUps = poke.FollowUps
			return []byte(`{"poked":true}`), nil, err
		},
	})
}
