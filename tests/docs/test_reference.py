"""docs/functions.md names every public function, with the signature that it has."""

import doctest
import inspect
import re
from typing import Any

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support.process import ROOT
from tfops._core.framework import DEFINITIONS

PAGE = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")
DOCUMENTED = dict(re.findall(r"(?m)^(?:\| )?`(tfops\.[\w.]+)\((.*?)\)`", PAGE))


def test_every_public_function_is_documented():
    public = {
        f"{module.__name__}.{name}"
        for module in [tfops, tfops.backward]
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    assert public == DOCUMENTED.keys()


def described(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in parameters if p.name != "data_format"]


def test_the_signatures_are_the_real_ones():
    for name, parameters in DOCUMENTED.items():
        documented = described(eval(f"lambda {parameters.removesuffix(', ...')}: None"))
        real = described(eval(name, {"tfops": tfops}))
        assert documented == (real[: len(documented)] if "..." in parameters else real), name


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if name != "tfops.portable"])
def test_the_example_in_the_docstring_is_right(name):
    names = {"np": np, "tf": tf, "tfops": tfops}
    text = inspect.getdoc(eval(name, names))
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", DEFINITIONS)
def test_an_editor_sees_the_types(name):
    signature = inspect.signature(getattr(tfops, name))
    types = [signature.return_annotation, *(p.annotation for p in signature.parameters.values())]
    assert Any not in types
    assert f"import {name} as {name}" in (ROOT / "keras_layers" / "ops.py").read_text("utf-8")
