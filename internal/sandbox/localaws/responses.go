package localaws

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Response is a presigned URL for one event's answer.
type Response struct {
	URL    string
	server *Server
	bodies [][]byte
}

// NewResponse issues a response URL, with the escapes in its path that CloudFormation's have.
func (s *Server) NewResponse(stackID, logicalID, requestID string, signed time.Time) *Response {
	key := strings.ReplaceAll(url.QueryEscape(stackID+"|"+logicalID+"|"+requestID), "%2F", "/")
	uri := "/_responses/" + key + "?X-Amz-Date=" + signed.UTC().Format("20060102T150405Z") +
		"&X-Amz-Expires=7200&X-Amz-Signature=" + rand.Text()
	response := &Response{URL: s.URL + uri, server: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.responses[uri] = response
	return response
}

// Bodies returns all that has been PUT to the URL.
func (r *Response) Bodies() [][]byte {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	return slices.Clone(r.bodies)
}

func (s *Server) putResponse(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	response, ok := s.responses[r.RequestURI]
	switch {
	case !ok || r.Header.Get("Content-Type") != "":
		write(w, "s3", nil, badSignature)
	case err != nil || r.ContentLength < 0:
		write(w, "s3", nil, errorf(http.StatusLengthRequired, "MissingContentLength", "You must provide the Content-Length HTTP header."))
	default:
		response.bodies = append(response.bodies, body)
	}
}
