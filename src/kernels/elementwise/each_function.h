/* Expands the rows of functions.def. Define the macros that you want first: the others expand to
 * nothing, and all are undefined afterwards. It has no include guard, since each use includes it.
 */
#ifndef MAP
#define MAP(fn, inputs, formulas)
#endif
#ifndef TEST
#define TEST(fn, inputs, formulas)
#endif
#ifndef ON_REAL
#define ON_REAL(formula)
#endif
#ifndef ON_COMPLEX
#define ON_COMPLEX(formula)
#endif
#ifndef ON_PARTS
#define ON_PARTS
#endif
#ifndef ON_COMPLEX_BY_REAL
#define ON_COMPLEX_BY_REAL(formula)
#endif
#ifndef ON_COMPLEX_TO_REAL
#define ON_COMPLEX_TO_REAL(formula)
#endif
#ifndef ON_INTEGER
#define ON_INTEGER(formula)
#endif
#ifndef ON_BOOL
#define ON_BOOL(formula)
#endif
#ifndef ON_INTEGER_OR_BOOL
#define ON_INTEGER_OR_BOOL(formula)
#endif
#ifndef MOVES
#define MOVES(types)
#endif

#include "kernels/elementwise/functions.def"

#undef MAP
#undef TEST
#undef ON_REAL
#undef ON_COMPLEX
#undef ON_PARTS
#undef ON_COMPLEX_BY_REAL
#undef ON_COMPLEX_TO_REAL
#undef ON_INTEGER
#undef ON_BOOL
#undef ON_INTEGER_OR_BOOL
#undef MOVES
