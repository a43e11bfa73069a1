package test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// synthesizedApps builds the npm package, and returns the folder that holds the apps of cdk/test/apps.ts.
var synthesizedApps = sync.OnceValues(func() (string, error) {
	cdk, err := installedCDK()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cdk.Package, "test", "cdk.out")
	for _, command := range [][]string{{"npm", "run", "build"}, {cdk.Node, "dist/test/apps.js", dir}} {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = cdk.Package
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
		}
	}
	return dir, nil
})

// cdkApp is a synthesized stack, in which the world's name stands for all that tests must not share.
type cdkApp struct {
	Resources map[string]struct {
		Type       string
		Properties map[string]any
		DependsOn  []string
	}
	w *world
}

// app reads a stack and uploads its chart, as cdk deploy would.
func (w *world) app(name string) cdkApp {
	needCDK(w.t)
	dir, err := synthesizedApps()
	require.NoError(w.t, err)
	read := func(file string, into any) {
		text, err := os.ReadFile(filepath.Join(dir, name, file))
		require.NoError(w.t, err)
		require.NoError(w.t, json.Unmarshal(bytes.ReplaceAll(text, []byte("own-name"), []byte(w.name)), into))
	}
	app := cdkApp{w: w}
	var assets struct {
		Files map[string]struct{ Source struct{ Path string } }
	}
	read("Shop.template.json", &app)
	read("Shop.assets.json", &assets)
	for hash, file := range assets.Files {
		if filepath.Base(file.Source.Path) == "chart" {
			var data bytes.Buffer
			archive := zip.NewWriter(&data)
			require.NoError(w.t, archive.AddFS(os.DirFS(file.Source.Path)))
			require.NoError(w.t, archive.Close())
			box.AWS.PutObject(localaws.Bucket, hash+".zip", data.Bytes())
		}
	}
	return app
}

const (
	kubernetesTypes = `^Custom::(AWSCDK-EKS-)?(Kubernetes|Helm)`
	eksTypes        = `^Custom::Eks`
)

// resources returns those whose type matches, each after what it depends on.
func (a cdkApp) resources(types string) (resources []cfn.Resource) {
	seen := map[string]bool{}
	var visit func(id string)
	visit = func(id string) {
		r := a.Resources[id]
		if seen[id] || !regexp.MustCompile(types).MatchString(r.Type) {
			return
		}
		seen[id] = true
		for _, dependency := range r.DependsOn {
			visit(dependency)
		}
		properties := cfn.Properties{}
		for name, value := range r.Properties {
			if name != "ServiceToken" {
				properties[name] = a.resolve(value)
			}
		}
		resources = append(resources, cfn.Resource{Name: id, Type: r.Type, Properties: properties})
	}
	for _, id := range slices.Sorted(maps.Keys(a.Resources)) {
		visit(id)
	}
	require.NotEmpty(a.w.t, resources)
	return resources
}

// grants returns what the app's policies allow the role whose logical id has this prefix.
func (a cdkApp) grants(role string) grants {
	found := grants{}
	for _, r := range a.Resources {
		if r.Type != "AWS::IAM::Policy" || !strings.HasPrefix(asStrings(a.resolve(r.Properties["Roles"]))[0], role) {
			continue
		}
		var policy struct {
			Statement []struct{ Action, Resource any }
		}
		text, err := json.Marshal(a.resolve(r.Properties["PolicyDocument"]))
		require.NoError(a.w.t, err)
		require.NoError(a.w.t, json.Unmarshal(text, &policy))
		for _, statement := range policy.Statement {
			for _, action := range asStrings(statement.Action) {
				for _, resource := range asStrings(statement.Resource) {
					// IAM's one-character wildcard, which CDK puts at the end of a secret's name.
					found[action] = append(found[action], strings.Replace(resource, "??????", "*", 1))
				}
			}
		}
	}
	return found
}

func (a cdkApp) resolve(value any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = a.resolve(item)
		}
		return list
	case map[string]any:
		fields := map[string]any{}
		for key, item := range value {
			if fields[key] = a.resolve(item); key == "Ref" || strings.HasPrefix(key, "Fn::") {
				return a.call(key, asList(fields[key]))
			}
		}
		return fields
	}
	return value
}

func (a cdkApp) call(function string, args []any) string {
	name := fmt.Sprint(args[0])
	pseudo := map[string]string{"AWS::Partition": "aws", "AWS::Region": localaws.Region, "AWS::AccountId": localaws.Account}
	switch {
	case function == "Fn::Join":
		return strings.Join(asStrings(args[1]), name)
	case pseudo[name] != "":
		return pseudo[name]
	case function == "Ref" && strings.HasSuffix(a.Resources[name].Type, "Cluster"):
		return a.w.name
	case strings.HasPrefix(name, "ClusterCreationRole"):
		return sandbox.KubectlRole
	}
	require.Contains(a.w.t, []string{"Ref", "Fn::GetAtt"}, function)
	return name
}
