/* Brent's method for the minimum of a function of one variable within bounds. It steps to the
 * vertex of a parabola while that converges, and otherwise by the golden section. */
#pragma once

#include "../../kernels/table.h"

typedef double cost_function(const void *context, double at);

typedef struct {
    double at, cost;
} trial;

/* The step from the best of three trials to the vertex of their parabola. */
static double parabolic_step(trial best, trial second, trial third) {
    const double r = (best.at - second.at) * (best.cost - third.cost);
    const double q = (best.at - third.at) * (best.cost - second.cost);
    return ((best.at - third.at) * q - (best.at - second.at) * r) / (2 * (r - q));
}

/* The cost is flat at its minimum, so only half the digits can be found: those of the result, or of
 * `unit` if that is larger. */
static double minimize(cost_function *cost, const void *context, fastnorm_interval bounds,
                       double start, double unit) {
    enum { MOST_STEPS = 200 };
    if (!(bounds.low < start && start < bounds.high)) start = bounds.low / 2 + bounds.high / 2;
    trial best = {start, cost(context, start)};
    trial second = best;
    trial third = best;
    double step = 0;
    double step_before = 0;
    for (int i = 0; i < MOST_STEPS; i++) {
        const double tolerance = 0x1p-24 * (fabs(best.at) + unit);
        const double below = bounds.low - best.at;
        const double above = bounds.high - best.at;
        if (-below <= 2 * tolerance && above <= 2 * tolerance) break;
        const double longer_side = above > -below ? above : below;
        const double vertex = parabolic_step(best, second, third);
        if (fabs(vertex) < fabs(step_before) / 2 && fabs(step_before) > tolerance &&
            vertex > below && vertex < above) {
            const bool is_near_bound =
                vertex - below < 2 * tolerance || above - vertex < 2 * tolerance;
            step_before = step;
            step = is_near_bound ? copysign(tolerance, longer_side) : vertex;
        } else {
            step_before = longer_side;
            step = 0.3819660112501051 * longer_side;
        }
        const double at = best.at + (fabs(step) < tolerance ? copysign(tolerance, step) : step);
        const trial next = {at, cost(context, at)};
        const bool is_best = next.cost <= best.cost;
        const trial loser = is_best ? best : next;
        if (is_best) best = next;
        *(loser.at < best.at ? &bounds.low : &bounds.high) = loser.at;
        if (is_best || loser.cost <= second.cost || second.at == best.at) {
            third = second;
            second = loser;
        } else if (loser.cost <= third.cost || third.at == best.at || third.at == second.at) {
            third = loser;
        }
    }
    return best.at;
}
