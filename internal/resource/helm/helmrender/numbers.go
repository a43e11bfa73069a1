package helmrender

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const (
	// FirstWithExponent is the least float64 that a template prints with an exponent.
	FirstWithExponent = 1e6
	firstInexact      = 1 << 53
)

// withoutExponents renders again if the chart has printed a whole number as 2e+06, with that number as an integer.
// Charts rely on their defaults being floats, so the others stay so, and all do if the chart fails otherwise.
func withoutExponents(values map[string]any, render func(map[string]any) (Files, error)) (Files, error) {
	files, err := render(values)
	if err != nil {
		return nil, err
	}
	printed := false
	values = mapped(values, func(value any) any {
		f, _ := value.(float64)
		if size := math.Abs(f); size < FirstWithExponent || size >= firstInexact || f != math.Trunc(f) || !shows(files, fmt.Sprint(f)) {
			return value
		}
		printed = true
		return int64(f)
	})
	if !printed {
		return files, nil
	}
	if again, err := render(values); err == nil {
		return again, nil
	}
	return files, nil
}

func shows(files Files, text string) bool {
	for _, file := range files {
		if strings.Contains(file, text) {
			return true
		}
	}
	return false
}

// printf lets verbs such as %f take what would be a float64 with the helm program: an integer that has kept its
// digits, and a native value that has stayed a string.
func printf(format string, args ...any) string {
	if text := fmt.Sprintf(format, args...); !strings.Contains(text, "%!") {
		return text
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if float := asFloat(arg); float != nil {
			args[i] = number{arg, float}
		}
	}
	return fmt.Sprintf(format, args...)
}

// asFloat returns nil for what is no such value.
func asFloat(value any) any {
	switch value.(type) {
	case int64, uint64, json.Number, string:
	default:
		return nil
	}
	text := fmt.Sprint(value)
	if whole, ok := new(big.Int).SetString(text, 10); ok {
		return new(big.Float).SetInt(whole)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return nil
}

// number prints as a float under the verbs for floats, and as it was given under the others.
type number struct{ given, float any }

func (n number) Format(out fmt.State, verb rune) {
	value := n.given
	if strings.ContainsRune("eEfFgG", verb) {
		value = n.float
	}
	_, _ = fmt.Fprintf(out, fmt.FormatString(out, verb), value)
}
