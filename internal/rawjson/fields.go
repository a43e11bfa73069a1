// Package rawjson splits a JSON object without decoding its values.
package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Fields returns the members of a JSON object. Unlike json.Unmarshal it accepts any depth of
// nesting, so that one absurd value can be refused by name while the rest is still read.
func Fields(data []byte) (map[string]json.RawMessage, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if token, err := dec.Token(); err != nil || token != json.Delim('{') {
		return nil, errors.New("not a JSON object")
	}
	fields := map[string]json.RawMessage{}
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return nil, err
		}
		start := dec.InputOffset()
		if err := skipValue(dec); err != nil {
			return nil, err
		}
		name, _ := key.(string)
		fields[name] = bytes.TrimLeft(data[start:dec.InputOffset()], ": \t\r\n")
	}
	return fields, nil
}

func skipValue(dec *json.Decoder) error {
	for depth := 0; ; {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth == 0 {
			return nil
		}
	}
}

// Text returns a scalar as CloudFormation would send it, and false for a list or an object.
// An absent value and null are empty.
func Text(value json.RawMessage) (string, bool) {
	if len(value) == 0 {
		return "", true
	}
	switch value[0] {
	case '{', '[':
		return "", false
	case '"', 'n':
		var text string
		err := json.Unmarshal(value, &text)
		return text, err == nil
	}
	return string(value), true
}
