package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
	"sigs.k8s.io/controller-tools/pkg/rbac"
	"sigs.k8s.io/controller-tools/pkg/webhook"

	"wasm-apiserver.io/sdk/internal/contract"
)

const (
	rootMarker   = "kubebuilder:object:root"
	configMarker = "plugin:config"
)

func knownMarkers() (*markers.Registry, error) {
	registry := &markers.Registry{}
	return registry, errors.Join(
		crd.Generator{}.RegisterMarkers(registry), deepcopy.Generator{}.RegisterMarkers(registry),
		rbac.Generator{}.RegisterMarkers(registry), webhook.Generator{}.RegisterMarkers(registry),
		registry.Define(configMarker, markers.DescribesType, struct{}{}),
		registry.Define(roleMarker, markers.DescribesPackage, roleRule{}),
	)
}

// isUnknownMarker reports whether a comment looks like a marker and has no effect, as when it is misspelt.
func isUnknownMarker(registry *markers.Registry, text string) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	// These are for other tools.
	if slices.ContainsFunc([]string{"+kubebuilder:scaffold:", "+kubebuilder:docs-gen:", "+kubebuilder:ac:"}, begins) {
		return false
	}
	isKnownOn := func(target markers.TargetType) bool { return registry.Lookup(text, target) != nil }
	targets := []markers.TargetType{markers.DescribesPackage, markers.DescribesType, markers.DescribesField}
	return (begins("+kubebuilder:") || begins("+plugin:")) && !slices.ContainsFunc(targets, isKnownOn)
}

func warnOfUnknownMarkers(registry *markers.Registry, root *loader.Package) {
	root.NeedSyntax()
	for _, file := range root.Syntax {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if text := strings.TrimSpace(strings.TrimPrefix(comment.Text, "//")); isUnknownMarker(registry, text) {
					warn("%s has an unknown marker, which does nothing: %q", root.PkgPath, text)
				}
			}
		}
	}
}

// readMarkers gives what controller-gen would write as CRDs, roles and webhook configurations.
func readMarkers(plugin *program) (*contract.Markers, error) {
	var patterns []string
	for _, own := range plugin.ownPackages() {
		patterns = append(patterns, own.ImportPath)
	}
	// The entry file is in no package. The project's own main package stands in for it, and may have markers too.
	isProject := plugin.target == entryFile
	if isProject {
		patterns[len(patterns)-1] = plugin.module + "/..."
	}
	roots, err := loader.LoadRootsWithConfig(&packages.Config{BuildFlags: []string{"-mod=readonly"}}, patterns...)
	if err != nil {
		return nil, err
	}
	roots = slices.DeleteFunc(roots, func(root *loader.Package) bool { return plugin.find(root.PkgPath) == nil && root.Name != "main" })

	registry, err := knownMarkers()
	if err != nil {
		return nil, err
	}
	makefile, _ := os.ReadFile("Makefile")
	parser := &crd.Parser{
		Collector: &markers.Collector{Registry: registry},
		Checker:   &loader.TypeChecker{NodeFilters: []loader.NodeFilter{crd.Generator{}.CheckFilter()}},
		// The project's CRDs have the option if its own controller-gen is given it.
		GenerateEmbeddedObjectMeta: !isProject || strings.Contains(string(makefile), "generateEmbeddedObjectMeta=true"),
		AllowDangerousTypes:        true,
		IgnoreUnexportedFields:     true,
	}
	crd.AddKnownTypes(parser)
	// controller-tools knows only apimachinery's Time, and would make an object of this one.
	parser.PackageOverrides["time"] = func(parser *crd.Parser, own *loader.Package) {
		parser.Schemata[crd.TypeIdent{Package: own, Name: "Time"}] = apiextensionsv1.JSONSchemaProps{Type: "string", Format: "date-time"}
		parser.AddPackage(own)
	}
	for _, root := range roots {
		parser.NeedPackage(root)
	}
	found := &contract.Markers{Types: map[string]contract.KindVersion{}, Configs: map[string]json.RawMessage{}}
	err = readTypes(found, parser, roots, isProject)
	for _, root := range roots {
		readRules(found, registry, root)
		warnOfUnknownMarkers(registry, root)
	}
	found.Grants = merged(found.Grants)
	slices.SortStableFunc(found.Webhooks, func(a, b contract.Webhook) int { return cmp.Compare(a.Name, b.Name) })
	return found, errors.Join(err, problemsOf(roots))
}

// Packages are type-checked only as far as their schemas need, so errors of that kind are to be expected.
func problemsOf(roots []*loader.Package) error {
	var all []*packages.Package
	for _, root := range roots {
		all = append(all, root.Package)
	}
	var problems []error
	packages.Visit(all, nil, func(visited *packages.Package) {
		for _, problem := range visited.Errors {
			if problem.Kind != packages.TypeError && problem.Kind != packages.ListError {
				problems = append(problems, problem)
			}
		}
	})
	return errors.Join(problems...)
}

// As reflect has it.
func typeName(of crd.TypeIdent) string {
	if of.Package.Name == "main" {
		return "main." + of.Name
	}
	return of.Package.PkgPath + "." + of.Name
}

func readTypes(found *contract.Markers, parser *crd.Parser, roots []*loader.Package, isProject bool) error {
	var embedding []schema.GroupKind
	if metav1 := crd.FindMetav1(roots); isProject && metav1 != nil {
		embedding = crd.FindKubeKinds(parser, metav1)
	}
	own := slices.DeleteFunc(slices.Collect(maps.Keys(parser.Types)), func(of crd.TypeIdent) bool { return !slices.Contains(roots, of.Package) })
	slices.SortFunc(own, func(a, b crd.TypeIdent) int { return cmp.Compare(typeName(a), typeName(b)) })
	var kinds []schema.GroupKind
	for _, of := range own {
		marked, version := parser.Types[of].Markers, parser.GroupVersions[of.Package]
		if marked.Get(configMarker) != nil {
			parser.NeedFlattenedSchemaFor(of)
			if required := parser.FlattenedSchemata[of].Required; required != nil {
				return fmt.Errorf("the config's field %s needs `omitempty`: a plugin must work with an empty config", required[0])
			}
			found.Configs[typeName(of)], _ = json.Marshal(parser.FlattenedSchemata[of])
		}
		kind := schema.GroupKind{Group: version.Group, Kind: of.Name}
		isRoot := marked.Get(rootMarker) == true && !strings.HasSuffix(of.Name, "List")
		if kind.Group == "" || !(isRoot || slices.Contains(embedding, kind)) {
			continue
		}
		if version.Version == "main" {
			return fmt.Errorf("%s is in package main, which needs a marker such as `// +versionName=v1`", of.Name)
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
		found.Types[typeName(of)] = contract.KindVersion{Resource: slices.Index(kinds, kind), Version: version.Version}
	}
	found.Resources = make([]contract.Definition, len(kinds))
	for index, kind := range kinds {
		parser.NeedCRDFor(kind, nil)
		definition := parser.CustomResourceDefinitions[kind]
		crd.FixTopLevelMetadata(definition)
		text, err := json.Marshal(definition.Spec)
		if err = errors.Join(err, json.Unmarshal(text, &found.Resources[index])); err != nil {
			return err
		}
		for version := range found.Resources[index].Versions {
			found.Resources[index].Versions[version].OmitsZeros = true
		}
	}
	return nil
}
