package test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

const (
	oidcIssuer = "oidc.eks.ap-southeast-2.amazonaws.com/id/0123456789ABCDEF0123456789ABCDEF"
	secretsKey = "arn:aws:kms:ap-southeast-2:012345678912:key/1234abcd-12ab-34cd-56ef-1234567890ab"

	clusterDetails = `{"createdAt": 1700000000.5, "roleArn": "` + roleOne + `", "deletionProtection": true, "tags": {"a.b/c": "d"},
	"identity": {"oidc": {"issuer": "https://` + oidcIssuer + `"}},
	"encryptionConfig": [{"resources": ["secrets"], "provider": {"keyArn": "` + secretsKey + `"}}],
	"resourcesVpcConfig": {"subnetIds": ["subnet-1", "subnet-2"], "clusterSecurityGroupId": "sg-0123456789abcdef0", "endpointPublicAccess": true},
	"kubernetesNetworkConfig": {"serviceIpv6Cidr": "fd12:3456:789a::/108", "elasticLoadBalancing": {"enabled": false}},
	"logging": {"clusterLogging": [{"types": ["api", "audit"], "enabled": true}, {"types": ["scheduler"], "enabled": false}]},
	"accessConfig": {"authenticationMode": "API"}, "computeConfig": {"nodePools": ["system"]}, "storageConfig": {"blockStorage": {"enabled": true}},
	"remoteNetworkConfig": {"remoteNodeNetworks": [{"cidrs": ["10.1.0.0/16"]}, {"cidrs": ["10.2.0.0/16"]}]},
	"controlPlaneScalingConfig": {"tier": "tier-xl"}, "upgradePolicy": {"supportType": "STANDARD"}, "zonalShiftConfig": {"enabled": true}}`

	// pemSize is the length of a PEM certificate with a 2048-bit key, as a cluster's CA has.
	pemSize = 1107
)

func (w *world) clusterInfo(pairs ...any) cfn.Resource {
	return with(cfn.Resource{Name: "App", Type: "Custom::EksClusterInfo", Properties: cfn.Properties{"ClusterName": w.name}}, pairs...)
}

// detailedCluster has everything set, and the given number of CAs.
func (w *world) detailedCluster(name string, authorities int) localaws.Cluster {
	c := localaws.Cluster{
		Name: name, CA: bytes.Repeat([]byte("C"), authorities*pemSize),
		Endpoint: "https://0123456789ABCDEF0123456789ABCDEF.gr7.ap-southeast-2.eks.amazonaws.com",
	}
	require.NoError(w.t, json.Unmarshal([]byte(clusterDetails), &c.Details))
	box.AWS.PutCluster(c)
	return c
}

func TestClusterInfoAttributes(t *testing.T) {
	w := addonWorld(t)
	c := w.detailedCluster(w.name, 1)
	w.deploy(w.clusterInfo())
	defaults := map[string]string{
		"Arn": c.ARN(), "Id": "", "Endpoint": c.Endpoint, "CertificateAuthorityData": base64.StdEncoding.EncodeToString(c.CA),
		"ClusterSecurityGroupId": "sg-0123456789abcdef0", "EncryptionConfigKeyArn": secretsKey, "Version": "1.34",
		"OpenIdConnectIssuerUrl": "https://" + oidcIssuer, "OpenIdConnectIssuer": oidcIssuer, "KubernetesNetworkConfig.ServiceIpv6Cidr": "fd12:3456:789a::/108",
	}
	require.Equal(t, defaults, w.Answer("App").Data)

	others := map[string]string{
		"AccessConfig.AuthenticationMode": "API", "ResourcesVpcConfig.SubnetIds": "subnet-1,subnet-2", "ResourcesVpcConfig.SubnetIds.1": "subnet-2",
		"ResourcesVpcConfig.EndpointPrivateAccess": "false", "KubernetesNetworkConfig.ElasticLoadBalancing.Enabled": "false",
		"Logging.EnabledTypes": "api,audit", "Logging.ClusterLogging.1.Types": "scheduler", "ComputeConfig.NodePools": "system",
		"StorageConfig.BlockStorage.Enabled": "true", "EncryptionConfig.Resources": "secrets", "OutpostConfig.ControlPlanePlacement.GroupName": "",
		"RemoteNetworkConfig.RemoteNodeNetworks.Cidrs": "10.1.0.0/16,10.2.0.0/16", "ControlPlaneScalingConfig.Tier": "tier-xl",
		"UpgradePolicy.SupportType": "STANDARD", "ZonalShiftConfig.Enabled": "true", "DeletionProtection": "true", "RoleArn": roleOne,
		"Tags": `{"a.b/c":"d"}`, "Tags.a.b/c": "d", "Tags.unset": "", "CreatedAt": "2023-11-14T22:13:20Z",
	}
	var names []any
	for name := range others {
		names = append(names, name)
	}
	w.deploy(w.clusterInfo("Attributes", names, "DefaultAttributes", false))
	require.Equal(t, others, w.Answer("App").Data)
	w.deploy(w.clusterInfo("Attributes", "Status, Name"))
	defaults["Status"], defaults["Name"] = "ACTIVE", w.name
	require.Equal(t, defaults, w.Answer("App").Data)

	calls := len(w.ownCalls("eks:"))
	w.destroy()
	require.Len(t, w.ownCalls("eks:"), calls)
}

