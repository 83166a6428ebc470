//go:build !wasip1

package main

import (
	"testing"

	"wasm-apiserver.io/sdk/plugin"
	"wasm-apiserver.io/sdk/plugintest"
)

func TestOnlyALabelledConfigMapIsANote(t *testing.T) {
	note := Note{Spec: Spec{Text: "Hi"}}
	plugintest.NewHost(t).Serve(configMaps.Resource(), note.configMap(), configMap{})
	if all, err := notes.List(&plugin.Request{}, plugin.Selection{}); err != nil || len(all) != 1 || all[0].Spec != note.Spec {
		t.Errorf("got %v, %v", all, err)
	}
}
