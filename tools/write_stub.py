"""Writes fastnorm/_core.pyi from the built module, so that editors see its docstrings.

`tools/develop.py --regenerate` runs it on a fresh build. A test checks that the file is current.
"""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

import fastnorm
from fastnorm import _core, _results

STUB = Path(__file__).resolve().parent.parent / "fastnorm/_core.pyi"
MARK = "# tools/write_stub.py writes all that follows.\n"

# A parameter's type by its name. One whose default is None may be None too.
TYPES = {
    name: annotation
    for annotation, names in {
        "ArrayLike": "x z v g dy residual gate weight bias mean std kernel where running_mean "
        "running_var mean_logits var_logits",
        "ArrayLike | None": "kernel_bias",
        "ArrayLike | Sequence[ArrayLike]": "images",
        "float": "eps momentum ddof running_ddof negative_slope alpha beta k p scale max_value",
        "int": "num_groups depth_radius block",
        "int | None": "n channel_axis",
        "int | tuple[int, int]": "size",
        "bool": "training return_stats gate_first",
        "Axis": "axis",
        "Clip": "clip",
        "Activation": "activation",
        "GateActivation": "gate_activation",
        "Layout": "layout result_layout",
        "DTypeLike": "dtype",
        "Array": "out",
        "Stats": "stats",
    }.items()
    for name in names.split()
}
# The exceptions to TYPES, by the start of a function's name.
OWN_TYPES = {
    "alexnet_lrn": {"bias": "float"},
    "add_": {"out": "tuple[Array | None, Array | None]"},
    "fold_batch_norm": {"channel_axis": "int"},
}
# A result's type by its name in a docstring. Y stands for an array of the data's type.
RESULTS = {
    "ndarray": "Y",
    "ndarray of int8": "NDArray[np.int8]",
    "ndarray of float32": "NDArray[np.float32]",
    "int": "int",
    "dict": "_Info",
}
# The named tuples of fastnorm._results by their fields, as a docstring lists them.
NAMED_TUPLES = {
    ", ".join(value._fields): f"_results.{name}"
    for name, value in vars(_results).items()
    if hasattr(value, "_fields")
}

Variant = tuple[dict[str, str], str]  # the parameters that differ, and the result


def documented_result(name: str) -> str:
    """The types in the Returns section of a function's docstring, without the optional stats."""
    docstring = inspect.getdoc(getattr(_core, name))
    section = docstring.partition("Returns\n-------\n")[2].partition("\n\n")[0]
    types = []
    for line in section.splitlines():
        names, _, kind = line.rpartition(" : ")
        if line.startswith(" ") or names == "stats":
            continue
        if kind == "named tuple":
            types.append(NAMED_TUPLES[names])
        else:
            types += [RESULTS[kind]] * len(names.split(","))
    return ", ".join(types) or "None"


def variants(name: str, parameters: list[str]) -> Iterator[Variant]:
    """A function's overloads: for an array that keeps its type, and for each `return_stats`."""
    result = documented_result(name)
    kinds: list[Variant] = [({}, result.replace("Y", "Array"))]
    plain = {"dtype": "None = None", "out": "None = None"}
    if name == "normalize_images":
        kinds.insert(0, (plain, "NDArray[np.float32]"))
    elif "Y" in result:
        data = "x" if "x" in parameters else parameters[0]
        same = {} if name.startswith("add_") else {"out": "NDArray[Float] | None = None"}
        same |= {"residual": "NDArray[Float]"} if name == "rms_norm_add" else {}
        kinds.insert(
            0, (plain | same | {data: "NDArray[Float]"}, result.replace("Y", "NDArray[Float]"))
        )

    def joined(parts: str) -> str:
        return f"tuple[{parts}]" if "," in parts else parts

    if "return_stats" not in parameters:
        yield from ((changes, joined(parts)) for changes, parts in kinds)
        return
    for changes, parts in kinds:
        yield changes | {"return_stats": "Literal[False] = False"}, joined(parts)
        yield changes | {"return_stats": "Literal[True]"}, joined(f"{parts}, Stats")
    yield {"return_stats": "bool"}, f"{joined(parts)} | tuple[{parts}, Stats]"


def declaration(name: str, changes: dict[str, str], result: str) -> str:
    own = next((types for start, types in OWN_TYPES.items() if name.startswith(start)), {})
    words = []
    for key, parameter in inspect.signature(getattr(_core, name)).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        annotation = (TYPES | own)[key]
        if parameter.default is None and annotation != "Activation":
            annotation += " | None"
        if parameter.default is not parameter.empty:
            annotation += f" = {parameter.default!r}".replace("'", '"')
        words.append(f"{key}: {changes.get(key, annotation)}")
    # A line breaks only between parameters.
    listed = ", ".join(word.replace(" ", "\0") for word in words)
    lines = textwrap.fill(
        listed, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"def {name}(\n{lines}\n) -> {result}:".replace("\0", " ").replace("(\n\n)", "()")


def public_part() -> str:
    lines = ["# fmt: off"]
    for name in sorted(fastnorm.__all__):
        function = getattr(fastnorm, name)
        if not callable(function) or function is not getattr(_core, name, None):
            continue
        found = list(variants(name, list(inspect.signature(function).parameters)))
        docstring = textwrap.indent(f'"""{inspect.getdoc(function)}\n"""', "    ")
        for i, variant in enumerate(found):
            lines += ["@overload"] * (len(found) > 1)
            lines.append(declaration(name, *variant) + (" ..." if i else f"\n{docstring}"))
    return "\n".join(lines) + "\n"


def stub() -> str:
    return STUB.read_text().partition(MARK)[0] + MARK + public_part()


if __name__ == "__main__":
    STUB.write_text(stub())
