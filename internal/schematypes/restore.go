package schematypes

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Restore returns a copy of value in which strings have become the bool, int64 or float64 that the
// schema asks for. All three arguments are decoded JSON; root is the document in which a $ref is
// looked up, which for a schema that stands alone is the schema itself.
//
// A string stays one where the schema allows a string, says nothing, or asks for what the text
// cannot be, so that validation can name it. The exception is Kubernetes' int-or-string, where
// digits become a number, since "80" would be taken for a port's name.
func Restore(value, schema, root any) any {
	d := document{root}
	return d.restore(value, d.rule(schema))
}

func (d document) restore(value any, r rule) any {
	switch value := value.(type) {
	case string:
		return r.scalar(value)
	case map[string]any:
		r = d.narrow(r, value)
		restored := make(map[string]any, len(value))
		for name, inner := range value {
			restored[name] = d.restore(inner, d.within(r, member(name)))
		}
		return restored
	case []any:
		restored := make([]any, len(value))
		for i, inner := range value {
			restored[i] = d.restore(inner, d.within(r, item(i)))
		}
		return restored
	}
	return value
}

// narrow drops the options that an object plainly is not, so that they have no say in its members.
func (d document) narrow(r rule, value map[string]any) rule {
	narrowed := rule{keywords: r.keywords}
	for _, part := range r.all {
		narrowed.all = append(narrowed.all, d.narrow(part, value))
	}
	for _, choice := range r.choices {
		var fitting []rule
		for _, option := range choice {
			if !d.excludes(option, value) {
				fitting = append(fitting, d.narrow(option, value))
			}
		}
		if fitting == nil {
			fitting = choice
		}
		narrowed.choices = append(narrowed.choices, fitting)
	}
	return narrowed
}

func (d document) excludes(r rule, value map[string]any) bool {
	for _, name := range list(r.keywords["required"]) {
		if name, ok := name.(string); ok && value[name] == nil {
			return true
		}
	}
	for name, inner := range value {
		schemas := member(name)(r.keywords)
		if schemas == nil && r.keywords["additionalProperties"] == false {
			return true
		}
		if text, ok := inner.(string); ok && slices.ContainsFunc(schemas, func(s any) bool { return d.rule(s).kinds(text) == 0 }) {
			return true
		}
	}
	return slices.ContainsFunc(r.all, func(part rule) bool { return d.excludes(part, value) })
}

// kinds is a set of the types that a scalar may have.
type kinds int

const (
	text kinds = 1 << iota
	boolean
	integer
	fraction
	null
	anyKind = text | boolean | integer | fraction | null
)

var kindsByName = map[string]kinds{"string": text, "boolean": boolean, "integer": integer, "number": integer | fraction, "null": null}

func (r rule) scalar(s string) any {
	allowed := r.kinds(s)
	value, kind := parse(s)
	switch {
	case kind == integer && r.intOrString() && s == strconv.FormatInt(value.(int64), 10):
		return value
	case allowed&text == 0 && allowed&kind != 0:
		return value
	}
	return s
}

var number = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// parse returns what a string may have been.
func parse(s string) (any, kinds) {
	switch lower := strings.ToLower(s); {
	case lower == "true", lower == "false":
		return lower == "true", boolean
	case lower == "null":
		return nil, null
	case !number.MatchString(s):
		return s, text
	}
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return n, integer
	}
	f, err := strconv.ParseFloat(s, 64)
	switch {
	case err != nil, !strings.ContainsAny(s, ".eE"): // it would lose digits
		return s, text
	case f == math.Trunc(f) && math.Abs(f) < 1<<53:
		return int64(f), integer
	}
	return f, fraction
}

// kinds returns the types under which the rule could accept s.
func (r rule) kinds(s string) kinds {
	_, parsed := parse(s)
	allowed := (text | parsed) & r.declared() & r.listed(s)
	for _, part := range r.all {
		allowed &= part.kinds(s)
	}
	for _, choice := range r.choices {
		var some kinds
		for _, option := range choice {
			some |= option.kinds(s)
		}
		allowed &= some
	}
	return allowed
}

func (r rule) declared() (allowed kinds) {
	names := list(r.keywords["type"])
	if name, ok := r.keywords["type"].(string); ok {
		names = []any{name}
	}
	if names == nil {
		return anyKind
	}
	for _, name := range names {
		if name, ok := name.(string); ok {
			allowed |= kindsByName[name]
		}
	}
	return allowed
}

// listed returns the types of the values under enum or const that s spells.
func (r rule) listed(s string) (allowed kinds) {
	values := list(r.keywords["enum"])
	if value, ok := r.keywords["const"]; ok {
		values = []any{value}
	}
	if values == nil {
		return anyKind
	}
	parsed, kind := parse(s)
	for _, value := range values {
		if value, ok := value.(string); ok {
			if value == s {
				allowed |= text
			}
			continue
		}
		encoded, _ := json.Marshal(value)
		if listed, _ := parse(string(encoded)); kind != text && listed == parsed {
			allowed |= kind
		}
	}
	return allowed
}

func (r rule) intOrString() bool {
	return r.keywords["x-kubernetes-int-or-string"] == true || r.keywords["format"] == "int-or-string" ||
		slices.ContainsFunc(slices.Concat(r.all, slices.Concat(r.choices...)), rule.intOrString)
}
