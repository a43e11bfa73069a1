// Package yamltext reads YAML or JSON text as kubectl does, within limits. Its errors give a
// document and a line, and never the content.
package yamltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// MaxDepth is several times the depth of the largest CRD schemas.
const MaxDepth = 200

// ErrTooDeep is the error for a value past [MaxDepth].
var ErrTooDeep = fmt.Errorf("is nested more than %d levels deep", MaxDepth)

// Document is one document that is not empty.
type Document struct {
	Number, Line int
	Value        any
	text         string
}

func (d Document) String() string { return fmt.Sprintf("document %d (line %d)", d.Number, d.Line) }

func (d Document) problem(line int, what string) error {
	return fmt.Errorf("document %d, line %d: %s", d.Number, d.Line+line-1, what)
}

// Parse reads every document, of which there may be up to most. Integers are int64, as in Kubernetes.
func Parse(text string, most int) ([]Document, error) {
	documents, err := ParseExact(text, most)
	for i := range documents {
		if utiljson.ConvertInterfaceNumbers(&documents[i].Value, 0) != nil {
			return nil, fmt.Errorf("%s holds a number that is out of range", documents[i])
		}
	}
	return documents, err
}

// ParseExact is [Parse] with each number as a [json.Number].
func ParseExact(text string, most int) ([]Document, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	documents, err := split(text, most)
	if err != nil {
		return nil, err
	}
	aliases := aliasBudget
	for i := range documents {
		if err := documents[i].check(&aliases); err != nil {
			return nil, err
		}
	}
	var parsed []Document
	for _, d := range documents {
		values, err := d.parse()
		if err != nil {
			return nil, err
		}
		for _, d.Value = range values {
			if TooDeep(d.Value) {
				return nil, fmt.Errorf("%s %w", d, ErrTooDeep)
			}
			if d.Value != nil {
				parsed = append(parsed, Document{Number: d.Number, Line: d.Line, Value: d.Value})
			}
		}
	}
	return parsed, nil
}

// split cuts at separators, and leaves out documents that hold only comments.
func split(text string, most int) ([]Document, error) {
	var documents []Document
	number, start, offset := 0, -1, 0
	end := func() {
		if start >= 0 {
			documents[len(documents)-1].text, start = text[start:offset], -1
		}
	}
	for line := range strings.Lines(text) {
		number++
		// Files that have been joined keep their byte-order marks.
		bare := strings.TrimPrefix(line, "\ufeff")
		here := Document{Number: len(documents), Line: number}
		if start < 0 {
			here.Number++
		}
		switch {
		case !utf8.ValidString(line):
			return nil, here.problem(1, "the text is not UTF-8; save it as UTF-8")
		case strings.HasPrefix(bare, "---") && !blank(bare[3:]):
			return nil, here.problem(1, "only a comment may follow --- on its line")
		case strings.HasPrefix(bare, "---"), strings.HasPrefix(bare, "...") && blank(bare[3:]):
			end()
		case start < 0 && !blank(bare) && !strings.HasPrefix(bare, "%"):
			if len(documents) == most {
				return nil, fmt.Errorf("has more than %d documents", most)
			}
			documents, start = append(documents, here), offset+len(line)-len(bare)
		}
		offset += len(line)
	}
	end()
	return documents, nil
}

func blank(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// parse gives several values only for JSON, in which they may simply follow each other.
func (d Document) parse() ([]any, error) {
	if values, err := d.asJSON(); err == nil {
		return values, nil
	}
	text, err := yaml.YAMLToJSON([]byte(d.text))
	if err != nil {
		return nil, d.explain(err)
	}
	values, err := decodeAll(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s %w", d, ErrTooDeep)
	}
	return values, nil
}

func (d Document) looksLikeJSON() bool {
	return strings.ContainsAny(strings.TrimSpace(d.text)[:1], "[{")
}

func (d Document) asJSON() ([]any, error) {
	if !d.looksLikeJSON() {
		return nil, errors.ErrUnsupported
	}
	return decodeAll(strings.NewReader(d.text))
}

func decodeAll(text io.Reader) (values []any, err error) {
	dec := json.NewDecoder(text)
	dec.UseNumber()
	for {
		var value any
		if err = dec.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

// Only the parser's errors have a line, and only they are free of content.
var parserError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:did not|could not|found|mapping|block|control|invalid (?:leading|trailing|Unicode)).*)$`)

func (d Document) explain(err error) error {
	message := err.Error()
	if strings.Contains(message, "max depth") {
		return fmt.Errorf("%s %w", d, ErrTooDeep)
	}
	if _, err := d.asJSON(); errors.As(err, new(*json.SyntaxError)) {
		syntax, _ := errors.AsType[*json.SyntaxError](err)
		return d.problem(1+strings.Count(d.text[:min(int(syntax.Offset), len(d.text))], "\n"), "not valid JSON or YAML")
	}
	if m := parserError.FindStringSubmatch(message); m != nil {
		line, _ := strconv.Atoi(m[1])
		if strings.Contains(m[2], "cannot start any token") || strings.Contains(m[2], "tab character") {
			m[2] += "; indent with spaces, and quote text that begins with a symbol"
		}
		return d.problem(max(line, 1), m[2]+PasteHint(d.text, d.Line))
	}
	for phrase, what := range map[string]string{
		"unknown anchor":     "uses an alias without an anchor; quote text that begins with *",
		"excessive aliasing": "expands too far through aliases",
		"map key":            "has a list or a map as a key; quote text that begins with {{",
	} {
		if strings.Contains(message, phrase) {
			return fmt.Errorf("%s %s", d, what)
		}
	}
	return fmt.Errorf("%s holds a tag, merge, alias or number that JSON cannot express", d)
}

// TooDeep reports whether a decoded value is nested past [MaxDepth].
func TooDeep(value any) bool { return deeperThan(value, MaxDepth) }

func deeperThan(node any, levels int) bool {
	switch node := node.(type) {
	case map[string]any:
		for _, value := range node {
			if levels == 0 || deeperThan(value, levels-1) {
				return true
			}
		}
	case []any:
		for _, value := range node {
			if levels == 0 || deeperThan(value, levels-1) {
				return true
			}
		}
	}
	return false
}

// Native decodes a property that the template wrote as an object or a list.
func Native(raw json.RawMessage) (any, error) {
	var value any
	if utiljson.Unmarshal(raw, &value) != nil || TooDeep(value) {
		return nil, ErrTooDeep
	}
	return value, nil
}
