"""Reads a JSON list of HumanEval tests on stdin, and prints it with every third assertion of each test removed.

Only top-level assertions of `check` that use `candidate` count. A test with fewer than three keeps them all.
"""

import ast
import json
import sys


def hold_out_assertions(test_source):
    module = ast.parse(test_source)
    check = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "check")
    assertions = [node for node in check.body if isinstance(node, ast.Assert) and "candidate" in ast.unparse(node)]
    check.body = [node for node in check.body if node not in assertions[2::3]]
    return ast.unparse(module)


json.dump([hold_out_assertions(test_source) for test_source in json.load(sys.stdin)], sys.stdout)
