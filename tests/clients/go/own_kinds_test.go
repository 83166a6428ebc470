package clients

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAPluginsKindCanHaveTheMannersOfKubernetesOwn(t *testing.T) {
	component := t.TempDir() + "/gadgets.wasm"
	mustAuthor(t, "build", root+"/tests/plugins/gadgets", "--output", component)
	s := start(t, "--service-cluster-ip-range=fd00::/112,10.96.0.0/16", "--advertise-address=2001:db8::7", "--disable-admission-plugins=Polish")
	refusal, _ := s.command(binary, "plugin", "install", component).CombinedOutput()
	says(t, string(refusal), "groups that Kubernetes has for itself (core): allow that with --allow-reserved-groups")
	s.run(binary, "plugin install --allow-reserved-groups "+component)

	client := must(rest.HTTPClientFor(s.config))
	do := func(method, path, mediaType, body string, code int, parts ...string) string {
		t.Helper()
		request := must(http.NewRequest(method, s.config.Host+"/api/v1/namespaces/default/gadgets"+path, strings.NewReader(body)))
		request.Header.Set("Content-Type", mediaType)
		answer := exchange(client, request)
		if answer.code != code {
			t.Fatalf("%s %s: %d %s", method, path, answer.code, answer.body)
		}
		for _, part := range parts {
			says(t, answer.body, part)
		}
		return answer.body
	}
	create := func(name, key, value string, code int, parts ...string) {
		t.Helper()
		do("POST", "", inJSON, fmt.Sprintf(`{"metadata":{"name":%q,"annotations":{%q:%q}}}`, name, key, value), code, parts...)
	}

	// Its own names, generations, status, decoding and refusals.
	do("POST", "", inJSON, `{"metadata":{"name":"A:b"},"status":"kept","parts":[{"name":"a","port":1},{"name":"b"}]}`, 201, `"generation":2`, `"status":"kept"`)
	create("..", "a", "", 422, "may not be '..'")
	do("POST", "", inJSON, `{"metadata":{"name":"a"},"note":1}`, 400, "cannot be handled as a Gadget", "cannot unmarshal number")
	do("POST", "?fieldValidation=Strict", inJSON, `{"metadata":{"name":"a"},"parts":[{"size":1}]}`, 400, `unknown field \"parts[0].size\"`)
	do("POST", "", inProtobuf, "k8s\x00packed", 201, `"name":"packed"`)
	do("POST", "", inProtobuf, "nonsense", 400, "not valid protobuf: it has no prefix")
	create("a", "refuse", `{"code":429,"reason":"Busy","message":"later"}`, 429, `"message":"later"`, `"reason":"Busy"`)
	create("a", "refuse", `{"code":200}`, 403, "denied by plugin")
	create("echo", "echo", "yes", 201, `fd00::/112\",\"10.96.0.0/16`, `[2001:db8::7]:`, `[\"Polish\"]`)
	do("PATCH", "/echo/note", asMerge, `{}`, 200, `"note":"note{`)
	says(t, s.kubectl("get gadgets --field-selector note=none -o name", ""), "gadget/A:b\ngadget/packed\n")

	// A patch merges by the merge key, which kubectl learns from OpenAPI.
	do("PATCH", "/A:b", asStrategic, `{"parts":[{"name":"a","port":2}]}`, 200, `"parts":[{"name":"a","port":2},{"name":"b"}]`)
	const applied = `{apiVersion: v1, kind: Gadget, metadata: {name: applied}, parts: [%s]}`
	s.kubectl("apply -f -", fmt.Sprintf(applied, "{name: a}, {name: b}"))
	do("PATCH", "/applied", asStrategic, `{"parts":[{"name":"theirs"}]}`, 200)
	s.kubectl("apply -f -", fmt.Sprintf(applied, "{name: b}"))
	says(t, s.kubectl("get gadget applied -o jsonpath=[{.parts[*].name}]", ""), "[theirs b]")

	// Graceful deletion.
	create("slow", "terms", `{"gracePeriodSeconds":600}`, 201)
	do("DELETE", "/slow", "", "", 200, `"deletionGracePeriodSeconds":600`)
	do("PATCH", "/slow", asMerge, `{"note":"still here"}`, 200)
	do("DELETE", "/slow?gracePeriodSeconds=900", "", "", 200, `"deletionGracePeriodSeconds":600`)
	do("DELETE", "/slow?gracePeriodSeconds=0", "", "", 200)
	do("GET", "/slow", "", "", 404)
	create("odd", "terms", `{"gracePeriodSeconds":-1}`, 201)
	do("DELETE", "/odd", "", "", 500, `plugin \"gadgets\" failed in deletion: gracePeriodSeconds`)

	// Follow-ups. Two that delete each other come to an end.
	deletes := func(name string) string {
		return fmt.Sprintf(`{"version":"v1","resource":"gadgets","name":%q,"delete":{}}`, name)
	}
	create("one", "followUps", "["+deletes("other")+"]", 201)
	create("other", "followUps", "["+deletes("one")+"]", 201)
	do("DELETE", "/one?dryRun=All", "", "", 200)
	do("GET", "/other", "", "", 200)
	do("DELETE", "/one", "", "", 200)
	do("GET", "/other", "", "", 404)
	create("held", "followUps", "["+deletes("applied")+"]", 201)
	do("PATCH", "/held", asMerge, `{"metadata":{"finalizers":["example.com/hold"]}}`, 200)
	do("DELETE", "/held", "", "", 200)
	do("GET", "/applied", "", "", 200)
	do("PATCH", "/held", asMerge, `{"metadata":{"finalizers":null}}`, 200)
	do("GET", "/applied", "", "", 404)
	poke := func(followUps string, code int, parts ...string) {
		t.Helper()
		do("POST", "/echo/poke", inJSON, `{"followUps":[`+followUps+`]}`, code, parts...)
	}
	updates := func(from, to string) string {
		return `{"version":"v1","resource":"gadgets","name":"packed","update":` + strings.Replace(do("GET", "/packed", "", "", 200), from, to, 1) + "}"
	}
	poke(updates(`"metadata"`, `"note":"poked","metadata"`), 201, "poked")
	do("GET", "/packed", "", "", 200, `"note":"poked"`)
	poke(updates(`"name":"packed"`, `"name":"renamed"`), 500, "may not change metadata.name")
	poke(updates(`"resourceVersion"`, `"other"`), 500, "has no resourceVersion")
	// The hook would ask for this one for ever.
	poke(updates(`"resourceVersion":"`, `"resourceVersion":"9`), 409, "has been modified")
	poke(`{"version":"v1","resource":"secrets","name":"a","delete":{}}`, 500, "it does not store secrets")
	poke(`{"version":"v1","resource":"gadgets","name":"a"}`, 500, "exactly one of")
	poke(strings.Repeat(deletes("a")+",", 8)+deletes("a"), 500, "more than 8 follow-ups")
	create("eager", "prepareFollowUps", "["+deletes("packed")+"]", 500, "only a subresource or a deletion")

	// Its objects outlive it, and go with it only when they are purged.
	s.run(binary, "plugin remove gadgets")
	s.run(binary, "plugin install --allow-reserved-groups "+component)
	do("GET", "/packed", "", "", 200)
	s.run(binary, "plugin remove gadgets --purge")
	s.run(binary, "plugin install --allow-reserved-groups "+component)
	do("GET", "", "", "", 200, `"items":[]`)
}
