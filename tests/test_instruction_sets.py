import pytest
from processes import TESTS, run_python, run_script

import fastnorm

OTHERS = [isa for isa in fastnorm.info()["isas"] if isa != fastnorm.info()["isa"]]


@pytest.mark.parametrize("isa", OTHERS)
def test_kernels_on_another_instruction_set(isa):
    assert run_script("print(fastnorm.info()['isa'])", FASTNORM_ISA=isa) == isa
    modules = [
        path for path in TESTS.glob("test_*.py") if "pytest.mark." + "kernels" in path.read_text()
    ]
    run_python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *modules, FASTNORM_ISA=isa)


def test_the_best_is_the_default():
    assert (
        run_script("print(fastnorm.info()['isa'])", FASTNORM_ISA="") == fastnorm.info()["isas"][-1]
    )


def test_an_unknown_one_is_refused():
    done = run_python("-c", "import fastnorm", check=False, FASTNORM_ISA="mmx")
    assert f"FASTNORM_ISA must be one of {', '.join(fastnorm.info()['isas'])}" in done.stderr
