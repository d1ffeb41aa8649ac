"""Cuts GitHub's OpenAPI description down to the operations that the stand-in serves.

npm pack @octokit/openapi@24.0.0 && tar xzf octokit-openapi-24.0.0.tgz
python tests/standin/openapi/cut.py package/generated/api.github.com.json
"""

import json
import sys
from pathlib import Path

OPERATIONS = {
    "actions/cancel-workflow-run",
    "actions/create-workflow-dispatch",
    "actions/download-artifact",
    "actions/get-workflow-run",
    "actions/list-workflow-run-artifacts",
    "actions/list-workflow-runs",
    "actions/list-workflow-runs-for-repo",
    "apps/create-from-manifest",
    "apps/create-installation-access-token",
    "apps/get-repo-installation",
    "apps/get-webhook-delivery",
    "apps/list-installations",
    "apps/list-repos-accessible-to-installation",
    "apps/get-authenticated",
    "apps/list-webhook-deliveries",
    "git/get-blob",
    "git/get-commit",
    "issues/add-labels",
    "issues/create",
    "issues/create-comment",
    "issues/get",
    "issues/list-comments",
    "issues/list-comments-for-repo",
    "issues/list-for-repo",
    "issues/remove-label",
    "issues/update",
    "issues/update-comment",
    "pulls/get",
    "reactions/create-for-issue-comment",
    "repos/compare-commits-with-basehead",
    "repos/get",
    "repos/get-collaborator-permission-level",
    "repos/get-content",
    "repos/list-commits",
}
PROSE = {"description", "summary", "title", "example", "examples", "externalDocs", "tags"}


def without_prose(node, keys_are_names=False):
    if isinstance(node, list):
        return [without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: without_prose(value, key == "properties" and not keys_are_names)
        for key, value in node.items()
        if keys_are_names or not (key in PROSE or key.startswith("x-"))
    }


def references(node):
    if isinstance(node, dict) and "$ref" in node:
        yield node["$ref"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from references(child)


def cut(description):
    paths, components = {}, {}
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            if operation.get("operationId") in OPERATIONS:
                paths.setdefault(path, {})[method] = without_prose(operation)
    wanted = list(references(paths))
    while wanted:
        section, name = wanted.pop().split("/")[2:4]
        if name not in components.setdefault(section, {}):
            components[section][name] = without_prose(description["components"][section][name])
            wanted += references(components[section][name])
    return {"openapi": description["openapi"], "info": description["info"], "paths": paths, "components": components}


if __name__ == "__main__":
    whole = json.loads(Path(sys.argv[1]).read_text())
    Path(__file__).with_name("github.json").write_text(json.dumps(cut(whole), sort_keys=True) + "\n")
