package kubebuilder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/plugin"
	"wasm-apiserver.io/sdk/plugintest"
)

func TestTheCacheShowsOnlyWhatItsOptionsLetIn(t *testing.T) {
	secret := func(namespace, name, team string) any {
		return corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"team": team}}}
	}
	plugintest.NewHost(t).Serve(plugin.Resource{Plural: "secrets"}, secret("one", "a", "web"), secret("one", "b", "db"), secret("two", "c", "web"))
	current.isAwake = true
	web, db := labels.Set{"team": "web"}.AsSelector(), labels.Set{"team": "db"}.AsSelector()
	forSecrets := func(own cache.ByObject) map[client.Object]cache.ByObject {
		return map[client.Object]cache.ByObject{&corev1.Secret{}: own}
	}
	for expected, options := range map[string]cache.Options{
		"abc": {},
		"ab":  {DefaultNamespaces: map[string]cache.Config{"one": {}}},
		"ac":  {DefaultLabelSelector: db, ByObject: forSecrets(cache.ByObject{Label: web})},
		"bc":  {DefaultNamespaces: map[string]cache.Config{"one": {LabelSelector: db}, cache.AllNamespaces: {}}},
		"c":   {DefaultNamespaces: map[string]cache.Config{"one": {}}, ByObject: forSecrets(cache.ByObject{Namespaces: map[string]cache.Config{"two": {}}})},
	} {
		reader, err := newCache(scheme.Scheme, newMapper(scheme.Scheme, &contract.Markers{}), options)
		var list corev1.SecretList
		if err = errors.Join(err, reader.List(t.Context(), &list)); err != nil {
			t.Fatal(err)
		}
		names := ""
		for _, item := range list.Items {
			names += item.Name
		}
		err = reader.Get(t.Context(), client.ObjectKey{Namespace: "one", Name: "a"}, &corev1.Secret{})
		if names != expected || apierrors.IsNotFound(err) == strings.Contains(expected, "a") {
			t.Errorf("expected %s, and got %s and %v", expected, names, err)
		}
	}
}

func TestAPluralIsFoundWithNoServer(t *testing.T) {
	m := newMapper(scheme.Scheme, &contract.Markers{Grants: []contract.Grant{{Group: "g", Resource: "chaos"}, {Group: "g", Resource: "epochs"}}})
	for kind, expected := range map[string]string{"Gateway": "gateways", "Policy": "policies", "Mesh": "meshes", "Ingress": "ingresses", "Chaos": "chaos", "Epoch": "epochs"} {
		if got := m.plural(schema.GroupVersionKind{Group: "g", Version: "v1", Kind: kind}); got != expected {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}

func TestAWebhookAnswersTheSameDirectlyAndThroughAReview(t *testing.T) {
	for expected, response := range map[string]admission.Response{
		`{"a":2} 200 <nil> [careful]`: admission.PatchResponseFromRaw([]byte(`{"a":1}`), []byte(`{"a":2}`)).WithWarnings("careful"),
		` 403 no []`:                  admission.Denied("no"),
		` 503 oops []`:                admission.Errored(503, errors.New("oops")),
	} {
		usual := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return response })}
		for _, handler := range []http.Handler{usual, http.HandlerFunc(usual.ServeHTTP)} {
			facts := &contract.Request{Operation: "CREATE"}
			changed, err := admit(handler, "/", facts, []byte(`{"a":1}`), nil)
			if got := fmt.Sprintf("%s %d %v %v", changed, plugin.CodeOf(err), err, facts.Warnings); got != expected {
				t.Errorf("expected %s, and got %s", expected, got)
			}
		}
	}
}
