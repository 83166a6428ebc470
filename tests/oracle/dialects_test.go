package oracle

import (
	"regexp"
	"strings"
	"testing"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"sigs.k8s.io/yaml"
)

func TestPatterns(t *testing.T) {
	pieces := strings.Fields(`a b k K é . ^ $ * + ? *? | ( ) ( ) (?: (?i) (?i: (?s) (?m) (?U) (?-i) (?P<n> (?<m> (? [ ] [ ] [^ - a-z {
		} {2} {1,} {0,2} {,2} {2,1} {01} {40} {1001} \d \D \w \W \s \S \b \B \A \z \Z \pL \PL \p{Greek} \p{^Lu} \p{Nope} \p{C} [:alpha:]
		[:^digit:] [:nope:] \Q \E \. \- \< \_ \\ \x41 \x{e9} \x{D800} \101 \0 \1 \n \t \e && ~~ -- , # \`)
	subjects := []string{"", "a", "ab aB", "kK\u212a", "é1_α\n2", "a-z[]{2}.", "aaab,&&~#\\", "A\tb\n"}
	r, total := start(t), cases(3000)
	for range total {
		source := ""
		for range 1 + r.Intn(7) {
			source += pick(r, pieces...)
		}
		ours, problem := r.ask(object{"op": "pattern", "text": source, "subjects": subjects})
		pattern, err := regexp.Compile(source)
		if !r.same("verdict", problem != "", err != nil, source, problem) || err != nil {
			r.tally["refused"]++
			continue
		}
		r.tally["compiled"]++
		for index, subject := range subjects {
			r.same("matches", ours.([]any)[index], append([]string{}, pattern.FindAllString(subject, -1)...), source, subject)
		}
	}
	r.covers(total, "refused", "compiled")
}

var formatSamples = map[string]string{
	"bsonobjectid": "507f1f77bcf86cd799439011",
	"uri":          "https://example.com:80/a?b#c|/path|mailto:a@b|http://u:p@[::1]/%41",
	"email":        `a.b@example.com|Ann Lee <a@b>|"a b"@c|a@b (note)|team: a@b;|a@[10.0.0.1]|"Ann" <é@b>`,
	"hostname":     "example.com|a|a-b|my-host|é.example.org|a.b-c.de|1.2.3.4|x+y.io",
	"ipv4":         "10.0.0.1|255.255.255.255|010.1.1.1|::ffff:1.2.3.4",
	"ipv6":         "::1|2001:db8::8a2e:370:7334|1:2:3:4:5:6:7:8|::ffff:1.2.3.4|1:2:3:4:5:6:7::",
	"cidr":         "10.0.0.0/8|010.0.0.0/032|2001:db8::/128|::ffff:1.2.3.4/96",
	"mac":          "00:1a:2b:3c:4d:5e|00-1A-2B-3C-4D-5E|001a.2b3c.4d5e|00:1a:2b:3c:4d:5e:6f:70",
	"uuid":         "123e4567-e89b-12d3-a456-426614174000|123E4567E89B12D3A456426614174000",
	"uuid3":        "123e4567-e89b-32d3-c456-426614174000",
	"uuid4":        "123e4567-e89b-42d3-A456-426614174000",
	"uuid5":        "123e4567-e89b-52d3-8456-426614174000",
	"isbn":         "0321751043|978-0321751041",
	"isbn10":       "0 321 75104 3|080442957X",
	"isbn13":       "978-0321751041",
	"creditcard":   "4111 1111 1111 1111|378282246310005|6011-1111-1111-1117|30569309025904",
	"ssn":          "123-45-6789|123 45 6789",
	"hexcolor":     "#fff|A0b1C2",
	"rgbcolor":     "rgb(0,10,255)|rgb( 1 , 2 , 3 )",
	"byte":         "aGk=|YWJj|YQ==|+/+/",
	"date":         "2024-02-29|1999-12-31",
	"date-time":    "2024-02-29T23:59:59Z|2024-02-29t10:00:00.123+02:00|2024-02-29T10:00:00,5z",
	"duration":     "1h30m|-1.5s|2d|3 weeks, 2 days|22 ns|P1D|0",
}

func TestFormats(t *testing.T) {
	r, each := start(t), cases(200)
	for _, format := range sortedKeys(formatSamples) {
		r.ask(object{"op": "schema", "schema": withSpec(object{"type": "string", "format": format})})
		for range each {
			source := pick(r, strings.Split(formatSamples[format], "|")...)
			for r.chance(60) {
				source = r.mangle(source, `0019aFXtzé-.:/@ +=%()<>",`)
			}
			ours, _ := r.ask(object{"op": "object", "object": object{"spec": source}})
			isValid := strfmt.Default.Validates(format, source)
			r.tally[map[bool]string{true: "valid", false: "invalid"}[isValid]]++
			r.same(format, len(ours.(object)["errors"].([]any)) == 0, isValid, source)
		}
	}
	r.covers(each*len(formatSamples), "valid", "invalid")
}

