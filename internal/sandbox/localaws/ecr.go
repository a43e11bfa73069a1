package localaws

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"time"
)

// PublicRegistry stands for ECR Public where a region is asked for.
const PublicRegistry = "public"

// RegistryAccepts reports whether ECR in a region has issued this login. A token is good in its own region only.
func (s *Server) RegistryAccepts(region, username, password string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return username == "AWS" && s.registryLogins[password] == region
}

func (s *Server) issueRegistryLogin(region string) map[string]any {
	password := rand.Text()
	s.registryLogins[password] = region
	return map[string]any{
		"authorizationToken": base64.StdEncoding.EncodeToString([]byte("AWS:" + password)),
		"expiresAt":          time.Now().Add(12 * time.Hour).Unix(),
	}
}

func (s *Server) getRegistryToken(r request) (any, *Error) {
	if err := r.authorize("ecr:GetAuthorizationToken", "*"); err != nil {
		return nil, err
	}
	data := s.issueRegistryLogin(r.region)
	data["proxyEndpoint"] = "https://" + Account + ".dkr.ecr." + r.region + ".amazonaws.com"
	return map[string]any{"authorizationData": []any{data}}, nil
}

func (s *Server) getPublicRegistryToken(r request) (any, *Error) {
	if r.region != "us-east-1" {
		return nil, errorf(http.StatusBadRequest, "UnsupportedCommandException", "GetAuthorizationToken command is only supported in us-east-1.")
	}
	for _, action := range []string{"ecr-public:GetAuthorizationToken", "sts:GetServiceBearerToken"} {
		if err := r.authorize(action, "*"); err != nil {
			return nil, err
		}
	}
	return map[string]any{"authorizationData": s.issueRegistryLogin(PublicRegistry)}, nil
}
