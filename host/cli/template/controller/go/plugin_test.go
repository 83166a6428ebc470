package main

import (
	"testing"

	"wasm-apiserver.io/sdk/plugin"
)

func TestThePageHasTheTitle(t *testing.T) {
	outcome, err := reconcile(&Site{Spec: Spec{Title: "Hello"}}, &plugin.Call{Name: "first"})
	if err != nil {
		t.Fatal(err)
	}
	if page := outcome.Children[0].(ConfigMap).Data["index.txt"]; page != "Welcome to Hello" {
		t.Errorf("got %q", page)
	}
}
