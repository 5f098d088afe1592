"""The choice of an instruction set, and the kernel tests on each set that is not the default."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import TESTS, run_python, run_script

import fastnorm

OTHERS = [isa for isa in fastnorm.info()["isas"] if isa != fastnorm.info()["isa"]]


def run_kernel_tests(isa):
    assert run_script("print(fastnorm.info()['isa'])", FASTNORM_ISA=isa) == isa
    marked = [
        path
        for path in TESTS.rglob("test_*.py")
        if "pytestmark = " in path.read_text() and path != Path(__file__).resolve()
    ]
    assert marked
    options = "-qx", "-m", "kernels", "-p", "no:cacheprovider"
    # Passive, since these processes share the cores.
    run_python("-m", "pytest", *options, *marked, FASTNORM_ISA=isa, OMP_WAIT_POLICY="passive")


@pytest.mark.skipif(not OTHERS, reason="this processor has one instruction set")
def test_kernels_on_the_other_instruction_sets():
    with ThreadPoolExecutor() as pool:
        list(pool.map(run_kernel_tests, OTHERS))


@pytest.mark.skipif("avx512" not in fastnorm.info()["isas"], reason="needs two sets with FMA")
def test_the_same_bits_with_fma():
    avx2, avx512 = (run_python("digests.py", FASTNORM_ISA=isa).stdout for isa in ("avx2", "avx512"))
    assert avx2.splitlines() == avx512.splitlines() != []


def test_the_best_is_the_default():
    assert (
        run_script("print(fastnorm.info()['isa'])", FASTNORM_ISA="") == fastnorm.info()["isas"][-1]
    )


def test_an_unknown_one_is_refused():
    done = run_python("-c", "import fastnorm", check=False, FASTNORM_ISA="mmx")
    assert f"FASTNORM_ISA must be one of {', '.join(fastnorm.info()['isas'])}" in done.stderr
