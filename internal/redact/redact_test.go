package redact

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASecretIsHiddenHoweverItIsRepeated(t *testing.T) {
	for _, secret := range []string{
		"-----BEGIN KEY-----\nQUJDREVG+/\nR0hJ\n-----END KEY-----\n",
		"hu\nnt\ner\n2",
		"user = \"hunter2\"\r\n\tpath = C:/<x>&y",
		"hunter2 päss 'word'",
	} {
		lines := strings.Split(secret, "\n")
		asJSON, _ := json.Marshal(secret)
		for _, repeated := range []string{
			secret, OneLine(secret), strings.Join(lines, ""), strings.Join(lines, ", "), fmt.Sprint(lines), fmt.Sprintf("%q", lines),
			string(asJSON), strconv.Quote(strconv.Quote(secret)), strconv.QuoteToASCII(secret), url.QueryEscape(secret), html.EscapeString(secret),
			strings.ReplaceAll(secret, "\n", `\x0a`), strings.ReplaceAll(secret, "\n", "\n    "),
		} {
			got := ValuesOf(secret).Hide("denied: " + repeated + " is weak")
			require.Regexp(t, `^denied: \W*(\[hidden\]\W*)+(\\+(n|x0a)|%\w\w|&#39;|\W)* is weak$`, got, "%q", repeated)
		}
	}
}

func TestOneLineOfASecretIsHidden(t *testing.T) {
	require.Equal(t, "bad line [hidden]!", ValuesOf("user=admin\npassword=hunter2\n").Hide("bad line password=hunter2!"))
}

func TestOtherWordsStay(t *testing.T) {
	const message = "the field is read only in Deployment shop/web"
	require.Equal(t, message, ValuesOf("read-only", "web", map[string]any{"kind": "Deployment"}).Hide(message))
}

func TestTheWordsOfFieldPathsStay(t *testing.T) {
	values := ValuesOf("status", "storage", "Config", "status.example.com", "hunter2")
	for message, want := range map[string]string{
		"spec.resources.requests.storage: less than status.capacity": "",
		"webhooks[0].clientConfig.url: Required value":               "",
		"at <.Values.storage.size>: nil pointer":                     "",
		"doc is missing path: /spec/storage/0":                       "",
		"- at '/storage/size': got string":                           "",

		`"storage" is no status`:       `"[hidden]" is no [hidden]`,
		"no host db.storage.internal":  "no host db.[hidden].internal",
		"no host status.example.com.":  "no host [hidden].",
		"unknown field .spec.hunter2":  "unknown field .spec.[hidden]",
		"spec.class=storage is denied": "spec.class=[hidden] is denied",
	} {
		require.Equal(t, cmp.Or(want, message), values.HideAround(message, nil))
	}
	require.Equal(t, "spec.[hidden]", values.HideAround("spec.storage", nil, "storage"))
	require.Equal(t, "spec.[hidden]", values.Hide("spec.storage"))
}
