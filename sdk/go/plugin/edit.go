package plugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
)

// judge runs a hook that changes nothing.
func judge[T any](text, oldText []byte, hook func(object, old *T) error) error {
	object, err := decode[T](text)
	if err != nil {
		return err
	}
	old, err := decode[T](oldText)
	if err != nil {
		return err
	}
	return hook(object, old)
}

// edit runs a hook through a type that may know only some of an object's fields. It returns the whole object, with just
// the hook's changes, or nil if there are none.
func edit[T any](text, oldText []byte, hook func(object, old *T) error) ([]byte, error) {
	var before, after []byte
	err := judge(text, oldText, func(object, old *T) (err error) {
		if before, err = json.Marshal(object); err != nil {
			return err
		}
		if err = hook(object, old); err != nil {
			return err
		}
		after, err = json.Marshal(object)
		return err
	})
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	var whole, from, to any
	if err = errors.Join(decodeInto(text, &whole), decodeInto(before, &from), decodeInto(after, &to)); err != nil {
		return nil, err
	}
	return json.Marshal(carry(whole, from, to))
}

// carry makes in whole the change from before to after, and no other. A null field counts as absent.
func carry(whole, before, after any) any {
	if whole != nil && reflect.DeepEqual(before, after) {
		return whole
	}
	switch after := after.(type) {
	case map[string]any:
		fields, isThere := whole.(map[string]any)
		if !isThere {
			fields = map[string]any{}
		}
		old, _ := before.(map[string]any)
		for key, value := range old {
			if value != nil && after[key] == nil {
				delete(fields, key)
			}
		}
		for key, value := range after {
			if value != nil && !reflect.DeepEqual(old[key], value) {
				fields[key] = carry(fields[key], old[key], value)
			}
		}
		return fields
	case []any:
		items, _ := whole.([]any)
		old, _ := before.([]any)
		return carryItems(items, old, after)
	}
	return after
}

// carryItems finds where each item came from, so that it keeps its unknown fields: from an equal item, or else from one
// of the same name, or else, if the list is as long as it was, from the one in its place.
func carryItems(whole, before, after []any) []any {
	if len(whole) != len(before) {
		before = nil
	}
	origins := slices.Repeat([]int{-1}, len(after))
	isClaimed := make([]bool, len(before))
	for _, identify := range []func(index int, item any) (key string, isKnown bool){
		func(_ int, item any) (string, bool) { text, err := json.Marshal(item); return string(text), err == nil },
		func(_ int, item any) (string, bool) {
			fields, _ := item.(map[string]any)
			name, isNamed := fields["name"].(string)
			return name, isNamed
		},
		func(index int, _ any) (string, bool) { return strconv.Itoa(index), len(before) == len(after) },
	} {
		free := map[string][]int{}
		for index, item := range before {
			if key, isKnown := identify(index, item); isKnown && !isClaimed[index] {
				free[key] = append(free[key], index)
			}
		}
		for index, item := range after {
			if key, isKnown := identify(index, item); isKnown && origins[index] < 0 && len(free[key]) > 0 {
				origins[index], free[key] = free[key][0], free[key][1:]
				isClaimed[origins[index]] = true
			}
		}
	}
	for index, origin := range origins {
		if origin < 0 {
			after[index] = carry(nil, nil, after[index])
		} else {
			after[index] = carry(whole[origin], before[origin], after[index])
		}
	}
	return after
}
