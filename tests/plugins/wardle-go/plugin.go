// Flunders and Fischers, as plugins/wardle has them in Rust.
package main

import (
	"example.com/wardle/v1alpha1"
	"example.com/wardle/v1beta1"
	"wasm-apiserver.io/sdk/plugin"
)

// +plugin:config
type Config struct {
	// The API group to serve. The default is wardle.k8s.io.
	Group string `json:"group,omitempty"`
}

func define(config Config) plugin.Plugin {
	flunders := plugin.Kind[v1beta1.Flunder]{
		Group:    config.Group,
		Validate: (*v1beta1.Flunder).Validate,
		Spokes: []plugin.SpokeOf[v1beta1.Flunder]{plugin.Spoke[v1alpha1.Flunder, v1beta1.Flunder]{
			Kind:         plugin.Kind[v1alpha1.Flunder]{Default: (*v1alpha1.Flunder).Default, Validate: (*v1alpha1.Flunder).Validate},
			ToHub:        (*v1alpha1.Flunder).ToHub,
			FromHub:      v1alpha1.FromHub,
			SkipHubRules: true,
		}},
	}
	fischers := plugin.Kind[v1alpha1.Fischer]{
		Group: config.Group,
		// Lets ban-flunder ask for just the Fischers that name one Flunder.
		Fields: map[string]func(*v1alpha1.Fischer) []string{
			"disallowedFlunders": func(fischer *v1alpha1.Fischer) []string { return fischer.DisallowedFlunders },
		},
	}
	return plugin.Plugin{Name: "wardle", Version: "0.1.0", Kinds: []plugin.AnyKind{flunders, fischers}}
}

func main() { plugin.RunWithConfig(Config{}, define) }
