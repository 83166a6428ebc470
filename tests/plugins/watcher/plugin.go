// A controller with watches and an index, straight on the contract. It tests the server's side of what the kubebuilder
// adapter uses, without the minutes that controller-runtime takes to compile. It tells the log all that it hears.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/host"
	"wasm-apiserver.io/sdk/plugin"
)

var (
	configMaps = contract.Resource{Version: "v1", Plural: "configmaps"}
	secrets    = contract.Resource{Version: "v1", Plural: "secrets"}
)

func metadata(text []byte) plugin.Metadata {
	var object plugin.Object
	_ = json.Unmarshal(text, &object)
	return object.Metadata
}

// A Secret's annotations say what a change to it is to do.
func requests(call *contract.Call, changes []contract.Change) (all []contract.ReconcileRequest, err error) {
	if call.Starting {
		return []contract.ReconcileRequest{{Name: "no-object"}}, nil
	}
	for _, change := range changes {
		old, latest := metadata(change.Old), metadata(change.New)
		asked := latest.Annotations
		if asked["fail"] != "" {
			return nil, errors.New("it was told to fail")
		}
		fmt.Printf("heard %s(%s) to %s(%s) initial=%t\n", old.Name, old.Annotations["step"], latest.Name, asked["step"], change.IsInitial)
		if asked["reconcile"] != "" {
			after, _ := strconv.ParseFloat(asked["after"], 64)
			all = append(all, contract.ReconcileRequest{Namespace: latest.Namespace, Name: asked["reconcile"], AfterSeconds: after})
		}
		count, _ := strconv.Atoi(asked["flood"])
		for index := range count {
			all = append(all, contract.ReconcileRequest{Name: fmt.Sprint(latest.Name, index), AfterSeconds: 3600})
		}
	}
	return all, nil
}

// It counts the ConfigMaps whose theme is its own name.
func reconcile(call *contract.Call, _ []byte, _ bool) (*contract.Outcome, error) {
	found, err := host.List(configMaps, host.Query{Namespace: call.Namespace, Labels: "!hidden", Fields: "theme=" + call.Name})
	fmt.Printf("began %s\n", call.Name)
	time.Sleep(300 * time.Millisecond)
	fmt.Printf("reconciled %s: %d\n", call.Name, len(found))
	if call.Name == "c9" {
		return &contract.Outcome{Error: "it is hopeless", IsTerminal: true}, nil
	}
	return &contract.Outcome{}, err
}

func main() {
	manifest := &contract.Manifest{
		Name:        "watcher",
		Controllers: []contract.Controller{{Name: "themes", For: configMaps, Watches: []contract.Resource{secrets}, MaxConcurrent: 1}},
		Indexes:     []contract.Index{{Name: "theme", Resource: configMaps}},
	}
	guest.Serve(&contract.Hooks{
		Start:    func(*contract.Markers) error { return nil },
		Check:    func() ([]string, error) { return nil, nil },
		Describe: func() (*contract.Manifest, error) { return manifest, nil },
		Fields: func(object []byte) ([][2]string, error) {
			if metadata(object).Annotations["theme"] == "unreadable" {
				panic("it cannot be read")
			}
			return [][2]string{{"theme", metadata(object).Annotations["theme"]}}, nil
		},
		Requests: requests, Reconcile: reconcile,
	})
}
