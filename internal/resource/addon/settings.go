package addon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/claim"
)

// settings are what an event can change. An update, and putting back, each go from the current settings to those wanted.
type settings struct {
	Version       string            `json:"version,omitempty"`
	Configuration string            `json:"configuration,omitempty"`
	Role          string            `json:"role,omitempty"`
	Identities    map[string]string `json:"identities,omitzero"`
	Tags          map[string]string `json:"tags,omitempty"`
}

func (o *operation) settingsOf(ctx context.Context, live *types.Addon) (settings, error) {
	s := settings{
		Version: aws.ToString(live.AddonVersion), Configuration: aws.ToString(live.ConfigurationValues),
		Role: aws.ToString(live.ServiceAccountRoleArn), Identities: map[string]string{}, Tags: listableTags(live.Tags),
	}
	associations, err := o.associations(ctx, live)
	for account, association := range associations {
		s.Identities[account] = aws.ToString(association.RoleArn)
	}
	return s, err
}

// sameUpdate reports whether both agree in all that UpdateAddon can change.
func (s settings) sameUpdate(other settings) bool {
	return s.Version == other.Version && s.Role == other.Role &&
		sameValues(s.Configuration, other.Configuration) && maps.Equal(s.Identities, other.Identities)
}

// updateTo always sends the role, which UpdateAddon would otherwise drop.
func (o *operation) updateTo(current, wanted settings, resolving types.ResolveConflicts, purpose string) *eks.UpdateAddonInput {
	input := &eks.UpdateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: &wanted.Version, ServiceAccountRoleArn: optional(wanted.Role),
		ResolveConflicts: resolving, ClientRequestToken: o.token(purpose),
	}
	if !sameValues(current.Configuration, wanted.Configuration) {
		input.ConfigurationValues = new(cmp.Or(wanted.Configuration, noConfiguration))
	}
	if !maps.Equal(current.Identities, wanted.Identities) {
		input.PodIdentityAssociations = associationList(wanted.Identities)
	}
	return input
}

// wantedSettings applies the properties, but for their tags. What they leave out is cleared only if the resource gave it.
func (o *operation) wantedSettings(ctx context.Context, current settings, given fingerprints, version string) (wanted settings, err error) {
	wanted = current
	wanted.Version = version
	if o.Role != "" || given[roleSetting] != "" {
		wanted.Role = o.Role
	}
	if o.identities != nil || given[identitiesSetting] != "" {
		wanted.Identities = o.ownIdentities()
	}
	if o.configuration.given() {
		wanted.Configuration, err = o.render(ctx, o.configuration, version)
	} else if given[configurationSetting] != "" {
		wanted.Configuration = noConfiguration
	}
	return wanted, err
}

func (o *operation) wantedTags(current settings, given fingerprints) map[string]string {
	wanted := maps.Clone(current.Tags)
	maps.DeleteFunc(wanted, func(key, _ string) bool { return given[tagSetting+key] != "" })
	maps.Copy(wanted, o.tags)
	return wanted
}

// fingerprints has a digest of each setting and tag that is set, by name. Each is too short to give a value away.
type fingerprints map[string]string

// The names sort so that tags are the first to lose their room in the claim.
const (
	configurationSetting = "configuration"
	identitiesSetting    = "identities"
	roleSetting          = "role"
	tagSetting           = "tag:"
)

func (s settings) fingerprints() fingerprints {
	document, _ := parseDocument(s.Configuration)
	values, _ := document.Value.(map[string]any)
	return properties{configuration: configuration{values: values}, identities: s.Identities, Role: s.Role, tags: s.Tags}.fingerprints()
}

func (p properties) fingerprints() fingerprints {
	prints := fingerprints{}
	add := func(name string, value any, set bool) {
		if set {
			prints[name] = claim.Digest(name, fmt.Sprint(value))[:6] // printing sorts a map's keys, and shows 3 as it does "3"
		}
	}
	add(configurationSetting, p.configuration.values, len(p.configuration.values) > 0)
	add(identitiesSetting, p.identities, len(p.identities) > 0)
	add(roleSetting, p.Role, p.Role != "")
	for key, value := range p.tags {
		add(tagSetting+key, value, true)
	}
	return prints
}

// given returns the current settings that the resource has set. After a failure with rollback off the old properties
// tell only a part of that, and the claim the rest. A return takes back only values that nobody has changed since.
func (o *operation) given(h history, current settings) fingerprints {
	old, given := o.replaced(h).fingerprints(), fingerprints{}
	anyValue := o.old.digest == h.ledger.InForce && !o.actor.Returning
	for name, value := range current.fingerprints() {
		if anyValue && old[name] != "" || old[name] == value || slices.Contains(h.given, value) {
			given[name] = value
		}
	}
	return given
}

// replaced returns the old properties, or none if they were refused and so say nothing about the add-on.
func (o *operation) replaced(h history) properties {
	if o.old.digest != h.ledger.InForce && o.old.digest != h.written {
		return properties{}
	}
	return o.old
}

func (h *history) noteGiven(p properties) {
	prints := p.fingerprints()
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(prints))) {
		if !slices.Contains(h.given, prints[name]) {
			h.given = slices.Insert(h.given, 0, prints[name])
		}
	}
}
