//go:build wasip1

package guest

import (
	"errors"
	"runtime"
	"unsafe"
)

// Go seeds its generator once, at start-up, so every instance of the snapshot would draw the same numbers. It has no
// way to seed it again but these parts of its runtime.

//go:linkname globalRand runtime.globalRand
var globalRand struct {
	lock     uintptr
	seed     [32]byte
	_        [38]uint64
	isSeeded bool
}

//go:linkname randinit runtime.randinit
func randinit()

//go:linkname mrandinit runtime.mrandinit
func mrandinit(thread unsafe.Pointer)

//go:linkname mainThread runtime.m0
var mainThread byte

// Generators that other packages have seeded at start-up.
var reseeders []func()

func checkRandom() error {
	if !globalRand.isSeeded || globalRand.lock != 0 || globalRand.seed != [32]byte{} {
		return errors.New("the runtime of " + runtime.Version() + " is not one that this wasm-apiserver knows: upgrade wasm-apiserver, or set GOTOOLCHAIN to a Go 1.26")
	}
	return nil
}

func reseed() {
	globalRand.isSeeded = false
	randinit()
	mrandinit(unsafe.Pointer(&mainThread))
	for _, reseeder := range reseeders {
		reseeder()
	}
}
