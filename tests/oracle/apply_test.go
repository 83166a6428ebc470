package oracle

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// alike converts between versions that have the same schema.
type alike struct{ runtime.ObjectConvertor }

func (alike) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	out := in.DeepCopyObject()
	kind, _ := target.KindForGroupVersionKinds([]schema.GroupVersionKind{thing})
	out.GetObjectKind().SetGroupVersionKind(kind)
	return out, nil
}

func (alike) Default(runtime.Object) {}

func (alike) New(schema.GroupVersionKind) (runtime.Object, error) {
	return &unstructured.Unstructured{}, nil
}

var versions = []string{"v1", "v2"}

func fieldManagers(source object) map[string]*managedfields.FieldManager {
	crd := definition(source)
	second := crd.Spec.Versions[0]
	second.Name = versions[1]
	crd.Spec.Versions = append(crd.Spec.Versions, second)
	models := map[string]*spec.Schema{}
	for _, version := range versions {
		for name, model := range must(builder.BuildOpenAPIV3(crd, version, builder.Options{})).Components.Schemas {
			models[name] = model
		}
	}
	types, managers := must(managedfields.NewTypeConverter(models, false)), map[string]*managedfields.FieldManager{}
	for _, version := range versions {
		kind := thing.GroupKind().WithVersion(version)
		managers[version] = must(managedfields.NewDefaultCRDFieldManager(types, alike{}, alike{}, alike{}, kind, kind.GroupVersion(), "", nil))
	}
	return managers
}

func TestApplySequences(t *testing.T) {
	r, total := start(t), cases(1000)
	maker := schemaMaker{run: r, onlyStructure: true}
	for range total / 20 {
		before := maker.object(1+r.Intn(3), false)
		schemas := []object{before, r.withOtherAtomicity(clone(before))}
		managers := []map[string]*managedfields.FieldManager{fieldManagers(withSpec(schemas[0])), fieldManagers(withSpec(schemas[1]))}
		for range 20 {
			live, changesAt := object{"kind": "Thing", "metadata": object{}}, 2+r.Intn(12)
			for step := range 8 {
				era := min(step/changesAt, 1)
				live = r.compareWrite(maker, schemas[era], managers[era], live)
			}
		}
	}
	r.covers(total*8, "applied", "updated", "conflict")
}

// withOtherAtomicity makes some maps and lists atomic, and some maps granular.
func (r *run) withOtherAtomicity(node object) object {
	properties, _ := node["properties"].(object)
	values, _ := node["additionalProperties"].(object)
	// Kubernetes forgets to fold the owners of an atomic map's keys where its values have no type. We do not.
	if node["x-kubernetes-map-type"] != nil && r.chance(40) {
		delete(node, "x-kubernetes-map-type")
	} else if (properties != nil || values["type"] != nil) && node["x-kubernetes-embedded-resource"] == nil && r.chance(25) {
		node["x-kubernetes-map-type"] = "atomic"
	} else if node["x-kubernetes-list-type"] != nil && r.chance(30) {
		delete(node, "x-kubernetes-list-type")
		delete(node, "x-kubernetes-list-map-keys")
	}
	for _, name := range sortedKeys(properties) {
		r.withOtherAtomicity(properties[name].(object))
	}
	if values != nil {
		r.withOtherAtomicity(values)
	}
	return node
}

const longAgo = "2000-01-01T00:00:00Z"

