package programs

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// Release is the commit of a release whose stacks and records every later one must take over.
type Release string

// The past releases. The second is the last that kept no ledger.
const (
	First  Release = "dc7f8e4"
	Second Release = "bda5b86"
)

// ErrNoHistory says that the checkout lacks a past release, as a shallow clone or an archive does.
var ErrNoHistory = errors.New("the checkout lacks the commit of a past release")

// FirstRelease is [PastRelease] for [First].
func FirstRelease(ctx context.Context, progress io.Writer, name string) (string, error) {
	return PastRelease(ctx, progress, First, name)
}

// PastRelease builds functions/NAME as it was in a release, once.
func PastRelease(ctx context.Context, progress io.Writer, release Release, name string) (string, error) {
	commit := string(release)
	dir, err := cached(ctx, "release-"+commit+"-"+name, func(dir string) error {
		source, archive := filepath.Join(dir, "source"), filepath.Join(dir, "source.tar")
		root, err := checkout(ctx)
		if err != nil {
			return err
		}
		if exec.CommandContext(ctx, "git", "-C", root, "archive", "--prefix=source/", "--output", archive, commit).Run() != nil {
			return ErrNoHistory
		}
		what := "Building release " + commit + ", once"
		if err := run(ctx, progress, what, dir, nil, "tar", "-xf", archive); err != nil {
			return err
		}
		err = run(ctx, progress, what, source, nil, "go", "build", "-ldflags=-s -w", "-o", filepath.Join(dir, name), "./functions/"+name)
		return errors.Join(err, os.RemoveAll(source), os.Remove(archive))
	})
	return filepath.Join(dir, name), err
}
