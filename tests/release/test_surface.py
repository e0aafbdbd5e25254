"""A program written against a release keeps working: every name, flag, route, field and setting is still there."""

import jsonschema
import pytest
import surface


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    return surface.observe(tmp_path_factory.mktemp("data"))


def test_nothing_that_was_released_is_gone(observed):
    today = {
        *surface.python_lines(),
        *surface.command_lines(),
        *surface.setting_lines(),
        *surface.http_lines(*observed),
    }
    assert [line for line in surface.PINNED.read_text().splitlines() if line not in today] == []


def test_replies_are_what_the_openapi_document_says(observed):
    document, replies, _ = observed
    for method, route, response in replies:
        listed = document["paths"][route][method.lower()]["responses"]
        described = listed.get(str(response.status_code)) or listed["4XX"]
        schema = described["content"]["application/json"]["schema"] | {"components": document["components"]}
        jsonschema.validate(response.json(), schema)
