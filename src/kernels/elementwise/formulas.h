/* Formulas that are too long for a row of functions.def.
 *
 * Each is compiled for single numbers (scalar.h, on the CPU and in CUDA) and for the CPU's vectors
 * (vector.h), so it may not branch on a shg_number. Both of those define this vocabulary:
 *
 *     shg_number, shg_pair      a real and a complex number, or a vector of them; C's operators
 *     shg_parameter             a real number that is the same in all lanes, so it may be branched
 * on shg_condition             what a comparison gives; join two with & or | shg_choose(c, p, q) p
 * where c holds, else q SHG_NUM(constant)         a shg_number; whole constants in arithmetic do
 * not need it as in libm                fabs copysign floor fmod sqrt hypot pow exp expm1 log log1p
 * sin cos atan2 tanh erf shg_gelu_value, shg_gelu_derivative */
#ifndef SHG_KERNELS_ELEMENTWISE_FORMULAS_H
#define SHG_KERNELS_ELEMENTWISE_FORMULAS_H

SHG_FORMULA shg_condition shg_is_nan(shg_number x) {
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* In both, NaN wins. */
SHG_FORMULA shg_number shg_larger(shg_number x, shg_number y) {
    return shg_choose((x > y) | shg_is_nan(x), x, y);
}

SHG_FORMULA shg_number shg_smaller(shg_number x, shg_number y) {
    return shg_choose((x < y) | shg_is_nan(x), x, y);
}

/* With the divisor's sign, as Python's %. */
SHG_FORMULA shg_number shg_floored_remainder(shg_number x, shg_number y) {
    shg_number rest = fmod(x, y);
    return shg_choose(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest);
}

SHG_FORMULA shg_number shg_logistic(shg_number x) {
    return 1 / (1 + exp(-x));
}

SHG_FORMULA shg_number shg_silu_derivative(shg_number x) {
    shg_number s = shg_logistic(x);
    return s * (1 + x * (1 - s));
}

/* log(1 + e^x), where e^x alone would overflow. */
SHG_FORMULA shg_number shg_log1p_exp(shg_number x) {
    return shg_choose(x > 0, x, SHG_NUM(0)) + log1p(exp(-fabs(x)));
}

/* Whole powers up to this are products, which are exact where they can be, and quicker. */
#define SHG_MAX_PRODUCT_POWER 4
#define SHG_IS_PRODUCT_POWER(a)                                                                    \
    ((a) >= -SHG_MAX_PRODUCT_POWER && (a) <= SHG_MAX_PRODUCT_POWER && (a) == (int)(a))

SHG_FORMULA shg_number shg_power(shg_number x, shg_parameter a) {
    if (2 * a == 1 || 2 * a == -1) {
        /* Unlike sqrt(), pow() gives a positive result at -0 and at -infinity. */
        shg_number root = shg_choose(x == SHG_NUM(-INFINITY), -x, fabs(sqrt(x)));
        return a < 0 ? 1 / root : root;
    }
    if (!SHG_IS_PRODUCT_POWER(a)) return pow(x, SHG_NUM(a));
    shg_number power = SHG_NUM(1), base = a < 0 ? 1 / x : x;
    for (int i = (int)(a < 0 ? -a : a); i > 0; i--) power *= base;
    return power;
}

SHG_FORMULA shg_pair shg_pair_of(shg_number re, shg_number im) {
    shg_pair z = {re, im};
    return z;
}

SHG_FORMULA shg_pair shg_pair_choose(shg_condition condition, shg_pair p, shg_pair q) {
    return shg_pair_of(shg_choose(condition, p.re, q.re), shg_choose(condition, p.im, q.im));
}

SHG_FORMULA shg_pair shg_pair_product(shg_pair x, shg_pair y) {
    return shg_pair_of(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
}

/* Smith's method, which never squares the divisor. If its imaginary part is the larger, both
 * operands are first multiplied by -i. */
SHG_FORMULA shg_pair shg_pair_quotient(shg_pair x, shg_pair y) {
    shg_condition steep = fabs(y.im) > fabs(y.re);
    x = shg_pair_choose(steep, shg_pair_of(x.im, -x.re), x);
    y = shg_pair_choose(steep, shg_pair_of(y.im, -y.re), y);
    shg_number ratio = y.im / y.re;
    shg_pair top = shg_pair_of(x.re + x.im * ratio, x.im - x.re * ratio);
    top = shg_pair_choose(y.im == 0, x, top);
    shg_number bottom = shg_choose(y.im == 0, y.re, y.re + y.im * ratio);
    return shg_pair_of(top.re / bottom, top.im / bottom);
}

/* Multiplying by 1/4 or 2^60 is exact, and leaves |x| neither subnormal nor about to overflow. */
SHG_FORMULA shg_condition shg_pair_is_large(shg_pair x) {
    return fabs(x.re) + fabs(x.im) > 1;
}

SHG_FORMULA shg_pair shg_pair_rescaled(shg_pair x) {
    shg_number scale = shg_choose(shg_pair_is_large(x), SHG_NUM(0.25), SHG_NUM(0x1p60));
    return shg_pair_of(x.re * scale, x.im * scale);
}

/* x / |x|, and 0 at 0. */
SHG_FORMULA shg_pair shg_pair_direction(shg_pair x) {
    x = shg_pair_rescaled(x);
    shg_number size = hypot(x.re, x.im);
    size = shg_choose(size == 0, SHG_NUM(1), size);
    return shg_pair_of(x.re / size, x.im / size);
}

/* The root in the right half plane. On the negative axis, the sign of x.im's zero picks a side. */
SHG_FORMULA shg_pair shg_pair_sqrt(shg_pair x) {
    shg_pair scaled = shg_pair_rescaled(x);
    shg_number major = sqrt((fabs(scaled.re) + hypot(scaled.re, scaled.im)) / 2);
    major *= shg_choose(shg_pair_is_large(x), SHG_NUM(2), SHG_NUM(0x1p-30));
    shg_number minor = shg_choose(major == 0, major, fabs(x.im) / (2 * major));
    shg_pair root = shg_pair_choose(x.re < 0, shg_pair_of(minor, copysign(major, x.im)),
                                    shg_pair_of(major, copysign(minor, x.im)));
    return shg_pair_choose(fabs(x.im) == SHG_NUM(INFINITY), shg_pair_of(fabs(x.im), x.im), root);
}

/* A large e^re is applied as two equal factors, since it may overflow where the result does not. */
SHG_FORMULA shg_pair shg_pair_exp(shg_pair x) {
    shg_condition large = x.re > 80;
    shg_number first = exp(shg_choose(large, x.re / 2, x.re));
    shg_number second = shg_choose(large, first, SHG_NUM(1));
    return shg_pair_of(first * cos(x.im) * second,
                       shg_choose(x.im == 0, x.im, first * sin(x.im) * second));
}

/* log |x| comes from the ratio of the parts, so that nothing overflows, and x near 1 stays
 * accurate. */
SHG_FORMULA shg_pair shg_pair_log(shg_pair x) {
    shg_number major = shg_larger(fabs(x.re), fabs(x.im));
    shg_number minor = shg_smaller(fabs(x.re), fabs(x.im));
    shg_number ratio = shg_choose(minor == major, SHG_NUM(1), minor / major);
    return shg_pair_of(log(major) + log1p(ratio * ratio) / 2, atan2(x.im, x.re));
}

SHG_FORMULA shg_pair shg_pair_pow(shg_pair x, shg_pair y) {
    const shg_number zero = SHG_NUM(0);
    shg_pair power = shg_pair_exp(shg_pair_product(shg_pair_log(x), y));
    power = shg_pair_choose((x.re == 0) & (x.im == 0) & (y.re > 0), shg_pair_of(zero, zero), power);
    return shg_pair_choose((y.re == 0) & (y.im == 0), shg_pair_of(SHG_NUM(1), zero), power);
}

SHG_FORMULA shg_pair shg_pair_power(shg_pair x, shg_parameter a) {
    const shg_pair one = shg_pair_of(SHG_NUM(1), SHG_NUM(0));
    bool root = 2 * a == 1 || 2 * a == -1;
    if (!root && !SHG_IS_PRODUCT_POWER(a))
        return shg_pair_pow(x, shg_pair_of(SHG_NUM(a), SHG_NUM(0)));
    if (a == 0) return one;
    shg_pair base = root ? shg_pair_sqrt(x) : x;
    if (a < 0) base = shg_pair_quotient(one, base);
    shg_pair power = base;
    for (int i = (int)(a < 0 ? -a : a); i > 1; i--) power = shg_pair_product(power, base);
    return power;
}

#endif
