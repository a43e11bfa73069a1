# sam build runs this for the arm64 architecture, from the root of the checkout.
export GOARCH := arm64
include Makefile
