// Package ranges gives the order in which a range's addresses or ports are tried.
package ranges

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"net/netip"
)

// Only this many bits of a large range are handed out, though a Service may ask for any address in it.
const mostHostBits = 20

// HasHost reports whether a Service may have this address: any in the range but its first, and in IPv4, its last.
func HasHost(within netip.Prefix, address netip.Addr) bool {
	isBroadcast := address.Is4() && !within.Contains(address.Next())
	return within.Contains(address) && address != within.Addr() && !isBroadcast
}

// Addresses yields each address of the range once.
func Addresses(within netip.Prefix) iter.Seq[netip.Addr] {
	size := 1 << min(within.Addr().BitLen()-within.Bits(), mostHostBits)
	return func(yield func(netip.Addr) bool) {
		for offset := range offsets(size, 1+lowerBand(size, 16, 256)) {
			bytes := within.Addr().AsSlice()
			low := bytes[len(bytes)-4:]
			binary.BigEndian.PutUint32(low, binary.BigEndian.Uint32(low)+uint32(offset))
			if address, _ := netip.AddrFromSlice(bytes); HasHost(within, address) && !yield(address) {
				return
			}
		}
	}
}

// Ports yields each port from first to last once.
func Ports(first, last int) iter.Seq[int] {
	size := last - first + 1
	return func(yield func(int) bool) {
		for offset := range offsets(size, lowerBand(size, 32, 128)) {
			if !yield(first + offset) {
				return
			}
		}
	}
}

// Kubernetes hands out the start of a range last, since people choose fixed values from there.
func lowerBand(size, share, most int) int {
	if size <= 16 {
		return 0
	}
	return min(max(size/share, 16), most)
}

// offsets yields the numbers from band up to size, and then those below band, each part in a random order.
func offsets(size, band int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, part := range [][2]int{{band, size - band}, {0, band}} {
			first, count := part[0], part[1]
			if count == 0 {
				continue
			}
			// Steps of one would run through the same crowds of taken values as other writes.
			at, step := rand.IntN(count), 1+rand.IntN(count)
			for greatestCommonDivisor(step, count) != 1 {
				step++
			}
			for range count {
				at = (at + step) % count
				if !yield(first + at) {
					return
				}
			}
		}
	}
}

func greatestCommonDivisor(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
