package main

import (
	"slices"
	"testing"

	"wasm-apiserver.io/sdk/plugin"
)

func TestAWidgetMayNotShrink(t *testing.T) {
	small, large := &Widget{Spec: Spec{Size: 1}}, &Widget{Spec: Spec{Size: 2}}
	if err := small.Validate(large, &plugin.Request{}); !slices.Equal(plugin.FieldsOf(err), []string{"spec.size"}) {
		t.Errorf("got %v", err)
	}
}