// compareWrite makes one write to live, and returns what would then be stored.
func (r *run) compareWrite(maker schemaMaker, source object, managers map[string]*managedfields.FieldManager, live object) object {
	verb, manager, version := pick(r, "apply", "apply", "force", "update"), pick(r, "a", "b", "c"), pick(r, "v1", "v1", "v1", "v2")
	shape := structural(withSpec(source))
	sent := clone(object{"apiVersion": "example.com/" + version, "kind": "Thing", "spec": maker.value(source, pick(r, 0, 0, 0, 3))})
	sent["metadata"] = r.oneOf(`{"name":"x"}|{"name":"x"}|{"name":"x","labels":{"a":"1"}}|{"name":"x","labels":{"a":"2","b":"2"},"finalizers":["a.b/c"]}`)
	if verb == "update" {
		sent["spec"] = r.blend(clone(live["spec"]), clone(maker.value(source, 0)))
		if _, err := decode(sent, shape); err != nil {
			return live
		}
	}
	live = clone(live)
	live["apiVersion"] = sent["apiVersion"]
	request := object{"op": "write", "schema": withSpec(source), "live": live, "sent": sent, "manager": manager, "verb": verb}
	ours, problem := r.ask(request)
	old, fresh := &unstructured.Unstructured{Object: clone(live)}, &unstructured.Unstructured{Object: clone(sent)}
	var result runtime.Object
	var err error
	if verb != "update" {
		result, err = managers[version].Apply(old, fresh, manager, verb == "force")
	} else if result, err = managers[version].Update(old, fresh, manager); err != nil {
		// Validation would refuse it.
		return live
	}
	if !r.same("verdict", problem != "", err != nil, request, problem, fmt.Sprint(err)) {
		return live
	}
	if err != nil {
		r.compareRefusal(parse[metav1.Status](problem), err, request)
		return live
	}
	r.tally[map[bool]string{true: "updated", false: "applied"}[verb == "update"]]++
	theirs := clone(result.(*unstructured.Unstructured).Object)
	r.same("managedFields", owners(ours.(object)), owners(theirs), request)
	stored := clone(theirs)
	// Kubernetes leaves a null where it has emptied a map or list, and then refuses that. We leave it empty.
	mend(theirs, ours, shape)
	for _, each := range []object{ours.(object), theirs} {
		delete(each["metadata"].(object), "managedFields")
		dropEmpty(each["metadata"].(object))
	}
	r.same("object", ours, theirs, request)
	return settle(stored, shape, live)
}

func (r *run) compareRefusal(ours metav1.Status, err error, request object) {
	var theirs *apierrors.StatusError
	if !errors.As(err, &theirs) {
		r.tally["ill-formed"]++
		r.same("code", ours.Code, 500, request, err.Error())
		return
	}
	r.tally["conflict"]++
	causes := func(status metav1.Status) (all []string) {
		for _, cause := range status.Details.Causes {
			all = append(all, text(cause))
		}
		slices.Sort(all)
		return all
	}
	_ = r.same("code", ours.Code, theirs.ErrStatus.Code, request) && r.same("conflicts", causes(ours), causes(theirs.ErrStatus), request)
}

// owners tells only whether each entry's time is new, old or absent.
func owners(written object) (all []string) {
	entries, _ := written["metadata"].(object)["managedFields"].([]any)
	for _, entry := range clone(entries) {
		if time := entry.(object)["time"]; time != nil {
			entry.(object)["time"] = time == longAgo
		}
		all = append(all, text(entry))
	}
	slices.Sort(all)
	return all
}

func dropEmpty(metadata object) {
	for key, value := range metadata {
		if slices.Contains([]string{"null", "{}", "[]"}, text(value)) {
			delete(metadata, key)
		}
	}
}

// mend puts our empty map or list in place of each null of theirs that the schema neither allows nor defaults.
func mend(theirs, ours any, shape *structuralschema.Structural) any {
	switch value := theirs.(type) {
	case nil:
		isRefused := shape != nil && shape.Type != "" && !shape.Nullable && shape.Default.Object == nil
		if isRefused && (text(ours) == "{}" || text(ours) == "[]") {
			return ours
		}
	case object:
		fields, _ := ours.(object)
		for key := range value {
			var inner *structuralschema.Structural
			if shape != nil && shape.AdditionalProperties != nil {
				inner = shape.AdditionalProperties.Structural
			} else if shape != nil && shape.Properties[key].Type != "" {
				declared := shape.Properties[key]
				inner = &declared
			}
			if key == "metadata" {
				for _, metadata := range []any{value[key], fields[key]} {
					metadata, _ := metadata.(object)
					dropEmpty(metadata)
				}
				inner = &structuralschema.Structural{Generic: structuralschema.Generic{Type: "object"}}
			}
			value[key] = mend(value[key], fields[key], inner)
		}
	case []any:
		items, _ := ours.([]any)
		for index := 0; shape != nil && index < min(len(value), len(items)); index++ {
			value[index] = mend(value[index], items[index], shape.Items)
		}
	}
	return theirs
}

// settle stores the object, unless it could not be read again.
func settle(written object, shape *structuralschema.Structural, otherwise object) object {
	defaulting.Default(written, shape)
	if _, err := decode(written, shape); err != nil {
		return otherwise
	}
	dropEmpty(written["metadata"].(object))
	entries, _ := written["metadata"].(object)["managedFields"].([]any)
	for _, entry := range entries {
		if entry.(object)["time"] != nil {
			entry.(object)["time"] = longAgo
		}
	}
	if len(entries) == 0 {
		return object{"kind": "Thing", "metadata": object{}}
	}
	return written
}
