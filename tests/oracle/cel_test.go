package oracle

import (
	"fmt"
	"regexp"
	"sort"
	"strings"
	"testing"
	_ "time/tzdata"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	crdcel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apimachinery/pkg/util/version"
	kubecel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
)

// kube-apiserver 1.34 takes only new expressions that 1.33 can run.
func baseEnvironment() *environment.EnvSet {
	return environment.MustBaseEnvSet(version.MajorMinor(1, 33), true)
}

func TestExpressions(t *testing.T) {
	r, total := start(t), cases(10000)
	for range total / 500 {
		source := r.expressionSchema()
		spec := structural(source)
		declared := model.SchemaDeclType(spec, false).MaybeAssignTypeName("selfType")
		environments := must(baseEnvironment().Extend(environment.VersionedOptions{
			IntroducedVersion: version.MajorMinor(1, 0),
			EnvOptions:        []cel.EnvOption{cel.Variable("self", declared.CelType()), cel.Variable("oldSelf", declared.CelType())},
			DeclTypes:         []*kubecel.DeclType{declared},
		}))
		r.ask(object{"op": "schema", "schema": withSpec(source)})
		for range 500 {
			expression := r.expression()
			self, old, stored := r.expressionSubject(), r.expressionSubject(), r.chance(30)
			env := map[bool]*cel.Env{true: environments.StoredExpressionsEnv(), false: environments.NewExpressionsEnv()}[stored]
			ours, refusal := r.ask(object{"op": "cel", "text": expression, "self": self, "oldSelf": old, "stored": stored})
			variables := object{"self": crdcel.UnstructuredToVal(self, spec), "oldSelf": crdcel.UnstructuredToVal(old, spec)}
			r.compareExpression(env, expression, variables, ours, refusal, func() uint64 {
				spec.XValidations = parse[validationRules](text([]object{{"rule": "[" + expression + "\n].size() > 0"}}))
				loader := map[bool]crdcel.EnvLoader{true: crdcel.StoredExpressionsEnvLoader(), false: crdcel.NewExpressionsEnvLoader()}[stored]
				return must(crdcel.Compile(spec, declared, 1000000, baseEnvironment(), loader))[0].MaxCost
			})
		}
	}
	r.covers(total, "refused", "failed", "evaluated")
}

var (
	placeOfError  = regexp.MustCompile(`ERROR: <input>:\d+:\d+: .*`)
	upstreamFault = regexp.MustCompile(`^internal error|unsupported conversion to ref.Val`)
)

// compareExpression checks the verdict, the type, the estimated cost, the value and the real cost.
// wrappedEstimate is that of the rule `[expression].size() > 0`.
func (r *run) compareExpression(env *cel.Env, expression string, variables object, ours any, refusal string, wrappedEstimate func() uint64) {
	defer func() {
		// Where the library panics or trips over its own values, it gives no answer to compare with.
		if recover() != nil {
			r.tally["upstream broke"]++
		}
	}()
	ast, issues := env.Compile(expression)
	err := issues.Err()
	var program cel.Program
	if err == nil {
		program, err = env.Program(ast, cel.CostLimit(1000000), cel.CostTracking(&library.CostEstimator{}))
	}
	if !r.same("verdict", refusal != "", err != nil, expression, refusal, fmt.Sprint(err)) {
		return
	}
	if err != nil {
		r.tally["refused"]++
		if first := placeOfError.FindString(err.Error()); strings.Contains(first, "found no matching overload") || strings.Contains(first, "undefined field") {
			if placeOfError.FindString(refusal) == first {
				r.tally["refused in the same words"]++
			} else {
				r.tally["refused in other words"]++
			}
		}
		return
	}
	answer := ours.(object)
	r.same("type", answer["type"], checker.FormatCELType(ast.OutputType()), expression)
	const wrapping, unbounded = 12, ^uint64(0)
	estimate := wrappedEstimate()
	if estimate != unbounded {
		estimate -= wrapping
	}
	r.same("estimate", answer["estimate"], fmt.Sprint(estimate), expression)
	value, details, err := program.Eval(variables)
	if err != nil && upstreamFault.MatchString(err.Error()) {
		panic(err)
	}
	if err != nil {
		r.tally["failed"]++
		r.same("failure", answer["result"], "error", expression, err.Error())
		return
	}
	r.tally["evaluated"]++
	if !r.same("value", answer["result"], show(value), expression, answer["failure"]) {
		return
	}
	// Where an error is absorbed, Kubernetes has gone on a little further than we have. We may never charge more.
	switch cost, theirs := uint64(answer["cost"].(int64)), *details.ActualCost(); {
	case strings.Contains(expression, anyOrder), strings.Contains(expression, "sortBy") && strings.Contains(expression, "dyn("):
	case cost < theirs:
		r.tally["cheaper"]++
	default:
		r.same("cost", cost, theirs, expression)
	}
}

func show(value ref.Val) string {
	var parts []string
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			parts = append(parts, show(value.GetValue()))
		}
	case types.Bytes:
		parts = append(parts, fmt.Sprintf("%x", []byte(value)))
	case ref.Type:
		parts = append(parts, value.TypeName())
	case kubecel.IP, kubecel.CIDR:
		parts = append(parts, fmt.Sprint(value))
	case traits.Lister:
		for index := range value.Size().(types.Int) {
			parts = append(parts, show(index)+":"+show(value.Get(index)))
		}
	case traits.Mapper:
		for keys := value.Iterator(); keys.HasNext() == types.True && !isObject(value); {
			key := keys.Next()
			parts = append(parts, show(key)+":"+show(value.Get(key)))
		}
	case types.String, types.Bool, types.Int, types.Uint, types.Double, types.Duration, types.Timestamp:
		parts = append(parts, value.ConvertToType(types.StringType).Value().(string))
	}
	sort.Strings(parts)
	return value.Type().TypeName() + "(" + strings.Join(parts, ",") + ")"
}

// Each object of the expressions' schema has a name, and no map does.
func isObject(value traits.Mapper) bool {
	fields, isJSON := value.Value().(object)
	return isJSON && fields["name"] != nil
}
