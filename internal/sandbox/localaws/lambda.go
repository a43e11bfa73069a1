package localaws

import (
	"encoding/json"
	"io"
	"net/http"
)

const maxAsyncPayload = 1 << 20

// AddFunction lets Lambda's Invoke reach a function by its ARN, asynchronously only.
// enqueue must not block, or call the server.
func (s *Server) AddFunction(arn string, enqueue func(payload []byte)) {
	s.mux.HandleFunc("POST /2015-03-31/functions/"+arn+"/invocations", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		req, err := s.verifyHeader(r, body)
		if err == nil {
			err = req.checkInvoke(arn)
		}
		if err != nil {
			write(w, "lambda", nil, err)
			return
		}
		enqueue(body)
		w.WriteHeader(http.StatusAccepted)
	})
}

func (r request) checkInvoke(arn string) *Error {
	switch err := r.authorize("lambda:InvokeFunction", arn); {
	case err != nil:
		return err
	case r.Header.Get("X-Amz-Invocation-Type") != "Event":
		return errorf(http.StatusBadRequest, "InvalidParameterValueException", "The sandbox serves only the invocation type Event.")
	case len(r.body) > maxAsyncPayload:
		return errorf(http.StatusRequestEntityTooLarge, "RequestEntityTooLargeException", "Request must be smaller than %d bytes for the InvokeAsync operation", maxAsyncPayload)
	case !json.Valid(r.body):
		return errorf(http.StatusBadRequest, "InvalidRequestContentException", "Could not parse request body into json")
	}
	return nil
}
