/* The bridge to Intel's library of IEEE 754 decimal arithmetic. Its header is large, so only the files that
 * compute include this one. The library's own text forms are not used: it reads "1,5" as NaN, with no error.
 */
#ifndef CORE_HEAP_DECIMAL128_H
#define CORE_HEAP_DECIMAL128_H

#include "core/base/decimal.h"

#include <bid_conf.h>
/* This one must follow bid_conf.h. */
#include <bid_functions.h>

/* The upper word has the sign, 14 bits of biased exponent, and the top 49 bits of the coefficient. */
enum { BID_BIAS = 6176, BID_EXPONENT_SHIFT = 49, BID_EXPONENT_MASK = 0x3fff };
enum { BID_UPPER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, BID_LOWER = !BID_UPPER };

static inline BID_UINT128 decimal_to_bid(Decimal decimal) {
    Coefficient size = coefficient_size(decimal);
    BID_UINT128 bid;
    bid.w[BID_LOWER] = (uint64_t)size;
    bid.w[BID_UPPER] = (uint64_t)(decimal.coefficient < 0) << 63 |
                       (uint64_t)(decimal.exponent + BID_BIAS) << BID_EXPONENT_SHIFT | (uint64_t)(size >> 64);
    return bid;
}

/* For a finite result. It may need decimal_fit. */
static inline Decimal decimal_from_bid(BID_UINT128 bid) {
    uint64_t upper = bid.w[BID_UPPER];
    Coefficient size = (Coefficient)(upper & ((1ULL << BID_EXPONENT_SHIFT) - 1)) << 64 | bid.w[BID_LOWER];
    return (Decimal){upper >> 63 ? -size : size,
                     (int)(upper >> BID_EXPONENT_SHIFT & BID_EXPONENT_MASK) - BID_BIAS};
}

#endif
