package main

import (
	"strings"

	"wasm-apiserver.io/sdk/plugin"
)

func requireTeam(object, _ *plugin.Object, request *plugin.Request) error {
	// Kubernetes' own controllers make ConfigMaps too.
	if _, hasTeam := object.Metadata.Labels["team"]; hasTeam || strings.HasPrefix(request.User, "system:") {
		return nil
	}
	return plugin.Forbidden("a ConfigMap needs the label team")
}

func main() {
	plugin.Run(plugin.Plugin{
		Name:    "PLUGIN-NAME",
		Version: "0.1.0",
		Policies: []plugin.AnyPolicy{plugin.Policy[plugin.Object]{
			Rules:    []plugin.Rule{{Resource: "configmaps", Operations: []plugin.Operation{plugin.Create}}},
			Validate: requireTeam,
		}},
	})
}
