package readiness

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"
)

// GoalAnnotation says what ready means for one object, in the words of kubectl wait --for.
const GoalAnnotation = "cfnkube.io/wait-for"

// Goal is what that annotation asks for.
type Goal struct {
	// None leaves the object out of every wait.
	None bool
	// Terms must all hold.
	Terms []Term
}

// Term is one line of a goal. It has a Condition, a Path, or for an object that need only exist neither.
type Term struct {
	Condition string
	// Path is a JSONPath without its braces.
	Path string
	// Value is empty for a path that may have any.
	Value string
}

// ParseGoal reads the annotation. Its error names a line, and quotes none.
func ParseGoal(text string) (g Goal, err error) {
	for i, line := range strings.Split(text, "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case strings.EqualFold(line, "none"):
			g.None = true
		default:
			term, err := parseTerm(line)
			if err != nil {
				return Goal{}, fmt.Errorf("line %d %w", i+1, err)
			}
			g.Terms = append(g.Terms, term)
		}
	}
	if g.None == (g.Terms != nil) {
		return Goal{}, errors.New("must be either none, or lines such as condition=Ready")
	}
	return g, nil
}

// quotes come along when a line is copied from a shell.
const quotes = `'"`

func parseTerm(line string) (Term, error) {
	switch form, rest, _ := strings.Cut(line, "="); strings.ToLower(strings.TrimSpace(form)) {
	case "condition":
		name, status, given := strings.Cut(rest, "=")
		t := Term{Condition: strings.Trim(name, quotes+" "), Value: strings.Trim(status, quotes+" ")}
		if !given {
			t.Value = "True"
		}
		if t.Condition == "" || t.Value == "" || strings.ContainsAny(t.Condition+t.Value, " ,;=") {
			return t, errors.New("must be condition=TYPE or condition=TYPE=STATUS, with one to a line")
		}
		return t, nil
	case "jsonpath":
		return parsePathTerm(strings.TrimLeft(rest, quotes+" "))
	case "create":
		if rest == "" {
			return Term{}, nil
		}
	}
	return Term{}, errors.New("must begin with condition= or jsonpath=")
}

// pathTerm is a path, with or without braces, and perhaps a value. A filter's == is inside brackets.
var pathTerm = regexp.MustCompile(`^(?:\{([^{}]+)\}|((?:[^{}='"\[\s]|\[[^\]]*\])+))['"]?\s*(?:=([^=].*))?$`)

func parsePathTerm(text string) (Term, error) {
	m := pathTerm.FindStringSubmatch(text)
	if m == nil || strings.Contains(m[3], "jsonpath=") || strings.Contains(m[3], "condition=") {
		return Term{}, errors.New("must be jsonpath={.PATH} or jsonpath={.PATH}=VALUE, with one to a line")
	}
	path := strings.TrimPrefix(strings.TrimSpace(m[1]+m[2]), "$")
	t := Term{Path: "." + strings.TrimPrefix(path, "."), Value: strings.Trim(m[3], quotes+" ")}
	if _, err := t.compile(); err != nil || t.Path == "." || m[3] != "" && t.Value == "" {
		return t, errors.New("has a JSONPath that cannot be read, or an empty value")
	}
	return t, nil
}

func (t Term) compile() (*jsonpath.JSONPath, error) {
	compiled := jsonpath.New("").AllowMissingKeys(true)
	return compiled, compiled.Parse("{" + t.Path + "}")
}

// Judge rates an object by the goal. One that has failed for good, such as a Job, is not waited for any longer.
func (g Goal) Judge(live *unstructured.Unstructured) Verdict {
	usual := Judge(live)
	if live == nil || live.GetDeletionTimestamp() != nil && usual.State != Ready {
		return usual
	}
	for _, t := range g.Terms {
		seen, holds := t.check(live)
		if holds {
			continue
		}
		unmet := Verdict{State: NotYet, Wanted: t.words(live), Why: "saw " + seen}
		if usual.State == Failed {
			unmet.State, unmet.Why = Failed, unmet.Why+", and "+usual.Why
		}
		return unmet
	}
	return Verdict{State: Ready}
}

func isSecret(live *unstructured.Unstructured) bool {
	return live.GroupVersionKind().GroupKind().String() == "Secret"
}

func (t Term) words(live *unstructured.Unstructured) string {
	switch {
	case t.Condition != "":
		return "condition=" + t.Condition + "=" + t.Value
	case t.Value == "":
		return "a value at {" + t.Path + "}"
	case isSecret(live):
		return "a certain value at {" + t.Path + "}"
	}
	return "jsonpath={" + t.Path + "}=" + t.Value
}

// check says what the object has in the term's place.
func (t Term) check(live *unstructured.Unstructured) (seen string, holds bool) {
	observed, known, _ := unstructured.NestedInt64(withNumericGenerations(live).Object, "status", "observedGeneration")
	switch {
	case t.Condition != "":
		all := read(live).Status.Conditions
		i := slices.IndexFunc(all, func(c condition) bool { return strings.EqualFold(c.Type, t.Condition) })
		if i < 0 {
			return "no such condition", false
		}
		seen, holds = all[i].Type+"="+all[i].Status, strings.EqualFold(all[i].Status, t.Value)
		if all[i].ObservedGeneration != 0 {
			observed, known = all[i].ObservedGeneration, true
		}
	case t.Path != "":
		seen, holds = t.checkPath(live)
		known = known && strings.HasPrefix(t.Path, ".status.")
	default:
		return "", true
	}
	if known && observed < live.GetGeneration() {
		return fmt.Sprintf("%s, of generation %d where the object has %d", seen, observed, live.GetGeneration()), false
	}
	return seen, holds
}

// checkPath wants at least one value, and every one to be as asked.
func (t Term) checkPath(live *unstructured.Unstructured) (seen string, holds bool) {
	compiled, _ := t.compile()
	results, _ := compiled.FindResults(live.Object) // such as an index that the list does not have yet
	seen = "no value"
	for _, result := range slices.Concat(results...) {
		switch value := result.Interface(); value.(type) {
		case nil:
		case map[string]any, []any:
			if t.Value != "" {
				return "a list or a map", false
			}
			if reflect.ValueOf(value).Len() > 0 {
				seen, holds = "a value", true
			}
		default:
			if text := fmt.Sprint(value); text != "" {
				if seen, holds = text, t.Value == "" || text == t.Value; isSecret(live) {
					seen = "another value"
				}
				if !holds {
					return seen, false
				}
			}
		}
	}
	return seen, holds
}
