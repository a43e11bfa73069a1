package addon

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/cfnkube/cfnkube/internal/input/secretref"
	"github.com/cfnkube/cfnkube/internal/input/yamltext"
	"github.com/cfnkube/cfnkube/internal/resource/props"
)

// noConfiguration is how EKS is told to clear the values. Left out, they are kept.
const noConfiguration = "{}"

// configuration is the ConfigurationValues property. Its zero value is an absent one.
type configuration struct {
	values map[string]any
	// text is what the template had. It is empty for a native object, whose scalars are all strings.
	text string
}

func (c configuration) given() bool { return c.values != nil }

func (c configuration) equal(other configuration) bool {
	return reflect.DeepEqual(c.values, other.values)
}

func decodeConfiguration(d *props.Decoder, given props.Content) (c configuration) {
	const name = "ConfigurationValues"
	given.Text = strings.ReplaceAll(strings.TrimPrefix(given.Text, "\ufeff"), "\r\n", "\n")
	if !given.Given() {
		return c
	}
	c.text = given.Text
	document, err := parseDocument(given.Source())
	if err != nil {
		d.Problem(name, "%s", err)
		return configuration{}
	}
	c.values, _ = document.Value.(map[string]any)
	if document.Tag != nil {
		d.Misread(name, "%v", document.Tag)
	}
	if secretref.Within(c.values) {
		d.Misread(name, "holds a reference to a secret, which EKS would store and show as it stands: "+
			"put the value in a Secret, with a manifest that has ResolveSecrets, and name that Secret here")
	}
	return c
}

// parseDocument reads JSON or YAML whose value is an object. Its errors hold none of the text.
func parseDocument(text string) (yamltext.Document, error) {
	// EKS gets the text as it is, and unlike kubectl takes a value on the line of the separator.
	options := yamltext.Options{Most: 100, ExactNumbers: true, UniqueKeys: true, Unterminated: true}
	documents, err := yamltext.Parse(strings.TrimPrefix(text, "--- "), options)
	switch {
	case errors.Is(err, yamltext.ErrSyntax):
		return yamltext.Document{}, fmt.Errorf("%w: %w", yamltext.ErrSyntax, err)
	case err != nil:
		return yamltext.Document{}, err
	case len(documents) == 0: // nothing but comments
		return yamltext.Document{Value: map[string]any{}}, nil
	case len(documents) > 1:
		return yamltext.Document{}, errors.New("must be one YAML document")
	}
	if _, ok := documents[0].Value.(map[string]any); !ok {
		return yamltext.Document{}, errors.New("must be an object, or JSON or YAML text that holds one")
	}
	return documents[0], nil
}

// sameValues compares two texts by what they mean. The empty text means no values.
func sameValues(a, b string) bool {
	first, firstErr := parseDocument(a)
	second, secondErr := parseDocument(b)
	return a == b || firstErr == nil && secondErr == nil && reflect.DeepEqual(first.Value, second.Value)
}
