package clients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"
)

func encoded(object runtime.Object, mediaType string) []byte {
	if mediaType != inProtobuf {
		return must(json.Marshal(object))
	}
	var body bytes.Buffer
	must(0, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(object, &body))
	return body.Bytes()
}

func decoded(text string) runtime.Object {
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(text), nil, nil)
	return must(object, err)
}

func samples() (objects []runtime.Object) {
	var all []json.RawMessage
	must(0, yaml.Unmarshal(must(os.ReadFile("testdata/workloads.yaml")), &all))
	for _, text := range all {
		objects = append(objects, decoded(string(text)))
	}
	return objects
}

// live takes one object through its life, with a change in each step that depends only on the seed.
func (p *pair) live(object runtime.Object, collection string, seed uint64, changes int) {
	path, mediaType := collection+"/"+object.(meta.Object).GetName(), []string{inJSON, inProtobuf}[seed%2]
	varied := func(object runtime.Object, step uint64, count int, inStatus bool) runtime.Object {
		object, random := object.DeepCopyObject(), rand.New(rand.NewPCG(seed, step))
		for range count {
			vary(random, object, inStatus)
		}
		return object
	}
	latest := func(side int) runtime.Object { return decoded(p.send(side, "GET", path, inJSON, nil).body) }
	object = varied(object, 0, changes, false)
	created := p.both("POST", collection, mediaType, string(encoded(object, mediaType)))
	if changes == 0 && created[0].code != 201 {
		p.t.Errorf("a sample is not valid: %s", created[0].body)
	}
	if created[0].code != 201 || created[1].code != 201 {
		return
	}
	p.each("PUT", path, mediaType, func(side int) []byte { return encoded(varied(latest(side), 1, 1, false), mediaType) })
	p.each("PUT", path+"/status", mediaType, func(side int) []byte { return encoded(varied(latest(side), 2, 2, true), mediaType) })
	p.each("PATCH", path+"?fieldManager=patcher", asStrategic, func(side int) []byte {
		before := latest(side)
		patch, err := strategicpatch.CreateTwoWayMergePatch(encoded(before, inJSON), encoded(varied(before, 3, 1, false), inJSON), before)
		if err != nil {
			return []byte("{}")
		}
		return patch
	})
	p.both("GET", path, asTable, "")
	if changes == 0 {
		p.both("PATCH", path+"?fieldManager=applier", asApply, string(encoded(object, inJSON)))
		p.both("PATCH", path+"/scale", asMerge, `{"spec":{"replicas":4}}`)
		p.both("GET", collection+"?fieldSelector=metadata.name="+object.(meta.Object).GetName(), inJSON, "")
	}
	p.both("DELETE", path+"?propagationPolicy=Background", inJSON, "")
	p.both("GET", path, inJSON, "")
}

func TestLongWorkloadsTreatGeneratedObjectsAsKubeApiserverDoes(t *testing.T) {
	p := newPair(t)
	rounds, _ := strconv.Atoi(os.Getenv("TEST_ROUNDS"))
	mapper := restmapper.NewDiscoveryRESTMapper(must(restmapper.GetAPIGroupResources(p.servers[1].clientset())))
	for index, sample := range samples() {
		kind := sample.GetObjectKind().GroupVersionKind()
		mapping := must(mapper.RESTMapping(kind.GroupKind(), kind.Version))
		collection := strings.Replace("/apis/"+kind.GroupVersion().String(), "/apis/v1", "/api/v1", 1)
		if mapping.Scope.Name() == "namespace" {
			collection += p.namespace(fmt.Sprint("n", index))
		}
		for turn := range 2 + 20*max(rounds, 1) {
			sample.(meta.Object).SetName(fmt.Sprintf("o%d-%d", index, turn))
			p.live(sample, collection+"/"+mapping.Resource.Resource, uint64(1000*index+turn), min(turn/2, 1+turn/2%3))
		}
	}
	t.Logf("the replies had these codes: %v", p.codes)
	if p.codes[201] < 200 || p.codes[422] < 200 {
		t.Error("too few of the objects were valid, or too few invalid")
	}
}

