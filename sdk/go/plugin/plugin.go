// Package plugin is for writing wasm-apiserver's plugins. A plugin is a program whose main function calls [Run]:
//
//	func main() {
//		plugin.Run(plugin.Plugin{
//			Name:  "widgets",
//			Kinds: []plugin.AnyKind{plugin.Kind[Widget]{Validate: (*Widget).Validate}},
//		})
//	}
//
// The program starts once, while it is built. Each request and each reconcile then gets its own copy of that memory.
package plugin

import (
	"cmp"
	"fmt"
	"reflect"

	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/host"
)

// Plugin is everything that a plugin offers and asks for.
type Plugin struct {
	// Name is a DNS label.
	Name string
	// Version is any short text.
	Version string
	// Kinds are [Kind]s.
	Kinds []AnyKind
	// Policies are [Policy]s. They run in this order.
	Policies []AnyPolicy
	// Controllers are [Controller]s.
	Controllers []AnyController
	// Grants are asked for together with those of the +kubebuilder:rbac markers.
	Grants []Grant
	// Roles are offered together with those of the +plugin:role markers.
	Roles []RoleRule
}

// RoleRule offers to let the users of a role use one of the plugin's own resources.
type RoleRule struct {
	// Role is "admin", "edit" or "view". Each includes the next.
	Role  string
	Group string
	// Resource is a plural name, or "plural/subresource".
	Resource string
	// Verbs are RBAC's. With none, they may read.
	Verbs []string
}

// Grant asks for permission to use a resource that is not the plugin's own.
type Grant struct {
	// Group is empty for the core group. "*" stands for every group, resource or verb.
	Group string
	// Resource is a plural name, or "plural/subresource".
	Resource string
	// Verbs are RBAC's. With none, it reads.
	Verbs []string
	// Namespaces limit it. With none, it holds in all.
	Namespaces []string
	// ResourceNames limit it too, unless it reads.
	ResourceNames []string
}

// Run makes this program a plugin, and returns at once. Call it from main.
func Run(plugin Plugin) {
	guest.Serve((&server{define: func([]byte) (Plugin, error) { return plugin, nil }}).hooks())
}

// RunWithConfig is [Run] for a plugin that has settings. The operator's config is decoded over defaults, and C needs the
// marker +plugin:config. define runs again for each request that has a config, so keep it quick.
func RunWithConfig[C any](defaults C, define func(config C) Plugin) {
	guest.Serve((&server{configType: reflect.TypeFor[C](), define: func(text []byte) (Plugin, error) {
		config := defaults
		if err := decodeInto(text, &config); err != nil {
			_, located := decode[C](text)
			return Plugin{}, fmt.Errorf("the config does not fit its type: %v", cmp.Or(located, err))
		}
		return define(config), nil
	}}).hooks())
}

// Level is how much a line of the log matters.
type Level int

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Log writes a line to the server's log. So do fmt.Println and the packages log and log/slog, at the level Info.
func Log(level Level, format string, arguments ...any) {
	host.Log(host.Level(min(max(level, Debug), Error)), fmt.Sprintf(format, arguments...))
}
