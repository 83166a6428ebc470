package main

import (
	"testing"

	"wasm-apiserver.io/sdk/plugin"
)

func TestAConfigMapNeedsATeam(t *testing.T) {
	if err := requireTeam(&plugin.Object{}, nil, &plugin.Request{User: "alice"}); plugin.CodeOf(err) != 403 {
		t.Errorf("got %v", err)
	}
}
