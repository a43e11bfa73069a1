package addon

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cfnkube/cfnkube/internal/rawjson"
	"github.com/cfnkube/cfnkube/internal/resource/props"
	"github.com/cfnkube/cfnkube/internal/suggest"
)

const (
	defaultTagsVariable = "CFNKUBE_DEFAULT_TAGS"

	// EKS's limits.
	maxTags     = 50
	maxTagKey   = 128
	maxTagValue = 256
)

var notInTag = regexp.MustCompile(`[^\pL\pZ\pN_.:/=+@-]`)

func decodeTags(d *props.Decoder, given props.Content, defaults map[string]string) map[string]string {
	const name = "Tags"
	var pairs []pair
	switch raw := given.Native; {
	case given.Source() == "":
	case raw != nil && raw[0] == '[':
		pairs = decodePairs(d, name, raw, "Key", "Value")
	default:
		var ok bool
		if pairs, ok = pairsOf(raw); !ok {
			d.Problem(name, "must be a map of strings, or a list of objects with Key and Value")
		}
	}
	own, problems := checkTags(pairs)
	for _, problem := range problems {
		d.Problem(name, "%s", problem)
	}
	tags := map[string]string{}
	maps.Copy(tags, defaults)
	maps.Copy(tags, own)
	if len(tags) >= maxTags {
		d.Problem(name, "and the default tags make %d, and at most %d fit beside the tag that records ownership", len(tags), maxTags-1)
	}
	return tags
}

// parseDefaultTags reads a JSON object, or key=value pairs separated by commas, which no tag may hold.
func parseDefaultTags(text string) (map[string]string, error) {
	var pairs []pair
	sound := true
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "{") {
		pairs, sound = pairsOf([]byte(text))
	} else {
		for item := range strings.SplitSeq(text, ",") {
			if key, value, ok := strings.Cut(item, "="); ok {
				pairs = append(pairs, pair{strings.TrimSpace(key), strings.TrimSpace(value)})
			} else if strings.TrimSpace(item) != "" {
				sound = false
			}
		}
	}
	tags, problems := checkTags(pairs)
	if !sound {
		problems = append(problems, "must be key=value pairs separated by commas, or a JSON object of strings")
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("the function's variable %s %s", defaultTagsVariable, strings.Join(problems, "; "))
	}
	return tags, nil
}

func pairsOf(object []byte) (pairs []pair, ok bool) {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return nil, false
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value, ok := rawjson.Text(members[key])
		if !ok {
			return nil, false
		}
		pairs = append(pairs, pair{key, value})
	}
	return pairs, true
}

// checkTags returns the tags that EKS would take, and what is wrong with the others.
func checkTags(pairs []pair) (tags map[string]string, problems []string) {
	tags = map[string]string{}
	for _, p := range pairs {
		problem := ""
		_, twice := tags[p.key]
		switch lower := strings.ToLower(p.key); {
		case p.key == "" || utf8.RuneCountInString(p.key) > maxTagKey:
			problem = fmt.Sprintf("must have 1 to %d characters", maxTagKey)
		case strings.HasPrefix(lower, "aws:"), strings.HasPrefix(lower, claimPrefix):
			problem = "has a reserved prefix"
		case utf8.RuneCountInString(p.value) > maxTagValue:
			problem = fmt.Sprintf("has a value of more than %d characters", maxTagValue)
		case notInTag.MatchString(p.key + p.value):
			problem = fmt.Sprintf("or its value holds %q, and a tag may hold only letters, digits, spaces and _ . : / = + - @",
				notInTag.FindString(p.key+p.value))
		case twice:
			problem = "is listed twice"
		default:
			tags[p.key] = p.value
			continue
		}
		problems = append(problems, fmt.Sprintf("key %q %s", suggest.Short(p.key), problem))
	}
	return tags, problems
}

// tagChange turns one set of tags into another.
type tagChange struct {
	set    map[string]string
	remove []string
}

func changeTags(current, wanted map[string]string) tagChange {
	change := tagChange{set: map[string]string{}}
	for key, value := range wanted {
		if !sameEntry(current, wanted, key) {
			change.set[key] = value
		}
	}
	for key := range current {
		if _, wants := wanted[key]; !wants {
			change.remove = append(change.remove, key)
		}
	}
	return change
}

// sameEntry tells an empty value from none.
func sameEntry(a, b map[string]string, key string) bool {
	first, inFirst := a[key]
	second, inSecond := b[key]
	return first == second && inFirst == inSecond
}

func (c tagChange) appliedTo(tags map[string]string) map[string]string {
	after := without(tags, func(key string) bool { return slices.Contains(c.remove, key) })
	maps.Copy(after, c.set)
	return after
}

// check refuses a change that EKS has no room for. AWS's own tags do not count, and notes go.
func (c tagChange) check(live map[string]string) error {
	count := len(without(c.appliedTo(live), func(key string) bool { return strings.HasPrefix(key, "aws:") || strings.HasPrefix(key, notePrefix) }))
	if count > maxTags {
		return fmt.Errorf("it would have %d tags, with those that others set and one for each claim, "+
			"and EKS allows %d: remove some", count, maxTags)
	}
	return nil
}

// listableTags leaves out this function's own, which no template lists.
func listableTags(tags map[string]string) map[string]string {
	return without(tags, func(key string) bool {
		return strings.HasPrefix(key, claimPrefix) || strings.HasPrefix(key, notePrefix)
	})
}

// without returns a copy, which is never nil.
func without(tags map[string]string, drop func(key string) bool) map[string]string {
	kept := map[string]string{}
	for key, value := range tags {
		if !drop(key) {
			kept[key] = value
		}
	}
	return kept
}
