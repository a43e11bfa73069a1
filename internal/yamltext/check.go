package yamltext

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// aliasBudget is how many bytes aliases may add to a text in all.
const aliasBudget = 16 << 20

var alias = regexp.MustCompile(`(?m)(?:^\s*|[:-]\s+|[\[{,]\s*)\*[\w-]`)

// check refuses what the YAML library would pass over in silence, or take long to refuse.
func (d Document) check(aliases *int) error {
	// The last of a repeated key wins, so a forgotten separator would drop a whole object.
	if first := strings.Index("\n"+d.text, "\nkind:"); first >= 0 {
		if second := strings.Index(d.text[first:], "\nkind:"); second >= 0 {
			return d.problem(2+strings.Count(d.text[:first+second], "\n"), "a second kind in one document; put --- between objects")
		}
	}
	// Text can trail only a root that is indented or in brackets.
	mayTrail := d.looksLikeJSON() || d.text[0] == ' '
	if !mayTrail && (!strings.Contains(d.text, "&") || !alias.MatchString(d.text)) || d.isJSON() {
		return nil
	}
	dec := yaml.NewDecoder(strings.NewReader(d.text))
	var root yaml.Node
	if dec.Decode(&root) != nil {
		return nil // parse says why
	}
	if err := dec.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is followed by text that is not part of it; check the indentation, or put --- between objects", d)
	}
	if *aliases -= expansion(&root, map[*yaml.Node]int{}); *aliases < 0 {
		return fmt.Errorf("%s expands too far through aliases: they may add %d MB in all", d, aliasBudget>>20)
	}
	return nil
}

func (d Document) isJSON() bool {
	var err error
	for dec := json.NewDecoder(strings.NewReader(d.text)); err == nil; {
		err = dec.Decode(new(json.RawMessage))
	}
	return errors.Is(err, io.EOF)
}

// expansion is the number of bytes that the aliases under a node add.
func expansion(node *yaml.Node, sizes map[*yaml.Node]int) (added int) {
	if node.Alias != nil {
		return size(node.Alias, sizes)
	}
	for _, child := range node.Content {
		added = min(added+expansion(child, sizes), aliasBudget+1)
	}
	return added
}

func size(node *yaml.Node, sizes map[*yaml.Node]int) int {
	const perNode = 16
	if known, ok := sizes[node]; ok {
		return known
	}
	sizes[node] = aliasBudget + 1 // an anchor that contains itself
	total := perNode + len(node.Value)
	if node.Alias != nil {
		total = size(node.Alias, sizes)
	}
	for _, child := range node.Content {
		total = min(total+size(child, sizes), aliasBudget+1)
	}
	sizes[node] = total
	return total
}
