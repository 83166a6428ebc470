package plugin

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/host"
)

const emptyConfig = "{}"

// server hands each of the host's calls to the part of a [Plugin] that it is for.
type server struct {
	define     func(config []byte) (Plugin, error)
	configType reflect.Type
	markers    *contract.Markers
	plugin     Plugin
	kinds      []servedKind
}

// servedKind is a [Kind], with what its markers say. Its versions are in the order of the definition's.
type servedKind struct {
	definition contract.Definition
	versions   []version
	backend    anyBackend
}

func typeName(of reflect.Type) string { return of.PkgPath() + "." + of.Name() }

func (s *server) configure(config []byte) (err error) {
	if s.plugin, err = s.define(config); err != nil {
		return err
	}
	s.kinds = make([]servedKind, len(s.plugin.Kinds))
	for index, kind := range s.plugin.Kinds {
		if s.kinds[index], err = s.resolve(kind); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) resolve(kind AnyKind) (served servedKind, err error) {
	served.versions = kind.versions()
	hub := s.markers.Types[typeName(served.versions[0].goType())]
	for index, own := range served.versions {
		marked, isKind := s.markers.Types[typeName(own.goType())]
		if !isKind {
			return served, fmt.Errorf("%s is not a kind: it needs the marker `// +kubebuilder:object:root=true`, in a package of this module that has `// +groupName=GROUP`", own.goType())
		}
		if marked.Resource != hub.Resource {
			return served, fmt.Errorf("the spoke %s must have the name and the group of its hub", own.goType())
		}
		definition := s.markers.Resources[marked.Resource]
		declared := definition.Versions[slices.IndexFunc(definition.Versions, func(v contract.Version) bool { return v.Name == marked.Version })]
		if own.skipsHubRules {
			declared.HooksFrom = marked.Version
		} else if index > 0 {
			declared.HooksFrom = hub.Version
		}
		definition.Versions = append(served.definition.Versions, declared)
		definition.Group = cmp.Or(kind.group(), definition.Group)
		served.definition = definition
	}
	if served.backend = kind.backend(); served.backend != nil {
		served.backend.declare(&served.definition)
	}
	return served, nil
}

func (s *server) start(markers *contract.Markers) error {
	s.markers = markers
	if s.configType != nil {
		if markers.Configs[typeName(s.configType)] == nil {
			return fmt.Errorf("the config's type %s needs the marker `// +plugin:config`", s.configType)
		}
		guest.WarmUp(s.configType)
	}
	if err := s.configure([]byte(emptyConfig)); err != nil {
		return err
	}
	for _, kind := range s.kinds {
		for _, own := range kind.versions {
			guest.WarmUp(own.goType())
		}
	}
	for _, policy := range s.plugin.Policies {
		guest.WarmUp(policy.objectType())
	}
	for _, controller := range s.plugin.Controllers {
		guest.WarmUp(controller.objectType())
	}
	guest.WarmUp(reflect.TypeFor[rawFields](), reflect.TypeFor[map[string]any](), reflect.TypeFor[[]any](), reflect.TypeFor[contract.Selection]())
	_, _, _, _ = contract.TypeOf([]byte(`{}`))
	return nil
}

func (s *server) wake() error {
	if s.configType == nil {
		return nil
	}
	if config := host.Config(); string(config) != emptyConfig {
		return s.configure(config)
	}
	return nil
}

func (s *server) describe() (*contract.Manifest, error) {
	manifest := &contract.Manifest{Name: s.plugin.Name, Version: s.plugin.Version}
	if s.configType != nil {
		manifest.ConfigSchema = s.markers.Configs[typeName(s.configType)]
	}
	for _, kind := range s.kinds {
		kind.definition.Versions = slices.Clone(kind.definition.Versions)
		for index, own := range kind.versions {
			own.declare(&kind.definition.Versions[index])
		}
		manifest.Resources = append(manifest.Resources, kind.definition)
	}
	for index, policy := range s.plugin.Policies {
		rules, err := policy.rules(index)
		if err != nil {
			return nil, err
		}
		manifest.Admission = append(manifest.Admission, rules...)
	}
	for _, controller := range s.plugin.Controllers {
		declared, err := controller.declare()
		if err != nil {
			return nil, err
		}
		manifest.Controllers = append(manifest.Controllers, declared)
	}
	manifest.Roles = slices.Clone(s.markers.Roles)
	for _, rule := range s.plugin.Roles {
		grant := contract.Grant{Group: rule.Group, Resource: rule.Resource, Verbs: rule.Verbs}
		manifest.Roles = append(manifest.Roles, contract.RoleRule{Role: rule.Role, Grant: grant})
	}
	manifest.Grants = s.markers.GrantsBeyond(manifest.Resources)
	for _, grant := range s.plugin.Grants {
		manifest.Grants = append(manifest.Grants, contract.Grant(grant))
	}
	return manifest, nil
}

// find panics, since the host calls only what the manifest declares.
func (s *server) find(group, name, kind string) version {
	for _, own := range s.kinds {
		for index, declared := range own.definition.Versions {
			if own.definition.Group == group && own.definition.Names.Kind == kind && declared.Name == name {
				return own.versions[index]
			}
		}
	}
	panic(fmt.Sprintf("the plugin does not serve %s/%s %s", group, name, kind))
}

func (s *server) versionOf(object []byte) version {
	group, name, kind, _ := contract.TypeOf(object)
	return s.find(group, name, kind)
}

// own runs a hook of the request's kind.
func (s *server) own(facts *contract.Request, run func(version, *Request) error) error {
	return withRequest(facts, func(request *Request) error { return run(s.find(facts.Group, facts.Version, facts.Kind), request) })
}

func (s *server) compute(hook string, facts *contract.Request, first, second []byte) (objects [][]byte, err error) {
	index := slices.IndexFunc(s.kinds, func(own servedKind) bool {
		return own.definition.Group == facts.Group && own.definition.Names.Plural == facts.Plural
	})
	err = withRequest(facts, func(r *Request) error { objects, err = s.kinds[index].backend.call(hook, r, first, second); return err })
	return objects, err
}

func (s *server) hooks() *contract.Hooks {
	return &contract.Hooks{
		Start: s.start, Wake: s.wake, Describe: s.describe, Backend: s.compute,
		Check:   func() ([]string, error) { return nil, nil },
		Default: func(object []byte) ([]byte, error) { return s.versionOf(object).applyDefaults(object) },
		Cells:   func(object []byte) ([]byte, error) { return s.versionOf(object).cells(object) },
		Fields:  func(object []byte) ([][2]string, error) { return s.versionOf(object).fields(object) },
		Convert: func(object []byte, apiVersion string) ([]byte, error) {
			group, from, kind, _ := contract.TypeOf(object)
			to := strings.TrimPrefix(apiVersion, group+"/")
			return convert(object, s.find(group, from, kind), s.find(group, to, kind), apiVersion)
		},
		Prepare: func(facts *contract.Request, object, old []byte) (changed []byte, err error) {
			err = s.own(facts, func(v version, r *Request) error { changed, err = v.prepare(r, object, old); return err })
			return changed, err
		},
		Validate: func(facts *contract.Request, object, old []byte) error {
			return s.own(facts, func(v version, r *Request) error { return v.validate(r, object, old) })
		},
		ValidateDelete: func(facts *contract.Request, object []byte) error {
			return s.own(facts, func(v version, r *Request) error { return v.validateDelete(r, object) })
		},
		Subresource: func(facts *contract.Request, object, body []byte) (reply, changed []byte, err error) {
			err = s.own(facts, func(v version, r *Request) error { reply, changed, err = v.subresource(r, object, body); return err })
			return reply, changed, err
		},
		Mutate: func(facts *contract.Request, object, old []byte) (changed []byte, err error) {
			policy := s.plugin.Policies[facts.Policy]
			err = withRequest(facts, func(r *Request) error { changed, err = policy.mutate(r, object, old); return err })
			return changed, err
		},
		Admit: func(facts *contract.Request, object, old []byte) error {
			return withRequest(facts, func(r *Request) error { return s.plugin.Policies[facts.Policy].admit(r, object, old) })
		},
		Reconcile: func(call *contract.Call, object []byte, finalizes bool) (*contract.Outcome, error) {
			index := slices.IndexFunc(s.plugin.Controllers, func(own AnyController) bool { return own.name() == call.Controller })
			return reconcile(s.plugin.Controllers[index], call, object, finalizes), nil
		},
	}
}
