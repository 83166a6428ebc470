package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"wasm-apiserver.io/sdk/plugin"
)

// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles,verbs=get;create;patch;delete,namespace=kube-public
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles,verbs=update,resourceNames=photos
// +plugin:role:name=view,groups=blobs.example.com,resources=blobs,verbs=get

type Bucket struct {
	Spec struct{ URL, KeyNamespace string }
}

var keys = plugin.Objects[plugin.Object]{Group: "rbac.authorization.k8s.io", Version: "v1", Plural: "roles"}

func register(url, name string) (string, error) {
	sent, _ := json.Marshal(map[string]string{"name": "größe " + name})
	request, err := http.NewRequest("POST", url, bytes.NewReader(sent))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {"token"}, "Content-Type": {"application/json"}}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("answered with %d: %s", response.StatusCode, reply)
	}
	return string(reply), err
}

func writeKey(namespace, name string) error {
	metadata := plugin.Metadata{Namespace: namespace, Name: name, Labels: map[string]string{"applied": "yes"}}
	key, err := keys.Apply(&plugin.Object{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role", Metadata: metadata})
	if err != nil {
		return err
	}
	key.Metadata.Labels["updated"] = "yes"
	if _, err = keys.Update(key); err != nil {
		return err
	}
	_, err = keys.Patch(namespace, name, plugin.Object{Metadata: plugin.Metadata{Labels: map[string]string{"patched": "yes"}}})
	return err
}

func reconcile(bucket *Bucket, call *plugin.Call) (plugin.Outcome, error) {
	reply, err := register(bucket.Spec.URL, call.Name)
	if err != nil {
		return plugin.Outcome{Status: map[string]string{"reply": "failed"}, Events: []plugin.Event{{Type: "Warning", Reason: "Unregistered"}}}, err
	}
	if err := writeKey(cmp.Or(bucket.Spec.KeyNamespace, "kube-public"), call.Name); err != nil {
		return plugin.Outcome{}, err
	}
	event := plugin.Event{Reason: "Registered", Message: fmt.Sprint("generation ", call.Generation)}
	return plugin.Outcome{Status: map[string]string{"reply": reply}, Events: []plugin.Event{event}, RequeueAfter: 90 * time.Second}, nil
}

func finalize(_ *Bucket, call *plugin.Call) (plugin.Outcome, error) {
	key, err := keys.Get("kube-public", call.Name)
	if key != nil {
		err = keys.Delete(key)
	}
	return plugin.Outcome{}, cmp.Or(err, keys.DeleteIn("kube-public", call.Name))
}

func gone(call *plugin.Call) error {
	note := map[string]any{"metadata": plugin.Metadata{Name: "last-gone", Namespace: "default"}, "data": map[string]string{"name": call.Name}}
	_, err := plugin.Objects[map[string]any]{Version: "v1", Plural: "configmaps"}.Create(&note)
	return err
}

func main() {
	plugin.Run(plugin.Plugin{
		Name: "buckets", Version: "0.1.0",
		Kinds:  []plugin.AnyKind{blobs},
		Grants: []plugin.Grant{{Resource: "configmaps", Verbs: []string{"create"}}},
		Roles:  []plugin.RoleRule{{Role: "edit", Group: "blobs.example.com", Resource: "blobs", Verbs: []string{"create", "delete"}}},
		Controllers: []plugin.AnyController{plugin.Controller[Bucket]{
			For:       plugin.Objects[Bucket]{Group: "storage.example.com", Version: "v1", Plural: "buckets"},
			Reconcile: reconcile, Finalize: finalize, Gone: gone,
		}},
	})
}
