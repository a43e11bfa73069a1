package addon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"github.com/cfnkube/cfnkube/internal/props"
	"github.com/cfnkube/cfnkube/internal/rawjson"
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

func decodeConfiguration(d *props.Decoder) (c configuration) {
	const name = "ConfigurationValues"
	var err error
	raw := d.Raw(name)
	if text, isText := rawjson.Text(raw); !isText {
		c.values, err = parseValues(string(raw))
	} else if text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"); strings.TrimSpace(text) != "" {
		c.text = text
		c.values, err = parseValues(text)
	}
	if err != nil {
		d.Problem(name, "%s", err)
		return configuration{}
	}
	return c
}

// parseValues reads JSON or YAML. Its errors hold none of the text.
func parseValues(text string) (map[string]any, error) {
	data := []byte(text)
	// JSON may be indented with tabs, which YAML forbids.
	if !json.Valid(data) {
		var err error
		if data, err = yaml.YAMLToJSONStrict(data); err != nil {
			return nil, notYAML(err)
		}
		if severalDocuments(text) {
			return nil, errors.New("must be one YAML document")
		}
	}
	var values map[string]any
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if dec.Decode(&values) != nil {
		return nil, errors.New("must be an object, or JSON or YAML text that holds one")
	}
	if values == nil { // nothing but comments
		values = map[string]any{}
	}
	return values, nil
}

var lineNumber = regexp.MustCompile(`line \d+`)

func notYAML(err error) error {
	line := cmp.Or(lineNumber.FindString(err.Error()), "line 1")
	switch {
	case strings.Contains(err.Error(), "already set"):
		return fmt.Errorf("repeats a key at %s", line)
	case strings.Contains(err.Error(), "cannot start any token"), strings.Contains(err.Error(), "tab character"):
		return fmt.Errorf("is neither JSON nor YAML: %s is indented with a tab, or has a value that needs quotes", line)
	}
	return fmt.Errorf("is neither JSON nor YAML: see %s", line)
}

// severalDocuments finds what the conversion to JSON would drop in silence.
func severalDocuments(text string) bool {
	dec := goyaml.NewDecoder(strings.NewReader(text))
	for i := 0; ; i++ {
		var document any
		if err := dec.Decode(&document); err != nil {
			return !errors.Is(err, io.EOF)
		}
		if i > 0 && document != nil {
			return true
		}
	}
}

// sameValues compares two texts by what they mean. The empty text means no values.
func sameValues(a, b string) bool {
	first, firstErr := parseValues(a)
	second, secondErr := parseValues(b)
	return a == b || firstErr == nil && secondErr == nil && reflect.DeepEqual(first, second)
}

// matches reports whether text holds these values, whatever types a native object's were given.
func (c configuration) matches(text string) bool {
	values, err := parseValues(text)
	// Printing sorts a map's keys, and shows 3 as it does "3".
	return err == nil && fmt.Sprint(values) == fmt.Sprint(c.values)
}
