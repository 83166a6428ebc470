package clients

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"
)

const widgetDefinition = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},
	"spec":{"group":"example.com","scope":"Cluster","names":{"plural":"widgets","kind":"Widget"},
	"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`

// A container is a namespace or a CRD that is deleted, made again, and filled with objects of the same names.
type container struct {
	*cluster
	collection, name, body string
	// Where its objects are, and what each says besides its name.
	contents, typeMeta string
	// Whether an impatient admin takes its finalizer off.
	isForced bool
	uid      string
	// The uid of each object whose create was acknowledged.
	acknowledged map[string]string
}

type identity struct {
	Metadata struct{ Name, UID, ResourceVersion, DeletionTimestamp string }
}

func (c *cluster) containers() []*container {
	namespace := func(name string, isForced bool) *container {
		return &container{cluster: c, collection: "/api/v1/namespaces", name: name, body: fmt.Sprintf(`{"metadata":{"name":%q}}`, name),
			contents: "/api/v1/namespaces/" + name + "/configmaps", typeMeta: `"kind":"ConfigMap"`, isForced: isForced}
	}
	return []*container{namespace("patient", false), namespace("forced", true), {
		cluster: c, collection: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", name: "widgets.example.com", body: widgetDefinition,
		contents: "/apis/example.com/v1/widgets", typeMeta: `"apiVersion":"example.com/v1","kind":"Widget"`,
	}}
}

// ask tries replicas until one gives a definite answer. An earlier try may still take effect, however late.
func (c *cluster) ask(method, path, body string, into any) int {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		got := send(method, "https://"+c.replicas[rand.IntN(3)].address+path, "application/json", body)
		if got.code != 0 && got.code < 500 {
			must(0, json.Unmarshal([]byte(got.body), into))
			return got.code
		}
	}
	panic("no replica answers " + method + " " + path)
}

func (c *container) remake() {
	path := c.collection + "/" + c.name
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var now identity
		switch code := c.ask("GET", path, "", &now); {
		case time.Now().After(deadline):
			panic(path + " is never deleted")
		case code == 404:
			c.ask("POST", c.collection, c.body, &now)
		case now.Metadata.UID != c.uid:
			c.uid = now.Metadata.UID
			c.fill()
			return
		case now.Metadata.DeletionTimestamp == "":
			c.ask("DELETE", path, fmt.Sprintf(`{"preconditions":{"uid":%q}}`, c.uid), &now)
		case c.isForced:
			c.ask("PUT", path+"/finalize", fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q},"spec":{}}`, c.name, now.Metadata.ResourceVersion), &now)
		}
	}
}

func (c *container) fill() {
	c.acknowledged = map[string]string{}
	for index := range 20 {
		var created identity
		if c.ask("POST", c.contents, fmt.Sprintf(`{%s,"metadata":{"name":"o%d"}}`, c.typeMeta, index), &created) == 201 {
			c.acknowledged[created.Metadata.Name] = created.Metadata.UID
		}
	}
}

// check fails the test for each acknowledged object that has gone, and returns how many it looked for.
func (c *container) check() int {
	for name, uid := range c.acknowledged {
		var now identity
		if code := c.ask("GET", c.contents+"/"+name, "", &now); now.Metadata.UID != uid {
			c.t.Errorf("%s/%s was acknowledged with the uid %s, and now gives %d with %q", c.contents, name, uid, code, now.Metadata.UID)
		}
	}
	return len(c.acknowledged)
}
