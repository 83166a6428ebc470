package oracle

import "strings"

var fieldNames = []string{"a", "b", "c-d", "name"}

// schemaMaker generates schemas that are sound but for the given percentage of mistakes, and values that mostly fit them.
type schemaMaker struct {
	*run
	mistakes int
	// onlyStructure leaves out what tests values, and what kube-apiserver cannot merge.
	onlyStructure bool
}

// oneOf picks one of the JSON texts that `|` separates.
func (r *run) oneOf(choices string) any { return parse[any](pick(r, strings.Split(choices, "|")...)) }

func (m schemaMaker) maybe(node object, percent int, keyword, choices string) {
	if !m.onlyStructure && m.chance(percent) {
		node[keyword] = m.oneOf(choices)
	}
}

func (m schemaMaker) schema(depth int) object {
	kinds := "string string integer number boolean int-or-string anything"
	if depth > 0 {
		kinds += " object object object object map map list list set keyed keyed embedded"
	}
	node := m.ofKind(pick(m.run, strings.Fields(kinds)...), depth)
	if m.chance(12) {
		node["nullable"] = true
	}
	if !m.onlyStructure {
		m.addBranches(node)
		m.addRules(node)
		if m.chance(6) {
			node["enum"] = []any{m.value(node, 0), m.value(node, 0)}
		}
	}
	if value := m.value(node, 0); m.chance(12) && value != nil {
		node["default"] = value
	}
	if m.chance(m.mistakes) {
		for keyword, value := range m.oneOf(mistakes).(object) {
			node[keyword] = value
		}
	}
	return node
}

const mistakes = `{"type":""}|{"type":"null"}|{"type":"array"}|{"type":"object"}|{"id":"x"}|{"$ref":"#/a"}|{"$schema":"x"}|{"uniqueItems":true}|` +
	`{"patternProperties":{"a":{}}}|{"definitions":{"a":{}}}|{"items":[{"type":"string"}]}|{"additionalProperties":false}|` +
	`{"additionalProperties":{"type":"string"}}|{"pattern":"("}|{"pattern":"a**"}|{"default":1}|{"default":{"z":1}}|{"nullable":true}|` +
	`{"x-kubernetes-preserve-unknown-fields":false}|{"x-kubernetes-preserve-unknown-fields":true}|{"x-kubernetes-int-or-string":true}|` +
	`{"x-kubernetes-embedded-resource":true}|{"x-kubernetes-list-type":"set"}|{"x-kubernetes-list-type":"map"}|{"x-kubernetes-list-type":"bag"}|` +
	`{"x-kubernetes-list-map-keys":["a","a"]}|{"x-kubernetes-map-type":"atomic"}|{"x-kubernetes-map-type":"loose"}|` +
	`{"anyOf":[{"type":"string"}]}|{"not":{"description":"x","default":1}}|{"allOf":[{"properties":{"metadata":{},"z":{"nullable":true}}}]}|` +
	`{"x-kubernetes-validations":[{"rule":" "}]}|{"x-kubernetes-validations":[{"rule":"true","message":" ","reason":"Because"}]}|` +
	`{"x-kubernetes-validations":[{"rule":"true\n&& true"}]}|{"x-kubernetes-validations":[{"rule":"true","messageExpression":"1"}]}|` +
	`{"x-kubernetes-validations":[{"rule":"true","fieldPath":".a"}]}|{"x-kubernetes-validations":[{"rule":"true","optionalOldSelf":false}]}|` +
	`{"x-kubernetes-validations":[{"rule":"self"}]}|{"x-kubernetes-validations":[{"rule":"size(self) > 0"}]}|{"x-kubernetes-validations":[{"rule":"self == oldSelf"}]}`

