"""Stands in for Lambda's Python runtime: one event a line on stdin, one outcome a line on descriptor 3."""
import importlib
import json
import logging
import os
import sys
import types

code, awscli_layer = sys.argv[1:]
os.set_inheritable(3, False)
outcomes = os.fdopen(3, "w", buffering=1)
logging.basicConfig()


def load():
    sys.path[:0] = [code, awscli_layer]
    # Lambda's runtime brings boto3. The handler uses one method of it, which is botocore's and so is in the layer.
    boto3 = sys.modules["boto3"] = types.ModuleType("boto3")
    boto3.Session = importlib.import_module("awscli.botocore.session").Session
    # Bytecode in node_modules would change the hash of CDK's asset.
    sys.dont_write_bytecode = True
    return importlib.import_module("index").handler


handler = None
for line in sys.stdin:
    handler = handler or load()
    try:
        outcome = {"result": handler(json.loads(line), None)}
    except Exception as error:
        outcome = {"error": str(error) or type(error).__name__}
    print(json.dumps(outcome), file=outcomes)
