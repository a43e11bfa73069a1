package helm

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/cfnkube/cfnkube/internal/redact"
)

// hideValues adds the strings in a chart's values to what no message may show.
func (r *release) hideValues(values ...any) {
	r.hidden = append(r.hidden, redact.ValuesOf(values...).Except(r.Name, r.Namespace, r.props.source.Name)...)
}

var (
	// names are a template's file and line, the chart, and the objects that a reason is about. They stay
	// readable although a value, such as fullnameOverride, may spell part of them.
	names = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(:\d+)*|^(installing|upgrading to) \S+ \S+: |; pod [a-z0-9.-]+: |` +
		`Patches item \d+: (it matches nothing .*|\w+ \S+: )|` +
		`[A-Z]\w+ [a-z0-9./:-]+(: creating| is not ready| has failed| is still being deleted(, held by the finalizers [^;]+)?)`)
	request = regexp.MustCompile(`([A-Z][a-z]+) "https://cluster\.invalid([^"?]*)[^"]*": `)
)

// clean makes one of Helm's messages fit to be shown.
func (r *release) clean(message string) string {
	message = request.ReplaceAllString(message, "$1 $2: ")
	return strings.TrimSpace(r.hidden.HideAround(redact.WithoutQuotations(message), names, r.resolved...))
}

// warn has one detail, which may quote Helm or the API server.
func (r *release) warn(message, key, text string) {
	r.req.Warn(time.Now(), message, "release", r.String(), key, r.clean(text))
}

// explain is the last stop of every error, and ends its chain.
func (r *release) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("release %s: %s", r, r.clean(err.Error()))
}

// Helm has no type for the error about an object that is in a chart's way.
var (
	inTheWay     = regexp.MustCompile(`(\w+) "([^"]*)" in namespace "([^"]*)" exists and cannot be imported into the current release`)
	otherRelease = regexp.MustCompile(`key "meta\.helm\.sh/release-(name|namespace)" must equal "[^"]*": current value is "[^"]+"`)
)

// explainConflict adds the remedy to that error, and leaves any other as it is.
func (r *release) explainConflict(err error) error {
	m := inTheWay.FindStringSubmatch(fmt.Sprint(err))
	if m == nil {
		return err
	}
	object := m[1] + " " + path.Join(m[3], m[2])
	if otherRelease.MatchString(err.Error()) {
		return fmt.Errorf("%s: creating: it belongs to another release, which its annotations name; set TakeOwnership to true to "+
			"share it, or set the chart's values to rename it or leave it out", object)
	}
	return fmt.Errorf("%s: creating: it already exists outside the release; set TakeOwnership to true to take it, delete it, "+
		"or set the chart's values to rename it or leave it out", object)
}
