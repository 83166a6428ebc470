package oracle

import (
	"context"
	"regexp"
	"slices"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"
)

var thing = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Thing"}

func definition(source object) *v1.CustomResourceDefinition {
	crd := parse[*v1.CustomResourceDefinition](`{"metadata": {"name": "things.example.com"}, "spec": {"group": "example.com",
		"scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": ` + text(source) + `}}]}}`)
	v1.SetDefaults_CustomResourceDefinition(crd)
	return crd
}

func newThing(spec any) object {
	return object{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": object{"name": "x", "resourceVersion": "1"}, "spec": spec}
}

// We word these differently: the causes of a compilation's failure, and of a default's.
var ownWords = regexp.MustCompile(`(?s)(compilation failed|valid metadata|fields are allowed at the root|Invalid date|Invalid duration).*|^only \[.*`)

// Kubernetes starts the path of a key in a default with a dot.
var leadingDot = regexp.MustCompile(`(^"?|declared for )\.`)

// summary leaves out the order of errors, which in Kubernetes is that of a Go map.
func summary(errors any) []string {
	lines := []string{}
	add := func(field, reason, detail string) {
		lines = append(lines, field+" "+reason+" "+leadingDot.ReplaceAllString(ownWords.ReplaceAllString(detail, "$1"), "$1"))
	}
	if theirs, ok := errors.(field.ErrorList); ok {
		for _, each := range theirs {
			add(each.Field, string(each.Type), each.Detail)
		}
	} else {
		for _, each := range errors.([]any) {
			add(each.(object)["field"].(string), each.(object)["reason"].(string), each.(object)["detail"].(string))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func TestSchemas(t *testing.T) {
	r, total := start(t), cases(1000)
	for range total {
		maker := schemaMaker{run: r, mistakes: pick(r, 0, 0, 15)}
		spec := maker.schema(1 + r.Intn(3))
		crd, converted := definition(withSpec(spec)), &apiextensions.CustomResourceDefinition{}
		must(0, v1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, converted, nil))
		theirs := crdvalidation.ValidateCustomResourceDefinition(context.Background(), converted)
		ours, _ := r.ask(object{"op": "definition", "spec": crd.Spec})
		if !r.same("verdict on a CRD", len(ours.([]any)) > 0, len(theirs) > 0, spec, summary(ours), summary(theirs)) {
			continue
		}
		if len(theirs) == 0 {
			r.tally["accepted"]++
			r.compareObjects(maker, spec)
			continue
		}
		r.tally["refused"]++
		// Kubernetes reports a rule that does not compile at a default that it applies to. We report it at the rule.
		// It also tries a default against `uniqueItems` and `type: "null"`, which it refuses in any case.
		if !regexp.MustCompile(`rule compile|contain duplicates|of type null`).MatchString(text(summary(theirs))) {
			r.same("errors in a CRD", summary(ours), summary(theirs), spec)
		}
	}
	r.covers(total, "accepted", "refused", "valid", "invalid")
}

type warnings []string

func (w *warnings) AddWarning(_, text string) { *w = append(*w, text) }

// compareObjects writes some objects, each as a create or as an update of one that may break the schema.
func (r *run) compareObjects(maker schemaMaker, spec object) {
	source := withSpec(spec)
	shape := structural(source)
	must(0, defaulting.PruneDefaults(shape))
	validator, _, err := validation.NewSchemaValidator(internal(source))
	strategy := must(customresource.NewStrategy(nil, false, thing, validator, nil, shape, nil, nil, nil), err)
	r.ask(object{"op": "schema", "schema": source})
	var old object
	for range 6 {
		sent := clone(newThing(maker.value(spec, pick(r, 0, 0, 8))))
		request := object{"op": "object", "object": sent}
		if old != nil && r.chance(60) {
			request["old"], sent["spec"] = old, r.blend(clone(old["spec"]), sent["spec"])
		}
		answer, problem := r.ask(request)
		decoded := clone(sent)
		unknown, err := decode(decoded, shape)
		if !r.same("decoding", problem != "", err != nil, spec, request, problem) || err != nil {
			continue
		}
		var warned warnings
		ctx := warning.WithWarningRecorder(context.Background(), &warned)
		theirs := strategy.Validate(ctx, &unstructured.Unstructured{Object: decoded})
		if request["old"] != nil {
			theirs = strategy.ValidateUpdate(ctx, &unstructured.Unstructured{Object: decoded}, &unstructured.Unstructured{Object: old})
		}
		ours := answer.(object)
		r.tally[map[bool]string{true: "valid", false: "invalid"}[len(theirs) == 0]]++
		r.tally["warnings"] += len(warned)
		_ = r.same("object", ours["object"], decoded, spec, sent) &&
			r.same("unknown fields", ours["unknown"], unknown, spec, sent) &&
			r.same("errors", summary(ours["errors"]), summary(theirs), spec, request) &&
			r.same("warnings", len(ours["warnings"].([]any)), len(warned), spec, request)
		old = decoded
	}
}

// decode prunes and defaults an object as kube-apiserver does one that it reads from a request.
func decode(fields object, shape *structuralschema.Structural) ([]string, *field.Error) {
	unknown := pruning.PruneWithOptions(fields, shape, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(fields, shape)
	err, inMetadata := objectmeta.CoerceWithOptions(nil, fields, shape, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	defaulting.Default(fields, shape)
	for _, path := range inMetadata {
		unknown = append(unknown, regexp.MustCompile(`\[([^\d\]]+)\]`).ReplaceAllString(path, ".$1"))
	}
	slices.Sort(unknown)
	return append([]string{}, unknown...), err
}

// blend keeps much of the old value, and sometimes reorders a list.
func (r *run) blend(old, fresh any) any {
	oldFields, _ := old.(object)
	freshFields, _ := fresh.(object)
	if items, isList := old.([]any); isList && r.chance(40) {
		slices.Reverse(items)
		return items
	} else if oldFields == nil || freshFields == nil {
		return pick(r, old, old, fresh)
	}
	for _, name := range sortedKeys(freshFields) {
		if kept, has := oldFields[name]; has || r.chance(30) {
			oldFields[name] = r.blend(kept, freshFields[name])
		}
	}
	return oldFields
}