func TestYAMLScalars(t *testing.T) {
	scalars := strings.Fields(`y No on OFF tRUE true ~ null nULL 0 -0 +1 09 010 0o17 0x1F -0b11 1_000 1e3 1.0 .5 5. 1e400 -.inf .NaN 12:30
		2024-01-01 9223372036854775808 18446744073709551616 1.23456789012 1e18 1e21 = << a "09" '1'`)
	documents := []string{"a: X", "X: a", "a: [X]", "a: !!str X", "a: !!float X", "a: !!int X", "a: !mine X", "a: &n X\n*n : b",
		"a: &m {b: X, c: 1}\nd: {c: 2, <<: *m, b: 3}", "a: {<<: [{b: X}, {b: 1, c: 2}]}", "? [X]\n: a",
		"a: |\n  X", "a: >\n  X\n  b ", "a: |+\n  X\n\n", "a: |+\n  X\n\n  b", "a: |\r\n  X\r\n", "a: |\n  X\n  ", "a: |\n  X\n# end", "a: |\n  X\nb: X"}
	r, total := start(t), cases(3000)
	for range total {
		scalar := pick(r, scalars...)
		for len(scalar) > 1 && !strings.ContainsAny(scalar, `"':`) && r.chance(40) {
			scalar = r.mangle(scalar, "0189._exE+")
		}
		if scalar == "-" {
			continue
		}
		source := strings.ReplaceAll(pick(r, documents...), "X", scalar)
		converted, err := yaml.YAMLToJSON([]byte(source))
		r.compareDocument("yaml", source, converted, err)
	}
	r.covers(total, "refused", "read")
}

func TestJSONScalars(t *testing.T) {
	scalars := strings.Fields(`0 -0.0 1.0 1e3 0.1 9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775809 1e308 1e-400
		"\ud83d\ude00" "\ud800" "\udc00x" "\ud800\ud800\udc00" "\\ud800" "\u0000é"`)
	r, total := start(t), cases(2000)
	for range total {
		scalar := pick(r, scalars...)
		for r.chance(50) {
			scalar = r.mangle(scalar, `019.e-\ud`)
		}
		r.compareDocument("json", "["+scalar+"]", []byte("["+scalar+"]"), nil)
	}
	r.covers(total, "refused", "read")
}

func (r *run) compareDocument(format, source string, asJSON []byte, err error) {
	var theirs any
	if err == nil {
		err = kubejson.Unmarshal(asJSON, &theirs)
	}
	ours, problem := r.ask(object{"op": format, "text": source})
	if !r.same("verdict", problem != "", err != nil, source, problem) || err != nil {
		r.tally["refused"]++
		return
	}
	r.tally["read"]++
	// As it reads once it has been stored.
	r.same("value", clone(ours), clone(theirs), source)
}
