"""Print the coefficients in fastnorm/csrc/kernels/polynomials.h. Needs mpmath.

Each polynomial is the Chebyshev interpolant with the fewest terms that meets its tolerance.
"""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60
Curve = Callable[[mp.mpf], mp.mpf]


def normal_tail(u: mp.mpf) -> mp.mpf:
    t = u + mp.mpf(1) / 2
    z = 4 / t - 4
    return mp.erfc(z / mp.sqrt(2)) / 2 * mp.exp(z * z / 2) / t


def over_root(f: Curve) -> Curve:
    return lambda z: f(mp.sqrt(z)) / mp.sqrt(z)


# name: (function, interval, tolerance in units of the type's epsilon)
FITS: dict[str, tuple[Curve, tuple[float, float], float]] = {
    "EXP": (lambda r: (mp.expm1(r) - r) / r**2, (-0.3467, 0.3468), 1.0),
    "ATANH": (lambda z: (over_root(mp.atanh)(z) - 1) / z, (1e-20, 0.0295), 4.0),
    "ARCTAN": (over_root(lambda a: mp.atan(a) * 2 / mp.pi), (1e-20, 0.1716), 0.15),
    "TAN": (over_root(lambda y: mp.tan(y * mp.pi / 2)), (1e-20, 0.25), 0.3),
    "NORMAL_TAIL": (normal_tail, (-0.41, 0.5), 0.15),
}


def correction(quarters: int) -> Curve:
    return lambda e: ((1 - e) ** (mp.mpf(-quarters) / 4) - 1) / e


def print_corrections() -> None:
    """These have one length, so that one loop takes any of them."""
    fits = [mp.chebyfit(correction(quarters), (-0.142, 0.113), 6) for quarters in (2, 3, 4)]
    rows = ", ".join("{" + ", ".join(mp.nstr(c, 9) for c in fit) + "}" for fit in fits)
    print(f"static const float CORRECTION_TERMS[][6] = {{{rows}}};")


def main() -> None:
    for guard, digits, shown in (("#if REAL_BITS == 32", 23, 9), ("#else", 52, 17)):
        print(guard)
        for name, (function, interval, tolerance) in FITS.items():
            for terms in range(2, 40):
                coefficients, error = mp.chebyfit(function, interval, terms, error=True)
                if error < tolerance * 2.0**-digits:
                    break
            listed = ", ".join(mp.nstr(c, shown) for c in coefficients)
            print(f"static const real {name}_TERMS[] = {{{listed}}};")
    print("#endif")
    print_corrections()


if __name__ == "__main__":
    main()
