# One set of flags for every build, since each new set compiles all dependencies again.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=lambda.norpc
export AWS_EC2_METADATA_DISABLED := true

GOLANGCI_LINT ?= golangci-lint
CFN_LINT ?= cfn-lint

.PHONY: help demo test bench lint build

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 10

demo: ## Create, update, roll back and delete a stack on a real API server
	@echo "Compiling (several minutes the first time)..."
	@go run ./internal/demo

# The tests build the functions themselves, which Go's test cache cannot see.
test: ## Run every test; the first run fetches or builds the control plane
	go test -count=1 -parallel=8 -timeout=60m ./...

bench: ## Time the functions on the sandbox
	go test -run='^$$' -bench=. -timeout=60m ./test

lint: ## Run go vet, golangci-lint and cfn-lint
	go vet ./...
	$(GOLANGCI_LINT) run
	$(CFN_LINT) template.yaml examples/*.yaml

build: ## Build the cfnkube tool as bin/cfnkube
	go build -o bin/cfnkube ./cmd/cfnkube

# sam build calls these by way of build/ARCHITECTURE/Makefile, which sets GOARCH.
bootstrap = GOOS=linux go build -ldflags='-s -w' -o "$(ARTIFACTS_DIR)/bootstrap" ./functions/$(1)

build-KubectlFunction:
	$(call bootstrap,kubectl)

build-PatchFunction:
	$(call bootstrap,patch)

build-AddonFunction:
	$(call bootstrap,addon)

.PHONY: dist
VERSION ?= $(shell git describe --tags --always --dirty)
TOOL_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUNCTION_ARCHITECTURES ?= arm64 x86_64

dist: ## Build the tool, the function zips and their templates into dist/
	go run ./internal/dist -version "$(VERSION)" -platforms "$(TOOL_PLATFORMS)" -architectures "$(FUNCTION_ARCHITECTURES)"
