package yamltext

import (
	"fmt"
	"regexp"
	"strings"
)

var pasted = regexp.MustCompile("(?m)^```|^ *\u00a0|^ *-\u00a0|^[ -]*[\\w./:-]+:\u00a0")

// PasteHint is an ending for a syntax error, if the text has what copying from a web page leaves
// behind. A parser often trips only on a later line. The text begins on firstLine.
func PasteHint(text string, firstLine int) string {
	at := pasted.FindStringIndex(text)
	if at == nil {
		return ""
	}
	line := firstLine + strings.Count(text[:at[0]], "\n")
	if text[at[0]] == '`' {
		return fmt.Sprintf("; remove the Markdown fence on line %d", line)
	}
	return fmt.Sprintf("; line %d has a no-break space in place of an ordinary one", line)
}
