package helmrender

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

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
