// Package oracle compares our Kubernetes rules with Kubernetes' own Go packages, on generated inputs.
//
// TEST_ROUNDS multiplies the number of cases, and TEST_SEED picks others.
package oracle

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand"
	"os"
	"os/exec"
	"sort"
	"strconv"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

type object = map[string]any

// run holds one test's source of cases, and the process that gives our answers.
type run struct {
	*testing.T
	*rand.Rand
	requests *json.Encoder
	replies  *bufio.Reader
	tally    map[string]int
	known    int
}

func setting(name string, otherwise int) int {
	if value, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return value
	}
	return otherwise
}

func cases(count int) int { return count * setting("TEST_ROUNDS", 1) }

func start(t *testing.T) *run {
	driver := exec.Command("../../target/debug/examples/oracle")
	driver.Stderr = os.Stderr
	in, out := must(driver.StdinPipe()), must(driver.StdoutPipe())
	if err := driver.Start(); err != nil {
		t.Fatalf("`make test-oracles` builds the driver: %v", err)
	}
	random := rand.New(rand.NewSource(int64(setting("TEST_SEED", 1))))
	r := &run{t, random, json.NewEncoder(in), bufio.NewReader(out), map[string]int{}, 0}
	t.Cleanup(func() {
		in.Close()
		if err := driver.Wait(); err != nil {
			t.Errorf("the driver failed: %v", err)
		}
		t.Log(r.tally)
	})
	return r
}

// ask returns our value, or else our error.
func (r *run) ask(request object) (value any, problem string) {
	var reply object
	err := r.requests.Encode(request)
	line, _ := r.replies.ReadBytes('\n')
	if err != nil || kubejson.Unmarshal(line, &reply) != nil {
		r.Fatalf("no answer to %s", text(request))
	}
	problem, _ = reply["error"].(string)
	return reply["value"], problem
}

// same reports the first few differences of each kind, and counts them all.
func (r *run) same(kind string, ours, theirs any, input ...any) bool {
	if text(ours) == text(theirs) {
		return true
	}
	for _, known := range knownDifferences {
		if known.test == r.Name() && known.report.MatchString(kind+" "+text(input)) {
			r.tally["known: "+known.name]++
			r.known++
			return false
		}
	}
	if r.tally["DIFFERENT "+kind]++; r.tally["DIFFERENT "+kind] <= setting("TEST_SHOWN", 3) {
		r.Errorf("%s of %s\n ours: %s\n kube: %s", kind, text(input), text(ours), text(theirs))
	}
	return false
}

// covers fails unless each outcome made up a twentieth of the cases, so that a generator cannot go stale unnoticed.
// It also fails if known differences hide more than one case in a thousand.
func (r *run) covers(total int, outcomes ...string) {
	if r.known > total/1000 {
		r.Errorf("%d of %d cases were known differences", r.known, total)
	}
	for _, outcome := range outcomes {
		if r.tally[outcome] < total/20 {
			r.Errorf("only %d of %d cases were %s", r.tally[outcome], total, outcome)
		}
	}
}

func (r *run) chance(percent int) bool { return r.Intn(100) < percent }

func pick[T any](r *run, choices ...T) T { return choices[r.Intn(len(choices))] }

// mangle changes, drops or repeats a character, or inserts one of the alphabet.
func (r *run) mangle(source, alphabet string) string {
	runes := []rune(source)
	at := r.Intn(len(runes) + 1)
	before, after, letter := string(runes[:at]), runes[at:], string(pick(r, []rune(alphabet)...))
	if len(after) == 0 {
		return before + letter
	}
	return before + pick(r, letter, "", string(after[0])+string(after[0]), letter+string(after[0])) + string(after[1:])
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func text(value any) string { return string(must(json.Marshal(value))) }

// parse reads JSON as kube-apiserver does.
func parse[T any](source string) (value T) {
	if err := kubejson.Unmarshal([]byte(source), &value); err != nil {
		panic(fmt.Errorf("%w: %s", err, source))
	}
	return value
}

func clone[T any](value T) T { return parse[T](text(value)) }

func sortedKeys[T any](entries map[string]T) []string {
	keys := make([]string, 0, len(entries))
	for key := range entries {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	return keys
}

func withSpec(spec object) object {
	return object{"type": "object", "properties": object{"spec": spec}}
}

func internal(source object) *apiextensions.JSONSchemaProps {
	external, props := parse[v1.JSONSchemaProps](text(source)), &apiextensions.JSONSchemaProps{}
	return must(props, v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, props, nil))
}

func structural(source object) *schema.Structural {
	return must(schema.NewStructural(internal(source)))
}
