package helm

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"k8s.io/klog/v2"

	"github.com/cfnkube/cfnkube/internal/redact"
)

// silenceLibraries drops what Helm and client-go log through the global loggers, which includes values.
func silenceLibraries() {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.SetFlags(log.Lshortfile) // only then does slog learn who called log.Printf
	slog.SetDefault(slog.New(withoutHelm{slog.Default().Handler()}))
}

// withoutHelm needs no WithAttrs of its own: Helm derives loggers only from those that it is given.
type withoutHelm struct{ slog.Handler }

func (h withoutHelm) Handle(ctx context.Context, record slog.Record) error {
	if caller, _ := runtime.CallersFrames([]uintptr{record.PC}).Next(); strings.HasPrefix(caller.Function, "helm.sh/") {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

// hideValues adds the strings in a chart's values to what no message may show.
func (r *release) hideValues(values map[string]any) {
	r.secrets = slices.DeleteFunc(append(r.secrets, redact.ValuesOf(values)...), func(value string) bool {
		return value == r.Name || value == r.Namespace || value == r.props.source.Name
	})
}

var (
	// names are a template's file and line, the chart, and the objects that a reason is about. They stay
	// readable although a value, such as fullnameOverride, may spell part of them.
	names = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+(:\d+)*|^(installing|upgrading to) \S+ \S+: |; pod [a-z0-9.-]+: |` +
		`[A-Z]\w+ [a-z0-9./:-]+(: creating| is not ready| has failed| is still being deleted(, held by the finalizers [^;]+)?)`)
	request = regexp.MustCompile(`([A-Z][a-z]+) "https://cluster\.invalid([^"?]*)[^"]*": `)
	// These messages quote a value of any length, or in a form of their own.
	schemaValue   = regexp.MustCompile(`(?m)(at '[^']*': )'.*' (does not match pattern|is not valid)`)
	mismatchValue = regexp.MustCompile(`(type mismatch on [^:]+): .*`)
	goValue       = regexp.MustCompile(`map\[[^\s:\]]+:.*\]`)
	yamlValue     = regexp.MustCompile("(?m)(!!\\w+) `.*`|(invalid map key|unsupported map key).*")
)

// clean makes one of Helm's messages fit to be shown.
func (r *release) clean(message string) string {
	message = request.ReplaceAllString(message, "$1 $2: ")
	message = schemaValue.ReplaceAllString(message, "${1}the value $2")
	message = mismatchValue.ReplaceAllString(message, "$1: the values of a subchart must be a map")
	message = yamlValue.ReplaceAllString(message, "$1$2")
	message = goValue.ReplaceAllString(message, "[hidden]")
	var cleaned strings.Builder
	from := 0
	for _, at := range names.FindAllStringIndex(message, -1) {
		if place := message[at[0]:at[1]]; !slices.ContainsFunc(r.secrets, func(s string) bool { return strings.Contains(s, place) }) {
			cleaned.WriteString(r.secrets.Hide(message[from:at[0]]) + place)
			from = at[1]
		}
	}
	return strings.TrimSpace(cleaned.String() + r.secrets.Hide(message[from:]))
}

// explain is the last stop of every error, and ends its chain.
func (r *release) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("release %s: %s", r, r.clean(err.Error()))
}
