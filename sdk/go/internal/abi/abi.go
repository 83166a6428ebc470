//go:build wasip1

// Package abi moves values across the component model's boundary. Every type in the WIT is made of 32-bit words.
package abi

import (
	"math"
	"strings"
	"sync"
	"unsafe"
)

// The host writes arguments and results here. The garbage collector cannot provide the space: it reads the clock,
// and a component may not call the host while the host is writing.
var (
	firstChunk [1 << 15]uint64
	chunk      = unsafe.Pointer(&firstChunk)
	chunkSize  = unsafe.Sizeof(firstChunk)
	used       uintptr
)

var (
	// Copying out of the chunk allocates, which may let another goroutine run.
	turn     sync.Mutex
	returned [8]uint32
	// What the host has been given the address of.
	pinned []unsafe.Pointer
)

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	needed := (uintptr(size) + 7) &^ 7
	if used+needed > chunkSize {
		larger := max(needed, 2*chunkSize)
		next := sbrk(larger)
		if next == nil {
			// The host refuses this address, and reports the memory limit. It would write to 0.
			return pointer(math.MaxUint32 &^ 7)
		}
		chunk, chunkSize, used = next, larger, 0
	}
	place := unsafe.Add(chunk, used)
	used += needed
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(place), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return place
}

// makeRoom grows the stack now, if realloc would otherwise have to.
//
//go:noinline
func makeRoom(index int) byte {
	var frame [2048]byte
	frame[index]++
	return frame[len(frame)-1-index]
}

// Import calls the host, which writes its result at the address that call is given. read must copy it.
func Import[T any](call func(result unsafe.Pointer), read func(result Words) T) T {
	turn.Lock()
	defer release()
	makeRoom(0)
	call(unsafe.Pointer(&returned))
	return read(returned[:])
}

// Arguments lets read copy what the host has passed to an export. What earlier exports returned is let go.
func Arguments(read func()) {
	turn.Lock()
	defer release()
	clear(pinned)
	pinned = pinned[:0]
	read()
}

func release() {
	used = 0
	turn.Unlock()
}

// Words are a value as the host lays it out.
type Words []uint32

func pointer(address uint32) unsafe.Pointer {
	return unsafe.Add(nil, address)
}

// Tag is the case of a variant, or a bool. The rest of its word is padding.
func (w Words) Tag() int { return int(w[0] & 0xff) }

// Bytes is a copy of a string or a list of bytes. It is never nil.
func (w Words) Bytes() []byte {
	return append([]byte{}, unsafe.Slice((*byte)(pointer(w[0])), w[1])...)
}

// Text is a copy of a string.
func (w Words) Text() string { return string(unsafe.Slice((*byte)(pointer(w[0])), w[1])) }

// Option is a copy of an optional string, or nil.
func (w Words) Option() []byte {
	if w.Tag() == 0 {
		return nil
	}
	return w[1:].Bytes()
}

// ReadList copies a list whose items take size words each.
func ReadList[T any](w Words, size int, read func(Words) T) []T {
	items := make([]T, w[1])
	all := Words(unsafe.Slice((*uint32)(pointer(w[0])), len(items)*size))
	for index := range items {
		items[index] = read(all[index*size:])
	}
	return items
}

func pin(data unsafe.Pointer) uint32 {
	pinned = append(pinned, data)
	return uint32(uintptr(data))
}

// Valid is text as the host demands it.
func Valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Text lays out a string.
func Text(text string) Words {
	text = Valid(text)
	return Words{pin(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text))}
}

// JSON lays out a string that is known to be UTF-8.
func JSON(text []byte) Words {
	return Words{pin(unsafe.Pointer(unsafe.SliceData(text))), uint32(len(text))}
}

// Option lays out an optional string, which is none if it is nil.
func Option(text []byte) Words {
	if text == nil {
		return Words{0, 0, 0}
	}
	return Variant(1, JSON(text))
}

// Variant lays out one case of a variant or a result.
func Variant(tag uint32, payload Words) Words { return append(Words{tag}, payload...) }

// List lays out a list whose items take size words each.
func List[T any](items []T, size int, write func(T) Words) Words {
	all := make(Words, len(items)*size)
	for index, item := range items {
		copy(all[index*size:], write(item))
	}
	return Words{all.Address(), uint32(len(items))}
}

// Pair lays out a tuple of two strings.
func Pair(pair [2]string) Words { return append(Text(pair[0]), Text(pair[1])...) }

// Address is where the words stay until the next export is called.
func (w Words) Address() uint32 { return pin(unsafe.Pointer(unsafe.SliceData(w))) }
