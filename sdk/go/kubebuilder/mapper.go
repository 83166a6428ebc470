package kubebuilder

import (
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// The namespaced kinds that operators write most, by apiVersion. Any other costs a reconcile one call to discovery.
var usualKinds = map[string]string{
	"v1":                           "ConfigMap Event PersistentVolumeClaim Pod Secret Service ServiceAccount",
	"apps/v1":                      "DaemonSet Deployment ReplicaSet StatefulSet",
	"autoscaling/v2":               "HorizontalPodAutoscaler",
	"batch/v1":                     "CronJob Job",
	"networking.k8s.io/v1":         "Ingress NetworkPolicy",
	"policy/v1":                    "PodDisruptionBudget",
	"rbac.authorization.k8s.io/v1": "Role RoleBinding",
}

// mapper knows the plugin's own kinds and the usual ones, and asks the server about the others.
type mapper struct {
	*meta.DefaultRESTMapper
	scheme *runtime.Scheme
	grants []contract.Grant
	known  map[schema.GroupVersionKind]*meta.RESTMapping
}

func newMapper(scheme *runtime.Scheme, markers *contract.Markers) *mapper {
	m := &mapper{meta.NewDefaultRESTMapper(scheme.PrioritizedVersionsAllGroups()), scheme, markers.Grants, map[schema.GroupVersionKind]*meta.RESTMapping{}}
	for apiVersion, kinds := range usualKinds {
		for kind := range strings.FieldsSeq(kinds) {
			own := schema.FromAPIVersionAndKind(apiVersion, kind)
			m.learn(own, m.plural(own), true)
		}
	}
	for _, definition := range markers.Resources {
		for _, version := range definition.Versions {
			own := schema.GroupVersionKind{Group: definition.Group, Version: version.Name, Kind: definition.Names.Kind}
			m.learn(own, definition.Names.Plural, definition.Scope == "Namespaced")
		}
	}
	return m
}

func mapping(kind schema.GroupVersionKind, plural string, isNamespaced bool) *meta.RESTMapping {
	found := &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(plural), GroupVersionKind: kind, Scope: meta.RESTScopeRoot}
	if isNamespaced {
		found.Scope = meta.RESTScopeNamespace
	}
	return found
}

func (m *mapper) learn(kind schema.GroupVersionKind, plural string, isNamespaced bool) {
	found := mapping(kind, plural, isNamespaced)
	m.known[kind] = found
	m.AddSpecific(kind, found.Resource, kind.GroupVersion().WithResource(strings.ToLower(kind.Kind)), found.Scope)
}

// plural needs no server. Where English leaves a choice, the RBAC markers settle it.
func (m *mapper) plural(kind schema.GroupVersionKind) string {
	if found := m.known[kind]; found != nil {
		return found.Resource.Resource
	}
	singular := strings.ToLower(kind.Kind)
	guess, _ := meta.UnsafeGuessKindToResource(kind)
	candidates := []string{guess.Resource, singular + "s", singular + "es", singular}
	// "gatewaies" is the guess for a Gateway, and "meshs" for a Mesh.
	if slices.ContainsFunc([]string{"ay", "ey", "oy"}, func(end string) bool { return strings.HasSuffix(singular, end) }) {
		candidates[0] = singular + "s"
	} else if slices.ContainsFunc([]string{"sh", "ch", "x"}, func(end string) bool { return strings.HasSuffix(singular, end) }) {
		candidates[0] = singular + "es"
	}
	isGranted := func(plural string) bool {
		return slices.ContainsFunc(m.grants, func(own contract.Grant) bool { return own.Group == kind.Group && own.Resource == plural })
	}
	return candidates[max(0, slices.IndexFunc(candidates, isGranted))]
}

func (m *mapper) resource(kind schema.GroupVersionKind) contract.Resource {
	return contract.Resource{Group: kind.Group, Version: kind.Version, Plural: m.plural(kind)}
}

// discover leaves into as it is if the server has no such document.
func discover(path string, into any) error {
	reply := host.CallAPI(host.Message{Method: "GET", Target: path})
	switch reply.Code {
	case 200:
		return json.Unmarshal(reply.Body, into)
	case 404:
		return nil
	}
	return apierrors.NewGenericServerResponse(reply.Code, "GET", schema.GroupResource{}, path, string(reply.Body), 0, false)
}

func (m *mapper) versionsOf(group string) (versions []string, err error) {
	for _, own := range m.scheme.PrioritizedVersionsForGroup(group) {
		versions = append(versions, own.Version)
	}
	if versions != nil || current.controller == nil {
		return versions, nil
	}
	var served metav1.APIGroup
	err = discover("/apis/"+group, &served)
	for _, own := range served.Versions {
		versions = append(versions, own.Version)
	}
	return versions, err
}

// find is nil if the kind is not served. Only a controller can ask, so elsewhere every kind is taken to be.
func (m *mapper) find(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if found := m.known[kind]; found != nil {
		return found, nil
	}
	if current.controller == nil {
		return mapping(kind, m.plural(kind), true), nil
	}
	path := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/api/" + kind.Version
	}
	var served metav1.APIResourceList
	err := discover(path, &served)
	for _, own := range served.APIResources {
		if !strings.Contains(own.Name, "/") {
			m.learn(kind.GroupVersion().WithKind(own.Kind), own.Name, own.Namespaced)
		}
	}
	return m.known[kind], err
}

func (m *mapper) RESTMappings(kind schema.GroupKind, versions ...string) (all []*meta.RESTMapping, err error) {
	if versions = slices.DeleteFunc(slices.Clone(versions), func(own string) bool { return own == "" }); len(versions) == 0 {
		if versions, err = m.versionsOf(kind.Group); err != nil {
			return nil, err
		}
	}
	for _, version := range versions {
		found, err := m.find(kind.WithVersion(version))
		if err != nil {
			return nil, err
		}
		if found != nil {
			all = append(all, found)
		}
	}
	if all == nil {
		return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	return all, nil
}

func (m *mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	all, err := m.RESTMappings(kind, versions...)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}
