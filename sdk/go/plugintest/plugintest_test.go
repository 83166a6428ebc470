//go:build !wasip1

package plugintest

import (
	"errors"
	"strings"
	"testing"

	"wasm-apiserver.io/sdk/plugin"
)

var sites = plugin.Objects[plugin.Object]{Group: "g", Version: "v1", Plural: "sites"}

func serveSites(t *testing.T) *Host {
	site := func(namespace, name, host string, labels map[string]string) any {
		return map[string]any{"metadata": plugin.Metadata{Namespace: namespace, Name: name, Labels: labels}, "spec": map[string]any{"host": host, "size": len(labels)}}
	}
	host := NewHost(t)
	host.Serve(sites.Resource(),
		site("ours", "a", `x,y=\`, map[string]string{"tier": "web"}),
		site("ours", "b", "b.org", nil),
		WithFields{site("theirs", "c", "c.org", map[string]string{"tier": "db", "old": ""}), map[string][]string{"alias": {"one", "two"}}})
	return host
}

func TestQueriesSelectAsOnAServer(t *testing.T) {
	serveSites(t)
	for _, each := range []struct {
		query    plugin.Query
		expected string
	}{
		{plugin.Query{}, "abc"},
		{plugin.Query{Namespace: "ours"}, "ab"},
		{plugin.Query{Labels: "tier=web"}, "a"},
		{plugin.Query{Labels: "tier != web"}, "bc"},
		{plugin.Query{Labels: "tier in (web, db), !old"}, "a"},
		{plugin.Query{Labels: "tier notin (db)"}, "ab"},
		{plugin.Query{Labels: "old"}, "c"},
		{plugin.Query{Fields: map[string]string{"spec.host": `x,y=\`, "spec.size": "1"}}, "a"},
		{plugin.Query{Fields: map[string]string{"alias": "two"}}, "c"},
	} {
		found, err := sites.List(each.query)
		var names strings.Builder
		for _, site := range found {
			names.WriteString(site.Metadata.Name)
		}
		if err != nil || names.String() != each.expected {
			t.Errorf("%+v: got %s, %v", each.query, &names, err)
		}
	}
	if _, err := sites.First(plugin.Query{Labels: "a b"}); err == nil {
		t.Error("a malformed selector has passed")
	}
	if _, err := (plugin.Objects[plugin.Object]{Plural: "pods"}).Get("ours", "a"); !errors.Is(err, plugin.ErrNotServed) {
		t.Errorf("got %v", err)
	}
}

func TestAnObjectIsNotItsOwnSibling(t *testing.T) {
	host := serveSites(t)
	request := &plugin.Request{Resource: sites.Resource(), Namespace: "ours", Name: "b"}
	siblings, err := plugin.Siblings[plugin.Object](request)
	own, _ := request.IsTaken("spec.host", "b.org")
	other, _ := request.IsTaken(".spec.host", "c.org")
	if err != nil || len(siblings) != 1 || own || !other || len(host.Guards) != 3 || host.Guards[1] == host.Guards[2] {
		t.Errorf("got %v, %v, %t, %t, %q", siblings, err, own, other, host.Guards)
	}
}