func (m schemaMaker) ofKind(kind string, depth int) object {
	node := object{"type": kind}
	switch kind {
	case "string":
		m.maybe(node, 40, "maxLength", `1|3|64`)
		m.maybe(node, 10, "minLength", `1|3`)
		m.maybe(node, 15, "pattern", `"^[a-z]*$"|"b"|"^\\pL{1,128}$"`)
		m.maybe(node, 15, "format", `"date"|"duration"|"ipv4"|"password"|"unheard-of"|"k8s-short-name"`)
	case "integer", "number":
		m.maybe(node, 20, "minimum", `0|2|0.5|-1.5`)
		m.maybe(node, 20, "maximum", `2|100|1.5|1000000`)
		m.maybe(node, 10, "exclusiveMinimum", `true`)
		m.maybe(node, 10, "exclusiveMaximum", `true`)
		m.maybe(node, 10, "multipleOf", `2|0.5|0.1|1.5`)
		m.maybe(node, 20, "format", `"int32"|"int64"|"float"`)
	case "int-or-string":
		node = object{"x-kubernetes-int-or-string": true}
		m.maybe(node, 50, "anyOf", `[{"type":"integer"},{"type":"string"}]`)
	case "anything":
		node = object{"x-kubernetes-preserve-unknown-fields": true}
	case "map":
		node = object{"type": "object", "additionalProperties": m.schema(depth - 1)}
		m.maybe(node, 5, "additionalProperties", `true|false`)
		m.maybe(node, 50, "maxProperties", `1|10`)
	case "object", "embedded":
		node = m.object(depth, kind == "embedded")
	case "list", "set", "keyed":
		node = m.list(kind, depth)
	}
	if node["type"] == "object" && kind != "embedded" && m.chance(15) {
		node["x-kubernetes-map-type"] = "atomic"
	}
	return node
}

func (m schemaMaker) object(depth int, isEmbedded bool) object {
	properties := object{}
	node := object{"type": "object", "properties": properties}
	for range 1 + m.Intn(3) {
		properties[pick(m.run, fieldNames...)] = m.schema(depth - 1)
	}
	if m.chance(15) {
		node["x-kubernetes-preserve-unknown-fields"] = true
	}
	m.maybe(node, 25, "required", `["a"]|["b","name"]`)
	m.maybe(node, 5, "minProperties", `1|2`)
	if isEmbedded {
		node["x-kubernetes-embedded-resource"] = true
		m.maybe(properties, 30, "kind", `{"type":"string"}|{"type":"string","default":"Pod"}|{"type":"string","default":"not a kind"}`)
		m.maybe(properties, 40, "metadata", `{"type":"object"}|{"type":"object","default":{"labels":{"a":"b"},"z":1}}|`+
			`{"type":"object","properties":{"name":{"type":"string","maxLength":3,"default":"x"}}}|{"type":"object","default":{"name":"%"}}`)
	}
	return node
}

func (m schemaMaker) list(kind string, depth int) object {
	node := object{"type": "array", "items": m.schema(depth - 1)}
	switch kind {
	case "set":
		node["x-kubernetes-list-type"], node["items"] = "set", m.ofKind(pick(m.run, "string", "integer"), 0)
		if m.onlyStructure && m.chance(20) {
			node["items"] = object{"type": "number"}
		}
	case "keyed":
		item, keys := m.object(depth, false), []any{"name"}
		item["properties"].(object)["name"], item["required"] = object{"type": "string"}, []any{"name"}
		if m.chance(30) {
			item["properties"].(object)["id"], keys = object{"type": "integer", "default": 1}, append(keys, "id")
		}
		node["x-kubernetes-list-type"], node["x-kubernetes-list-map-keys"], node["items"] = "map", keys, item
	}
	m.maybe(node, 60, "maxItems", `1|2|20`)
	m.maybe(node, 10, "minItems", `1|2`)
	return node
}

func (m schemaMaker) addBranches(node object) {
	branches, _ := map[any]string{
		"string":  `{"maxLength":1}|{"pattern":"^a"}|{"enum":["a","bb"]}|{"format":"ipv4"}`,
		"integer": `{"minimum":2}|{"maximum":1}|{"multipleOf":2}`,
		"array":   `{"maxItems":1}|{"minItems":1}|{"items":{"enum":["a",1]}}`,
		"object":  `{"required":["a"]}|{"required":["b"]}|{"properties":{"a":{"enum":["a",1]}}}|{"not":{"required":["name"]}}`,
	}[node["type"]]
	if branches == "" || !m.chance(12) {
		return
	}
	if keyword := pick(m.run, "allOf", "anyOf", "oneOf", "not"); keyword == "not" {
		node[keyword] = m.oneOf(branches)
	} else {
		node[keyword] = []any{m.oneOf(branches), m.oneOf(branches)}
	}
}

