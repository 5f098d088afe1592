"""Each adapter has every statistic and scaling, with the array function's arguments and words."""

import importlib
import inspect
import pickle
import re

import numpy as np
import pytest
from wrapped import ALL

import fastnorm

LACKS = {
    "dask": set(),
    "frames": {"keepdims", "overwrite_input"},
    "xarray": {"axis", "overwrite_input"},
}


@pytest.mark.parametrize("adapter", LACKS)
def test_names_arguments_and_docstrings(adapter):
    module = importlib.import_module(f"fastnorm.{adapter}")
    assert sorted(module.__all__) == sorted(ALL)
    for name in ALL:
        function = getattr(module, name)
        assert pickle.loads(pickle.dumps(function)) is function
        own = list(inspect.signature(function).parameters)
        original = inspect.signature(getattr(fastnorm, name)).parameters
        lacking = LACKS[adapter] | {"out", "return_stats"}
        assert [key for key in own if key != "dim"] == [k for k in original if k not in lacking]
        entries = re.findall(r"^([\w, ]+) : ", function.__doc__, re.MULTILINE)
        assert sorted(", ".join(entries).split(", ")) == sorted(own)
        assert "`out`" not in function.__doc__


def test_a_position_after_out_cannot_be_mistaken():
    import fastnorm.dask

    with pytest.raises(TypeError, match=r"fastnorm\.dask\.var\(\) too many positional"):
        fastnorm.dask.var(np.ones(3), 0, None, None, 1)