func TestLongWorkloadsAreDiscoveredAsOnKubeApiserver(t *testing.T) {
	p := newPair(t)
	for _, sample := range samples() {
		kind := sample.GetObjectKind().GroupVersionKind()
		var found [2][]meta.APIResource
		for side, s := range p.servers {
			all := must(s.clientset().ServerResourcesForGroupVersion(kind.GroupVersion().String())).APIResources
			plural := all[slices.IndexFunc(all, func(own meta.APIResource) bool { return own.Kind == kind.Kind })].Name
			for _, own := range all {
				parent, subresource, _ := strings.Cut(own.Name, "/")
				// These need a container, or a network.
				if parent == plural && !slices.Contains([]string{"attach", "exec", "portforward", "proxy"}, subresource) {
					found[side] = append(found[side], own)
				}
			}
			slices.SortFunc(found[side], func(a, b meta.APIResource) int { return strings.Compare(a.Name, b.Name) })
			for index := range found[side] {
				own := &found[side][index]
				// kube-apiserver still stores its newest kinds in their beta versions.
				own.StorageVersionHash = ""
				if own.Group == kind.Group && own.Version == kind.Version {
					own.Group, own.Version = "", ""
				}
			}
		}
		if difference := cmp.Diff(found[0], found[1]); difference != "" {
			t.Errorf("%s: - kube-apiserver, + ours\n%s", kind, difference)
		}
	}
}

const (
	plainPod = `{"metadata":{"name":%q,"labels":{"app":"web"}},"spec":{"containers":[{"name":"a","image":"a"}]%s}}`
	running  = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
)

