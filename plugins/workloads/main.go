// The workloads plugin serves Pods, Services, Deployments and Kubernetes' other own kinds. Their rules are those of
// k8s.io/kubernetes, and this is the glue between its registry and the plugin contract.
package main

import (
	"flag"
	"io"
	"runtime/debug"

	"k8s.io/klog/v2"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
)

func main() {
	// The heap never shrinks, so garbage would stay in the snapshot. warmUp ends this.
	debug.SetGCPercent(5)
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

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
