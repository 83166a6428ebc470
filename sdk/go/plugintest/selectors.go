//go:build !wasip1

package plugintest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	labelTerm = regexp.MustCompile(`^\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([^()]*)\))?\s*(?:,|$)`)
	fieldTerm = regexp.MustCompile(`([^=,]+)=((?:\\.|[^\\,])*)`)
	escaped   = regexp.MustCompile(`\\(.)`)
)

func parseLabels(selector string) (matches func(labels map[string]string) bool, err error) {
	var terms [][]string
	for rest := strings.TrimSpace(selector); rest != ""; {
		term := labelTerm.FindStringSubmatch(rest)
		if term == nil {
			return nil, fmt.Errorf("%q is not a label selector", selector)
		}
		terms, rest = append(terms, term), rest[len(term[0]):]
	}
	return func(labels map[string]string) bool {
		return !slices.ContainsFunc(terms, func(term []string) bool {
			negation, key, operator, values := term[1], term[2], term[3]+term[5], term[4]+term[6]
			value, holds := labels[key]
			if operator != "" {
				holds = holds && slices.Contains(strings.Split(strings.ReplaceAll(values, " ", ""), ","), value)
			}
			return holds == (negation != "" || operator == "!=" || operator == "notin")
		})
	}, nil
}

func matchesFields(selector string, object stored) bool {
	return !slices.ContainsFunc(fieldTerm.FindAllStringSubmatch(selector, -1), func(term []string) bool {
		name, wanted := term[1], escaped.ReplaceAllString(term[2], "$1")
		if values, isComputed := object.fields[name]; isComputed {
			return !slices.Contains(values, wanted)
		}
		return textAt(object.text, strings.Split(name, ".")) != wanted
	})
}

func textAt(value json.RawMessage, path []string) (text string) {
	for _, step := range path {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(value, &fields)
		value = fields[step]
	}
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
