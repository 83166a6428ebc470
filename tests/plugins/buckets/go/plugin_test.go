//go:build !wasip1

package main

import (
	"testing"

	"wasm-apiserver.io/sdk/plugin"
	"wasm-apiserver.io/sdk/plugintest"
)

func TestFinalizeDeletesTheKeyThatItHasRead(t *testing.T) {
	host := plugintest.NewHost(t)
	host.Serve(keys.Resource(), plugin.Object{Metadata: plugin.Metadata{Namespace: "kube-public", Name: "photos", ResourceVersion: "7"}})
	host.Answer = func(plugintest.Call) (int, any) { return 404, nil }
	if _, err := finalize(&Bucket{}, &plugin.Call{Name: "photos"}); err != nil {
		t.Fatal(err)
	}
	const path, options = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/roles/photos", `{"preconditions":{"resourceVersion":"7"},"propagationPolicy":"Background"}`
	if first := host.Calls[0]; len(host.Calls) != 2 || first.Method != "DELETE" || first.Path != path || string(first.Body) != options {
		t.Errorf("got %s", host.Calls)
	}
}
