package addon

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/suggest"
)

const (
	latestVersion  = "latest"
	defaultVersion = "default"
)

// offer is the versions of an add-on that fit one version of Kubernetes.
type offer struct {
	kubernetes string
	versions   []string // oldest first, and never empty
	standard   string   // EKS's default
}

func (o *operation) offer(ctx context.Context) (offer, error) {
	cluster, err := o.client.ReadyNow(ctx, o.cluster.Name)
	if err != nil {
		return offer{}, err
	}
	f := offer{kubernetes: aws.ToString(cluster.Version)}
	addons, err := o.catalogue(ctx, eks.DescribeAddonVersionsInput{AddonName: &o.name, KubernetesVersion: &f.kubernetes})
	if err != nil {
		return f, err
	}
	for _, addon := range addons {
		for _, version := range addon.AddonVersions {
			for _, fit := range version.Compatibilities {
				if aws.ToString(fit.ClusterVersion) != f.kubernetes {
					continue
				}
				f.versions = append(f.versions, aws.ToString(version.AddonVersion))
				if fit.DefaultVersion {
					f.standard = aws.ToString(version.AddonVersion)
				}
			}
		}
	}
	if len(f.versions) == 0 {
		return f, fmt.Errorf("EKS offers no add-on of that AddonName for Kubernetes %s%s", f.kubernetes, o.nearestName(ctx, f.kubernetes))
	}
	slices.SortFunc(f.versions, compareVersions)
	f.versions = slices.Compact(f.versions)
	return f, nil
}

func (o *operation) catalogue(ctx context.Context, input eks.DescribeAddonVersionsInput) (addons []types.AddonInfo, err error) {
	for {
		page, err := eksapi.Call(ctx, o.client, o.client.SDK.DescribeAddonVersions, &input)
		if eksapi.IsNotFound(err) {
			return addons, nil
		}
		if err != nil {
			return nil, err
		}
		addons, input.NextToken = append(addons, page.Addons...), page.NextToken
		if aws.ToString(page.NextToken) == "" {
			return addons, nil
		}
	}
}

func (o *operation) nearestName(ctx context.Context, kubernetes string) string {
	addons, _ := o.catalogue(ctx, eks.DescribeAddonVersionsInput{KubernetesVersion: &kubernetes}) // the hint is optional
	names := make([]string, len(addons))
	for i, addon := range addons {
		names[i] = aws.ToString(addon.AddonName)
	}
	return suggest.Hint(o.name, names)
}

// choose resolves AddonVersion. Left out, it means the default.
func (f offer) choose(wanted string) (string, error) {
	latest := f.versions[len(f.versions)-1]
	switch wanted {
	case latestVersion:
		return latest, nil
	case defaultVersion, "":
		if f.standard == "" {
			return "", fmt.Errorf("EKS names no default version for Kubernetes %s: "+
				"set AddonVersion to latest, which is %s, or to a version", f.kubernetes, latest)
		}
		return f.standard, nil
	}
	if i := slices.IndexFunc(f.versions, func(v string) bool { return sameVersion(v, wanted) }); i >= 0 {
		return f.versions[i], nil
	}
	const shown = 5
	at, _ := slices.BinarySearchFunc(f.versions, wanted, compareVersions)
	from := max(0, min(at-shown/2, len(f.versions)-shown))
	return "", fmt.Errorf("AddonVersion %s is not offered for Kubernetes %s; the nearest that are: %s (default is %s, latest is %s)",
		wanted, f.kubernetes, strings.Join(f.versions[from:min(from+shown, len(f.versions))], ", "), cmp.Or(f.standard, "unset"), latest)
}

func sameVersion(a, b string) bool {
	return strings.EqualFold(strings.TrimPrefix(a, "v"), strings.TrimPrefix(b, "v"))
}

var digits = regexp.MustCompile(`\d+`)

// compareVersions orders by the release's numbers and then by the build's. Semantic versioning would
// not do: it takes eksbuild.N for a pre-release, and ranks minimal-eksbuild.1 above eksbuild.2.
func compareVersions(a, b string) int {
	releaseA, buildA, _ := strings.Cut(a, "-")
	releaseB, buildB, _ := strings.Cut(b, "-")
	return cmp.Or(compareNumbers(releaseA, releaseB), compareNumbers(buildA, buildB), len(b)-len(a), strings.Compare(a, b))
}

func compareNumbers(a, b string) int {
	return slices.CompareFunc(digits.FindAllString(a, -1), digits.FindAllString(b, -1), func(x, y string) int {
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		return cmp.Or(len(x)-len(y), strings.Compare(x, y))
	})
}

// rememberedVersion is what latest, default or no AddonVersion meant under these properties, if the event is to keep to that.
func (o *operation) rememberedVersion(h history, d ledger.Decision, running string) string {
	version := h.versions[o.digest]
	switch {
	case o.exact():
		return ""
	case d.Again && h.written == o.digest:
		return version
	case !o.actor.Returning:
		return ""
	case h.updating, running == version, running == h.versions[h.written]:
		return version
	}
	return "" // someone else has set the version since, which is not this resource's to undo
}

// resolve returns the version that an add-on that exists is to have.
func (o *operation) resolve(ctx context.Context, remembered, running string) (string, error) {
	// The running version needs no check: a cluster's upgrade may have taken it off the list.
	if wanted := cmp.Or(remembered, o.Version, running); sameVersion(wanted, running) {
		return running, nil
	}
	offered, err := o.offer(ctx)
	switch {
	case err != nil:
		return "", err
	case remembered == "":
		return offered.choose(o.Version)
	case slices.Contains(offered.versions, remembered):
		return remembered, nil
	}
	o.req.Warn(time.Now(), "kept the running version, since EKS no longer offers the earlier one", "addon", o.id(), "earlier", remembered)
	return running, nil
}
