package test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// secret stores the planted value under the key "password", and returns a reference to it and its ARN.
func (w *world) secret() (reference, arn string) {
	arn, _ = box.AWS.PutSecret(localaws.Region, w.name, `{"password": "`+planted+`"}`)
	return "((secretsmanager:" + w.name + ":SecretString:password))", arn
}

func TestResolveSecrets(t *testing.T) {
	w := newWorld(t)
	const awkward = "a\"b\n---\nkind: Other ((ssm:/nested)) $1"
	_, first := box.AWS.PutSecret("eu-west-1", w.name, `{"port": 5432, "text": "first"}`)
	arn, _ := box.AWS.PutSecret("eu-west-1", w.name, awkward)
	parameter, _ := box.AWS.PutParameter(localaws.Parameter{Name: "/" + w.name, Value: "007"})
	box.AWS.PutParameter(localaws.Parameter{Name: "/" + w.name, Value: "true"})
	reference, _ := w.secret()
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

	text := fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {bare: %q, encoded: %q}, stringData: {
		url: "db://app:%[1]s@host", whole: "((secretsmanager:%[3]s))", stage: "((secretsmanager:%[3]s:SecretString:text:AWSPREVIOUS))",
		version: "((secretsmanager:%[3]s::port::%[4]s))", latest: "((ssm:/$NS))", pinned: "((ssm:%[5]s:1))",
		cfn: "{{resolve:secretsmanager:$NS:SecretString:password}}"}}`, reference, encode(reference), arn, first, parameter)
	w.deploy(with(w.native(text), "ResolveSecrets", true))
	for key, want := range map[string]string{
		"bare": planted, "encoded": planted, "url": "db://app:" + planted + "@host", "whole": awkward, "stage": "first",
		"version": "5432", "latest": "true", "pinned": "007", "cfn": planted,
	} {
		require.Equal(t, encode(want), w.field(text, "data", key), key)
	}
	require.NotContains(t, w.json(text, "metadata"), planted)

	box.AWS.RemoveSecret(arn)
	w.destroy()
	require.Nil(t, w.get(text))
	w.requireDiscreet()
}

func TestReferenceNeverBecomesThePassword(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("target", "1"))
	reference, _ := w.secret()
	const dynamic = "{{resolve:secretsmanager:db:SecretString:password}}"
	requests := w.requests()
	for _, text := range []string{reference, dynamic} {
		require.Contains(t, w.refuse(w.manifest(configMap("a", text))), "set ResolveSecrets")
		require.Contains(t, w.refuse(w.patch("cm/target", "", fmt.Sprintf(`{data: {v: %q}}`, text), "")), "set ResolveSecrets")
		require.Contains(t, w.refuse(w.manifest(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: `+base64.StdEncoding.EncodeToString([]byte(text))+`}}`)), "set ResolveSecrets")
	}
	for text, want := range map[string]string{
		dynamic: "ResourceNotFoundException",
		"((secretsmanager:" + w.name + ":SecretString:pasword))": `has no key "pasword"`,
		"((secretsmanager:" + w.name + ":password))":             "the form is",
		"((ssm:/absent))": "ParameterNotFound",
	} {
		require.Contains(t, w.refuse(with(w.manifest(configMap("a", text)), "ResolveSecrets", true)), want)
	}
	require.Contains(t, w.refuse(with(w.manifest(configMap(`"((ssm:name))"`, "1")), "ResolveSecrets", true)), "in its name")
	require.Empty(t, writesAmong(requests()))

	w.deploy(w.cdkManifest(configMap("a", dynamic)))
	require.Equal(t, dynamic, w.value("a"), "CDK's type keeps its default")
}

func TestResolvedValueIsHiddenWhereTheServerEchoesIt(t *testing.T) {
	w := newWorld(t)
	reference, _ := w.secret()
	w.create(configMap("target", "1"))
	policy := echoingPolicy("Invalid")
	w.enforce(strings.Replace(policy[0], "object.data.v", "object.data.v.trim()", 1), policy[1])
	require.Contains(t, w.refuse(with(w.manifest(configMap("a", " "+reference+" ")), "ResolveSecrets", true)), "we do not allow [hidden]")
	require.Contains(t, w.refuse(with(w.patch("cm/target", "", fmt.Sprintf(`{data: {v: %q}}`, reference), ""), "ResolveSecrets", true)), "we do not allow [hidden]")
	w.requireDiscreet()
}

func TestPatchWithASecret(t *testing.T) {
	w := newWorld(t, small)
	reference, arn := w.secret()
	w.create(configMap("a", "before"))
	apply := fmt.Sprintf(`{data: {v: %q}}`, reference)
	require.Contains(t, w.refuse(with(w.patch("cm/a", "", apply, apply), "ResolveSecrets", true)), "RestorePatchJson cannot refer to a secret")
	w.deploy(with(w.patch("cm/a", "", apply, ""), "ResolveSecrets", true))
	require.Equal(t, planted, w.value("a"))
	require.NotContains(t, w.json(configMap("a", ""), "metadata"), planted)
	box.AWS.RemoveSecret(arn)
	w.destroy()
	require.Equal(t, "before", w.value("a"))
	w.requireDiscreet()
}
