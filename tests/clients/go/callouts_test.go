package clients

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	admission "k8s.io/api/admissionregistration/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

// serve answers over TLS with what reply gives, and returns its URL and its CA.
func serve(t *testing.T, reply func(path string, body object) any) (string, []byte) {
	peer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body object
		_ = json.NewDecoder(r.Body).Decode(&body)
		switch answer := reply(r.URL.Path, body).(type) {
		case string:
			_, _ = w.Write([]byte(answer))
		default:
			_ = json.NewEncoder(w).Encode(answer)
		}
	}))
	t.Cleanup(peer.Close)
	return peer.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: peer.Certificate().Raw})
}

// webhook returns a clientConfig, as YAML.
func webhook(t *testing.T, respond func(request object) object) string {
	url, ca := serve(t, func(_ string, review object) any {
		request := review["request"].(object)
		response := respond(request)
		response["uid"], review["response"] = request["uid"], response
		return review
	})
	return fmt.Sprintf("{url: %q, caBundle: %s}", url, base64.StdEncoding.EncodeToString(ca))
}

func parse[T any](format string, values ...any) *T {
	parsed := new(T)
	return must(parsed, yaml.Unmarshal(fmt.Appendf(nil, format, values...), parsed))
}

func TestAdmissionWebhooksMutateAreReinvokedAndRefuse(t *testing.T) {
	s := start(t)
	patching := func(patch string) string {
		return webhook(t, func(object) object { return object{"allowed": true, "patchType": "JSONPatch", "patch": []byte(patch)} })
	}
	hook := func(name, config, more string) string {
		return fmt.Sprintf("{name: %s.example.com, clientConfig: %s, sideEffects: None, admissionReviewVersions: [v1], rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [configmaps]}], %s}", name, config, more)
	}
	hooks := kubernetes.NewForConfigOrDie(s.config).AdmissionregistrationV1()
	must(hooks.MutatingWebhookConfigurations().Create(t.Context(), parse[admission.MutatingWebhookConfiguration]("{metadata: {name: m}, webhooks: [%s, %s, %s]}",
		hook("copy", patching(`[{"op":"copy","from":"/data/a","path":"/data/copy"}]`), "reinvocationPolicy: IfNeeded"),
		hook("change", patching(`[{"op":"add","path":"/data/a","value":"changed"}]`), ""),
		hook("broken", "{url: 'https://127.0.0.1:1'}", "failurePolicy: Ignore")), meta.CreateOptions{}))
	refuse := webhook(t, func(object) object { return object{"allowed": false, "status": object{"message": "not that name"}} })
	must(hooks.ValidatingWebhookConfigurations().Create(t.Context(), parse[admission.ValidatingWebhookConfiguration]("{metadata: {name: v}, webhooks: [%s]}",
		hook("refuse", refuse, `matchConditions: [{name: bad, expression: "object.metadata.name == 'bad'"}]`)), meta.CreateOptions{}))
	says(t, s.kubectl("create configmap good --from-literal a=b -o yaml", ""), "copy: changed")
	says(t, s.kubectl("create configmap bad --from-literal a=b", ""), "denied the request: not that name")
}

func TestEveryFieldOfAPolicyAndItsBindingSurvivesProtobuf(t *testing.T) {
	s := start(t)
	s.config.ContentType = "application/vnd.kubernetes.protobuf"
	client := kubernetes.NewForConfigOrDie(s.config).AdmissionregistrationV1()
	rule := "{resourceNames: [a], operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets], scope: Namespaced}"
	match := fmt.Sprintf("{resourceRules: [%s], excludeResourceRules: [%[1]s], matchPolicy: Exact, namespaceSelector: {matchLabels: {a: b}}, objectSelector: {matchLabels: {c: d}}}", rule)
	policy := parse[admission.ValidatingAdmissionPolicy](`{metadata: {name: a}, spec: {matchConstraints: %s, failurePolicy: Ignore,
		paramKind: {apiVersion: v1, kind: ConfigMap}, variables: [{name: v, expression: "1"}], matchConditions: [{name: m, expression: "true"}],
		validations: [{expression: "false", message: m, messageExpression: "'e'", reason: Forbidden}], auditAnnotations: [{key: k, valueExpression: "'v'"}]}}`, match)
	stored := must(client.ValidatingAdmissionPolicies().Create(t.Context(), policy, meta.CreateOptions{}))
	says(t, stored.Spec.String(), policy.Spec.String())
	stored.Status = *parse[admission.ValidatingAdmissionPolicyStatus](`{observedGeneration: 1, typeChecking: {expressionWarnings: [{fieldRef: spec, warning: w}]},
		conditions: [{type: A, status: "True", reason: R, message: m, observedGeneration: 1, lastTransitionTime: "2025-01-01T00:00:00Z"}]}`)
	says(t, must(client.ValidatingAdmissionPolicies().UpdateStatus(t.Context(), stored, meta.UpdateOptions{})).Status.String(), stored.Status.String())
	for index, reference := range []string{"name: p", "selector: {matchLabels: {e: f}}"} {
		binding := parse[admission.ValidatingAdmissionPolicyBinding](`{metadata: {name: b%d}, spec: {policyName: a, matchResources: %s,
			validationActions: [Warn, Audit], paramRef: {%s, namespace: default, parameterNotFoundAction: Allow}}}`, index, match, reference)
		says(t, must(client.ValidatingAdmissionPolicyBindings().Create(t.Context(), binding, meta.CreateOptions{})).Spec.String(), binding.Spec.String())
	}
}

func TestAConversionWebhookServesACRDSentAsProtobuf(t *testing.T) {
	s := start(t)
	convert := webhook(t, func(request object) object {
		for _, item := range request["objects"].([]any) {
			item.(object)["apiVersion"], item.(object)["note"] = request["desiredAPIVersion"], "converted"
		}
		return object{"result": object{"status": "Success"}, "convertedObjects": request["objects"]}
	})
	schema := "served: true, schema: {openAPIV3Schema: {type: object, properties: {note: {type: string}, sizes: {type: array, default: [1], items: {type: integer, maximum: 5}}}}}"
	crd := parse[extensions.CustomResourceDefinition]("{metadata: {name: xs.example.com}, spec: {group: example.com, scope: Cluster, names: {plural: xs, kind: X}, versions: [{name: v1, storage: true, %s}, {name: v2, %[1]s}], conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %s}}}}", schema, convert)
	s.config.ContentType = "application/vnd.kubernetes.protobuf"
	crds := clientset.NewForConfigOrDie(s.config).ApiextensionsV1().CustomResourceDefinitions()
	tuple := crd.DeepCopy()
	items := tuple.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["sizes"].Items
	*items = extensions.JSONSchemaPropsOrArray{JSONSchemas: []extensions.JSONSchemaProps{*items.Schema}}
	_, err := crds.Create(t.Context(), tuple, meta.CreateOptions{})
	says(t, fmt.Sprint(err), "items must be a schema object and not an array")
	must(crds.Create(t.Context(), crd, meta.CreateOptions{}))
	says(t, s.kubectl("create -f -", "{apiVersion: example.com/v1, kind: X, metadata: {name: a}, sizes: [6]}"), "less than or equal to 5")
	s.kubectl("create -f -", "{apiVersion: example.com/v1, kind: X, metadata: {name: a}}")
	says(t, s.kubectl("get xs.v2.example.com a -o jsonpath={.note}{.sizes}", ""), "converted[1]")
}
