// Package guest is the SDK's side of the WIT contract, and keeps Go's runtime right across the snapshot.
package guest

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

var (
	hooks   *contract.Hooks
	markers contract.Markers
)

// Markers are known from before the plugin's main function runs.
func Markers() *contract.Markers { return &markers }

// Serve makes these the plugin's hooks.
func Serve(own *contract.Hooks) {
	if runtime.GOOS != "wasip1" {
		panic("this program is a plugin: build it with `wasm-apiserver plugin build`")
	}
	if hooks != nil {
		panic("a program can define only one plugin")
	}
	hooks = own
}

// Protect turns a panic into an error, and logs its stack.
func Protect(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v at %s", value, panicPlace())
			host.Log(host.Error, fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack()))
		}
	}()
	return run()
}

func panicPlace() string {
	var counters [16]uintptr
	// The first three are Callers, this function and the deferred one.
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters[:])])
	for {
		frame, more := frames.Next()
		if !more || !(strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/")) {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}
