package guest

import (
	"encoding/json"
	"reflect"
	"slices"
)

// Sample is a value with every field set. Encoding and decoding it fills the caches that reflection needs.
func Sample(of reflect.Type) any {
	sample := reflect.New(of)
	fill(sample.Elem(), map[reflect.Type]bool{})
	return sample.Interface()
}

func fill(value reflect.Value, seen map[reflect.Type]bool) {
	of := value.Type()
	_, encodesItself := reflect.New(of).Interface().(interface{ MarshalJSON() ([]byte, error) })
	if !value.CanSet() || seen[of] || encodesItself {
		return
	}
	switch of.Kind() {
	case reflect.String:
		value.SetString("a")
	case reflect.Pointer:
		value.Set(reflect.New(of.Elem()))
		fill(value.Elem(), seen)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(of, 1, 1))
		fill(value.Index(0), seen)
	case reflect.Map:
		item := reflect.New(of.Elem()).Elem()
		fill(item, seen)
		value.Set(reflect.MakeMap(of))
		value.SetMapIndex(reflect.Zero(of.Key()), item)
	case reflect.Struct:
		seen[of] = true
		for index := range of.NumField() {
			fill(value.Field(index), seen)
		}
	}
}

var warmed []reflect.Type

// WarmUp does ahead of the snapshot the work that encoding/json does once for each type.
func WarmUp(types ...reflect.Type) {
	for _, of := range types {
		if !slices.Contains(warmed, of) {
			warmed = append(warmed, of)
		}
		// A sample may be anything but valid, and a type's own methods may mind.
		Quietly(func() {
			text, _ := json.Marshal(Sample(of))
			_ = json.Unmarshal(text, reflect.New(of).Interface())
		})
	}
}

// Quietly runs a step of the warm-up, which is worth no failure.
func Quietly(step func()) {
	defer func() { _ = recover() }()
	step()
}
