package clients

import (
	"math/rand/v2"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Enough of these are valid somewhere that many changed objects are still accepted.
var (
	words = strings.Fields(`a b web app http cpu memory example.com/x Not_A_Name /data ../up 10.0.0.200 192.0.2.1 fd00::9 10.1.0.0/16 None
		TCP UDP Always Never OnFailure IfNotPresent Recreate RollingUpdate OnDelete Parallel NodePort LoadBalancer ExternalName ClientIP
		Local Cluster IPv4 IPv6 PreferDualStack Exists In Equal NoSchedule NoExecute Retain Delete ReadWriteMany Block Indexed Forbid
		Prefix Exact Ingress Egress True False Ready Running Failed linux windows Default Resource Utilization 50%`)
	numbers    = []int64{-1, 0, 0, 1, 1, 2, 3, 30, 80, 600, 30007, 70000}
	quantities = []string{"0", "100m", "0.5", "1", "1500m", "64Mi", "1e3", "-1", "1024Ki"}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// vary changes one value somewhere in the object's spec, or in its status.
func vary(random *rand.Rand, object runtime.Object, inStatus bool) {
	value := reflect.ValueOf(object).Elem()
	var parts []reflect.Value
	for index := range value.NumField() {
		if name := value.Type().Field(index).Name; index >= 2 && (name == "Status") == inStatus {
			parts = append(parts, value.Field(index))
		}
	}
	if len(parts) > 0 {
		change(random, pick(random, parts))
	}
}

func change(random *rand.Rand, value reflect.Value) {
	switch own := value.Addr().Interface().(type) {
	case *resource.Quantity:
		*own = resource.MustParse(pick(random, quantities))
		return
	case *intstr.IntOrString:
		*own = pick(random, []intstr.IntOrString{intstr.FromInt32(int32(pick(random, numbers))), intstr.FromString(pick(random, words))})
		return
	case *meta.Time:
		*own = meta.Unix(1700000000, 0)
		return
	case *meta.ObjectMeta:
		change(random, reflect.ValueOf(pick(random, []*map[string]string{&own.Labels, &own.Annotations})).Elem())
		return
	case *runtime.RawExtension:
		own.Raw = []byte(`{"a":"` + pick(random, words) + `"}`)
		return
	case *meta.TypeMeta:
		return
	}
	if !value.IsZero() && random.IntN(12) == 0 {
		value.SetZero()
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(pick(random, words))
	case reflect.Bool:
		value.SetBool(random.IntN(2) == 0)
	case reflect.Int32, reflect.Int64:
		value.SetInt(pick(random, numbers))
	case reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		change(random, value.Elem())
	case reflect.Slice:
		if value.Len() == 0 || random.IntN(5) == 0 {
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
		}
		change(random, value.Index(value.Len()-1))
	case reflect.Map:
		if value.IsNil() {
			value.Set(reflect.MakeMap(value.Type()))
		}
		item := reflect.New(value.Type().Elem()).Elem()
		change(random, item)
		value.SetMapIndex(reflect.ValueOf(pick(random, words[:8])).Convert(value.Type().Key()), item)
	case reflect.Struct:
		// A field that is set is tried more often, or few changes would reach a Pod's containers.
		var fields []reflect.Value
		for index := range value.NumField() {
			fields = append(fields, value.Field(index))
			for extra := 0; extra < value.NumField()/3 && !value.Field(index).IsZero(); extra++ {
				fields = append(fields, value.Field(index))
			}
		}
		if len(fields) > 0 {
			change(random, pick(random, fields))
		}
	}
}
