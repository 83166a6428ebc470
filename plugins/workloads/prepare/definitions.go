package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// The documents of the group versions that the plugin serves.
var documents = []string{
	"api__v1", "apis__apps__v1", "apis__autoscaling__v1", "apis__autoscaling__v2", "apis__batch__v1",
	"apis__discovery.k8s.io__v1", "apis__networking.k8s.io__v1", "apis__node.k8s.io__v1", "apis__policy__v1",
	"apis__resource.k8s.io__v1", "apis__scheduling.k8s.io__v1", "apis__storage.k8s.io__v1",
}

type schema = map[string]any

// readDefinitions gives the types in Kubernetes' OpenAPI documents, as a manifest has them.
func readDefinitions(dir string) (map[string]schema, error) {
	definitions := map[string]schema{}
	for _, name := range documents {
		text, err := os.ReadFile(filepath.Join(dir, name+"_openapi.json"))
		if err != nil {
			return nil, err
		}
		var document struct {
			Components struct{ Schemas map[string]schema }
		}
		if err := json.Unmarshal(text, &document); err != nil {
			return nil, err
		}
		maps.Copy(definitions, document.Components.Schemas)
	}
	for name, definition := range definitions {
		_, isKind := definition["x-kubernetes-group-version-kind"]
		if isKind && strings.HasSuffix(name, "List") {
			delete(definitions, name)
		}
		delete(definition, "x-kubernetes-group-version-kind")
		// Such a type holds any JSON.
		if definition["type"] == "object" && definition["properties"] == nil {
			definition["x-kubernetes-preserve-unknown-fields"] = true
			definition["x-kubernetes-map-type"] = "atomic"
		}
		translate(definition)
	}
	return definitions, nil
}

func translate(node schema) {
	if wrapped, isWrapped := node["allOf"].([]any); isWrapped {
		maps.Copy(node, wrapped[0].(schema))
		delete(node, "allOf")
	}
	if reference, isReference := node["$ref"].(string); isReference {
		node["$ref"] = strings.Replace(reference, "#/components/schemas/", "#/definitions/", 1)
	}
	properties, _ := node["properties"].(schema)
	for _, child := range properties {
		translate(child.(schema))
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if child, isSchema := node[key].(schema); isSchema {
			translate(child)
		}
	}
}
