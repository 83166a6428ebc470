//go:build wasip1

package guest

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"reflect"
	"runtime"
	_ "unsafe" // For linkname.

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// The main goroutine's stack is grown to about this before the snapshot, so that calls seldom have to copy it.
const stackKiB = 48

var (
	// True in the snapshot, and so in each new instance.
	isAsleep   bool
	wakeError  error
	goroutines Goroutines
	warnings   []string
)

// A library's main function is not called unless it asks.
//
//go:linkname runMain main.main
func runMain()

func init() {
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
}

// start leaves the memory as every instance is to find it.
func start(input []byte) error {
	if err := errors.Join(json.Unmarshal(input, &markers), checkRandom()); err != nil {
		return err
	}
	runMain()
	if hooks == nil {
		return errors.New("its main function calls neither plugin.Run nor kubebuilder.NewManager")
	}
	if err := hooks.Start(&markers); err != nil {
		return err
	}
	WarmUp(reflect.TypeFor[contract.Request](), reflect.TypeFor[contract.Call](), reflect.TypeFor[contract.Outcome](), reflect.TypeFor[requestsReply]())
	for _, place := range goroutines.Left() {
		warnings = append(warnings, "a goroutine that was started by "+place+" is still running after start-up. "+
			"It gets time only during calls, and starts again from here in each. Do lasting work in a controller, with a requeue")
	}
	// A call then has the longest way to go before its first collection. The second round frees what pools held.
	runtime.GC()
	runtime.GC()
	plugHoles()
	runtime.GC()
	WarmUp(warmed...)
	growStack(stackKiB)
	isAsleep = true
	return nil
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth] = growStack(depth - 1)
	}
	return frame[1]
}

// invoke runs the whole of one export.
func invoke(run func() error) error {
	if isAsleep {
		isAsleep = false
		reseed()
		if hooks.Wake != nil {
			wakeError = Protect(hooks.Wake)
		}
	}
	if wakeError != nil {
		return wakeError
	}
	err := Protect(run)
	for _, place := range goroutines.Left() {
		host.Log(host.Warn, "a goroutine that was started by "+place+" is still running as the call ends, and will be dropped: wait for it")
	}
	return err
}
