"""Each public class documents its parameters, and has an example that runs."""

import doctest
import inspect
import re

import pytest

from liveforest import clients, forest, vision

CLASSES = [getattr(module, name) for module in (clients, forest, vision) for name in module.__all__]


@pytest.mark.parametrize("cls", CLASSES)
def test_every_parameter_is_described(cls):
    assert [
        name
        for name in inspect.signature(cls).parameters
        if not re.search(rf"(?m)^ *{name}( :|$)|`{name}`", cls.__doc__)
    ] == []


@pytest.mark.parametrize("cls", CLASSES)
def test_the_example_runs(cls, request, monkeypatch, tmp_path):
    if cls.__name__ in clients.__all__:
        monkeypatch.setenv("LIVEFOREST_URL", request.getfixturevalue("url"))
        monkeypatch.setenv("LIVEFOREST_REDIS", request.getfixturevalue("redis_url"))
    monkeypatch.chdir(tmp_path)
    names = vars(inspect.getmodule(cls)) | {each.__name__: each for each in CLASSES}
    example = doctest.DocTestParser().get_doctest(cls.__doc__, names, cls.__name__, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed
