package kubebuilder

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
)

// warmUp does ahead of the snapshot what each instance would otherwise do again: it fills the caches of the codecs and
// of the client. It calls no reconciler or webhook of the project's, since whatever they changed would stay.
func (o *operator) warmUp() {
	current.isWarmingUp = true
	defer func() { current.isWarmingUp = false }()
	guest.WarmUp(reflect.TypeFor[conversionReply](), reflect.TypeFor[metav1.Status](), reflect.TypeFor[struct{ Env map[string]string }]())
	for kind, goType := range o.GetScheme().AllKnownTypes() {
		resource := o.mapper.resource(kind)
		isGranted := slices.ContainsFunc(o.mapper.grants, func(own contract.Grant) bool { return own.Group == kind.Group && own.Resource == resource.Plural })
		isOwn := slices.ContainsFunc(o.manifest.Resources, func(own contract.Definition) bool { return own.Group == kind.Group && own.Names.Kind == kind.Kind })
		isJudged := slices.ContainsFunc(o.manifest.Admission, func(own contract.Rule) bool { return slices.Contains(own.Resources, resource.Plural) })
		if isGranted || isOwn || isJudged {
			guest.Quietly(func() { o.warmUpType(objectType{kind, goType}) })
		}
	}
	if o.webhooks.handlers[conversionPath] != nil {
		// It fails before it reaches the project's code, and logs nothing that an author needs.
		_ = post(o.webhooks.handlers[conversionPath], conversionPath, []byte(`{"request": {"objects": []}}`), &conversionReply{})
	}
}

func (o *operator) warmUpType(of objectType) {
	guest.WarmUp(of.goType)
	sample := guest.Sample(of.goType).(client.Object)
	sample.GetObjectKind().SetGroupVersionKind(of.kind)
	text, _ := json.Marshal(sample)
	_, _ = of.decode(text)
	_, _, _, _ = contract.TypeOf(text)
	decoder := admission.NewDecoder(o.GetScheme())
	_, _ = admit(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		_ = decoder.DecodeRaw(runtime.RawExtension{Raw: text}, sample)
		return admission.PatchResponseFromRaw([]byte(`{"a": {"b": [1]}}`), text)
	})}, "", &contract.Request{}, []byte(`{"a": {"b": [1]}}`), nil)
	// The client would remember a guess at any other kind's scope.
	if o.mapper.known[of.kind] != nil {
		_ = o.client.Update(context.Background(), sample)
	}
}
