//go:build wasip1

package guest

import (
	"runtime"
	"runtime/debug"
	"unsafe"
)

// An object with pointers that is larger than this has a word in front of it.
const largestWithoutHeader = 512

// plugs keeps alive what fills the heap's holes.
type plugs struct {
	next    *plugs
	count   int
	objects [4094]unsafe.Pointer
}

var plugged *plugs

// plugHoles fills the free places among the objects that start-up has left. A call's objects then lie side by side on
// few pages, and it is each page that a call writes to that the host has to restore.
func plugHoles() {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	for _, class := range stats.BySize[1:] {
		size, words := int(class.Size), int(class.Size)/8
		if size > largestWithoutHeader {
			words--
		}
		fillClass(size, func() unsafe.Pointer { return unsafe.Pointer(&make([]byte, size)[0]) })
		fillClass(size, func() unsafe.Pointer { return unsafe.Pointer(&make([]*byte, words)[0]) })
	}
}

// fillClass allocates until Go takes more pages for it.
func fillClass(size int, allocate func() unsafe.Pointer) {
	batch := max(1, 1024/size)
	for {
		if plugged == nil || plugged.count+batch > len(plugged.objects) {
			plugged = &plugs{next: plugged}
		}
		before := heapInUse()
		for range batch {
			plugged.objects[plugged.count] = allocate()
			plugged.count++
		}
		if heapInUse() > before {
			return
		}
	}
}

var heapStats runtime.MemStats

func heapInUse() uint64 {
	runtime.ReadMemStats(&heapStats)
	return heapStats.HeapInuse
}
