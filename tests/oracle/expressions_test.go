package oracle

import (
	"regexp"
	"strconv"
	"strings"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type validationRules = v1.ValidationRules

// Go walks a map in any order, so the cost of a macro over this one varies.
const anyOrder = "elf.labels."

// expressionSchema has a field of each kind, with or without bounds.
func (r *run) expressionSchema() object {
	source := `{"type": "object", "required": ["name"], "properties": {
		"name": {"type": "string", LENGTH}, "text": {"type": "string", LENGTH}, "mode": {"type": "string", "enum": ["a", "longer"]},
		"count": {"type": "integer"}, "ratio": {"type": "number"}, "on": {"type": "boolean"}, "absent": {"type": "string", "nullable": true},
		"wait": {"type": "string", "format": "duration"}, "at": {"type": "string", "format": "date-time"},
		"day": {"type": "string", "format": "date"}, "data": {"type": "string", "format": "byte", LENGTH},
		"port": {"x-kubernetes-int-or-string": true, LENGTH}, "free": {"x-kubernetes-preserve-unknown-fields": true},
		"a-b": {"type": "integer"}, "namespace": {"type": "string", LENGTH},
		"ints": {"type": "array", ITEMS, "items": {"type": "integer"}},
		"ratios": {"type": "array", ITEMS, "items": {"type": "number"}},
		"waits": {"type": "array", ITEMS, "items": {"type": "string", "format": "duration"}},
		"words": {"type": "array", ITEMS, "items": {"type": "string", LENGTH}},
		"set": {"type": "array", ITEMS, "x-kubernetes-list-type": "set", "items": {"type": "string", LENGTH}},
		"labels": {"type": "object", ENTRIES, "additionalProperties": {"type": "string", LENGTH}},
		"single": {"type": "object", ENTRIES, "additionalProperties": {"type": "integer"}},
		"rows": {"type": "array", ITEMS, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"], "items": {
			"type": "object", "required": ["name"], "properties": {
				"name": {"type": "string", LENGTH}, "count": {"type": "integer"},
				"words": {"type": "array", ITEMS, "items": {"type": "string", LENGTH}}}}},
		"inner": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
			"name": {"type": "string", LENGTH}, "count": {"type": "integer"}}}}}`
	keywords := map[string]string{"LENGTH": "Length", "ITEMS": "Items", "ENTRIES": "Properties"}
	return parse[object](regexp.MustCompile(`LENGTH|ITEMS|ENTRIES`).ReplaceAllStringFunc(source, func(hole string) string {
		return `"` + pick(r, "max", "max", "min") + keywords[hole] + `": ` + strconv.Itoa(pick(r, 0, 3, 10, 63, 1000))
	}))
}

func (r *run) expressionSubject() object {
	choices := map[string]string{
		"name": `"web"|"db-1"`, "text": `""|"Hello, wörld"|"10.0.0.1"|"1.5Gi"|"a,b,,c"`, "mode": `"a"|"longer"`,
		"count": `0|3|-7|9223372036854775807`, "ratio": `2|0.5|-1e300`, "on": `true|false`, "absent": `null|"here"`,
		"wait": `"90m"|"2d"|"1 week 3h"`, "at": `"2024-03-31T01:30:00Z"|"1999-12-31T23:59:59.25-08:00"`, "day": `"2024-02-29"`,
		"data": `"aGk="|"YWJj"`, "port": `80|"http"|"50%"`, "a-b": `1`, "namespace": `"default"`,
		"ints": `[]|[1,2,3]|[3,1,3]`, "ratios": `[]|[1,2.5]`, "waits": `[]|["1s","1m"]`,
		"words": `[]|["a","b"]|["b","a","b"]`, "set": `[]|["a","b"]|["b","a"]|["c"]`,
		"labels": `{}|{"a":"x","b":"y"}|{"a-b":"z"}`, "single": `{}|{"a":1}`,
		"rows":  `[]|[{"name":"a","count":1},{"name":"b","words":["a"]}]|[{"name":"b","words":["a"]},{"name":"a","count":1}]|[{"name":"a","count":2}]`,
		"inner": `{"name":"n"}|{"name":"n","count":2}|{"name":"n","more":1}|{"name":"n","more":2}`,
	}
	subject := object{}
	for _, name := range sortedKeys(choices) {
		if name == "name" || r.chance(95) {
			subject[name] = parse[any](pick(r, strings.Split(choices[name], "|")...))
		}
	}
	return subject
}

// leaves and forms give the expressions of each type, separated by ` ¦ `.
//
// In a form, `$type` is any expression of that type. `$T` and `$U` stand for one type throughout the form, and `$N` for
// one with an order. `@x=type` binds a variable for the rest of the form. `§` is `self` or `oldSelf`.
var leaves = map[string]string{
	"bool":      `true ¦ false ¦ §.on ¦ has(§.absent) ¦ has(§.labels.a) ¦ has(§.inner.count)`,
	"int":       `0 ¦ 1 ¦ 2 ¦ -1 ¦ 5 ¦ 0x1F ¦ 9223372036854775807 ¦ -9223372036854775808 ¦ §.count ¦ §.a__dash__b ¦ §.inner.count`,
	"uint":      `0u ¦ 1u ¦ 7U ¦ 0xFFu ¦ 18446744073709551615u`,
	"double":    `0.0 ¦ 1.0 ¦ -2.5 ¦ .125 ¦ 1e6 ¦ 1234.5678 ¦ 2E-7 ¦ 1e308 ¦ 9223372036854775808.0 ¦ §.ratio`,
	"string":    `'' ¦ 'a' ¦ "b" ¦ 'a,b' ¦ ' é\u00e9 ' ¦ r'\d' ¦ """x"y""" ¦ '\x41\101\n' ¦ '12' ¦ '-3' ¦ '1.5e3' ¦ 'T' ¦ 'NaN' ¦ §.name ¦ §.text ¦ §.mode ¦ §.absent ¦ §.namespace ¦ §.__namespace__ ¦ §.labels.a`,
	"bytes":     `b'' ¦ b'a' ¦ b"\xff\001" ¦ b'é' ¦ br'\n' ¦ §.data`,
	"duration":  `duration('0') ¦ duration('1h30m') ¦ duration('-1.5s') ¦ duration('2562047h') ¦ duration('1ns') ¦ §.wait`,
	"timestamp": `timestamp('2024-10-27T00:30:00.5+02:00') ¦ timestamp('0001-01-01T00:00:00Z') ¦ timestamp('9999-07-31T23:59:59Z') ¦ timestamp(0) ¦ §.at ¦ §.day`,
	"dyn":       `§.port ¦ dyn(null) ¦ dyn(§.inner)`,
	"null":      `null`,
	"type":      `int ¦ string ¦ list ¦ map ¦ type ¦ null_type ¦ net.IP ¦ net.CIDR ¦ google.protobuf.Duration ¦ optional_type`,
	"row":       `§.rows[0]`,
	"inner":     `§.inner`,
	"quantity":  `quantity($amount)`, "url": `url($address)`, "ip": `ip($host)`, "cidr": `cidr($network)`, "semver": `semver($version) ¦ semver($version, true)`,
	"format":         `format.dns1123Label() ¦ format.dns1123Subdomain() ¦ format.dns1035Label() ¦ format.qualifiedName() ¦ format.dns1123LabelPrefix() ¦ format.dns1123SubdomainPrefix() ¦ format.dns1035LabelPrefix() ¦ format.labelValue() ¦ format.uri() ¦ format.uuid() ¦ format.byte() ¦ format.date() ¦ format.datetime()`,
	"list(int)":      `[] ¦ [1, 2] ¦ §.ints`,
	"list(double)":   `§.ratios`,
	"list(duration)": `§.waits`,
	"list(string)":   `['a', 'b'] ¦ §.words ¦ §.set`,
	"list(row)":      `§.rows`,
	"map(int)":       `{} ¦ {'a': 1} ¦ §.single`,
	"zone":           `'UTC' ¦ '' ¦ 'Europe/Paris' ¦ 'America/St_Johns' ¦ 'Australia/Sydney' ¦ '+05:30' ¦ '-00:30' ¦ '2:0' ¦ 'Mars/Base'`,
	"pattern":        `'^a' ¦ '[a-z]+' ¦ '\\d*' ¦ '' ¦ '(a|b),?' ¦ '(' ¦ r'\pL' ¦ §.mode`,
}

// samples are strings that are now and then mangled, with the characters that are put into them.
var samples = map[string][2]string{
	"amount":  {`1 0 -1 +5 1.5Gi 100m 1000m 1Ki 8Ei 50k 1e3 1E-3 0.1n .5 5. 12345678901234567890 9223372036854775807 999999999999999999G 1.0 200M`, "0159.eEikKMm+-"},
	"address": {`https://example.com:8443/a/b?x=1&x=2&y#frag /path?q=a+b%20c http://[::1]:80/ https://user:pw@h/%41%2Fb mailto:a@b HTTP://Example.COM * //h/p http://h/a^b/é ftp://[fe80::1%25en0]/`, ":/?#@[]%;&= 2é"},
	"host":    {`10.0.0.1 127.0.0.1 0.0.0.0 255.255.255.255 224.0.0.5 169.254.1.1 ::1 :: 2001:db8::1 2001:DB8:0:0:1:0:0:1 fe80::1 ff02::1 ::ffff:1.2.3.4 ::1.2.3.4 fe80::1%eth0 1:2:3:4:5:6:7::`, "019f:.%"},
	"network": {`10.0.0.0/8 10.1.2.3/24 0.0.0.0/0 10.0.0.1/32 2001:db8::/32 ::1/128 ::ffff:1.2.3.4/120`, "019f:./+"},
	"version": {`1.2.3 0.0.0 1.10.0 1.2.3-alpha.1 1.2.3-alpha.beta 1.2.3-2 1.2.3-10 1.2.3+build.01 v1.2.3 1.2 1 01.02.03 1.2-rc`, "01.-+va"},
	"label":   {`web web- a.b a.b- example.com/Name 1a 123e4567-e89b-12d3-a456-426614174000 aGk= 2024-02-29 2024-02-29T10:00:00Z /a http://a`, "aZ0-_./=:T"},
	"verb":    {`%s %d %f %.2f %.0f %e %.3e %x %X %o %b %%%s a%sb %s%s`, "%.1sdq"},
}

var forms = map[string]string{
	"bool": `!$bool ¦ !!$bool ¦ $bool && $bool ¦ $bool || $bool && $bool ¦ $T == $T ¦ $T != $T ¦ $T == $T ¦ $N < $N ¦ $N <= $N ¦ $N > $N ¦ $N >= $N ¦
		$int < $double ¦ $uint >= $int ¦ $double > $uint ¦ dyn($T) == $U ¦ type($T) == $type ¦ $T == null ¦ $T in $list(T) ¦ $string in $map(T) ¦ $string in §.labels ¦
		$string.contains($string) ¦ $string.startsWith($string) ¦ $string.endsWith($string) ¦ $string.matches($pattern) ¦ matches($string, $pattern) ¦
		$list(T).all(@x=T, $bool) ¦ $list(T).exists(@y=T, $bool) ¦ $list(T).exists_one(@x=T, $bool) ¦ $list(T).all(@i=int, @y=T, $bool) ¦
		$list(T).existsOne(@i=int, @y=T, $bool) ¦ $map(T).all(@k=string, $bool) ¦ $map(T).exists(@k=string, @y=T, $bool) ¦
		§.labels.all(@k=string, $bool) ¦ §.rows.all(@x=row, x.words.all(@y=string, $bool)) ¦ §.rows.exists(@x=row, $bool) ¦ $list(N).isSorted() ¦
		sets.contains($list(T), $list(T)) ¦ sets.equivalent($list(T), $list(T)) ¦ sets.intersects($list(T), $list(T)) ¦ $optional(T).hasValue() ¦
		has($row.count) ¦ has($map(T).a) ¦ has($dyn.count) ¦ has(§.?inner.count) ¦ bool($string) ¦ isURL($address) ¦ isIP($host) ¦ isCIDR($network) ¦ isQuantity($amount) ¦
		isSemver($version) ¦ isSemver($version, $bool) ¦ ip.isCanonical($host) ¦ $ip.isUnspecified() ¦ $ip.isLoopback() ¦ $ip.isLinkLocalUnicast() ¦
		$ip.isLinkLocalMulticast() ¦ $ip.isGlobalUnicast() ¦ $cidr.containsIP($ip) ¦ $cidr.containsIP($host) ¦ $cidr.containsCIDR($cidr) ¦
		$cidr.containsCIDR($network) ¦ $quantity.isInteger() ¦ $quantity.isLessThan($quantity) ¦ $quantity.isGreaterThan($quantity) ¦
		$semver.isLessThan($semver) ¦ $semver.isGreaterThan($semver) ¦ self == oldSelf ¦ self.rows == oldSelf.rows ¦ self.set == oldSelf.set ¦ self.labels == oldSelf.labels`,
	"int": `$int + $int ¦ $int - $int * $int ¦ $int / $int ¦ $int % $int ¦ -$int ¦ size($string) ¦ $bytes.size() ¦ $list(T).size() ¦ size($map(T)) ¦
		int($string) ¦ int($double) ¦ int($uint) ¦ int($timestamp) ¦ int($duration) ¦ $string.indexOf($string) ¦ $string.indexOf($string, $int) ¦
		$string.lastIndexOf($string) ¦ $string.lastIndexOf($string, $int) ¦ $list(T).indexOf($T) ¦ $list(T).lastIndexOf($T) ¦ $list(int).sum() ¦ $row.count ¦
		$timestamp.getFullYear() ¦ $timestamp.getMonth($zone) ¦ $timestamp.getDayOfYear($zone) ¦ $timestamp.getDayOfMonth() ¦ $timestamp.getDate($zone) ¦
		$timestamp.getDayOfWeek($zone) ¦ $timestamp.getHours($zone) ¦ $timestamp.getHours() ¦ $timestamp.getMinutes($zone) ¦ $timestamp.getSeconds() ¦
		$timestamp.getMilliseconds() ¦ $duration.getHours() ¦ $duration.getMinutes() ¦ $duration.getSeconds() ¦ $duration.getMilliseconds() ¦
		$ip.family() ¦ $cidr.prefixLength() ¦ $quantity.asInteger() ¦ sign($quantity) ¦ $quantity.compareTo($quantity) ¦ $semver.compareTo($semver) ¦
		$semver.major() ¦ $semver.minor() ¦ $semver.patch()`,
	"uint":   `$uint + $uint ¦ $uint - $uint ¦ $uint * $uint ¦ $uint / $uint ¦ $uint % $uint ¦ uint($int) ¦ uint($double) ¦ uint($string) ¦ $list(uint).sum()`,
	"double": `$double + $double ¦ $double - $double ¦ $double * $double ¦ $double / $double ¦ -$double ¦ double($int) ¦ double($uint) ¦ double($string) ¦ $list(double).sum() ¦ $quantity.asApproximateFloat()`,
	"string": `$string + $string ¦ string($N) ¦ string($ip) ¦ string($cidr) ¦ $string.charAt($int) ¦ $string.lowerAscii() ¦ $string.upperAscii() ¦ $string.trim() ¦
		$string.replace($string, $string) ¦ $string.replace($string, $string, $int) ¦ $string.substring($int) ¦ $string.substring($int, $int) ¦
		$list(string).join() ¦ $list(string).join($string) ¦ strings.quote($string) ¦ $string.find($pattern) ¦ $verb.format([$T]) ¦ $verb.format([$N]) ¦ $verb.format([$double]) ¦
		'%s and %s'.format([$T, [$U]]) ¦ $verb.format($list(T)) ¦ $row.name ¦ §.labels[$string] ¦ $url.getScheme() ¦ $url.getHost() ¦ $url.getHostname() ¦ $url.getPort() ¦ $url.getEscapedPath()`,
	"bytes":                  `$bytes + $bytes ¦ bytes($string)`,
	"duration":               `$duration + $duration ¦ $duration - $duration ¦ $timestamp - $timestamp ¦ duration($string) ¦ duration($int) ¦ $list(duration).sum()`,
	"timestamp":              `$timestamp + $duration ¦ $duration + $timestamp ¦ $timestamp - $duration ¦ timestamp($int) ¦ timestamp(string($timestamp))`,
	"dyn":                    `dyn($T) ¦ $dyn.name ¦ $dyn[$N] ¦ $dyn + $dyn`,
	"type":                   `type($T)`,
	"quantity":               `$quantity.add($quantity) ¦ $quantity.sub($quantity) ¦ $quantity.add($int) ¦ $quantity.sub($int / 2) ¦ quantity($string)`,
	"ip":                     `$cidr.ip() ¦ ip($string)`,
	"cidr":                   `$cidr.masked()`,
	"list(int)":              `lists.range(size($string)) ¦ lists.range(-1)`,
	"list(string)":           `$string.split($string) ¦ $string.split($string, $int) ¦ $string.findAll($pattern) ¦ $string.findAll($pattern, $int) ¦ $row.words ¦ $format.validate($label).orValue([]) ¦ $url.getQuery()['x']`,
	"optional(int)":          `§.?count ¦ §.?inner.count ¦ §.?rows[0].count ¦ §.single[?$string]`,
	"optional(string)":       `§.?absent ¦ §.labels.?a ¦ §.?labels[$string]`,
	"optional(format)":       `format.named('uuid') ¦ format.named($string)`,
	"optional(list(string))": `$format.validate($label)`,
	// In these, `V` is the type that is wanted, or the one within it.
	"V": `$bool ? $V : $V ¦ $list(V)[$int] ¦ $list(V)[0] ¦ $map(V)[$string] ¦ $map(V).a ¦ {1: $V, 2: $V}[$int] ¦ $optional(V).value() ¦ $optional(V).orValue($V) ¦ $list(V).min() ¦ $list(V).max()`,
	"list(V)": `[$V] ¦ [$V, $V,] ¦ [?$optional(V), $V] ¦ $list(V) + $list(V) ¦ $list(V).filter(@x=V, $bool) ¦ $list(T).map(@y=T, $V) ¦ $list(T).map(@x=T, $bool, $V) ¦
		$list(T).transformList(@i=int, @x=T, $V) ¦ $map(T).transformList(@k=string, @x=T, $bool, $V) ¦ $list(optional(V)).unwrapOpt() ¦ optional.unwrap($list(optional(V))) ¦
		$list(V).sort() ¦ $list(V).sortBy(@x=V, $N) ¦ $list(V).slice($int, $int) ¦ $list(V).reverse() ¦ $list(V).distinct() ¦ $list(list(V)).flatten()`,
	"map(V)":      `{$string: $V} ¦ {?'a': $optional(V)} ¦ $map(T).transformMap(@k=string, @x=T, $V) ¦ $map(T).transformMap(@k=string, @x=T, $bool, $V) ¦ $list(T).transformMapEntry(@i=int, @x=T, {'a': $V})`,
	"optional(V)": `optional.of($V) ¦ optional.none() ¦ optional.ofNonZeroValue($V) ¦ $optional(V).or($optional(V)) ¦ $list(V)[?$int] ¦ $map(V).?a ¦ $list(V).first() ¦ $list(V).last() ¦ $optional(T).optMap(@x=T, $V) ¦ $optional(T).optFlatMap(@y=T, $optional(V))`,
}

var (
	orderedTypes = strings.Fields("bool int uint double string bytes duration timestamp")
	allTypes     = append(strings.Fields(`int int string string string dyn row inner quantity url ip cidr semver format null
		list(int) list(string) list(row) map(int) optional(int) optional(string)`), orderedTypes...)
	hole          = regexp.MustCompile(`\$(?:(?:list|map|optional)\((?:(?:list|optional)\(\w+\)|\w+)\)|\w+)|@\w=\w+`)
	longExponent  = regexp.MustCompile(`([eE][-+]?\d\d)\d+`)
	placeholder   = regexp.MustCompile(`\b[TUNV]\b`)
	separator     = regexp.MustCompile(`\s+¦\s+`)
	container     = regexp.MustCompile(`^(\w+)\((.*)\)$`)
	needsBrackets = regexp.MustCompile(`^[-!]| [-+*/%<>=!&|?i]`)
)

func (r *run) expression() string {
	source := r.generate(pick(r, append(allTypes, "bool", "bool", "bool", "bool", "bool", "bool")...), 1+r.Intn(4), map[string]string{})
	if r.chance(4) {
		return r.mangle(source, `()[]{}.,?:-!'"\ue0x_ `)
	}
	return source
}

// generate makes an expression that is nearly always of the wanted type. scope gives the type of each variable.
func (r *run) generate(wanted string, depth int, scope map[string]string) string {
	if sample, ok := samples[wanted]; ok {
		source := pick(r, strings.Fields(sample[0])...)
		for r.chance(30) {
			source = r.mangle(source, sample[1])
		}
		// Kubernetes takes minutes over a quantity such as 1e99999999. We refuse it.
		return strconv.Quote(longExponent.ReplaceAllString(source, "$1"))
	}
	if r.Intn(150) == 0 {
		wanted = pick(r, allTypes...)
	}
	for _, name := range sortedKeys(scope) {
		if scope[name] == wanted && r.chance(50) {
			return name
		}
	}
	form, inner := r.form(wanted, depth)
	chosen := map[string]string{"T": pick(r, allTypes...), "U": pick(r, allTypes...), "N": pick(r, orderedTypes...), "V": inner}
	local := clone(scope)
	return hole.ReplaceAllStringFunc(strings.ReplaceAll(form, "§", pick(r, "self", "self", "oldSelf")), func(part string) string {
		part = placeholder.ReplaceAllStringFunc(part, func(name string) string { return chosen[name] })
		if name, bound, isVariable := strings.Cut(part[1:], "="); isVariable {
			local[name] = bound
			return name
		}
		source := r.generate(part[1:], depth-1, local)
		if r.Intn(60) == 0 {
			return "dyn(" + source + ")"
		} else if needsBrackets.MatchString(source) && r.chance(97) {
			return "(" + source + ")"
		}
		return source
	})
}

// form picks a way to make the wanted type, and says what V stands for in it.
func (r *run) form(wanted string, depth int) (form, inner string) {
	choose := func(all string) string { return pick(r, separator.Split(all, -1)...) }
	parts := container.FindStringSubmatch(wanted)
	switch isLiteral := wanted == "zone" || wanted == "pattern"; {
	case leaves[wanted] != "" && (depth <= 0 || isLiteral || r.chance(15)):
		return choose(leaves[wanted]), ""
	case depth <= 0 && (forms[wanted] == "" || r.chance(50)):
		return map[string]string{"list": "[$V]", "map": "{'a': $V}", "optional": "optional.of($V)"}[parts[1]], parts[2]
	case forms[wanted] != "" && (depth <= 0 || r.chance(70)):
		return choose(forms[wanted]), ""
	case parts != nil && r.chance(85):
		return choose(forms[parts[1]+"(V)"]), parts[2]
	case leaves[wanted] != "" && r.chance(40):
		return choose(leaves[wanted]), ""
	}
	return choose(forms["V"]), wanted
}
