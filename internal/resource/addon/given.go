package addon

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cfnkube/cfnkube/internal/claim"
)

// A setting or tag that the properties leave out is cleared only if the resource gave it. After a failure the old
// properties do not say which those are, so the claim keeps a fingerprint of each.

// The names of the settings. They sort before those of tags, and so are the last to lose their room in the claim.
const (
	configurationSetting = "configuration"
	identitiesSetting    = "identities"
	roleSetting          = "role"
)

func tagSetting(key string) string { return "tag:" + key }

// fingerprint is too short to give a value away. Printing sorts a map's keys, and shows 3 as it does "3".
func fingerprint(name string, value any) string { return claim.Digest(name, fmt.Sprint(value))[:6] }

// fingerprints has one for each setting and tag that the properties list, by name.
func (p properties) fingerprints() map[string]string {
	prints := map[string]string{}
	add := func(name string, value any) { prints[name] = fingerprint(name, value) }
	if p.configuration.given() {
		add(configurationSetting, p.configuration.values)
	}
	if len(p.identities) > 0 {
		add(identitiesSetting, p.identities)
	}
	if p.Role != "" {
		add(roleSetting, p.Role)
	}
	for key, value := range p.tags {
		add(tagSetting(key), value)
	}
	return prints
}

// noteGiven adds the fingerprints of p. Those that the other properties lack come first, as the likeliest to be left behind.
func (h *history) noteGiven(p, other properties) {
	prints, others := p.fingerprints(), other.fingerprints()
	var own, common []string
	for _, name := range slices.Sorted(maps.Keys(prints)) {
		h.given = slices.DeleteFunc(h.given, func(known string) bool { return known == prints[name] })
		if others[name] == prints[name] {
			common = append(common, prints[name])
		} else {
			own = append(own, prints[name])
		}
	}
	h.given = slices.Concat(own, h.given, common)
}

// given is what the resource has set on the add-on.
type given struct {
	// listed has the names that are its own whatever their values have become.
	listed map[string]string
	// fingerprints are of values that are its own for as long as nobody changes them.
	fingerprints []string
}

func (g given) includes(name string, value any) bool {
	return g.listed[name] != "" || slices.Contains(g.fingerprints, fingerprint(name, value))
}

// mayInclude reports whether it is worth finding out a setting's value.
func (g given) mayInclude(name string) bool { return g.listed[name] != "" || len(g.fingerprints) > 0 }

// givenSoFar is lenient in a return, which takes only its own values back.
func (o *operation) givenSoFar(h history) given {
	old := o.replaced(h).fingerprints()
	if o.old.digest == h.ledger.InForce && !o.actor.Returning {
		return given{old, h.given}
	}
	return given{fingerprints: slices.AppendSeq(slices.Clone(h.given), maps.Values(old))}
}

// replaced returns the old properties, or none if they were refused and so say nothing about the add-on.
func (o *operation) replaced(h history) properties {
	if o.old.digest != h.ledger.InForce && o.old.digest != h.written {
		return properties{}
	}
	return o.old
}
