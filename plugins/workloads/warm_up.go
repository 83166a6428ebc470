package main

import (
	"fmt"
	"reflect"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/capabilities"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/host"
)

const (
	sampleSettings = `{"address":"192.0.2.1:443","serviceClusterIPRanges":["10.0.0.0/24"],"serviceNodePortRange":[30000,32767],"disabledAdmissionSteps":[]}`
	sampleMetadata = `"metadata":{"name":"a","namespace":"a","uid":"a","resourceVersion":"1","creationTimestamp":"2026-01-01T00:00:00Z","labels":{"a":"a"},"annotations":{"a":"a"}}`
	samplePod      = `{"apiVersion":"v1","kind":"Pod",` + sampleMetadata + `,"spec":{"containers":[{"name":"a","image":"example.com/a:1",
		"ports":[{"containerPort":80}],"env":[{"name":"A","value":"a"}],"resources":{"requests":{"cpu":"100m","memory":"64Mi"}}}]}}`
)

// warmUp does ahead of the snapshot what Go and Kubernetes do on first use, which every instance would have to repeat.
func warmUp() {
	manifest()
	guest.WarmUp(reflect.TypeFor[contract.FollowUp](), reflect.TypeFor[map[string]any](), reflect.TypeFor[corev1.Namespace](), reflect.TypeFor[corev1.ServiceAccount]())
	applySettings([]byte(sampleSettings))
	real := reads
	reads.Get = func(contract.Resource, string, string) ([]byte, error) {
		return fmt.Appendf(nil, "{%s}", sampleMetadata), nil
	}
	reads.List = func(contract.Resource, host.Query) ([][]byte, error) { return nil, nil }
	for _, own := range kinds {
		for _, version := range own.versions {
			// Nothing in such a sample is valid, but it has every type.
			sample := guest.Sample(reflect.TypeOf(must(scheme.New(own.in(version)))).Elem())
			guest.Quietly(func() { _ = rehearse(must(encodeAs(sample, own.in(version)))) })
		}
	}
	check(rehearse([]byte(samplePod)))
	reads, settings, current = real, nil, nil
	scratch.hold(nil)
	capabilities.ResetForTest()
	debug.SetGCPercent(100)
}

func rehearse(text []byte) error {
	group, version, name, _ := contract.TypeOf(text)
	facts := &contract.Request{Group: group, Version: version, Kind: name, Plural: findKind(group, name).plural, Namespace: "a", Name: "a", Operation: "CREATE"}
	text = must(applyDefaults(text))
	_, _ = cells(text)
	stored, err := prepare(facts, text, nil)
	if err == nil {
		facts.Operation = "UPDATE"
		_, err = prepare(facts, stored, stored)
	}
	return err
}
