// A plugin that does what each object's spec.do says, to test Go's runtime.
// +groupName=go.example.com
// +versionName=v1
package main

import (
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	oldrand "math/rand"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"
	"unsafe"

	"wasm-apiserver.io/sdk/plugin"
)

// +kubebuilder:object:root=true
type Probe struct {
	plugin.Object `json:",inline"`
	Do            string `json:"do,omitempty"`
	Result        string `json:"result,omitempty"`
}

type ConfigMap struct{ Data map[string]string }

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list
var configMaps = plugin.Objects[ConfigMap]{Plural: "configmaps"}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// readInParallel makes garbage while the host writes large results, in goroutines with fresh stacks.
func readInParallel() (total int) {
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			all, err := configMaps.List(plugin.Query{Namespace: "default", Labels: "large"})
			if err != nil {
				panic(err)
			}
			for _, own := range all {
				total += strings.Count(own.Data["text"], "é")
			}
		})
	}
	readers.Wait()
	return total
}

func prepare(probe, old *Probe, request *plugin.Request) error {
	switch probe.Do {
	case "panic":
		probe.Metadata.Labels["written"] = "to a nil map"
	case "panic elsewhere":
		go func() { panic("in another goroutine") }()
		time.Sleep(time.Second)
	case "deadlock":
		<-make(chan bool)
	case "leave a goroutine":
		go func() { time.Sleep(time.Hour) }()
	case "exit":
		os.Exit(3)
	case "draw":
		probe.Result = fmt.Sprint(rand.Int64(), oldrand.Int63(), " ", cryptorand.Text())
	case "look around":
		if old != nil {
			break
		}
		_, err := os.ReadFile("/etc/passwd")
		readable, _ := plugin.NamespacedResources()
		probe.Result = fmt.Sprint(os.Args, os.Environ(), time.Since(request.Time) < time.Hour, readable, err)
		request.Warn("not UTF-8: \xff")
		fmt.Println("printed", strings.Repeat("x", 5000))
	case "read with no memory":
		// This leaves no room for the host to write a page in.
		for sbrk(64<<10) != nil {
		}
		_, _ = configMaps.List(plugin.Query{Namespace: "default"})
	case "read":
		probe.Result = fmt.Sprint(readInParallel())
	}
	return nil
}

// A column is a pure hook, but it has the date.
func sleep(*Probe) any {
	began := time.Now()
	time.Sleep(time.Millisecond)
	return fmt.Sprint("slept-", time.Since(began) >= time.Millisecond, "-knows-date-", began.Year() > 1970)
}

func echo(probe *Probe, body json.RawMessage, request *plugin.Request) (any, error) {
	if request.Verb == "get" {
		return map[string]string{"do": probe.Do}, nil
	}
	probe.Result = string(body)
	return nil, nil
}

func keep(probe *Probe, _ *plugin.Request) error {
	if probe.Do == "stay" {
		return plugin.Deny(409, "it stays")
	}
	return nil
}

func main() {
	plugin.Run(plugin.Plugin{Name: "probe-go", Kinds: []plugin.AnyKind{plugin.Kind[Probe]{
		Prepare: prepare, ValidateDelete: keep,
		Columns:      []plugin.Column[Probe]{{Name: "Nap", Cell: sleep}},
		Subresources: []plugin.Subresource[Probe]{{Name: "echo", Verbs: []string{"get", "create"}, Handle: echo}},
	}}})
}
