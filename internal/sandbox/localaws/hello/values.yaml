text: hello
