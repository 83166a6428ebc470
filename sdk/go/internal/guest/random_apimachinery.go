//go:build wasip1 && plugin_apimachinery_rand

package guest

import (
	"math/rand/v2"
	_ "unsafe" // For linkname.
)

// An import would make every plugin's go.mod require apimachinery.
//
//go:linkname seedAPIMachinery k8s.io/apimachinery/pkg/util/rand.Seed
func seedAPIMachinery(seed int64)

func init() {
	reseeders = append(reseeders, func() { seedAPIMachinery(rand.Int64()) })
}
