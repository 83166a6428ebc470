package clients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"
)

// A pair sends each request to kube-apiserver and to us, and fails the test if the replies differ.
type pair struct {
	t       *testing.T
	servers [2]*server
	clients [2]*http.Client
	// How many replies had each code.
	codes           map[int]int
	ignoresManagers bool
}

const (
	inJSON      = "application/json"
	inProtobuf  = "application/vnd.kubernetes.protobuf"
	asMerge     = "application/merge-patch+json"
	asStrategic = "application/strategic-merge-patch+json"
	asApply     = "application/apply-patch+yaml"
	asTable     = "application/json;as=Table;v=v1;g=meta.k8s.io"
)

func newPair(t *testing.T) *pair {
	const flags = "--service-cluster-ip-range=10.0.0.0/16,fd00::/108"
	p := &pair{t: t, servers: [2]*server{startKubeApiserver(t, flags), startWorkloads(t, flags)}, codes: map[int]int{}}
	for side, s := range p.servers {
		p.clients[side] = must(rest.HTTPClientFor(s.config))
	}
	return p
}

func (p *pair) send(side int, method, path, mediaType string, body []byte) reply {
	request := must(http.NewRequest(method, p.servers[side].config.Host+path, bytes.NewReader(body)))
	request.Header = http.Header{"Content-Type": {mediaType}, "User-Agent": {"test"}, "Accept": {inJSON}}
	if method == "GET" {
		request.Header.Set("Accept", mediaType)
	}
	return exchange(p.clients[side], request)
}

// namespace makes one, with the account that a controller would give it.
func (p *pair) namespace(name string) string {
	for side := range p.servers {
		p.send(side, "POST", "/api/v1/namespaces", inJSON, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, name))
		p.send(side, "POST", "/api/v1/namespaces/"+name+"/serviceaccounts", inJSON, []byte(`{"metadata":{"name":"default"}}`))
	}
	return "/namespaces/" + name
}

func (p *pair) both(method, path, mediaType, body string) [2]reply {
	p.t.Helper()
	return p.each(method, path, mediaType, func(int) []byte { return []byte(body) })
}

// each is for a body that differs between the two, as an update's does.
func (p *pair) each(method, path, mediaType string, body func(side int) []byte) (replies [2]reply) {
	p.t.Helper()
	var sent []byte
	for side := range replies {
		sent = body(side)
		replies[side] = p.send(side, method, path, mediaType, sent)
		must(0, replies[side].err)
	}
	p.codes[replies[0].code]++
	// kube-apiserver's own client refuses to look up a RuntimeClass with such a name. Ours finds none.
	if replies[0].code == 500 && strings.Contains(replies[0].body, "invalid resource name") && replies[1].code == 403 {
		return replies
	}
	if difference := cmp.Diff(p.normalized(replies[0]), p.normalized(replies[1])); difference != "" {
		p.t.Errorf("%s %s as %s: %.600q\n- kube-apiserver, + ours\n%s", method, path, mediaType, sent, difference)
	}
	return replies
}

// What each server chooses for itself.
var chosen = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UID"},
	{regexp.MustCompile(`20[2-9][4-9]-\d\d-\d\dT[\d:.]+Z`), "TIME"},
	{regexp.MustCompile(`"resourceVersion":"\d+"`), `"resourceVersion":"N"`},
	{regexp.MustCompile(`kube-api-access-\w{5}`), "kube-api-access-X"},
	{regexp.MustCompile(`10\.0\.[1-9]\d*\.\d+|fd00::(\w+:)?\w{3,4}`), "ADDRESS"},
	{regexp.MustCompile(`\b3(00[89]|0[1-9]\d|[12]\d\d)\d\b`), "31111"},
	{regexp.MustCompile(`"\d+s"|\(\d+s ago\)`), `"AGE"`},
	{regexp.MustCompile(`0x[0-9a-f]{6,}`), "POINTER"},
	// A StatefulSet's claims become volumes in the order of a map.
	{regexp.MustCompile(`spec\.template\.spec\.volumes\[\d+\]`), "VOLUME"},
}

func (p *pair) normalized(r reply) map[string]any {
	for _, own := range chosen {
		r.body = own.pattern.ReplaceAllLiteralString(r.body, own.instead)
	}
	var body map[string]any
	must(0, json.Unmarshal([]byte(r.body), &body))
	switch details, _ := body["details"].(map[string]any); {
	case details["causes"] != nil:
		// Kubernetes finds some errors in the order of a map.
		slices.SortFunc(details["causes"].([]any), byText)
		delete(body, "message")
	case body["kind"] == "Table":
		var rows []any
		for _, row := range body["rows"].([]any) {
			rows = append(rows, row.(map[string]any)["cells"])
		}
		for _, column := range body["columnDefinitions"].([]any) {
			rows = append(rows, fmt.Sprint(column.(map[string]any)["name"], column.(map[string]any)["priority"]))
		}
		body = map[string]any{"rows": rows}
	}
	items, _ := body["items"].([]any)
	for _, item := range append(items, body) {
		// Entries are in the order of their times, in whole seconds.
		metadata, _ := item.(map[string]any)["metadata"].(map[string]any)
		entries, _ := metadata["managedFields"].([]any)
		slices.SortFunc(entries, byText)
		if p.ignoresManagers {
			delete(metadata, "managedFields")
		}
	}
	warnings := slices.Sorted(slices.Values(r.header["Warning"]))
	return map[string]any{"code": r.code, "body": body, "warnings": warnings}
}

func byText(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
