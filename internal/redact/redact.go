// Package redact takes a user's values out of messages that other programs wrote.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

const (
	mask = "[hidden]"
	// Hiding a shorter value would garble a message and, by doing so, give the value away.
	shortest       = 6
	shortestSecret = 3
)

// Values are strings that must not be shown.
type Values []string

// ValuesOf collects the strings in decoded JSON, except for the names and versions that a message needs.
func ValuesOf(trees ...any) Values {
	var v Values
	for _, tree := range trees {
		v.collect(tree, false)
	}
	return v
}

func (v *Values) collect(node any, secret bool) {
	switch node := node.(type) {
	case string:
		if secret {
			v.Add(node)
			if plain, err := base64.StdEncoding.DecodeString(node); err == nil {
				v.Add(string(plain))
			}
		} else if len(node) >= shortest {
			v.Add(node)
		}
	case []any:
		for _, item := range node {
			v.collect(item, secret)
		}
	case map[string]any:
		for key, value := range node {
			if secret || !namesSomething(key) {
				v.collect(value, secret || node["kind"] == "Secret" && (key == "data" || key == "stringData"))
			}
		}
	}
}

func namesSomething(key string) bool {
	switch key {
	case "apiVersion", "apiGroup", "apiGroups", "group", "kind", "name", "names", "namespace", "resources", "verbs", "labels", "matchLabels",
		"serviceAccountName", "priorityClassName", "runtimeClassName", "op", "path", "from":
		return true
	}
	return false
}

// Add adds a secret, in each form in which a message may quote it.
func (v *Values) Add(secret string) {
	if len(strings.TrimSpace(secret)) < shortestSecret {
		return
	}
	asJSON, _ := json.Marshal(secret)
	asGo := strconv.Quote(secret)
	*v = append(*v, secret, strings.TrimSpace(secret), string(asJSON[1:len(asJSON)-1]), asGo[1:len(asGo)-1],
		base64.StdEncoding.EncodeToString([]byte(secret)))
}

// Hide masks every value in message.
func (v Values) Hide(message string) string {
	found := slices.DeleteFunc(slices.Clone(v), func(value string) bool { return !strings.Contains(message, value) })
	// Longest first, so that a value inside another does not leave the rest of that one showing.
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, value := range found {
		pairs = append(pairs, value, mask)
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// OneLine folds a message's white space, since a reason gives each failure one line.
func OneLine(message string) string { return strings.Join(strings.Fields(message), " ") }
