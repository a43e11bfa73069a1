package localaws

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Addon is an add-on as EKS holds it.
type Addon struct {
	Name          string
	Version       string
	Status        string // defaults to ACTIVE
	Configuration string
	Role          string
	// Associations give the role of each service account.
	Associations map[string]string
	Tags         map[string]string
	Issues       []Issue
}

// Issue is a health issue, or an update's error.
type Issue struct{ Code, Message string }

// AddonRequest is an operation that EKS has accepted.
type AddonRequest struct {
	Action string // CreateAddon, UpdateAddon or DeleteAddon
	// Addon is what it is to be afterwards.
	Addon
	ResolveConflicts string
	Preserve         bool
}

// Outcome is how an operation goes.
type Outcome struct {
	// Takes defaults to a tenth of a second.
	Takes time.Duration
	// Until, if set, holds it in progress until it is closed.
	Until <-chan struct{}
	// Lag is for how long DescribeAddon goes on showing the earlier status.
	Lag   time.Duration
	Fails bool
	// Applied makes the new settings of a failed update stay.
	Applied bool
	// Issues are the failure's causes. Without Fails they leave the add-on DEGRADED.
	Issues []Issue
}

// addons is the state of one cluster's add-ons. Time acts on it whenever it is looked at.
type addons struct {
	installed    map[string]*installed
	updates      map[string]*operationState
	associations map[string]*association // by service account
	requests     []AddonRequest
}

type installed struct {
	Addon
	arn               string
	created, modified time.Time
	running           *operationState
	tokens            map[string]*operationState
}

type operationState struct {
	AddonRequest
	Outcome
	id, before string
	started    time.Time
	ended      bool
}

type association struct{ id, role, owner string }

func newAddons() *addons {
	return &addons{installed: map[string]*installed{}, updates: map[string]*operationState{}, associations: map[string]*association{}}
}

// PutAddon installs an add-on at once, or changes one, as someone outside the stack would.
func (s *Server) PutAddon(cluster string, a Addon) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clusters[cluster]
	in := cmp.Or(c.addon(a.Name), c.install(a.Name))
	a.Status, a.Tags = cmp.Or(a.Status, "ACTIVE"), maps.Clone(a.Tags)
	in.Addon, in.running, c.addons.installed[a.Name] = a, nil, in
	c.addons.associate(in)
}

// RemoveAddon deletes an add-on at once.
func (s *Server) RemoveAddon(cluster, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters[cluster].addons.remove(name, false)
}

// Addon returns an add-on, or the zero value if there is none.
func (s *Server) Addon(cluster, name string) (a Addon) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.clusters[cluster].addon(name); in != nil {
		a = in.Addon
		a.Tags, a.Associations = maps.Clone(a.Tags), maps.Clone(a.Associations)
	}
	return a
}

// AddonRequests returns the operations that a cluster has accepted.
func (s *Server) AddonRequests(cluster string) []AddonRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.clusters[cluster].addons.requests)
}

func (c *Cluster) arnOf(kind string, parts ...string) string {
	return strings.Replace(c.ARN(), ":cluster/", ":"+kind+"/", 1) + "/" + strings.Join(parts, "/")
}

func (c *Cluster) install(name string) *installed {
	now := time.Now()
	return &installed{arn: c.arnOf("addon", name, uuid.NewString()), created: now, modified: now, tokens: map[string]*operationState{}}
}

// addon returns an add-on as it is by now, or nil.
func (c *Cluster) addon(name string) *installed {
	if in := c.addons.installed[name]; in != nil && in.running != nil && in.running.due() {
		c.addons.finish(in)
	}
	return c.addons.installed[name]
}

func (op *operationState) due() bool {
	if op.Until != nil {
		select {
		case <-op.Until:
		default:
			return false
		}
	}
	return time.Since(op.started) >= cmp.Or(op.Takes, 100*time.Millisecond)
}

var (
	statusDuring = map[string]string{"CreateAddon": "CREATING", "UpdateAddon": "UPDATING", "DeleteAddon": "DELETING"}
	statusFailed = map[string]string{"CreateAddon": "CREATE_FAILED", "UpdateAddon": "UPDATE_FAILED", "DeleteAddon": "DELETE_FAILED"}
)

func (c *Cluster) start(in *installed, request AddonRequest, token string) *operationState {
	op := &operationState{AddonRequest: request, id: uuid.NewString(), before: in.Status, started: time.Now()}
	if c.OnAddon != nil {
		op.Outcome = c.OnAddon(request)
	}
	if token != "" {
		in.tokens[token] = op
	}
	in.running, in.Status, in.modified = op, statusDuring[request.Action], op.started
	c.addons.requests = append(c.addons.requests, request)
	return op
}

func (a *addons) finish(in *installed) {
	op := in.running
	op.ended, in.running, in.modified, in.Issues = true, nil, time.Now(), op.Issues
	if op.Action == "UpdateAddon" && (!op.Fails || op.Applied) {
		in.Version, in.Configuration, in.Role, in.Associations = op.Version, op.Configuration, op.Role, op.Associations
		a.associate(in)
	}
	switch {
	case op.Fails:
		in.Status = statusFailed[op.Action]
	case op.Action == "DeleteAddon":
		a.remove(in.Name, op.Preserve)
	case len(in.Issues) > 0:
		in.Status = "DEGRADED"
	default:
		in.Status = "ACTIVE"
	}
}

// associate makes the cluster's associations agree with an add-on's.
func (a *addons) associate(in *installed) {
	maps.DeleteFunc(a.associations, func(account string, as *association) bool {
		return as.owner == in.arn && in.Associations[account] == ""
	})
	for account, role := range in.Associations {
		if a.associations[account] == nil {
			a.associations[account] = &association{id: "a-" + strings.ToLower(rand.Text()[:17]), owner: in.arn}
		}
		a.associations[account].role = role
	}
}

// remove deletes an add-on. Preserving it leaves its associations in the cluster.
func (a *addons) remove(name string, preserve bool) {
	in := a.installed[name]
	delete(a.installed, name)
	for account, as := range a.associations {
		if as.owner != in.arn {
			continue
		}
		if as.owner = ""; !preserve {
			delete(a.associations, account)
		}
	}
}
