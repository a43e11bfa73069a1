package claim

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
)

// Digest is a short, stable stand-in for a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:6])
}

// ValueDigest stands for a value's JSON.
func ValueDigest(value any) string {
	text, _ := json.Marshal(value)
	return Digest(string(text))
}

// PropertiesDigest recognises a set of properties when it returns, whatever the order of its keys.
func PropertiesDigest(raw json.RawMessage) string {
	var tree any
	if json.Unmarshal(raw, &tree) == nil {
		raw, _ = json.Marshal(tree)
	}
	return Digest(string(raw))
}
