package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/endpoints/deprecation"
	"k8s.io/apiserver/pkg/registry/rest"

	"wasm-apiserver.io/sdk/internal/contract"
)

// The release of k8s.io/kubernetes in go.mod.
const version = "1.34.3"

//go:embed .build/definitions.json
var definitions []byte

// The manifest never changes, so it is made ahead of the snapshot.
var manifest = sync.OnceValue(func() *contract.Manifest {
	described := &contract.Manifest{
		Name: "workloads", Version: version, Definitions: definitions,
		Admission: mutationRules, AdmissionSteps: stepNames(),
		Controllers: []contract.Controller{clusterController},
		Indexes:     []contract.Index{{Name: allocationIndex, Resource: services}},
		Grants: []contract.Grant{
			{Resource: "namespaces"},
			{Group: mutatingWebhooks.Group, Resource: mutatingWebhooks.Plural},
			{Resource: "serviceaccounts", Verbs: []string{"get", "list", "watch", "create"}},
			{Group: leases.Group, Resource: leases.Plural, Namespaces: []string{leaseNamespace}},
		},
	}
	var schemas map[string]json.RawMessage
	check(json.Unmarshal(definitions, &schemas))
	for _, own := range kinds {
		described.Resources = append(described.Resources, own.define(schemas))
	}
	return described
})

func describe() (*contract.Manifest, error) { return manifest(), nil }

func (k *kind) define(schemas map[string]json.RawMessage) contract.Definition {
	definition := contract.Definition{
		Group: k.Group, Scope: "Cluster",
		Names: contract.Names{Kind: k.Kind, Plural: k.plural, Singular: k.store.GetSingularName()},
		Strategy: contract.Strategy{
			IsTyped: true, HasOwnNames: true, HasOwnGeneration: true, HasOwnStatus: true,
			TakesProtobuf: true, HasPatchStrategies: true, HasDeletionTerms: k.hasDeletionTerms,
			AllowsCreateOnUpdate:      k.store.UpdateStrategy.AllowCreateOnUpdate(),
			AllowsUnconditionalUpdate: k.store.UpdateStrategy.AllowUnconditionalUpdate(),
			ReturnsDeletedObject:      k.store.ReturnDeletedObject,
		},
	}
	if k.store.NamespaceScoped() {
		definition.Scope = "Namespaced"
	}
	if provider, has := k.resource.(rest.ShortNamesProvider); has {
		definition.Names.ShortNames = provider.ShortNames()
	}
	if provider, has := k.resource.(rest.CategoriesProvider); has {
		definition.Names.Categories = provider.Categories()
	}
	group, _, _ := strings.Cut(cmp.Or(k.Group, "core"), ".")
	for index, name := range k.versions {
		empty := must(scheme.New(k.in(name)))
		warning := deprecationWarning(empty, k.in(name))
		own := schemas[strings.Join([]string{"io.k8s.api", group, name, k.Kind}, ".")]
		definition.Versions = append(definition.Versions, contract.Version{
			Name: name, Served: true, Storage: index == 0, Deprecated: warning != "", DeprecationWarning: warning,
			Schema:       must(json.Marshal(map[string]json.RawMessage{"openAPIV3Schema": own})),
			EmptyObject:  must(json.Marshal(empty)),
			Hooks:        []string{"defaults", "prepare"},
			Subresources: k.subresources(), Columns: k.columns(), SelectableFields: k.fields,
		})
	}
	return definition
}

func deprecationWarning(empty runtime.Object, named schema.GroupVersionKind) string {
	release := utilversion.MustParse(version)
	if !deprecation.IsDeprecated(empty, int(release.Major()), int(release.Minor())) {
		return ""
	}
	object := empty.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(named)
	return deprecation.WarningMessage(object)
}

func (k *kind) subresources() (declared contract.Subresources) {
	for _, name := range slices.Sorted(maps.Keys(k.parts)) {
		if name == "status" {
			declared.Status = []byte("{}")
		} else {
			declared.Custom = append(declared.Custom, contract.Subresource{Name: name, IsWholeObject: true})
		}
	}
	for _, own := range k.actions {
		declared.Custom = append(declared.Custom, own.Subresource)
	}
	if k.isScalable {
		declared.Scale = []byte(`{"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".spec.selector"}`)
	}
	return declared
}

// The first column is the name, which the host fills.
func (k *kind) columns() (declared []contract.Column) {
	for _, column := range must(k.store.ConvertToTable(context.Background(), k.store.NewListFunc(), nil)).ColumnDefinitions[1:] {
		if !slices.Contains([]string{"boolean", "integer", "number"}, column.Type) {
			column.Type = "string"
		}
		declared = append(declared, contract.Column{Name: column.Name, Type: column.Type, Description: column.Description, Priority: int(column.Priority)})
	}
	return declared
}
