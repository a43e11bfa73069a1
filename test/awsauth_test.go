package test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

var (
	authMap     = awsAuth("")
	authMapUser sync.Mutex
)

func awsAuth(data string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: aws-auth, namespace: kube-system}, data: {` + data + `}}`
}

func mapRoles(entries ...string) string {
	return fmt.Sprintf("mapRoles: %q", strings.Join(entries, ""))
}

func mapping(role string, groups ...string) string {
	return fmt.Sprintf("- rolearn: arn:aws:iam::%s:role/%s\n  username: system:node:{{SessionName}}\n  groups: [%s]\n", localaws.Account, role, strings.Join(groups, ", "))
}

func nodeMapping(role string) string { return mapping(role, "system:bootstrappers", "system:nodes") }

// takeAWSAuth gives the test the cluster's one aws-auth, which does not exist yet.
func (w *world) takeAWSAuth() {
	authMapUser.Lock()
	w.t.Cleanup(authMapUser.Unlock)
	if w.get(authMap) != nil {
		w.remove(authMap)
	}
}

// mapLikeEKS adds entries as EKS does for a new node group, rewriting the text as YAML.
func (w *world) mapLikeEKS(entries ...string) {
	if w.get(authMap) == nil {
		w.create(awsAuth(`mapRoles: "[]"`))
	}
	text, err := yaml.JSONToYAML([]byte(w.mapRolesText()))
	require.NoError(w.t, err)
	w.edit(authMap, `{data: {`+mapRoles(strings.TrimPrefix(string(text), "[]\n"), strings.Join(entries, ""))+`}}`)
}

func (w *world) mapRolesText() string {
	text, _ := w.field(authMap, "data", "mapRoles").(string)
	return text
}

// mappedRoles returns the last part of each role's ARN.
func (w *world) mappedRoles() (names []string) {
	var entries []struct{ RoleARN string }
	require.NoError(w.t, yaml.Unmarshal([]byte(w.mapRolesText()), &entries))
	for _, entry := range entries {
		names = append(names, path.Base(entry.RoleARN))
	}
	return names
}

func (w *world) authManifest(data string) cfn.Resource {
	return with(w.manifest(awsAuth(data)), "Overwrite", true)
}

func TestAWSAuthKeepsOnlyUnlistedNodeRoles(t *testing.T) {
	t.Parallel()
	for name, manifest := range map[string]func(*world, string) cfn.Resource{
		"our type":   (*world).authManifest,
		"CDK's type": func(w *world, data string) cfn.Resource { return with(w.cdkManifest(awsAuth(data)), "Overwrite", true) },
		"native":     func(w *world, data string) cfn.Resource { return with(w.native(awsAuth(data)), "Overwrite", true) },
		"by URL":     func(w *world, data string) cfn.Resource { return with(w.inS3(awsAuth(data)), "Overwrite", true) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.takeAWSAuth()
			admin := mapping("admin", "system:masters")
			w.mapLikeEKS(nodeMapping("managed"), mapping("stranger", "system:masters"), mapping("Listed", "system:nodes", "stale"))

			w.deploy(manifest(w, mapRoles(admin, nodeMapping("listed"))))
			require.Equal(t, []string{"admin", "listed", "managed"}, w.mappedRoles())
			require.Contains(t, w.mapRolesText(), "system:node:{{SessionName}}")
			require.Regexp(t, `kept a node role.*role/managed`, w.log())

			w.mapLikeEKS(mapping("fargate", "system:nodes", "system:node-proxier"), mapping("almost", "system:nodes-not"))
			w.deploy(manifest(w, mapRoles(admin)))
			require.Equal(t, []string{"admin", "managed", "fargate"}, w.mappedRoles())

			w.rollBack(manifest(w, mapRoles(nodeMapping("short-lived"))))
			require.Equal(t, []string{"admin", "managed", "fargate"}, w.mappedRoles())
		})
	}
}

func TestAWSAuthTextStaysAsWritten(t *testing.T) {
	w := newWorld(t)
	w.takeAWSAuth()
	const asJSON = `[ {"rolearn": "arn:aws:iam::111122223333:role/admin", "groups": ["system:masters"]} ]`
	w.deploy(w.authManifest(mapRoles("[]")))
	w.deploy(w.authManifest(mapRoles(asJSON)))
	require.Equal(t, asJSON, w.mapRolesText())

	w.mapLikeEKS(nodeMapping("managed"))
	commented := "# the platform team\n" + mapping("admin", "system:masters")
	w.deploy(w.authManifest(mapRoles(commented)))
	require.True(t, strings.HasPrefix(w.mapRolesText(), commented), w.mapRolesText())

	w.deploy(w.authManifest(mapRoles(asJSON)))
	require.JSONEq(t, `[{"rolearn": "arn:aws:iam::111122223333:role/admin", "groups": ["system:masters"]},
		{"rolearn": "arn:aws:iam::`+localaws.Account+`:role/managed", "username": "system:node:{{SessionName}}", "groups": ["system:bootstrappers", "system:nodes"]}]`,
		w.mapRolesText())
}

func TestAWSAuthWithoutMapRoles(t *testing.T) {
	w := newWorld(t)
	w.takeAWSAuth()
	w.mapLikeEKS(nodeMapping("managed"), mapping("theirs", "system:masters"))
	w.deploy(w.authManifest(`mapUsers: "[]"`))
	require.Equal(t, []string{"managed", "theirs"}, w.mappedRoles(), "a manifest that never set mapRoles leaves it alone")

	w.deploy(w.authManifest(mapRoles(mapping("admin", "system:masters"))))
	w.deploy(w.authManifest(`mapUsers: "[]"`))
	require.Equal(t, []string{"managed"}, w.mappedRoles())
	w.deploy(w.authManifest(`mapAccounts: "[]"`))
	require.Equal(t, []string{"managed"}, w.mappedRoles())
}

func TestAWSAuthKeepsARoleAddedDuringTheWrite(t *testing.T) {
	w := newWorld(t)
	w.takeAWSAuth()
	w.deploy(w.authManifest(mapRoles(mapping("first", "system:masters"))))
	w.before(http.MethodPatch, func() { w.mapLikeEKS(nodeMapping("late")) })
	w.deploy(w.authManifest(mapRoles(mapping("second", "system:masters"))))
	require.Equal(t, []string{"second", "late"}, w.mappedRoles())
}

func TestAWSAuthThatDoesNotParse(t *testing.T) {
	w := newWorld(t)
	w.takeAWSAuth()
	w.mapLikeEKS(nodeMapping("managed"))
	require.Regexp(t, `mapRoles is not a YAML or JSON list.*role/managed`, w.refuse(w.authManifest(mapRoles("rolearn: ["))))
	require.Equal(t, []string{"managed"}, w.mappedRoles())

	w.edit(authMap, `{data: {mapRoles: "broken: ["}}`)
	w.deploy(w.authManifest(mapRoles(nodeMapping("mended"))))
	require.Equal(t, []string{"mended"}, w.mappedRoles())
}

func TestAWSAuthElsewhereIsAnOrdinaryConfigMap(t *testing.T) {
	w := newWorld(t)
	here := func(data string) string { return strings.Replace(awsAuth(data), "kube-system", "$NS", 1) }
	w.create(here(mapRoles(nodeMapping("managed"))))
	w.deploy(with(w.manifest(here(mapRoles("[]"))), "Overwrite", true))
	require.Equal(t, "[]", w.field(here(""), "data", "mapRoles"))
}
