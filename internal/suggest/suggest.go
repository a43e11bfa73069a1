// Package suggest finds what a mistyped name was meant to be.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to name, ignoring case, or "" if none is known.
func Nearest(name string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	name = strings.ToLower(Short(name))
	distance := func(to string) int { return levenshtein.ComputeDistance(name, strings.ToLower(to)) }
	return slices.MinFunc(slices.Sorted(slices.Values(known)), func(a, b string) int { return distance(a) - distance(b) })
}

// Short bounds a name that came from a template, so that it cannot crowd the cause out of a reason.
func Short(name string) string {
	const most = 120
	if len(name) <= most {
		return name
	}
	return strings.ToValidUTF8(name[:most], "") + "..."
}
