# sam build runs this for the x86_64 architecture, from the root of the checkout.
export GOARCH := amd64
include Makefile
