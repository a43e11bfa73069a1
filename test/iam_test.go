package test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// iamCases has a row for each function in template.yaml.
var iamCases = map[string]struct {
	role string // its role's logical id
	// exercise makes every kind of AWS call that the function can, and returns the parameters that a user would set for it.
	exercise func(w *world) map[string]string
	// optional actions are not allowed without those parameters.
	optional []string
	// unseen actions are allowed although the sandbox sees no call for them.
	unseen []string
}{
	"kubectl": {role: "KubectlFunctionRole", optional: []string{"s3:GetObject", "secretsmanager:GetSecretValue", "ssm:GetParameter"}, exercise: func(w *world) map[string]string {
		w.serveHTTPS(w.chartRegistry(admitECR, "1.0.0"))
		role, secret := w.role(sandbox.Admins), w.readerSecret()
		parameter, _ := box.AWS.PutParameter(localaws.Parameter{Name: "/" + w.name, Value: "value"})
		w.deploy(with(w.valued(w.small(), "((ssm:/"+w.name+"))"), "RoleArn", role, "RepositorySecretArn", secret, "ResolveSecrets", true))
		w.deploy(w.chartFrom("oci://" + ecrHost + "/charts/small"))
		w.deploy(w.chartFrom("oci://public.ecr.aws/charts/small"))
		w.destroy()

		w.function = w.start(brief)
		w.Provider.Function = w.function
		w.afterHop(func() { w.endJob("SuccessCriteriaMet", "Complete", "CompletionsReached") })
		w.deploy(with(w.manifest(migration("v1")), "Wait", true, "Timeout", "2m"))
		return map[string]string{
			"KubectlRoleArns": role, "BucketNames": "first," + localaws.Bucket + ",last", "SecretArns": secret, "ParameterArns": parameter,
			"KubectlFunction.Arn": w.function.ARN(),
		}
	}},
	"patch": {role: "PatchFunctionRole", optional: []string{"secretsmanager:GetSecretValue", "ssm:GetParameter"}, exercise: func(w *world) map[string]string {
		role := w.role(sandbox.Admins)
		reference, secret := w.secret()
		parameter, _ := box.AWS.PutParameter(localaws.Parameter{Name: "/" + w.name, Value: "value"})
		w.create(configMap("a", "1"))
		w.deploy(with(w.patch("cm/a", "", fmt.Sprintf(`{data: {v: "%s ((ssm:/%s))"}}`, reference, w.name), ""), "RoleArn", role, "ResolveSecrets", true))
		return map[string]string{"KubectlRoleArns": role, "SecretArns": secret, "ParameterArns": parameter}
	}},
	"addon": {role: "AddonFunctionRole", unseen: []string{"iam:GetRole", "eks:UpdatePodIdentityAssociation"}, exercise: func(w *world) map[string]string { // EKS makes those for the caller
		w.function = w.start(setup{function: "addon", timeout: brief.timeout})
		w.Provider.Function = w.function
		r := w.addon("vpc-cni", "PodIdentityAssociations", podIdentities("a", roleOne), "Tags", map[string]any{"a": "1"})
		w.whenAddon("CreateAddon", localaws.Outcome{Fails: true, Issues: fieldConflict})
		w.refuse(r)
		w.whenAddon("CreateAddon", localaws.Outcome{Until: w.untilCalls(selfInvoke, 1)})
		w.deploy(r)
		w.deploy(with(r, "PodIdentityAssociations", podIdentities("a", roleTwo), "Tags", nil, "ConfigurationValues", "env: {WARM_IP_TARGET: '5'}", "AddonVersion", "latest"))
		cluster := "arn:aws:eks:" + localaws.Region + ":" + localaws.Account + ":cluster/"
		return map[string]string{
			"AddonRoleArns": roleOne + "," + roleTwo, "ClusterArns": cluster + "first," + cluster + w.name + "," + cluster + "last",
			"AddonFunction.Arn": w.function.ARN(),
		}
	}},
}

// Not parallel, nor are its rows: all functions have one role in the sandbox, so only time tells their calls apart.
func TestIAM(t *testing.T) {
	for function, c := range iamCases {
		t.Run(function, func(t *testing.T) {
			t.Run("calls", func(t *testing.T) {
				w := newWorld(t, setup{function: function})
				before := len(box.AWS.Calls())
				granted, byDefault := grantsOf(t, c.role, c.exercise(w)), grantsOf(t, c.role, nil)
				needed := append([]string{"logs:CreateLogStream", "logs:PutLogEvents"}, c.unseen...) // Lambda makes these
				for _, call := range box.AWS.Calls()[before:] {
					needed = append(needed, call.Action)
					require.True(t, granted.allow(call), "template.yaml does not allow %v", call)
				}
				for action := range granted {
					require.Contains(t, needed, action, "template.yaml grants more than the function uses")
				}
				for _, action := range c.optional {
					require.Contains(t, granted, action)
					require.NotContains(t, byDefault, action)
				}
				require.False(t, granted.allow(localaws.Call{Action: "s3:GetObject", Resource: "arn:aws:s3:::" + localaws.Bucket + "-other/chart.zip"}))
				require.False(t, granted.allow(localaws.Call{Action: "eks:DeleteAddon", Resource: "arn:aws:eks:" + localaws.Region + ":" + localaws.Account + ":addon/other/coredns/1"}))
			})
		})
	}
}

