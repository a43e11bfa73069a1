package helm

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/cfnkube/cfnkube/internal/props"
	"github.com/cfnkube/cfnkube/internal/rawjson"
)

// maxDepth is far beyond any chart's, and keeps Helm's recursive copies cheap.
const maxDepth = 200

// decodeValues takes the text as it is, since space at either end can matter in YAML.
func decodeValues(d *props.Decoder) map[string]any {
	text, ok := rawjson.Text(d.Raw("Values"))
	if !ok {
		d.Problem("Values", "must be JSON or YAML text")
		return nil
	}
	values, err := parseValues(text)
	if err != nil {
		d.Problem("Values", "%v", err)
	}
	return values
}

// parseValues reads a values file. Its error follows the property's name, and quotes none of the text.
func parseValues(text string) (map[string]any, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	if json.Valid([]byte(text)) { // not all JSON is YAML
		return valuesOf([]byte(text))
	}
	values := map[string]any{}
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // the reader can lose a long last line without one
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, notYAML(err, n)
		}
		more, err := valuesOf(document)
		if err != nil {
			return nil, err
		}
		values = loader.MergeMaps(values, more)
	}
}

// syntaxError matches the parser's messages about a line, which are fixed phrases.
var syntaxError = regexp.MustCompile(`^yaml: (line \d+: [^\n]*)$`)

func notYAML(err error, document int) error {
	where := ""
	if m := syntaxError.FindStringSubmatch(err.Error()); m != nil {
		where = ": " + m[1]
	}
	if document > 1 {
		where = fmt.Sprintf(" in document %d%s", document, where)
	}
	return errors.New("is neither JSON nor YAML" + where)
}

func valuesOf(data []byte) (map[string]any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	values := map[string]any{}
	if dec.Decode(&values) != nil {
		return nil, errors.New("must be a map of names to values")
	}
	if values == nil {
		return map[string]any{}, nil
	}
	_, err := withNumbers(values, maxDepth)
	return values, err
}

func withNumbers(node any, levels int) (_ any, err error) {
	if levels < 0 {
		return nil, fmt.Errorf("is nested more than %d levels deep", maxDepth)
	}
	var failed error
	switch node := node.(type) {
	case json.Number:
		return number(node), nil
	case map[string]any:
		for key, value := range node {
			node[key], err = withNumbers(value, levels-1)
			failed = cmp.Or(failed, err)
		}
	case []any:
		for i, value := range node {
			node[i], err = withNumbers(value, levels-1)
			failed = cmp.Or(failed, err)
		}
	}
	return node, failed
}

// number gives a float64, as Helm does and as templates expect, except for an integer that a template
// would then print with an exponent.
func number(n json.Number) any {
	const firstWithExponent = 1e6
	f, err := n.Float64()
	if err == nil && (strings.ContainsAny(n.String(), ".eE") || max(f, -f) < firstWithExponent) {
		return f
	}
	if i, err := n.Int64(); err == nil {
		return i
	}
	if u, err := strconv.ParseUint(n.String(), 10, 64); err == nil {
		return u
	}
	return n
}
