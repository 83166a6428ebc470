package clients

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const flunder = "{apiVersion: wardle.k8s.io/v1alpha1, kind: Flunder, metadata: {name: f}}"

func TestTypedDynamicAndMetadataInformersFollowChanges(t *testing.T) {
	s, flunders := start(t), schema.GroupVersionResource{Group: "wardle.k8s.io", Version: "v1beta1", Resource: "flunders"}
	typed := kubernetes.NewForConfigOrDie(s.config)
	all := []cache.SharedIndexInformer{
		informers.NewSharedInformerFactory(typed, 0).Core().V1().ConfigMaps().Informer(),
		dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(s.config), 0).ForResource(flunders).Informer(),
		metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(s.config), 0).ForResource(flunders).Informer(),
	}
	expect := func(count int) {
		for _, informer := range all {
			eventually(t, "an informer", func() bool { return informer.HasSynced() && len(informer.GetStore().List()) == count })
		}
	}
	for _, informer := range all {
		go informer.RunWithContext(t.Context())
	}
	expect(0)
	// Large enough to come back gzipped.
	large := &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Name: "c"}, Data: map[string]string{"a": strings.Repeat("x", 500_000)}}
	must(typed.CoreV1().ConfigMaps("default").Create(t.Context(), large, meta.CreateOptions{}))
	says(t, must(typed.CoreV1().ConfigMaps("").List(t.Context(), meta.ListOptions{})).Items[0].Data["a"], large.Data["a"])
	s.kubectl("create -f -", flunder)
	expect(1)
	s.kubectl("delete flunders,configmaps --all", "")
	expect(0)
}

func TestInformersFollowAComputedResourceAsItsUserSeesIt(t *testing.T) {
	s := start(t, "--plugin", root+"/target/plugins/projects.wasm")
	s.kubectl("apply -f "+root+"/plugins/projects/rbac.yaml", "")
	alice := rest.CopyConfig(s.config)
	alice.Impersonate.UserName = "alice"
	projects := schema.GroupVersionResource{Group: "projects.example.com", Version: "v1", Resource: "projects"}
	all := []cache.SharedIndexInformer{
		dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(alice), 0).ForResource(projects).Informer(),
		metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(alice), 0).ForResource(projects).Informer(),
	}
	expect := func(names ...string) {
		for _, informer := range all {
			eventually(t, "an informer", func() bool {
				return informer.HasSynced() && slices.Equal(slices.Sorted(slices.Values(informer.GetStore().ListKeys())), names)
			})
		}
	}
	for _, informer := range all {
		must(0, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			if t.Context().Err() == nil {
				t.Errorf("an informer had to start again: %v", err)
			}
		}))
		go informer.RunWithContext(t.Context())
	}
	expect()
	s.kubectl("--as bob create -f -", "{apiVersion: projects.example.com/v1, kind: Project, metadata: {name: bobs}}")
	s.kubectl("--as alice create -f -", "{apiVersion: projects.example.com/v1, kind: Project, metadata: {name: own}}")
	expect("own")
	s.kubectl("create rolebinding guest -n bobs --clusterrole view --user alice", "")
	expect("bobs", "own")
	s.kubectl("delete project own", "")
	s.kubectl("delete rolebinding guest -n bobs", "")
	expect()
}

func TestAWatchWorksOverAWebSocket(t *testing.T) {
	s := start(t)
	config := must(websocket.NewConfig(strings.Replace(s.config.Host, "https", "wss", 1)+"/api/v1/namespaces?watch=true", s.config.Host))
	config.TlsConfig = must(rest.TLSConfigFor(s.config))
	var event struct{ Type string }
	must(0, websocket.JSON.Receive(must(websocket.DialConfig(config)), &event))
	says(t, event.Type, "ADDED")
}

func TestThePythonClientWorks(t *testing.T) {
	start(t).run(root+"/target/python/bin/python", root+"/tests/clients/python/client.py")
}

func TestAKopfOperatorRunsOnFlunders(t *testing.T) {
	s := start(t)
	s.background(root+"/target/python/bin/kopf", "run", "--standalone", "--all-namespaces", root+"/tests/clients/python/flunder_operator.py")
	s.kubectl("create -f -", flunder)
	s.shows("describe flunder f", "Furnished")
	s.shows("get configmaps -o name", "configmap/f")
	s.kubectl("delete flunder f", "")
	s.shows("get configmap f", "NotFound")
}

func TestAPluginIsPushedToAndInstalledFromARegistry(t *testing.T) {
	s := start(t)
	must(0, os.WriteFile(s.dir+"/registry.yaml", []byte("{version: 0.1, storage: {inmemory: {}}, http: {addr: '127.0.0.1:0'}}"), 0o600))
	hub, listening := s.command(tool("docker-registry"), "serve", "registry.yaml"), regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)
	log := s.follow(hub)
	eventually(t, "the registry", func() bool { return listening.MatchString(log()) })
	reference := "oci://" + listening.FindStringSubmatch(log())[1] + "/ban-flunder:1"
	s.run(binary, "plugin push "+root+"/target/plugins/ban-flunder.wasm "+reference)
	says(t, s.run(binary, "plugin install --grant "+reference), "is being served")
	says(t, s.run(binary, "plugin install --name indexed --grant "+pushIndex(t, reference)), "is being served")
	downloads := func() int { return strings.Count(log(), `"GET /v2/ban-flunder/blobs/`) }
	before := downloads()
	says(t, s.kubectl("apply -f -", "{apiVersion: wasm-apiserver.io/v1alpha1, kind: Plugin, metadata: {name: ungranted}, spec: {source: {url: '"+reference+"'}}}"), "created")
	s.shows("get plugin ungranted -o yaml", "GrantsMissing")
	s.run(tool("kubectl"), "label plugin ungranted a=b")
	s.run(binary, "plugin remove indexed")
	if got := downloads() - before; got != 1 {
		t.Errorf("a plugin that lacks a grant was downloaded %d times", got)
	}
	says(t, s.kubectl("apply -f -", "{apiVersion: wasm-apiserver.io/v1alpha1, kind: Plugin, metadata: {name: second}, spec: {grants: [{group: '*', resource: fischers}], source: {url: '"+reference+"'}}}"), "created")
	s.run(tool("kubectl"), "wait plugin second --for condition=Ready")
	must(0, hub.Process.Kill())
	s.kubectl("patch plugin second --type merge -p {\"spec\":{\"admission\":{\"monitor\":true}}}", "")
	s.shows("get plugin second", "monitor")
}

// pushIndex lists an artifact in an OCI index, as the entry for wasip2/wasm, and returns the index's reference.
func pushIndex(t *testing.T, reference string) string {
	const manifestType, indexType = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	manifests := "http://" + strings.Split(reference, "/")[2] + "/v2/ban-flunder/manifests/"
	head := must(http.NewRequest("HEAD", manifests+"1", nil))
	head.Header.Set("Accept", manifestType)
	found := must(http.DefaultClient.Do(head))
	entry := object{"mediaType": manifestType, "digest": found.Header.Get("Docker-Content-Digest"), "size": found.ContentLength, "platform": object{"os": "wasip2", "architecture": "wasm"}}
	index := must(json.Marshal(object{"schemaVersion": 2, "mediaType": indexType, "manifests": []object{entry}}))
	put := must(http.NewRequest("PUT", manifests+"index", bytes.NewReader(index)))
	put.Header.Set("Content-Type", indexType)
	says(t, must(http.DefaultClient.Do(put)).Status, "201")
	return strings.TrimSuffix(reference, "1") + "index"
}