// grants holds the resource patterns for each action. An action with a wildcard matches no call.
type grants map[string][]string

func (g grants) allow(call localaws.Call) bool {
	return slices.ContainsFunc(g[call.Action], func(pattern string) bool {
		return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(call.Resource)
	})
}

// samTemplate evaluates as much of template.yaml as its policies use.
type samTemplate struct {
	Parameters map[string]struct {
		Type    string `yaml:"Type"`
		Default string `yaml:"Default"`
	} `yaml:"Parameters"`
	Conditions map[string]yaml.Node `yaml:"Conditions"`
	Resources  map[string]struct {
		Type       string    `yaml:"Type"`
		Properties yaml.Node `yaml:"Properties"`
	} `yaml:"Resources"`

	t     *testing.T
	given map[string]string
}

func grantsOf(t *testing.T, role string, parameters map[string]string) grants {
	text, err := os.ReadFile("../template.yaml")
	require.NoError(t, err)
	tpl := samTemplate{t: t, given: map[string]string{"AWS::Partition": "aws", "AWS::AccountId": localaws.Account, "AWS::Region": localaws.Region}}
	maps.Copy(tpl.given, parameters)
	require.NoError(t, yaml.Unmarshal(text, &tpl))
	propertiesOf := func(name any) any {
		resource, ok := tpl.Resources[fmt.Sprint(name)]
		require.True(t, ok, "%s is not in template.yaml", name)
		return tpl.eval(&resource.Properties)
	}
	member := func(node any, key string) any { fields, _ := node.(map[string]any); return fields[key] }

	policies := asList(member(propertiesOf(role), "Policies"))
	for _, managed := range asList(member(propertiesOf(role), "ManagedPolicyArns")) {
		policies = append(policies, propertiesOf(managed))
	}
	for name, resource := range tpl.Resources {
		if resource.Type == "AWS::IAM::RolePolicy" && member(propertiesOf(name), "RoleName") == role {
			policies = append(policies, propertiesOf(name))
		}
	}
	found := grants{}
	for _, policy := range policies {
		for _, statement := range asList(member(member(policy, "PolicyDocument"), "Statement")) {
			require.Equal(t, "Allow", member(statement, "Effect"))
			for _, action := range asStrings(member(statement, "Action")) {
				found[action] = append(found[action], asStrings(member(statement, "Resource"))...)
			}
		}
	}
	return found
}

func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

func asStrings(value any) (texts []string) {
	for _, item := range asList(value) {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

func splitList(text, separator string) (list []any) {
	for item := range strings.SplitSeq(text, separator) {
		list = append(list, item)
	}
	return list
}

// ref gives a resource's logical id, and nil for AWS::NoValue.
func (tpl samTemplate) ref(name string) any {
	parameter, declared := tpl.Parameters[name]
	value, given := tpl.given[name]
	switch {
	case name == "AWS::NoValue":
		return nil
	case !declared && !given:
		return name
	case !given:
		value = parameter.Default
	}
	if parameter.Type == "CommaDelimitedList" {
		return splitList(value, ",")
	}
	return value
}

var substitution = regexp.MustCompile(`\$\{[^}]+\}`)

func (tpl samTemplate) eval(node *yaml.Node) any {
	var value any = node.Value
	var args []any
	for _, child := range node.Content {
		args = append(args, tpl.eval(child))
	}
	switch node.Kind {
	case yaml.SequenceNode:
		value = slices.DeleteFunc(slices.Clone(args), func(item any) bool { return item == nil })
	case yaml.MappingNode:
		fields := map[string]any{}
		for i := 0; i < len(args); i += 2 {
			fields[fmt.Sprint(args[i])] = args[i+1]
		}
		value = fields
	}
	switch node.Tag {
	case "!Ref", "!GetAtt":
		return tpl.ref(node.Value)
	case "!Condition":
		condition := tpl.Conditions[node.Value]
		return tpl.eval(&condition)
	case "!If":
		if condition := tpl.Conditions[fmt.Sprint(args[0])]; tpl.eval(&condition) == true {
			return args[1]
		}
		return args[2]
	case "!Not":
		return args[0] == false
	case "!And":
		return !slices.Contains(args, any(false))
	case "!Or":
		return slices.Contains(args, any(true))
	case "!Equals":
		return args[0] == args[1]
	case "!Join":
		return strings.Join(asStrings(args[1]), fmt.Sprint(args[0]))
	case "!Split":
		return splitList(fmt.Sprint(args[1]), fmt.Sprint(args[0]))
	case "!Sub":
		parts := append(asList(value), nil)
		local, _ := parts[1].(map[string]any)
		return substitution.ReplaceAllStringFunc(fmt.Sprint(parts[0]), func(match string) string {
			if own, ok := local[match[2:len(match)-1]]; ok {
				return fmt.Sprint(own)
			}
			return fmt.Sprint(tpl.ref(match[2 : len(match)-1]))
		})
	}
	require.True(tpl.t, strings.HasPrefix(node.Tag, "!!"), "this test does not know %s", node.Tag)
	return value
}
