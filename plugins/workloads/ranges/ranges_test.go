package ranges

import (
	"net/netip"
	"slices"
	"testing"
)

func TestEveryPortComesOnceAndTheLowerBandLast(t *testing.T) {
	for size, band := range map[int]int{1: 0, 2: 0, 16: 0, 17: 16, 600: 18, 2768: 86, 30000: 128} {
		ports := slices.Collect(Ports(30000, 30000+size-1))
		if lowest := slices.Min(ports[:size-band]); lowest != 30000+band {
			t.Errorf("of %d ports, the upper band starts at %d", size, lowest)
		}
		slices.Sort(ports)
		if len(ports) != size || len(slices.Compact(ports)) != size || ports[0] != 30000 || ports[size-1] != 30000+size-1 {
			t.Errorf("of %d ports, some are missing or repeated", size)
		}
	}
}

func TestEveryHostAddressComesOnce(t *testing.T) {
	for within, expected := range map[string][3]any{
		"10.0.0.0/29":        {6, "10.0.0.1", "10.0.0.6"},
		"10.96.0.0/20":       {4094, "10.96.0.1", "10.96.15.254"},
		"255.255.255.224/27": {30, "255.255.255.225", "255.255.255.254"},
		"fd00::/120":         {255, "fd00::1", "fd00::ff"},
		"fd00::/64":          {1<<20 - 1, "fd00::1", "fd00::f:ffff"},
	} {
		all := slices.SortedFunc(Addresses(netip.MustParsePrefix(within)), netip.Addr.Compare)
		if found := [3]any{len(all), all[0].String(), all[len(all)-1].String()}; found != expected || len(slices.Compact(all)) != found[0] {
			t.Errorf("%s gives %v", within, found)
		}
	}
}
