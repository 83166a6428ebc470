// The workloads plugin serves Pods, Services, Deployments and Kubernetes' other own kinds. Their rules are those of
// k8s.io/kubernetes, and this is the glue between its registry and the plugin contract.
package main

import (
	"flag"
	"io"
	"reflect"

	"k8s.io/klog/v2"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
)

func main() {
	silenceKlog()
	registerKinds()
	registerAdmission()
	guest.Serve(&contract.Hooks{
		Start:         func(*contract.Markers) error { warmUp(); return nil },
		Check:         func() ([]string, error) { return nil, nil },
		Describe:      describe,
		Decode:        decodeProtobuf,
		Default:       applyDefaults,
		Convert:       convert,
		Cells:         cells,
		Fields:        allocatedValues,
		Mutate:        mutate,
		Prepare:       prepare,
		DeletionTerms: deletionTerms,
		Subresource:   subresource,
		Reconcile:     reconcile,
	})
}

// Whatever matters reaches the client as an error or a warning.
func silenceKlog() {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(flags)
	check(flags.Parse([]string{"-logtostderr=false", "-stderrthreshold=FATAL"}))
	klog.SetOutput(io.Discard)
}

// warmUp fills the caches of reflection ahead of the snapshot.
func warmUp() {
	manifest()
	guest.WarmUp(reflect.TypeFor[serverSettings](), reflect.TypeFor[contract.FollowUp](), reflect.TypeFor[map[string]any]())
	for _, own := range kinds {
		for _, version := range own.versions {
			guest.Quietly(func() {
				sample := guest.Sample(reflect.TypeOf(must(scheme.New(own.in(version)))).Elem())
				text := must(encodeAs(sample, own.in(version)))
				_, _ = applyDefaults(text)
				_, _ = cells(text)
			})
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
