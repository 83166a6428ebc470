package plugin

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"wasm-apiserver.io/sdk/internal/contract"
)

type item struct {
	Name  string     `json:"name"`
	Size  *int8      `json:"size"`
	At    *time.Time `json:"at,omitempty"`
	Items []item     `json:"items,omitempty"`
}

func TestAChangeKeepsTheFieldsThatTheTypeLacks(t *testing.T) {
	const object = `{"big":9007199254740993,"items":[{"name":"a","other":1},{"name":"b","other":2},{"name":"c","other":3}],"size":1}`
	for name, each := range map[string]struct {
		change   func(*item)
		expected string
	}{
		"nothing":             {func(*item) {}, ""},
		"a field is cleared":  {func(own *item) { own.Size, own.Items = nil, nil }, `{"big":9007199254740993}`},
		"an item is renamed":  {func(own *item) { own.Items[1].Name = "z" }, `{"big":9007199254740993,"items":[{"name":"a","other":1},{"name":"z","other":2},{"name":"c","other":3}],"size":1}`},
		"an item is replaced": {func(own *item) { own.Items = []item{own.Items[2], {Name: "new"}} }, `{"big":9007199254740993,"items":[{"name":"c","other":3},{"name":"new"}],"size":1}`},
		"items move and change": {
			func(own *item) {
				own.Items = own.Items[:2]
				slices.Reverse(own.Items)
				own.Items[0].Size = new(int8(9))
			},
			`{"big":9007199254740993,"items":[{"name":"b","other":2,"size":9},{"name":"a","other":1}],"size":1}`,
		},
	} {
		changed, err := edit([]byte(object), nil, func(own, _ *item) error { each.change(own); return nil })
		if err != nil || string(changed) != each.expected {
			t.Errorf("%s: got %s, %v", name, changed, err)
		}
	}
}

func TestAValueThatTheTypeCannotHoldIsNamed(t *testing.T) {
	for object, expected := range map[string][2]string{
		`{"items": [{}, {"name": "a", "size": 300}]}`: {"items[1].size", "300"},
		`{"name": "a", "at": "noon"}`:                 {"at", `"noon"`},
		`{"items": {"size": 1}}`:                      {"items", `{"size": 1}`},
		`[]`:                                          {"<root>", "[]"},
	} {
		_, err := decode[item]([]byte(object))
		refusal, _ := errors.AsType[*contract.Refusal](err)
		if found := refusal.Fields[0]; found.Reason != "Unreadable" || [2]string{found.Field, found.Value} != expected {
			t.Errorf("%s: got %+v", object, found)
		}
	}
}

func TestAConversionChangesLabelsOnlyIfItHasCopiedTheMetadata(t *testing.T) {
	const original = `{"labels":{"a":"b"},"name":"n","uid":"u"}`
	for converted, expected := range map[string]string{
		``:                                     original,
		`{"labels":{"made":"up"}}`:             original,
		`{"annotations":{"c":"d"},"name":"n"}`: `{"annotations":{"c":"d"},"name":"n","uid":"u"}`,
	} {
		if got := relabel(json.RawMessage(original), json.RawMessage(converted)); string(got) != expected {
			t.Errorf("%s: got %s", converted, got)
		}
	}
}

func TestAConditionKeepsItsTimeUntilItsStatusChanges(t *testing.T) {
	var conditions Conditions
	var times []int64
	for second, holds := range []bool{true, true, false} {
		(&Call{Time: time.Unix(int64(second), 0)}).SetCondition(&conditions, "Ready", holds, "Checked", "")
		times = append(times, conditions.Get("Ready").LastTransitionTime.Unix())
	}
	if !slices.Equal(times, []int64{0, 0, 2}) || len(conditions) != 1 || conditions.IsTrue("Ready") {
		t.Errorf("got %v, %v", times, conditions)
	}
}

func TestARuleThatNoHookHearsIsRefused(t *testing.T) {
	validate := func(_, _ *Object, _ *Request) error { return nil }
	rules, err := Policy[Object]{Rules: []Rule{{Resource: "pods"}}, Validate: validate}.rules(0)
	if err != nil || len(rules) != 1 || !slices.Equal(rules[0].Operations, []string{"CREATE", "UPDATE"}) {
		t.Errorf("got %v, %v", rules, err)
	}
	if _, err := (Policy[Object]{Rules: []Rule{{Resource: "pods", Operations: []Operation{Create, Delete}}}, Validate: validate}).rules(0); err == nil {
		t.Error("a rule on deletes needs ValidateDelete")
	}
}

func TestANameStaysOneStepOfAPath(t *testing.T) {
	pods := Objects[Object]{Version: "v1", Plural: "pods"}
	if path, _ := pods.path("a b", "c?d"); path != "/api/v1/namespaces/a%20b/pods/c%3Fd" {
		t.Errorf("got %s", path)
	}
	for _, name := range []string{"", "a/b"} {
		if err := pods.DeleteIn("default", name); CodeOf(err) != 400 {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