func TestClusterInfoOfABareCluster(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.clusterInfo())
	far := w.name + "-far"
	box.AWS.PutCluster(localaws.Cluster{Name: far, Region: "eu-west-1", OutpostID: "local-1"})
	require.Contains(t, w.refuse(w.clusterInfo("ClusterName", far)), "check ClusterName and Region")
	require.Equal(t, w.name, w.Answer("App").PhysicalResourceID)
	w.deploy(w.clusterInfo("ClusterName", far, "Region", "eu-west-1"))
	answer := w.Answer("App")
	require.Equal(t, far+":eu-west-1", answer.PhysicalResourceID)
	require.Len(t, answer.Data, 10)
	require.Equal(t, []string{"local-1", ""}, []string{answer.Data["Id"], answer.Data["OpenIdConnectIssuer"]})
}

func TestClusterInfoFitsTheResponse(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		longest := (w.name + strings.Repeat("x", 100))[:100]
		w.detailedCluster(longest, 1)
		w.Stack = cfn.NewStack(strings.Repeat("s", 128), w.Provider)
		w.deploy(named(strings.Repeat("L", 255), w.clusterInfo("ClusterName", longest)))

		w.Stack = cfn.NewStack(strings.Repeat("s", 30), w.Provider)
		rotating := named(strings.Repeat("L", 30), w.clusterInfo("ClusterName", longest[:30]))
		w.detailedCluster(longest[:30], 2)
		w.deploy(rotating)
		reason := w.refuse(with(rotating, "Attributes", []any{"CertificateAuthority.Data"}))
		require.Contains(t, reason, "4096-byte limit")
		require.Contains(t, reason, "DefaultAttributes")
	})
}

func TestClusterInfoMistakes(t *testing.T) {
	w := addonWorld(t)
	reason := w.refuse(w.clusterInfo("Attributes", []any{"resourcesVpcConfig.vpcId", "UpgradePolicy", "Version.Major", "ConnectorConfig.ActivationCode"}, "Regoin", "x"))
	for _, want := range []string{"the nearest is ResourcesVpcConfig.VpcId", `"UpgradePolicy"`, `"Version.Major"`, `"ConnectorConfig.ActivationCode"`, "the nearest is Region"} {
		require.Contains(t, reason, want)
	}
	require.Contains(t, w.refuse(w.clusterInfo("Attributes", map[string]any{"a": "b"})), "must be a list")
	require.Empty(t, w.ownCalls("eks:"))
}

func TestClusterInfoWaitsForTheCluster(t *testing.T) {
	w := addonWorld(t, brief)
	c := w.detailedCluster(w.name, 1)
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Status = "CREATING" })
	require.Contains(t, w.refuse(w.clusterInfo("ServiceTimeout", 2)), "still CREATING")
	passedOn := w.untilCalls(selfInvoke, 1)
	go func() {
		<-passedOn
		box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Status = "ACTIVE" })
	}()
	w.deploy(w.clusterInfo())
	require.Equal(t, c.Endpoint, w.Answer("App").Data["Endpoint"])
}
