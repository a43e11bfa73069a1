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
	Adopted  bool      `json:"adopted,omitempty"`
	Claims   Claims    `json:"claims,omitempty"`
	Released []Release `json:"released,omitempty"`
	// Copied are digests of the holders whose claims came with the thing from another place.
	Copied []string `json:"copied,omitempty"`
	// Original is what an adopted thing was like before any claim, if a holder has asked to keep that.
	Original *Memory `json:"original,omitempty"`
	// Labels are the prune labels of CDK's that an adopted object came with. A taker on CDK's type removes them.
	Labels []string `json:"labels,omitempty"`

	// marked is the release that the object's own annotations name.
	marked string
}

// Release remembers that a resource let go of the thing. It holds nothing. It lets a rollback take
// the thing back, gives a late copy away, and stops a CDK-made resource from mistaking the thing for one
// of its unclaimed own.
type Release struct {
	By string `json:"by"`
	// Properties is a digest of the last properties that listed the thing.
	Properties string `json:"properties,omitempty"`
	Adopted    bool   `json:"adopted,omitempty"`
	// Place, Requests, Failed and Issued are as in the claim.
	Place    string   `json:"place,omitempty"`
	Requests []string `json:"requests,omitempty"`
	Failed   []string `json:"failed,omitempty"`
	Issued   int64    `json:"issued,omitempty"`
	// Tentative says that the event which let go is one that a Delete undoes, such as the Create of a rename.
	Tentative bool `json:"tentative,omitempty"`
	// Restored has a digest of each field that such an event put back, as it left it. Its undoing may write those.
	Restored []string `json:"restored,omitempty"`
	// Returned says that it was an Update that went back.
	Returned bool `json:"returned,omitempty"`
	// Brief says that the note goes with the last holder.
	Brief bool `json:"brief,omitempty"`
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
	if len(r.Claims) == 0 && len(r.Released) == 0 && len(r.Copied) == 0 {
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

// Stamp claims the thing for the actor. The claim replaces its note, which may be all that recalls the event that left it.
func (r *Record) Stamp(a Actor) {
	r.Claims.Stamp(a)
	if note := r.ReleaseBy(a); note != nil {
		c := r.Claims.Of(a)
		c.Requests, c.Failed = weave(note.Requests, c.Requests), union(c.Failed, note.Failed)
		c.proceed(a)
	}
	r.Released = slices.DeleteFunc(r.Released, func(rel Release) bool { return rel.By == a.Key() })
}

// ClaimForCDK claims what a CDK-made resource holds without a claim, before it moves away. Its id does
// not name its target, so only by this claim can a rollback tell that it is one.
func (r *Record) ClaimForCDK(a Actor) {
	if a.MadeByCDK() && r.Claims.Of(a) == nil && r.ReleaseBy(a) == nil && !r.copiedFrom(a) {
		r.Adopted = false
		r.Stamp(a)
	}
	r.Locate(a)
}

// ReleaseBy returns the note that the actor left when it let go, or nil.
func (r Record) ReleaseBy(a Actor) *Release {
	if i := slices.IndexFunc(r.Released, func(rel Release) bool { return rel.By == a.Key() }); i >= 0 {
		return &r.Released[i]
	}
	return nil
}
