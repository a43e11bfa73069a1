// Package model plays random stack histories against the real functions and API servers, with faults, and holds every
// step to the promises. Its expectations come from the templates and from what it observes, and never from claims.
package model

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

var (
	box      *sandbox.Sandbox
	clusters [2]*sandbox.Cluster
	// pastBinaries has the path of each function of each past release. A shallow clone has none.
	pastBinaries = map[programs.Release]map[string]string{programs.First: {}, programs.Second: {}}

	soak      = flag.Bool("soak", false, "run the crowd and the warm function for thousands of events")
	events    = flag.Int("events", 800, "play histories until they have had so many events")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history, from which the others count up; 0 draws one")
	replay    = flag.String("replay", "", "play only the histories of these seeds, with commas between them, and print each")
	rigs      = flag.Int("rigs", 5, "how many histories to play at once")
	only      = flag.String("only", "", "keep to these kinds of resource, with commas between them")
	contended = flag.Bool("contended", false, "keep to manifests and charts that often share their objects")
)

func quickOrSoak(quick, long int) int {
	if *soak {
		return long
	}
	return quick
}

func TestMain(m *testing.M) {
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildPastReleases(ctx context.Context) error {
	for release, binaries := range pastBinaries {
		for _, name := range []string{"kubectl", "addon"} {
			path, err := programs.PastRelease(ctx, os.Stderr, release, name)
			if err != nil {
				return err
			}
			binaries[name] = path
		}
	}
	return nil
}

func run(ctx context.Context, m *testing.M) (err error) {
	if err := buildPastReleases(ctx); errors.Is(err, programs.ErrNoHistory) {
		fmt.Fprintln(os.Stderr, "The checkout serves every event, since", err)
	} else if err != nil {
		return err
	}
	if box, err = sandbox.StartForVolume(ctx, os.Stderr); err != nil {
		return err
	}
	defer box.Close()
	box.AWS.Wrap(atTheGates)
	clusters[0] = box.Cluster
	if clusters[1], err = box.AddCluster(ctx, "second"); err == nil {
		m.Run()
	}
	return err
}
