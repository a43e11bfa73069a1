package claim

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const version = 1

// The annotations in which an object's records are stored.
const (
	ManifestAnnotation = "cfnkube.io/claims"
	PatchAnnotation    = "cfnkube.io/patches"
)

// A release's record is an annotation of a Secret, whose name is the release's after a prefix.
const (
	ReleaseAnnotation = "cfnkube.io/release"
	ReleaseSecret     = "cfnkube.release.v1."
)

// Record is everything stored about the ownership of one thing.
type Record struct {
	Version int `json:"v"`
	// Adopted says that the thing was there before any claim.
	Adopted bool   `json:"adopted,omitempty"`
	Claims  Claims `json:"claims,omitempty"`
	Notes   []Note `json:"released,omitempty"`
	// Copied are digests of the holders whose claims came with the thing from another cluster.
	Copied []string `json:"copied,omitempty"`
	// Original is what an adopted thing was like before any claim, if a holder has asked to keep that.
	Original *Memory `json:"original,omitempty"`
	// Labels are the prune labels of CDK's that an adopted object came with. A taker on CDK's type removes them.
	Labels []string `json:"labels,omitempty"`

	// marked is the release that the object's own annotations name.
	marked string
}

// Parse reads a stored record. The empty string is the record of an unclaimed thing.
func Parse(text string) (Record, error) {
	var r Record
	if text == "" {
		return r, nil
	}
	if json.Unmarshal([]byte(text), &r) != nil {
		return Record{}, errors.New("it is not a record of claims")
	}
	if r.Version != version {
		return Record{}, fmt.Errorf("it has format version %d, and this release reads version %d", r.Version, version)
	}
	return r, nil
}

// Encode returns the text to store, which is empty if there is nothing to remember.
func (r Record) Encode() string {
	if len(r.Claims) == 0 && len(r.Notes) == 0 && len(r.Copied) == 0 {
		return ""
	}
	if r.Version = version; !r.Adopted || len(r.Claims) == 0 {
		r.Labels = nil
	}
	text, _ := json.Marshal(r)
	return string(text)
}

// NeedsRoom is the remedy for an object whose annotations leave no room for a record.
func NeedsRoom(annotation, record string) string {
	return fmt.Sprintf("that includes %d bytes for the annotation %s, which records who owns it: shorten or remove another, "+
		"such as kubectl.kubernetes.io/last-applied-configuration", len(annotation+record), annotation)
}

// Stamp claims the thing for the actor, in place of any note that it left.
func (r *Record) Stamp(a Actor) {
	r.Claims.Stamp(a)
	r.dropNote(a.Key())
}

// ClaimForCDK claims what a CDK-made resource holds without a claim: see [Actor.Leaving].
func (r *Record) ClaimForCDK(a Actor) {
	if a.MadeByCDK() && r.Claims.Of(a) == nil && r.NoteBy(a) == nil && !r.CopiedFrom(a) {
		r.Adopted = false
		r.Stamp(a)
	}
}

// Fenced reports whether a later event of the actor's resource has claimed the thing, or let go of it.
func (r Record) Fenced(a Actor) bool {
	mine, note := r.Claims.Of(a), r.NoteBy(a)
	return mine != nil && a.Before(mine.Issued) || note != nil && a.Before(note.Issued)
}

// HoldsSecrets reports whether one of the holders resolves secrets.
func (r Record) HoldsSecrets() bool {
	return slices.ContainsFunc(r.Claims, func(c Claim) bool { return c.Secrets })
}
