/* The whovox runtime's kernels, translated from Python by `whovox export`. Private to whovox.c. */
#ifndef WHOVOX_KERNELS_H
#define WHOVOX_KERNELS_H

#include "whovox.h"

/* 1 for the DSP extension of Cortex-M4, M7 and M33. 0 selects portable C, with identical results. */
#ifndef WHOVOX_ARM_DSP
#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define WHOVOX_ARM_DSP 1
#else
#define WHOVOX_ARM_DSP 0
#endif
#endif

/* 1 for SSE2 and AArch64, unless optimised for size. The results are identical either way. */
#ifndef WHOVOX_VECTORS
#if defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && \
    (defined(__SSE2__) || defined(__aarch64__))
#define WHOVOX_VECTORS 1
#else
#define WHOVOX_VECTORS 0
#endif
#endif
#if WHOVOX_VECTORS && defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O3") /* At -O2, GCC vectorises none of these loops. */
#endif

/* Most firmware is built at -Os. There, HOT functions stay fast and MINSIZE ones are minimised. On
 * Arm, a hot loop is not inlined, because it needs all registers. RISC-V has enough registers and
 * less dense code, so its hot functions are minimised too. */
#if defined(__clang__) && !WHOVOX_VECTORS
#define MINSIZE __attribute__((minsize))
#else
#define MINSIZE
#endif
#ifdef __GNUC__
#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#else
#define NOINLINE
#define INLINE static inline
#endif
#ifdef __riscv
#define HOT MINSIZE
#else
#define HOT NOINLINE
#endif
#define PRAGMA(text) _Pragma(#text)
#if !WHOVOX_ARM_DSP
#define UNROLL(factor) /* On other targets, the speed gain does not justify the flash. */
#elif defined(__clang__)
#define UNROLL(factor) PRAGMA(unroll factor)
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLL(factor) PRAGMA(GCC unroll factor)
#else
#define UNROLL(factor)
#endif

/* Static assertions of implementation-defined behaviour. An array of size -1 fails to compile. */
typedef char assert_int_has_32_bits[sizeof(int) >= 4 ? 1 : -1];
typedef char assert_right_shift_is_arithmetic[(-3 >> 1) == -2 ? 1 : -1];
typedef char assert_narrowing_cast_wraps[(int8_t)(uint8_t)200 == -56 ? 1 : -1];

static inline int32_t min_int32(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t max_int32(int32_t a, int32_t b) { return a > b ? a : b; }
static inline int32_t abs_int32(int32_t a) { return a < 0 ? -a : a; }

@KERNELS@
#endif