func (m schemaMaker) addRules(node object) {
	rules := map[any]string{
		"string":  `self != 'a';self.size() < 3;self.matches('^[a-z]+$');self == oldSelf`,
		"integer": `self > 0;self >= oldSelf;10 / self > 1`,
		"number":  `self < 2.0`,
		"boolean": `self`,
		"array":   `size(self) < 2;self.all(x, self.exists_one(y, x == y));self.size() >= oldSelf.size()`,
		"object":  `has(self.a);!has(self.b) || !has(self.name);has(self.a) == has(oldSelf.a)`,
	}[node["type"]]
	if rules == "" || node["format"] != nil || !m.chance(12) {
		return
	}
	rule := object{"rule": pick(m.run, strings.Split(rules, ";")...)}
	m.maybe(rule, 20, "message", `" is wrong "`)
	m.maybe(rule, 20, "messageExpression", `"'made ' + 'up'"|"' '"|"string(1 / 0)"`)
	m.maybe(rule, 20, "reason", `"FieldValueRequired"|"FieldValueForbidden"|"FieldValueDuplicate"`)
	if properties, _ := node["properties"].(object); node["type"] == "object" && (properties == nil || properties["a"] != nil) {
		m.maybe(rule, 30, "fieldPath", `".a"|"['a']"`)
	}
	if m.chance(10) {
		rule["rule"], rule["optionalOldSelf"] = "oldSelf.hasValue()", true
	}
	node["x-kubernetes-validations"] = []any{rule}
}

// value is of the wrong type, or has unknown fields, at about the given percentage of its places.
func (m schemaMaker) value(node object, wrong int) any {
	const anything = `1|"a"|true|null|{}|{"a":1}|{"b":{"c":2}}|[]|[1]|[{"a":1}]`
	if m.chance(wrong) {
		return m.oneOf(anything)
	} else if node["nullable"] == true && m.chance(20) {
		return nil
	}
	switch node["type"] {
	case "string":
		return m.oneOf(`"a"|"a"|"b"|"bb"|""|"<é&>"|"2024-01-01"|"3d"|"10.0.0.1"`)
	case "integer":
		return m.oneOf(`0|1|1|2|3|-4|3000000000`)
	case "number":
		return m.oneOf(`0|1|2|1.5|0.3|-2.25|1e21|1e-7`)
	case "boolean":
		return m.chance(70)
	case "array":
		items := []any{}
		for itemSchema, isSingle := node["items"].(object); isSingle && len(items) < 3 && m.chance(65); {
			items = append(items, m.value(itemSchema, wrong))
		}
		return items
	case "object":
		return m.fields(node, wrong)
	}
	if node["x-kubernetes-int-or-string"] == true {
		return m.oneOf(`1|"a"`)
	}
	return m.oneOf(anything)
}

func (m schemaMaker) fields(node object, wrong int) object {
	fields := object{}
	properties, _ := node["properties"].(object)
	for _, name := range sortedKeys(properties) {
		if m.chance(65) || (name == "name" && m.chance(95)) {
			fields[name] = m.value(properties[name].(object), wrong)
		}
	}
	values, isMap := node["additionalProperties"].(object)
	for isMap && len(fields) < 3 && m.chance(60) {
		fields[pick(m.run, fieldNames...)] = m.value(values, wrong)
	}
	isOpen := node["x-kubernetes-preserve-unknown-fields"] == true || node["additionalProperties"] == true
	if !isMap && (m.chance(3*wrong) || isOpen && m.chance(50)) {
		fields["z"] = m.value(object{}, 0)
	}
	if node["x-kubernetes-embedded-resource"] == true {
		fields["apiVersion"], fields["kind"] = "v1", "Pod"
		if m.chance(60) {
			fields["metadata"] = m.oneOf(`{}|{"name":"long"}|{"labels":{"a":"b"}}|{"labels":{"c":"d"},"finalizers":["a.b/c"]}`)
		}
		if m.chance(5 * wrong) {
			fields[pick(m.run, "apiVersion", "kind", "metadata")] = m.oneOf(`""|"a/b/c"|"not a kind!"|1|{"name":"%","z":1}|{"namespace":"No"}`)
		}
	}
	return fields
}
