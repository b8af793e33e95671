/* The order of names, in which numbers compare by value. */
#include <ctype.h>
#include <math.h>

#include "io/reader.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* A minus is a sign only where it cannot be a hyphen: in "t=-1", but not in "run-1". */
static bool starts_number(const char *name, const char *at) {
    if (*at != '-') return is_digit(*at);
    return is_digit(at[1]) && (at == name || strchr("=_/ ", at[-1]));
}

/* By hand, since strtold() follows the host program's locale, and reads "0x1" as hexadecimal. */
static long double take_digits(const char **at, long double value, int *count) {
    for (*count = 0; is_digit(**at); ++*at, ++*count) value = 10 * value + (**at - '0');
    return value;
}

/* With two or more dots, as in "2020.1.15" or "v1.10.2", each field is an integer. */
static bool has_fraction(const char *name, const char *start, const char *end) {
    if (*end != '.' || !is_digit(end[1])) return false;
    if (start - name >= 2 && start[-1] == '.' && is_digit(start[-2])) return false;
    for (end++; is_digit(*end);) end++;
    return *end != '.' || !is_digit(end[1]);
}

static long double take_number(const char *name, const char **at) {
    enum { MAX_EXPONENT = 400 };
    const char *start = *at;
    int digits = 0, decimals = 0;
    *at += *start == '-';
    long double value = take_digits(at, 0, &digits), exponent = 0;
    if (has_fraction(name, start, *at)) {
        ++*at;
        value = take_digits(at, value, &decimals);
    }
    /* An exponent needs a sign or a fraction before it: "s1e2" may well be two counters. */
    const char *rest = *at;
    if (tolower((unsigned char)*rest) == 'e') {
        bool negative = rest[1] == '-', sign = negative || rest[1] == '+';
        rest += 1 + sign;
        if (is_digit(*rest) && (sign || decimals)) {
            exponent = fminl(take_digits(&rest, 0, &digits), MAX_EXPONENT) * (negative ? -1 : 1);
            *at = rest;
        }
    }
    exponent -= fminl(decimals, MAX_EXPONENT);
    if (exponent < 0) value /= powl(10, -exponent);
    if (exponent > 0) value *= powl(10, exponent);
    return *start == '-' ? -value : value;
}

int shg_compare_names(const char *first, const char *second) {
    const char *a = first, *b = second;
    while (*a || *b) {
        bool a_number = starts_number(first, a), b_number = starts_number(second, b);
        if (a_number && b_number) {
            long double x = take_number(first, &a), y = take_number(second, &b);
            if (x != y) return x < y ? -1 : 1;
            continue;
        }
        int x = a_number ? '0' : (unsigned char)*a++, y = b_number ? '0' : (unsigned char)*b++;
        if (x != y) return x - y;
    }
    return strcmp(first, second);
}