func TestLongWorkloadsBindEvictAndDeletePodsAsKubeApiserverDoes(t *testing.T) {
	p := newPair(t)
	namespace := p.namespace("pods")
	pods, budgets := "/api/v1"+namespace+"/pods", "/apis/policy/v1"+namespace+"/poddisruptionbudgets"
	post := func(path, format string, values ...any) {
		t.Helper()
		p.both("POST", path, inJSON, fmt.Sprintf(format, values...))
	}
	get := func(path string) { t.Helper(); p.both("GET", path, inJSON, "") }
	for _, name := range []string{"a", "b", "c", "unbound"} {
		post(pods, plainPod, name, "")
	}
	for _, name := range []string{"a", "a", "b", "c", "absent"} {
		post(pods+"/"+name+"/binding", `{"metadata":{"name":%q,"annotations":{"by":"test"}},"target":{"name":"node"}}`, name)
		p.both("PATCH", pods+"/"+name+"/status", asStrategic, running)
	}
	post(pods+"/unbound/binding", `{"metadata":{"name":"other"},"target":{"name":"node"}}`)
	post(pods+"/unbound/binding?dryRun=All", `{"metadata":{"name":"unbound"},"target":{"name":"node"}}`)
	for _, selector := range []string{"spec.nodeName=node", "spec.nodeName=", "status.phase!=Running", "spec.hostNetwork=false", "spec.priority=0"} {
		get(pods + "?fieldSelector=" + selector)
	}
	p.both("PATCH", pods+"/a/ephemeralcontainers", asStrategic, `{"spec":{"ephemeralContainers":[{"name":"debug","image":"a"}]}}`)
	p.both("PATCH", pods+"/a/resize", asStrategic, `{"spec":{"containers":[{"name":"a","image":"b"}]}}`)

	post(budgets, `{"metadata":{"name":"web"},"spec":{"minAvailable":2,"selector":{"matchLabels":{"app":"web"}}}}`)
	evict := func(name, options string) {
		t.Helper()
		post(pods+"/"+name+"/eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q},"deleteOptions":{%s}}`, name, options)
		get(pods + "/" + name)
		// kube-apiserver writes a budget as a client would, and so becomes one of its field managers.
		p.ignoresManagers = true
		get(budgets + "/web")
		p.ignoresManagers = false
	}
	evict("a", "")
	p.both("PATCH", budgets+"/web/status", asMerge, `{"status":{"observedGeneration":1,"disruptionsAllowed":1,"currentHealthy":3,"desiredHealthy":2}}`)
	evict("a", `"dryRun":["All"]`)
	evict("a", `"gracePeriodSeconds":600`)
	evict("b", "")
	evict("a", "")
	evict("unbound", "")

	for _, query := range []string{"dryRun=All", "", "gracePeriodSeconds=60", "gracePeriodSeconds=20", "gracePeriodSeconds=0&dryRun=All", "gracePeriodSeconds=0"} {
		p.both("DELETE", pods+"/c?"+query, inJSON, "")
		p.both("PATCH", pods+"/c", asMerge, `{"metadata":{"labels":{"still":"there"}}}`)
	}
	p.both("PATCH", pods+"/b", asMerge, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	p.both("DELETE", pods+"/b?gracePeriodSeconds=0", inJSON, "")
	p.both("PATCH", pods+"/b", asMerge, `{"metadata":{"finalizers":null}}`)
	get(pods)
}

func TestLongWorkloadsAdmitAndAllocateAsKubeApiserverDoes(t *testing.T) {
	p := newPair(t)
	namespace := p.namespace("rules")
	core := "/api/v1" + namespace
	post := func(path, format string, values ...any) {
		t.Helper()
		p.both("POST", path, inJSON, fmt.Sprintf(format, values...))
	}
	p.servers[1].shows("get priorityclasses", "system-node-critical")
	post(core+"/limitranges", `{"metadata":{"name":"a"},"spec":{"limits":[{"type":"Container","max":{"cpu":"1"}}]}}`)
	for index, spec := range []string{
		``, `,"serviceAccountName":"absent"`, `,"priorityClassName":"system-node-critical"`, `,"priorityClassName":"absent"`,
		`,"runtimeClassName":"absent"`, `,"unknown":1`, `,"initContainers":[{"name":"b","image":"b","resources":{"limits":{"cpu":2}}}]`,
		`,"initContainers":[{"name":"b","image":"b","securityContext":{"privileged":true}}]`,
	} {
		post(core+"/pods", plainPod, fmt.Sprint("p", index), spec)
	}
	post(core+"/pods?fieldValidation=Strict", plainPod, "strict", `,"unknown":1`)
	for side := range p.servers {
		p.send(side, "PATCH", core, asMerge, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline","pod-security.kubernetes.io/warn":"restricted"}}}`))
	}
	post("/apis/storage.k8s.io/v1/storageclasses", `{"metadata":{"name":"a","annotations":{"storageclass.kubernetes.io/is-default-class":"true"}},"provisioner":"a"}`)
	p.both("DELETE", "/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical", inJSON, "")

	const service = `{"metadata":{"name":"s%d"},"spec":{"type":"NodePort","clusterIP":%q,"ports":[{"port":80,"nodePort":%d}]}}`
	for index, own := range []struct {
		address string
		port    int
	}{{"10.0.0.9", 30009}, {"10.0.0.9", 0}, {"", 30009}, {"10.0.0.1", 0}, {"10.1.0.9", 0}, {"10.0.0.0", 0}, {"", 80}, {"fd00::9", 0}} {
		post(core+"/services", service, index, own.address, own.port)
	}
	post(core+"/endpoints", `{"metadata":{"name":"s0"}}`)
	p.both("DELETE", core+"/services/s0", inJSON, "")
	p.both("GET", core+"/endpoints/s0", inJSON, "")

	// By now kube-apiserver's informers have seen the class and the namespace's labels.
	post(core+"/persistentvolumeclaims", `{"metadata":{"name":"a"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`)
	post(core+"/pods", plainPod, "warned", "")
	post(core+"/pods", plainPod, "refused", `,"hostNetwork":true`)
	post("/apis/batch/v1"+namespace+"/jobs", `{"metadata":{"name":"a"},"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"a","image":"a"}]}}}}`)
	p.both("DELETE", "/apis/batch/v1"+namespace+"/jobs/a", inJSON, "")
}
