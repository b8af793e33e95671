/* CMocka, with the headers that it needs first. */
#ifndef SHG_TESTS_TESTING_H
#define SHG_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
