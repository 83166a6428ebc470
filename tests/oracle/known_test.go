package oracle

import "regexp"

// knownDifferences are accidents of Kubernetes' packages that we do not copy. docs/reference/compatibility.md describes them.
// A report is the kind of difference, and then its inputs as JSON.
var knownDifferences = []struct {
	test, name string
	report     *regexp.Regexp
}{
	{"TestApplySequences", "a stored duplicate blocks an apply in another version",
		regexp.MustCompile(`^(verdict .*"",|code .*)"(errors:\\n  )?\.[^"]*: duplicate entries for key `)},
	{"TestExpressions", "the sum of two lists of durations cannot be read",
		regexp.MustCompile(`^failure .*waits \+ .*(got time.Duration|no such overload)`)},
	{"TestExpressions", "the checker's guess at a type under dyn or in nested optionals picks a wrong overload",
		regexp.MustCompile(`^failure .*(dyn\(|opt(Flat)?Map\().*"(no such overload: |cannot initialize optional entry)`)},
	{"TestExpressions", "an optional within an optional reads as null", regexp.MustCompile(`^value .*\{\?.*optional\.of\(\w+\.\?`)},
	{"TestExpressions", "has() on an optional, as a conditional's branch, gives the optional",
		regexp.MustCompile(`^value .* [?:] has\(\w+\.\?`)},
	{"TestExpressions", "a quantity or a URL can be a map's key", regexp.MustCompile(`^value .*unsupported key type: kubernetes`)},
	{"TestExpressions", "a huge quantity that was computed cannot be compared", regexp.MustCompile(`^failure .*quantity.*"no such overload"`)},
	{"TestExpressions", "a pattern in dyn() is compiled early", regexp.MustCompile(`^verdict .*dyn\('\('\).*error parsing regexp`)},
	{"TestExpressions", "a call under dyn costs a step or two less", regexp.MustCompile(`^cost .*(contains(IP|CIDR)\(|has\(.*)dyn\(`)},
}
