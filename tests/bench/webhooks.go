package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"
)

type object = map[string]any

type review struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    struct {
		UID, Name, DesiredAPIVersion string
		Object                       struct {
			Spec struct{ Reference, ReferenceType string }
		}
		Objects []object
	}
}

// serveWebhooks is peer B's webhook server: as lean as one can be, with no framework.
func serveWebhooks(address, apiserver string) {
	var disallowed sync.Map
	go followFischers(&server{url: apiserver, token: "bench", client: newClient(true)}, &disallowed)
	handle := func(path string, answer func(*review) object) {
		http.HandleFunc(path, func(writer http.ResponseWriter, request *http.Request) {
			var asked review
			must(0, json.NewDecoder(request.Body).Decode(&asked))
			response := answer(&asked)
			response["uid"] = asked.Request.UID
			writer.Header().Set("Content-Type", "application/json")
			must(0, json.NewEncoder(writer).Encode(object{"apiVersion": asked.APIVersion, "kind": asked.Kind, "response": response}))
		})
	}
	handle("/default", func(asked *review) object {
		if spec := asked.Request.Object.Spec; spec.Reference == "" || spec.ReferenceType != "" {
			return object{"allowed": true}
		}
		return object{"allowed": true, "patchType": "JSONPatch", "patch": []byte(`[{"op":"add","path":"/spec/referenceType","value":"Flunder"}]`)}
	})
	handle("/ban", func(asked *review) object {
		isBanned := false
		disallowed.Range(func(_, names any) bool {
			isBanned = slices.Contains(names.([]string), asked.Request.Name)
			return !isBanned
		})
		return object{"allowed": !isBanned, "status": object{"code": 403}}
	})
	handle("/slow", func(*review) object {
		time.Sleep(5 * time.Second)
		return object{"allowed": true}
	})
	handle("/convert", func(asked *review) object {
		for _, each := range asked.Request.Objects {
			convert(each, asked.Request.DesiredAPIVersion)
		}
		return object{"result": object{"status": "Success"}, "convertedObjects": asked.Request.Objects}
	})
	panic(http.ListenAndServeTLS(address, "own.crt", "own.key", nil))
}

func convert(flunder object, apiVersion string) {
	spec, _ := flunder["spec"].(object)
	from, to := "reference", map[bool]string{true: "fischerReference", false: "flunderReference"}[spec["referenceType"] == "Fischer"]
	if apiVersion == "wardle.k8s.io/v1alpha1" {
		from, to = to, from
	}
	if reference, isSet := spec[from]; isSet {
		spec[to] = reference
		delete(spec, from)
	}
	flunder["apiVersion"] = apiVersion
}

func followFischers(s *server, disallowed *sync.Map) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		response, err := s.client.Do(s.request("GET", fischers+"?watch=true", ""))
		if err != nil {
			continue
		}
		for events := json.NewDecoder(response.Body); response.StatusCode == 200; {
			var event struct {
				Object struct {
					Metadata           struct{ Name string }
					DisallowedFlunders []string
				}
			}
			if events.Decode(&event) != nil {
				break
			}
			disallowed.Store(event.Object.Metadata.Name, event.Object.DisallowedFlunders)
		}
		response.Body.Close()
	}
}
